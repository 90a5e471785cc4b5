"""The file edits that make new settings take precedence and survive upgrades."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ....module_utils._node.command import ASSIGNMENT
from ....module_utils._node.layouts import EXTRA_ARGS, MANAGED_DROP_IN_DIR
from ..config.comparison import MANAGED_FIELDS, RESERVATION_FIELDS, THRESHOLD_FIELDS, diff_configs, format_changes
from ..config.editor import Renderer, check_unambiguous, detect_newline, set_keys
from ..config.merge import Config, apply_settings, get_default_thresholds
from ..config.parser import BOM
from ..config.schema import HEADER
from ..kubelet.enforcement import RESERVATION_KINDS, can_create_slice, get_enforced_limits, is_enforced
from ..kubelet.state import CONFIG_DIR_FLAG, DROP_IN_NAME, Files, Kubelet
from ..primitives.config_fields import CONFIG_FIELDS
from ..primitives.problem import PREFIX, Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from ..primitives.version import FirstVersion
from .advice import format_flag_value, render_advice
from .slices import render_slice_drop_in

# These comments are written to nodes. New wording would change existing files, and with them the plan's digest.
_AUTHOR_COMMENT = "# Written by headroom.kubelet."
BANNER = re.compile(r"# headroom\.kubelet: .* wins over this file\.(?:\r\n|\n|\r)")
"""The comment in a main file that points to the managed drop-in."""

_NEUTRAL_VALUES: Mapping[str, object] = {"enforceNodeAllocatable": ["pods"], "reservedMemory": []}
"""The values that have the same effect as an absent field, where that is not the empty string."""


@dataclass(frozen=True)
class Proposal:
    """The state of one node after a rollout or a rollback."""

    config: Config
    """The effective config."""
    files: Files = field(default_factory=dict)
    """The new contents by path, in an order that is safe to write. None deletes a file."""
    problems: tuple[Problem, ...] = ()
    advice: str = ""
    """The settings in the format of the tool that owns the config."""
    obsolete_directories: tuple[str, ...] = ()
    """The directories to remove once the change is verified."""


def add_config_dir_flag(kubelet: Kubelet) -> str:
    """Return the text of `kubelet.flag_path` with --config-dir added."""
    if not kubelet.raw["extra_args_file"]:
        command = kubelet.raw["exec_start"].replace(f" {CONFIG_DIR_FLAG}", "")
        return (
            f"{_AUTHOR_COMMENT} The unit's command, with drop-ins on.\n"
            f"[Service]\nExecStart=\nExecStart={command} {CONFIG_DIR_FLAG}\n"
        )
    text = kubelet.files[kubelet.flag_path] or ""
    assignments = [match for match in ASSIGNMENT.finditer(text) if match[1] == EXTRA_ARGS]
    if not assignments:
        newline = detect_newline(text)
        return f"{text}{newline if text and not text.endswith(newline) else ''}{EXTRA_ARGS}={CONFIG_DIR_FLAG}{newline}"
    value = assignments[-1][2].strip()
    start = assignments[-1].start(2) + value.startswith(("'", '"'))
    return text[:start] + CONFIG_DIR_FLAG + (" " if value.strip("'\"") else "") + text[start:]


def set_banner(text: str, drop_in_path: str) -> str:
    """Return the main file's `text` with a banner that names `drop_in_path`, or with none if that is empty."""
    body = BANNER.sub("", text.removeprefix(BOM), count=1)
    # JSON has no comments.
    needs_banner = drop_in_path and not body.lstrip().startswith("{")
    banner = f"# headroom.kubelet: {drop_in_path} wins over this file.{detect_newline(text)}" if needs_banner else ""
    if banner and banner in text:
        return text
    return BOM * text.startswith(BOM) + banner + body


def _list_enforced_fields(config: Config) -> list[str]:
    """Return the enforced reservation fields. They avoid zeros, because a zero would become the cgroup's weight."""
    return [f"{kind}Reserved" for kind in RESERVATION_KINDS if is_enforced(config, kind)]


