"""Discovery of the running kubelet and its runtime, and of the flags and files of their next start."""

from __future__ import annotations

import glob
import hashlib
import json
import os
import re
import shlex
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from . import command, files, systemd
from .layouts import EXTRA_ARGS, LAYOUTS, MANAGED_DROP_IN_DIR, MANAGED_UNIT_FILES, RUNTIMES, Layout
from .protocol import KubeletInstallation, RuntimeRecord

CHECKPOINT_FILES = ("cpu_manager_state", "memory_manager_state")

UNIT_PROPERTIES = (
    "LoadState ActiveState UnitFileState MainPID ExecStart Environment EnvironmentFiles FragmentPath DropInPaths"
)
_K3S_FLAGS_WITHOUT_DROP_INS = {"eviction-hard": ["imagefs.available<5%,nodefs.available<5%"]}
_SECRET_FLAGS = ("manifest-url-header",)
_RESPAWN_TIMEOUT = 7.0
"""Seconds to wait for a supervisor's next kubelet. RKE2 and k0s start one 5 s after an exit."""
_POLL_INTERVAL = 0.02


def expand_globs(patterns: Iterable[str]) -> list[str]:
    return [path for pattern in patterns for path in sorted(glob.glob(pattern))]


def _concatenate_files(patterns: Iterable[str]) -> str:
    return "\n".join(map(files.read_text, expand_globs(patterns)))


def _select_unit(units: Mapping[str, Mapping[str, str]]) -> tuple[Layout, str] | None:
    """Return the layout and the name of the kubelet's unit, preferring a running one, then an enabled one.

    A host can have several, some from earlier installations.
    """
    candidates = [
        (layout, name)
        for layout in LAYOUTS
        for name in layout.units
        if units[name]["LoadState"] != "not-found" and os.path.exists(layout.marker or "/")
    ]

    def rank_candidate(candidate: tuple[Layout, str]) -> tuple[bool, bool]:
        unit = units[candidate[1]]
        return unit["MainPID"] != "0", unit["UnitFileState"] == "enabled"

    return max(candidates, key=rank_candidate, default=None)


def _read_embedded_flags(layout: Layout, unit_command: list[str]) -> dict[str, list[str]]:
    """Return the flags that a distribution passes to its embedded kubelet."""
    unit_flags = command.parse_flags(unit_command)
    # These files also contain the cluster's token, so only the kubelet's flags are extracted.
    text = _concatenate_files(layout.argument_files)
    if not layout.data_dir:
        return command.parse_flags(shlex.split(text, comments=True))
    configured_data_dirs = re.findall(r"^data-dir:\s*[\"']?([^\s\"']+)", text, re.M)
    data_dir = [layout.data_dir, *configured_data_dirs, *unit_flags.get("data-dir", [])][-1]
    yaml_lists = re.findall(r"""^["']?kubelet-arg\+?["']?:(.*(?:\n(?:[ \t#-].*)?)*)""", text, re.M)
    word_lists = (re.sub(r"""[\[\]]|(?<=["']),(?=["'])""", " ", yaml_list) for yaml_list in yaml_lists)
    words = [word for word_list in word_lists for word in shlex.split(word_list, comments=True)]
    arguments = [f"--{word.strip('-,')}" for word in words + unit_flags.get("kubelet-arg", []) if word.strip("-,")]
    flags = command.parse_flags(arguments)
    # k3s copies the files that these two flags name into its own drop-in directory.
    flags.pop("config", None)
    flags.pop("config-dir", None)
    config_dir = f"{data_dir}/agent/etc/kubelet.conf.d"
    if os.path.isdir(config_dir):
        return {**flags, "config-dir": [config_dir]}
    return {**_K3S_FLAGS_WITHOUT_DROP_INS, **flags}


