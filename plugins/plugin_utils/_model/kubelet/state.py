"""The state of a node's kubelet: its flags, its files and the effective config that results from them."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath

from ....module_utils._node.layouts import LAYOUTS, MANAGED_DROP_IN_DIR, MANAGED_UNIT_FILES, RUNTIMES, Layout, Runtime
from ....module_utils._node.protocol import JobSpec, KubeletRecord, RestartSpec, RuntimeEndpoint
from ..config.comparison import stringify_quantities
from ..config.merge import CONFIG_FLAGS, Config, Flags, compute_effective_config
from ..config.parser import make_unreadable_error, parse_config
from ..config.validation import sanitize_config
from ..objects.node import Node
from ..primitives.problem import ProblemError
from ..primitives.version import NEWEST_VERSION, FirstVersion, Version, format_version, parse_version
from .crash_loop import is_crash_looping

Files = Mapping[str, str | None]
"""File contents by path. None means that the file does not exist."""

CONFIG_DIR_FLAG = f"--config-dir={MANAGED_DROP_IN_DIR}"
DROP_IN_NAME = "zz-headroom.conf"
"""The name of the managed drop-in. Drop-ins are merged in name order, and this one must be last."""
DEFAULT_RUNTIME_ENDPOINT = "unix:///run/containerd/containerd.sock"
_RUNTIMES_REPORTING_DRIVER = re.compile(r"containerd://[2-9]|cri-o://")


def decode_file(path: str, content: str | None) -> str | None:
    """Decode the base64 `content` of the file at `path`. None stays None. Raises ProblemError unless it is UTF-8."""
    try:
        return None if content is None else base64.b64decode(content).decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise make_unreadable_error(path, f"is not UTF-8 at line {line}", "Save it as UTF-8.") from error


def encode_file(text: str | None) -> str | None:
    """Encode `text` as base64 for the node. None stays None."""
    return None if text is None else base64.b64encode(text.encode()).decode()


@dataclass(frozen=True)
class Kubelet:
    """A kubelet as observed on a node, or as it would be after a change to its files."""

    layout: Layout
    unit: str
    version: Version
    root_dir: str
    flags: Flags
    """The flags of the next start, which may differ from those of the running process."""
    files: Files
    flag_files: Mapping[str, str]
    """The path of the file that sets each flag."""
    raw: KubeletRecord
    """The complete record from the node."""
    uses_runtime_driver: bool = False
    """Whether the kubelet queries the runtime for the cgroup driver and ignores `cgroupDriver`."""

    @classmethod
    def from_node(cls, raw: KubeletRecord, node: Node | None = None) -> Kubelet:
        """Build a Kubelet from the node's record.

        `node` supplies the runtime's version, and the kubelet's version if the record has none.
        """
        version = parse_version(raw["version"] or (node.version if node else format_version(NEWEST_VERSION)))
        return cls(
            layout=next(layout for layout in LAYOUTS if layout.name == raw["layout"]),
            unit=raw["unit"],
            version=version,
            root_dir=raw["root_dir"],
            flags=raw["flags"],
            files={path: decode_file(path, content) for path, content in raw["files"].items()},
            flag_files=raw["flag_files"],
            raw=raw,
            uses_runtime_driver=bool(
                node
                and version >= FirstVersion.RUNTIME_CGROUP_DRIVER
                and _RUNTIMES_REPORTING_DRIVER.match(node.runtime)
            ),
        )

    def with_files(self, files: Files) -> Kubelet:
        """Return a copy in which `files` replace the files at the same paths."""
        return replace(self, files={**self.files, **files})

    def get_flag(self, name: str) -> str:
        """Return the last value of the flag `name`, or an empty string."""
        return self.flags[name][-1] if name in self.flags else ""

    @property
    def running(self) -> bool:
        """Whether the kubelet had a process when it was observed."""
        return bool(self.raw["pid"])

    @property
    def is_crash_looping(self) -> bool:
        """Whether the kubelet crashes repeatedly, whether or not it had a process when it was observed."""
        return is_crash_looping(self.raw["crashes"])

    @property
    def is_stable(self) -> bool:
        """Whether the kubelet is running and not crash-looping."""
        return self.running and not self.is_crash_looping

    @property
    def main_path(self) -> str:
        """The path of the main config file, or an empty string without `--config`."""
        return self.get_flag("config")

    @property
    def flag_path(self) -> str:
        """The path of the file to which the collection adds `--config-dir`."""
        return self.raw["extra_args_file"] or f"/etc/systemd/system/{self.unit}.d/{MANAGED_UNIT_FILES[0]}"

    @property
    def slices_path(self) -> str:
        """The path of the systemd drop-in that creates the enforced cgroups."""
        return f"/etc/systemd/system/{self.unit}.d/{MANAGED_UNIT_FILES[1]}"

    @cached_property
    def config_dir(self) -> str:
        """The drop-in directory, or an empty string. Reflects `files`, where a change may add or remove the flag."""
        flag_value = self.get_flag("config-dir")
        if flag_value and (flag_value != MANAGED_DROP_IN_DIR or self.flag_files.get("config-dir") != self.flag_path):
            return str(PurePosixPath(flag_value))
        flag_pattern = rf"^[^#\n]*--config-dir[= ]{re.escape(MANAGED_DROP_IN_DIR)}"
        return MANAGED_DROP_IN_DIR if re.search(flag_pattern, self.files.get(self.flag_path) or "", re.M) else ""

    @property
    def drop_in_path(self) -> str:
        """The path of the managed config drop-in, whether or not it exists."""
        return f"{self.config_dir or MANAGED_DROP_IN_DIR}/{DROP_IN_NAME}"

    def list_drop_ins(self, directory: str) -> list[str]:
        """Return the paths of the `.conf` files under `directory`, in the kubelet's merge order."""
        existing_paths = (path for path, text in self.files.items() if text is not None and path.endswith(".conf"))
        return sorted(
            (path for path in existing_paths if directory and path.startswith(f"{directory}/")),
            key=lambda path: path.split("/"),
        )

    def parse_file(self, path: str) -> Config:
        """Parse the config file at `path`. Raises ProblemError if it is missing or invalid."""
        text = self.files.get(path)
        if text is None:
            raise make_unreadable_error(path, "is the kubelet's config file, and does not exist", "Restore the file.")
        return parse_config(text, path)

    def merge_layers(self, flags: Flags) -> Config:
        """Merge the main file, the drop-ins and `flags`. Raises ProblemError if one of them cannot be parsed."""
        main = self.parse_file(self.main_path) if self.main_path else None
        try:
            return compute_effective_config(
                self.version, main, [self.parse_file(path) for path in self.list_drop_ins(self.config_dir)], flags
            )
        except ValueError as error:
            raise make_unreadable_error(
                self.unit, f"passes the kubelet a flag that it cannot parse: {error}", "Fix the flag."
            ) from error

    @cached_property
    def config(self) -> Config:
        """The effective config of the next start. Raises ProblemError if it is malformed."""
        config = self.merge_layers(self.flags)
        # A malformed value is fatal. An unquoted number is not: it can be parsed, and a rollout quotes it.
        if problems := sanitize_config(stringify_quantities(config), self.version)[1]:
            raise ProblemError(*problems)
        driver = self.uses_runtime_driver and self._get_runtime_driver(self._detect_runtime(config))
        return {**config, "cgroupDriver": driver} if driver else config

    def find_overriding_flag(self, key: str) -> str:
        """Return the name of the flag that overrides the config field `key`, or an empty string."""
        return next((flag for flag in self.flags if flag in CONFIG_FLAGS and CONFIG_FLAGS[flag][0] == key), "")

    def _detect_runtime(self, config: Config) -> Runtime:
        default = "/k3s/" if self.layout.embedded else "containerd"
        endpoint = str(config.get("containerRuntimeEndpoint") or default)
        return next((runtime for runtime in RUNTIMES if runtime.endpoint in endpoint), Runtime("unknown", endpoint))

    def _get_runtime_driver(self, runtime: Runtime) -> str:
        record = self.raw["runtimes"].get(runtime.name)
        driver_settings = record["drivers"] if record else []
        drivers = {"systemd" if text in ("systemd", "true") else "cgroupfs" for text in driver_settings}
        return drivers.pop() if len(drivers) == 1 else ""

    @property
    def runtime(self) -> Runtime:
        """The container runtime, identified by `containerRuntimeEndpoint`."""
        return self._detect_runtime(self.config)

    @property
    def runtime_driver(self) -> str:
        """The runtime's cgroup driver, or an empty string unless its config specifies exactly one."""
        return self._get_runtime_driver(self.runtime)

    @property
    def runtime_units(self) -> list[str]:
        """The names of the runtime's systemd units."""
        record = self.raw["runtimes"].get(self.runtime.name)
        return list(record["pids"]) if record else []

    @property
    def runtime_version(self) -> str:
        """The runtime's version, or an empty string if the node did not report it."""
        record = self.raw["runtimes"].get(self.runtime.name)
        return record.get("version", "") if record else ""

    def _describe_runtime(self) -> RuntimeEndpoint:
        """Return the runtime's name and CRI socket. The socket is empty where the config does not name it."""
        try:
            config = self.merge_layers(self.flags)
        except ProblemError:  # The kubelet rejects this config before it calls the runtime.
            return {"name": "", "socket": "", "built_in": False}
        runtime = self._detect_runtime(config)
        built_in = runtime.name == "built-in"
        endpoint = str(config.get("containerRuntimeEndpoint") or ("" if built_in else DEFAULT_RUNTIME_ENDPOINT))
        socket = endpoint.removeprefix("unix://")
        return {
            "name": f"in {self.unit}" if built_in else runtime.name,
            "socket": socket if socket.startswith("/") else "",
            "built_in": built_in,
        }

    def _build_restart_spec(self) -> RestartSpec:
        return {"rejected_checkpoints": [], "cgroups_to_reset": [], "runtime": self._describe_runtime()}

    def build_restart_job(self, expected: Files, new_files: Files, timeout: float, timeout_option: str) -> JobSpec:
        """Build the job for a restart with `new_files`, which the node refuses unless its files equal `expected`.

        `timeout` bounds each wait for the runtime or the kubelet, and a timeout's message names `timeout_option`.
        """
        return {
            "unit": self.unit,
            "embedded": self.layout.embedded,
            "root_dir": self.root_dir,
            "expected": {path: encode_file(text) for path, text in expected.items()},
            "runtime_units": [],
            "monitor_period": 0,
            "timeout": timeout,
            "timeout_option": timeout_option,
            "after": self.with_files(new_files)._build_restart_spec(),
            "before": self._build_restart_spec(),
        }