def _build_drop_in_values(
    kubelet: Kubelet, lower_layers: Config, target: Config, keys: Collection[str], previous_drop_in: Config
) -> dict[str, Any]:
    """Return the drop-in's values that turn `lower_layers` into `target` for `keys`.

    A drop-in is merged key by key, and `null` removes a key only from 1.32.3 on. So a key that must be absent gets a
    neutral value instead.
    """
    values: dict[str, Any] = {}
    for key in keys:
        if key in (*RESERVATION_FIELDS, *THRESHOLD_FIELDS):
            defaults = get_default_thresholds(kubelet.version) if key == "evictionHard" else {}
            names = [*defaults, *(lower_layers.get(key) or ())]
            if key not in _list_enforced_fields(target):
                names += [*(previous_drop_in.get(key) or ()), *(kubelet.config.get(key) or ())]
            amounts = target.get(key) or {}
            neutral = "0" if key in RESERVATION_FIELDS else "0%"
            values[key] = {**amounts, **{name: neutral for name in names if name not in amounts}}
        else:
            values[key] = target.get(key, {} if key == "evictionSoftGracePeriod" else _NEUTRAL_VALUES.get(key, ""))
    return values


def _check_overriding_flags(kubelet: Kubelet, settings: Config) -> list[Problem]:
    problems = []
    for key, value in settings.items():
        flag = kubelet.find_overriding_flag(key)
        if flag and diff_configs(kubelet.config, apply_settings(kubelet.config, settings), [key]):
            source = kubelet.flag_files.get(flag, f"the command of {kubelet.unit}")
            message = (
                f"--{flag}={kubelet.get_flag(flag)} in {source} replaces all of {key}, "
                "so the kubelet would ignore the value in its config files."
            )
            flag_value = format_flag_value(key, value)
            remedy = f"Remove --{flag} there and request its values here, or change it to --{flag}={flag_value}."
            variable = next((name for name, config_field in CONFIG_FIELDS.items() if config_field == key), "system")
            problems.append(Problem(ProblemCode.FLAG_OVERRIDES, message, remedy, PREFIX + variable, flag_value))
    return problems


def _can_use_drop_in(kubelet: Kubelet) -> bool:
    """Return whether the kubelet has --config-dir, or can be given it."""
    # Without a main file, a drop-in would change which defaults apply.
    can_add_flag = bool(kubelet.main_path and (kubelet.raw["extra_args_file"] or kubelet.raw["exec_start"]))
    return bool(kubelet.config_dir) or (kubelet.version >= FirstVersion.CONFIG_DROP_INS and can_add_flag)


def _has_main_file(kubelet: Kubelet) -> bool:
    """Return whether the kubelet has a main config file that keeps an edit."""
    return bool(kubelet.main_path) and kubelet.layout.config_store == "main"


def propose_slices_drop_in(kubelet: Kubelet, config: Config, cgroup_version: int) -> Files:
    """Return the systemd drop-in that creates the cgroups that `config` enforces, or its deletion if there are none."""
    paths = [path for path in get_enforced_limits(config) if can_create_slice(config, path)]
    return {kubelet.slices_path: render_slice_drop_in(paths, cgroup_version) if paths else None}


def _edit_main_file(kubelet: Kubelet, target: Config, keys: list[str], render: Renderer) -> str:
    path = kubelet.main_path
    current = kubelet.with_files(dict.fromkeys(kubelet.list_drop_ins(kubelet.config_dir))).merge_layers({})
    # The comparison with an empty config keeps the drop-in's neutral values out of the main file.
    missing_keys = [key for key in keys if key not in kubelet.parse_file(path) and diff_configs({}, target, [key])]
    changed_keys = [key for key in keys if key in missing_keys or diff_configs(current, target, [key])]
    settings = {key: None if target.get(key) == "" else target.get(key) for key in changed_keys}
    return set_keys(kubelet.files[path] or "", path, settings, render)


def _edit_files(
    kubelet: Kubelet, target: Config, keys: list[str], render: Renderer, *, use_drop_in: bool
) -> dict[str, str | None]:
    path = kubelet.drop_in_path
    files: dict[str, str | None] = {path: None}
    if _has_main_file(kubelet):
        files[kubelet.main_path] = set_banner(
            _edit_main_file(kubelet, target, keys, render), path if use_drop_in else ""
        )
    if not use_drop_in:
        return files
    text = kubelet.files.get(path) or f"{_AUTHOR_COMMENT} These values win over the main config.\n{render(HEADER)}"
    lower_layers = kubelet.with_files(files).merge_layers({})
    previous_drop_in = kubelet.with_files({path: text}).parse_file(path)
    values = _build_drop_in_values(kubelet, lower_layers, target, keys, previous_drop_in)
    files[path] = set_keys(text, path, values, render)
    if not kubelet.config_dir:
        if inactive := [other for other in kubelet.list_drop_ins(MANAGED_DROP_IN_DIR) if other != path]:
            message = f"{', '.join(inactive)} would take effect once {CONFIG_DIR_FLAG} is added to the kubelet's flags."
            remedy = f"Move it out of that directory, or set {PREFIX}survive_upgrades to false."
            raise ProblemError(Problem(ProblemCode.DORMANT_DROP_IN, message, remedy))
        files[kubelet.flag_path] = add_config_dir_flag(kubelet)
    return files


