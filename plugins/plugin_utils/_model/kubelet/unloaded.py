"""The differences between a running kubelet and the files, flags and binary of its next start."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ....module_utils._node.layouts import MANAGED_DROP_IN_DIR
from ..config.comparison import diff_configs
from ..config.merge import CONFIG_FLAGS, Config
from ..config.schema import HEADER
from ..host.host_parser import compute_pod_capacity
from ..objects.node import Node
from ..primitives.formatting import format_list
from ..primitives.problem import ProblemError
from ..primitives.version import format_version, parse_version
from .allocatable import compute_allocatable
from .capacity import list_differing_resources
from .state import Kubelet, decode_file

_VERSION_TEXT = re.compile(r"v\d+\.\d+\.\d+\S*")


def list_changed_keys(before: Config, after: Config) -> list[str]:
    """Return the dotted keys of all fields that differ. A duration of `0s` equals an absent key."""
    before, after = ({key: value for key, value in config.items() if value != "0s"} for config in (before, after))
    return [change.key for change in diff_configs(before, after, {**before, **after})]


def _is_same_flag(running_values: Sequence[str], next_values: Sequence[str]) -> bool:
    """Allow for what `systemctl show` loses: the quotes around a space, and the variables of the service manager."""
    return len(running_values) == len(next_values) and all(
        not next_value or next_value in (running_value, running_value.partition(" ")[0])
        for running_value, next_value in zip(running_values, next_values, strict=True)
    )


@dataclass(frozen=True)
class UnloadedChanges:
    """What a restart would load apart from a plan's edits. A kubelet that is not running has none.

    Descriptions name keys, flags and variables without their values, which can be credentials.
    """

    kubelet: Kubelet
    node: Node

    @cached_property
    def _changed_flags(self) -> list[str]:
        running, upcoming = self.kubelet.raw["running_flags"], self.kubelet.flags
        if not self.kubelet.running or running == upcoming:
            return []
        names = sorted({*running, *upcoming})
        return [name for name in names if not _is_same_flag(running.get(name, ()), upcoming.get(name, ()))]

    @cached_property
    def _loaded_config(self) -> Config | None:
        """The effective config under the running flags and the loaded files, or None if those can't be parsed."""
        kubelet, raw = self.kubelet, self.kubelet.raw
        loaded_files = raw["unloaded"]["loaded_files"]
        if not (loaded_files or self._changed_flags):
            return kubelet.config
        # The content of another --config was not read.
        restored = {name: raw["running_flags"].get(name, []) for name in self._changed_flags if name != "config"}
        flags = {name: values for name, values in {**kubelet.flags, **restored}.items() if values}
        try:
            files = {path: decode_file(path, content) for path, content in loaded_files.items()}
            # Without the file that adds --config-dir, only `flags` decides whether there are drop-ins.
            return replace(kubelet, flags=flags, flag_files={}).with_files({**files, kubelet.flag_path: None}).config
        except ProblemError:
            return None

    @cached_property
    def _unknown_files(self) -> dict[str, list[str]]:
        record = self.kubelet.raw["unloaded"]
        unparsed_paths = record["loaded_files"] if self._loaded_config is None else ()
        return {**{path: [] for path in unparsed_paths}, **record["unknown_files"]}

    @property
    def running_config(self) -> Config | None:
        """The effective config of the running kubelet, or None if an edit makes it unknown."""
        is_unknown = "config" in self._changed_flags or any(not names for names in self._unknown_files.values())
        return None if is_unknown else self._loaded_config

    @cached_property
    def has_new_binary(self) -> bool:
        """Whether the next start has another version than the Node reports."""
        installed, reported = _VERSION_TEXT.search(self.kubelet.raw["version"]), _VERSION_TEXT.search(self.node.version)
        if not (self.kubelet.running and installed and reported):
            return False
        # A supervisor may append its own revision: k0s v1.34.1+k0s.0 runs the kubelet v1.34.1+k0s.
        return self.kubelet.version != parse_version(reported[0]) or not installed[0].startswith(reported[0])

    def describe_minor_upgrade(self) -> str:
        """Describe a change of the minor version, for which Kubernetes requires a drain. Empty if there is none."""
        if not self.has_new_binary or self.kubelet.version[:2] == parse_version(self.node.version)[:2]:
            return ""
        return f"the restart changes the kubelet from {self.node.version} to v{format_version(self.kubelet.version)}"

    def _describe_unknown_file(self, path: str, variables: Sequence[str]) -> str:
        kubelet = self.kubelet
        if variables:
            return f"{path} changes the environment variable{'s' * (len(variables) > 1)} {format_list(variables)}"
        if path == kubelet.get_flag("config-dir"):
            return f"a file was deleted from {path}"
        details = []
        if is_drop_in := path in kubelet.list_drop_ins(kubelet.config_dir):
            keys = [key for key in kubelet.parse_file(path) if key not in HEADER]
            details.append(f"it sets {format_list(keys) or 'nothing'}")
        if is_drop_in or path == kubelet.main_path:
            capacity = {**self.node.capacity, "pods": compute_pod_capacity(self.node.capacity["cpu"], kubelet.config)}
            if names := list_differing_resources(compute_allocatable(capacity, kubelet.config), self.node.allocatable):
                labels = ["pods (maxPods)" if name == "pods" else name for name in names]
                details.append(f"the files give another Allocatable {format_list(labels)} than the Node reports")
        summary = f"{path} was modified after the kubelet started, and its earlier content is not known"
        return f"{summary} ({'; '.join(details)})" if details else summary

    def describe_changes(self, ignored_keys: Collection[str] = ()) -> Iterator[str]:
        """Yield a description of each change, except changes to the dotted config keys in `ignored_keys`."""
        kubelet, raw = self.kubelet, self.kubelet.raw
        if self.has_new_binary:
            installed = next(iter(_VERSION_TEXT.findall(raw["version"])))
            yield f"{raw['binary']} is {installed}, and the running kubelet is {self.node.version}"
        elif kubelet.running and not raw["version"] and raw["binary"] and not raw["binary"].startswith("/proc/"):
            yield f"{raw['binary']} was replaced, and does not report its version"
        keys = [key for key in self.list_edited_keys() if key not in ignored_keys]
        for name in self._changed_flags:
            field = CONFIG_FLAGS[name][0] if name in CONFIG_FLAGS else ""
            flag_keys = [key for key in keys if key.partition(".")[0] == field]
            keys = [key for key in keys if key not in flag_keys]
            # The managed --config-dir matters only through its drop-ins, which `keys` covers.
            values = {*raw["running_flags"].get(name, ()), *kubelet.flags.get(name, ())}
            has_own_effect = not (field and self._loaded_config) and values != {MANAGED_DROP_IN_DIR}
            if flag_keys or has_own_effect:
                source = kubelet.flag_files.get(name, kubelet.unit)
                change = f"was changed in {source}" if name in kubelet.flags else f"was removed from {kubelet.unit}"
                yield f"--{name} {change}{f', which changes {format_list(flag_keys)}' if flag_keys else ''}"
        if keys:
            paths = sorted(raw["unloaded"]["loaded_files"]) or [kubelet.config_dir or MANAGED_DROP_IN_DIR]
            yield f"an edit of {' or '.join(paths)} changes {format_list(keys, 12)}"
        yield from (self._describe_unknown_file(path, names) for path, names in self._unknown_files.items())

    def list_edited_keys(self) -> list[str]:
        """Return the dotted keys that are known to differ between the running config and that of the next start."""
        loaded, upcoming = self._loaded_config, self.kubelet.config
        return [] if loaded is None or loaded is upcoming else list_changed_keys(loaded, upcoming)

    def describe_runtime_changes(self) -> list[str]:
        """Describe what a restart of the container runtime would load."""
        name = self.kubelet.runtime.name
        record = self.kubelet.raw["runtimes"].get(name)
        return [f"{path} was modified after {name} started" for path in (record.get("edited", ()) if record else ())]
