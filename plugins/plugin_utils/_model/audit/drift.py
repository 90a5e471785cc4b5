"""Drift detection: compares the expected settings, the files on disk and the running kubelet."""

from ..config.comparison import MANAGED_FIELDS, diff_configs
from ..config.merge import Config, apply_settings
from ..config.schema import STATUS_RESOURCES
from ..kubelet.allocatable import compute_allocatable
from ..planning.config_files import BANNER
from ..planning.node_plan import NodeContext
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import format_quantity

_ROLLOUT_REMEDY = "Run the rollout."


def detect_drift(context: NodeContext, settings: Config) -> list[Problem]:
    """Return a problem for each kind of drift between the node in `context` and the expected `settings`."""
    kubelet, config = context.kubelet, context.kubelet.config
    if record := context.journal.open_record:
        message = f"Change {record.id} was started and never verified."
        return [Problem(ProblemCode.DRIFT_UNFINISHED, message, "Run it again.")]
    expected, problems, file_keys = apply_settings(config, settings), [], []
    for key in settings:
        if not diff_configs(config, expected, [key]):
            continue
        if flag := kubelet.find_overriding_flag(key):
            flag_source = kubelet.flag_files.get(flag, kubelet.unit)
            message = f"Overridden by --{flag} in {flag_source}: {_format_differences(config, expected, [key])}."
            problems.append(Problem(ProblemCode.DRIFT_FLAG, message, "Remove the flag, then run the rollout."))
        else:
            file_keys.append(key)

    verified = context.journal.settings
    paths = filter(None, (kubelet.main_path, *kubelet.list_drop_ins(kubelet.config_dir)))
    keys_on_disk = {key for path in paths for key in kubelet.parse_file(path)}
    overwritten_keys = [key for key in file_keys if key in verified and diff_configs(verified, config, [key])]
    # A manual edit leaves the key in a file, whereas a tool that regenerates the file removes it.
    is_restart_pending = context.is_stale and not problems and keys_on_disk.issuperset(overwritten_keys)
    if overwritten_keys and not is_restart_pending:
        message = f"Overwritten since the rollout: {_format_differences(config, expected, overwritten_keys)}."
        if context.is_stale:
            message += " The kubelet still runs with the old values, until its next restart."
        problems.append(Problem(ProblemCode.DRIFT_OVERWRITTEN, message, _ROLLOUT_REMEDY))
    if unapplied_keys := [key for key in file_keys if key not in overwritten_keys]:
        message = f"Not rolled out: {_format_differences(config, expected, unapplied_keys)}."
        problems.append(Problem(ProblemCode.DRIFT_NOT_APPLIED, message, _ROLLOUT_REMEDY))
    if is_restart_pending:
        problems.append(_make_stale_kubelet_problem(context))
    return [*problems, *_detect_overridden_edit(context)]


def _detect_overridden_edit(context: NodeContext) -> list[Problem]:
    """Return a problem if the main file has values that no rollout wrote, and that the managed drop-in overrides."""
    kubelet = context.kubelet
    main_text, drop_in_paths = kubelet.files.get(kubelet.main_path), kubelet.list_drop_ins(kubelet.config_dir)
    if not main_text or kubelet.layout.config_store != "main" or kubelet.drop_in_path not in drop_in_paths:
        return []
    # A rollout writes the same values to both files, and a banner to a main file in YAML. A tool that regenerates
    # the main file removes the banner and those values, which is no drift: the drop-in exists for that case.
    has_banner = bool(BANNER.search(main_text))
    main_file, drop_in = kubelet.parse_file(kubelet.main_path), kubelet.parse_file(kubelet.drop_in_path)
    keys = [key for key in MANAGED_FIELDS if key in drop_in and (has_banner or key in main_file)]
    without_drop_ins = kubelet.with_files(dict.fromkeys(drop_in_paths))
    main_config = without_drop_ins.merge_layers({})
    merged = without_drop_ins.with_files({kubelet.drop_in_path: kubelet.files[kubelet.drop_in_path]}).merge_layers({})
    # Where the main file still has the verified value, the edit is in the drop-in.
    edited_keys = {change.key for change in diff_configs(main_config, {**merged, **context.journal.settings}, keys)}
    differences = [
        f"{change.key} is {change.old or 'unset'} there and {change.new or 'unset'} in the drop-in"
        for change in diff_configs(main_config, merged, keys)
        if change.key in edited_keys and (has_banner or change.old)
    ]
    if not differences:
        return []
    message = (
        f"{kubelet.main_path} was {'edited' if has_banner else 'edited or regenerated'}, "
        f"and {kubelet.drop_in_path} overrides it: {', '.join(differences)}."
    )
    remedy = "Roll out the main file's values to put them into effect, or the drop-in's values to undo the edit."
    return [Problem(ProblemCode.DRIFT_OVERRIDDEN_EDIT, message, remedy, severity="error" if has_banner else "warning")]


def _format_differences(actual: Config, expected: Config, keys: list[str]) -> str:
    return ", ".join(
        f"{change.key} is {change.old or 'unset'}, not {change.new or 'unset'}"
        for change in diff_configs(actual, expected, keys)
    )


def _make_stale_kubelet_problem(context: NodeContext) -> Problem:
    """Build the problem for a running kubelet that does not match its files or flags."""
    kubelet, node, verified = context.kubelet, context.node, context.journal.settings
    predicted = compute_allocatable(node.capacity, kubelet.config)
    mismatches = [
        f"Allocatable {name} is {format_quantity(name, amount)}, "
        f"and the files give {format_quantity(name, predicted[name])}"
        for name, amount in node.allocatable.items()
        if name in STATUS_RESOURCES and predicted.get(name, amount) != amount
    ]
    detail = "; ".join(mismatches) or _format_differences(
        kubelet.config, {**kubelet.config, **verified}, list(verified)
    )
    if kubelet.raw["edited"] or kubelet.flags != kubelet.raw["running_flags"]:
        edited = ", ".join(kubelet.raw["edited"]) or "The kubelet's command line"
        message = f"{edited} was edited, and the kubelet not restarted: {detail}."
        remedy = f"Undo the edit, or run the rollout, which needs {PREFIX}allow_unloaded_changes to load it."
        return Problem(ProblemCode.DRIFT_NOT_RESTARTED, message, remedy)
    message = f"The Node does not report what its config implies: {detail}."
    return Problem(ProblemCode.DRIFT_ALLOCATABLE, message, "Restart the kubelet, and audit again.")