def _check_later_drop_ins(kubelet: Kubelet, expected: Config, effective: Config) -> list[Problem]:
    """Return a problem if the `effective` config after the edits differs from the `expected` one."""
    if not (overridden := diff_configs(expected, effective)):
        return []
    later = ", ".join(path for path in kubelet.list_drop_ins(kubelet.config_dir) if path > kubelet.drop_in_path)
    message = f"{later or 'Another layer of the config'} would override the new values: {format_changes(overridden)}."
    remedy = f"Remove those keys from it, or rename it to sort before {DROP_IN_NAME}."
    return [Problem(ProblemCode.DROP_IN_OVERRIDES, message, remedy)]


def propose_files(
    kubelet: Kubelet, settings: Config, owned_keys: Collection[str], render: Renderer, *, survive_upgrades: bool
) -> Proposal:
    """Return the file edits that give the kubelet `settings`.

    `owned_keys` are the fields that earlier changes set. `survive_upgrades` requests a drop-in if the layout's tool
    regenerates the main file. Raises ProblemError if a file can't be edited safely.
    """
    layout, expected = kubelet.layout, apply_settings(kubelet.config, settings)
    advice = render_advice(layout.settings_format, settings)
    has_main_file = _has_main_file(kubelet)
    if layout.config_store == "none" or not (has_main_file or kubelet.config_dir):
        if not diff_configs(kubelet.config, expected):
            return Proposal(expected)
        message = f"This {layout.name} node has no config file that would keep a change, so a rollout can't make it."
        remedy = "Apply the settings that the plan prints with the node's own tooling."
        return Proposal(expected, problems=(Problem(ProblemCode.NOT_BY_FILE, message, remedy),), advice=advice)
    if problems := _check_overriding_flags(kubelet, settings):
        return Proposal(expected, problems=tuple(problems))
    drop_in_paths = kubelet.list_drop_ins(kubelet.config_dir)
    for path in filter(None, (kubelet.main_path, *drop_in_paths)):
        check_unambiguous(kubelet.files[path] or "", path, settings)

    own_drop_in = kubelet.parse_file(kubelet.drop_in_path) if kubelet.files.get(kubelet.drop_in_path) else {}
    # `target` is what the files must hold, and `expected` is that with the kubelet's flags applied.
    target = apply_settings(kubelet.merge_layers({}), settings)
    for key in filter(target.get, _list_enforced_fields(target)):
        target[key] = {name: amount for name, amount in target[key].items() if amount != "0"}
    keys = [key for key in MANAGED_FIELDS if key in settings or key in owned_keys or key in own_drop_in]
    other_drop_ins = [kubelet.parse_file(path) for path in drop_in_paths if path != kubelet.drop_in_path]
    needs_drop_in = not has_main_file or any(key in other for other in other_drop_ins for key in keys)
    use_drop_in = needs_drop_in or (
        survive_upgrades and _can_use_drop_in(kubelet) and bool(layout.regenerated_by or own_drop_in)
    )
    is_unchanged = (
        not diff_configs(kubelet.config, expected)
        and use_drop_in == bool(own_drop_in)
        and not (use_drop_in and has_main_file)
    )
    files = {} if is_unchanged else _edit_files(kubelet, target, keys, render, use_drop_in=use_drop_in)

    config = kubelet.with_files(files).config
    problems = _check_later_drop_ins(kubelet, expected, config)
    if survive_upgrades and layout.regenerated_by and not use_drop_in:
        message = f"This kubelet can't be given a drop-in, so {layout.regenerated_by} will erase the reservation."
        remedy = "Use the settings that the plan prints."
        problems.append(Problem(ProblemCode.WILL_NOT_LAST, message, remedy, severity="warning"))
    return Proposal(config, files, tuple(problems), advice if layout.regenerated_by else "")