def _omit_secret_flags(flags: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {flag: values for flag, values in flags.items() if flag not in _SECRET_FLAGS}


def _find_flag_files(layout: Layout, unit: Mapping[str, str], flags: Iterable[str]) -> dict[str, str]:
    """Return the file that sets each of `flags`. If several do, it is the one with the highest precedence."""
    paths = [
        *command.list_environment_files(unit)[::-1],
        *command.list_unit_files(unit)[::-1],
        *expand_globs(layout.argument_files),
    ]
    texts = {path: files.read_text(path) for path in paths if path}
    return {
        flag: path
        for path, text in reversed(list(texts.items()))
        for flag in flags
        if re.search(rf"^[^#\n]*(?<!\w)(?<!\w-){re.escape(flag)}[= ]", text, re.M)
    }


def _list_drop_ins(directory: str) -> list[str]:
    return [str(path) for path in sorted(Path(directory).rglob("*.conf")) if not path.is_dir()]


def _read_client_certificate(kubeconfig: str) -> str:
    """Return the kubelet's client certificate without its key. The subject contains the Node's name."""
    path_match = re.search(r"""client-certificate"?:\s*["']?([^\s"']+)""", files.read_text(kubeconfig))
    pem = files.read_text(os.path.join(os.path.dirname(kubeconfig), path_match[1])) if path_match else ""
    certificate_match = re.search(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", pem, re.S)
    return certificate_match[0] if certificate_match else ""


def _read_runtimes(units: Mapping[str, Mapping[str, str]]) -> dict[str, RuntimeRecord]:
    return {
        runtime.name: {
            "pids": {
                unit: int(units[unit]["MainPID"]) for unit in runtime.units if units[unit]["LoadState"] == "loaded"
            },
            "drivers": re.findall(runtime.driver_pattern, _concatenate_files(runtime.config_files), re.M),
        }
        for runtime in RUNTIMES
        if runtime.units
    }


def _find_extra_args_file(unit: Mapping[str, str]) -> str:
    """Return the EnvironmentFile in which a flag can be added to EXTRA_ARGS, or an empty string."""
    paths = command.list_environment_files(unit)
    if f"${EXTRA_ARGS}" not in unit["ExecStart"].split() or not paths:
        return ""
    defining_paths = [
        path
        for path in paths
        if any(match[1] == EXTRA_ARGS for match in command.ASSIGNMENT.finditer(files.read_text(path)))
    ]
    if not defining_paths and command.parse_unit_environment(unit).get(EXTRA_ARGS):
        return ""  # A new assignment in a file would override the value that the unit sets.
    path = (defining_paths or paths)[-1]
    return "" if path.endswith("kubeadm-flags.env") else path


def _select_binary(layout: Layout, next_command: list[str], pid: int) -> str:
    """Return the binary that reports the version of the next start, or an empty string if none can.

    After an upgrade it differs from the running binary.
    """
    if layout.embedded and not layout.data_dir:
        return ""
    if next_command:
        return next_command[0]
    return (command.find_replaced_executable(pid) or f"/proc/{pid}/exe") if pid else ""


def _find_kubelet_process(main_pid: int, timeout: float) -> tuple[int, list[str]]:
    """Return the PID and the command line of the kubelet under `main_pid`, waiting up to `timeout` seconds for one."""
    deadline = time.monotonic() + timeout
    while True:
        pid = command.find_descendant(main_pid, "kubelet")
        words = command.read_process_command(pid)
        if (pid and words) or time.monotonic() >= deadline:
            return pid, words
        time.sleep(_POLL_INTERVAL)


def list_source_files(layout: Layout, unit: Mapping[str, str]) -> list[str]:
    """Return the files that define the unit's command and environment, except those that the collection manages."""
    paths = (*command.list_environment_files(unit), *command.list_unit_files(unit))
    return [path for path in paths if path and os.path.basename(path) not in MANAGED_UNIT_FILES] + expand_globs(
        layout.argument_files
    )


def _compute_fingerprint(next_start: object, source_files: Iterable[str], executables: Iterable[str]) -> str:
    """Return a hash of `next_start`, the text of `source_files`, and the size and mtime of `executables`."""
    stats = [Path(path).stat() for path in executables if Path(path).exists()]
    parts = [next_start, list(map(files.read_text, source_files)), [(stat.st_size, stat.st_mtime) for stat in stats]]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def find_kubelet() -> KubeletInstallation | None:
    """Return the kubelet's unit, flags and files, or None if no kubelet is installed.

    Several operations of a node update repeat this call, so the slow reads are in `describe_kubelet`.
    """
    unit_names = sorted({name for owner in (*LAYOUTS, *RUNTIMES) for name in owner.units})
    has_systemd = os.path.isdir("/run/systemd/system")
    units = systemd.show_units(unit_names, *UNIT_PROPERTIES.split(), "NeedDaemonReload") if has_systemd else {}
    selection = _select_unit(units) if units else None
    if not selection:
        return None
    layout, unit_name = selection
    unit = units[unit_name]
    main_pid, next_command = int(unit["MainPID"]), command.build_next_command(unit)
    is_started_directly = os.path.basename("".join(next_command[:1])) == "kubelet"
    if layout.embedded:
        pid = main_pid
        running_flags = flags = _read_embedded_flags(layout, next_command)
    else:
        # The flags of a supervisor's crash-looping kubelet can be read only while it has a process.
        has_workloads = unit_name != "k0scontroller.service" or os.path.isdir(layout.root_dir)
        expects_child = main_pid and has_workloads and not is_started_directly
        pid, running_command = _find_kubelet_process(main_pid, _RESPAWN_TIMEOUT if expects_child else 0)
        running_flags = command.parse_flags(running_command)
        # The next flags from a wrapper or a supervisor can only be inferred from the current ones.
        flags = command.parse_flags(next_command) if is_started_directly else running_flags
    flag_values = {flag: values[-1] for flag, values in flags.items()}
    root_dir = flag_values.get("root-dir", layout.root_dir)
    if unit_name != "kubelet.service" and not os.path.isdir(root_dir):
        return None  # A control-plane host that runs no workloads.

    config_dir = flag_values.get("config-dir", "")
    drop_ins = _list_drop_ins(config_dir or MANAGED_DROP_IN_DIR)
    extra_args_file = _find_extra_args_file(unit) if is_started_directly else ""
    managed_unit_files = [f"/etc/systemd/system/{unit_name}.d/{name}" for name in MANAGED_UNIT_FILES]
    paths = (flag_values.get("config"), *drop_ins, extra_args_file, *managed_unit_files)
    contents = {path: files.read_base64(path) for path in paths if path}
    return {
        "layout": layout.name,
        "unit": unit_name,
        "unit_stale": unit["NeedDaemonReload"] == "yes",
        "pid": pid,
        "main_pid": main_pid,
        "binary": _select_binary(layout, next_command if is_started_directly or layout.embedded else [], pid),
        "flags": _omit_secret_flags(flags),
        "running_flags": _omit_secret_flags(running_flags),
        "flag_files": _find_flag_files(layout, unit, flags),
        "root_dir": root_dir,
        "files": contents,
        "drop_ins": drop_ins,
        "config_dir_missing": bool(config_dir) and not os.path.isdir(config_dir),
        "extra_args_file": extra_args_file,
        "exec_start": command.read_exec_start(unit) if is_started_directly and not extra_args_file else "",
        "joined": bool(expand_globs([f"{root_dir}/pods", f"{root_dir}/pki/kubelet-client*"])),
        "certificate": _read_client_certificate(flag_values["kubeconfig"]) if "kubeconfig" in flag_values else "",
        "runtimes": _read_runtimes(units),
        "fingerprint": _compute_fingerprint([flags, contents], list_source_files(layout, unit), next_command[:1]),
    }


def list_runtime_pids(installation: KubeletInstallation) -> list[int]:
    """Return the PIDs of the runtime daemons, including a containerd that the kubelet's unit started."""
    pids = [pid for runtime in installation["runtimes"].values() for pid in runtime["pids"].values()]
    if installation["unit"] != "kubelet.service":
        pids.append(command.find_descendant(installation["main_pid"], "containerd"))
    return [pid for pid in pids if pid]


def read_runtime_version(pids: Mapping[str, int]) -> str:
    """Return the version of the last running unit in `pids`, or an empty string."""
    running_pids = [pid for pid in pids.values() if pid]
    output = systemd.run_command(f"/proc/{running_pids[-1]}/exe", "--version") if running_pids else ""
    match = re.search(r"\d+\.\d+\.\d+", output)
    return match[0] if match else ""


def read_checkpoints(root_dir: str) -> dict[str, str]:
    """Return the text of each non-empty checkpoint file in `root_dir`, by name."""
    return {name: text for name in CHECKPOINT_FILES if (text := files.read_text(f"{root_dir}/{name}"))}


def get_layout(installation: KubeletInstallation) -> Layout:
    """Return the row of LAYOUTS that `installation` names."""
    return next(layout for layout in LAYOUTS if layout.name == installation["layout"])
