"""The files and binaries that have changed since the running kubelet or runtime loaded them."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from . import command, files, journal, kubelet, systemd
from .layouts import RUNTIMES
from .protocol import KubeletInstallation, UnloadedRecord

_READ_DELAY = 0.1
"""Seconds after a daemon's start within which it has read its files."""
_WRAPPED_READ_DELAY = 5.0
"""The same for a kubelet that is embedded, or that replaces the process of a wrapper."""
_GENERATED_DROP_IN = re.compile(r"/agent/etc/kubelet\.conf\.d/(00-\w+-defaults\.conf|10-cli-config|20-cli-config-dir)")


def is_modified_since(path: str, since: float) -> bool:
    """Return whether `path` was written or replaced after the Unix time `since`. A new mode or owner does not count."""
    if not os.path.exists(path):
        return False
    stat = os.stat(path)
    if max(stat.st_mtime, os.lstat(path).st_mtime) > since:
        return True
    if stat.st_ctime <= since:
        return False
    # rsync, mv and package managers keep the modification time. They create an inode, or rename one into place.
    is_renamed = abs(os.stat(os.path.dirname(os.path.realpath(path))).st_mtime - stat.st_ctime) < 0.02
    birth_time = systemd.run_command("stat", "--dereference", "--format=%W", path).strip()
    return is_renamed or (birth_time.isdigit() and int(birth_time) > since)


def _has_lost_entry_since(directory: str, since: float) -> bool:
    """Return whether the last change to `directory` was a deletion after `since`, and not that of a staged file."""
    if not os.path.isdir(directory):
        return False
    explained_times = [path.lstat().st_ctime for path in (*Path(directory).iterdir(), journal.PATH) if path.exists()]
    return os.stat(directory).st_mtime > max([since, *explained_times]) + 0.02


def get_load_time(installation: KubeletInstallation) -> float:
    """Return the Unix time by which the running kubelet had read its files."""
    pid = installation["pid"]
    is_wrapped = pid == installation["main_pid"] and not installation["binary"].endswith("/kubelet")
    return command.read_start_time(pid) + (_WRAPPED_READ_DELAY if is_wrapped else _READ_DELAY)


def _select_config_files(installation: KubeletInstallation) -> dict[str, str | None]:
    """Return the config files of the next start, except those that the distribution generates at each start."""
    flags = installation["flags"]
    main_paths = flags.get("config", [])[-1:] if kubelet.get_layout(installation).config_store == "main" else []
    paths = (*main_paths, *(installation["drop_ins"] if "config-dir" in flags else ()))
    return {path: installation["files"].get(path) for path in paths if not _GENERATED_DROP_IN.search(path)}


def _identify_process(pid: int) -> str:
    return f"{pid}-{command.read_start_ticks(pid)}"


def _read_loaded_files(
    installation: KubeletInstallation, states: tuple[str, ...]
) -> tuple[dict[str, str | None], list[str]]:
    """Return the config files as the running kubelet loaded them, and the paths for which that is not known.

    The source is `save_loaded_files` if it ran for this process. Otherwise a file that was modified since the start is
    assumed to have had the content of the last journal record that wrote it and has one of `states`.
    """
    current = _select_config_files(installation)
    saved = json.loads(files.read_text(journal.RUN_DIR / "loaded.json") or "{}")
    if saved.get("process") == _identify_process(installation["pid"]):
        return {**{path: None for path in current if path not in saved["unknown"]}, **saved["files"]}, saved["unknown"]
    load_time = get_load_time(installation)
    written = {
        edit["path"]: edit["after"]
        for record in journal.load_records()
        if record["state"] in states
        for edit in record["files"]
    }
    modified_paths = [path for path in current if is_modified_since(path, load_time)]
    unknown_paths = [path for path in modified_paths if path not in written]
    loaded = {
        path: written[path] if path in modified_paths else current[path] for path in current.keys() - unknown_paths
    }
    for directory in installation["flags"].get("config-dir", [])[-1:]:
        if _has_lost_entry_since(directory, load_time):
            missing_paths = [path for path in written if path.startswith(f"{directory}/") and path not in current]
            deleted = {path: written[path] for path in missing_paths if written[path]}
            loaded.update(deleted)
            unknown_paths += [] if deleted else [directory]
    return loaded, unknown_paths


def save_loaded_files() -> None:
    """Record what the running kubelet has loaded, before the collection edits files without restarting it.

    The journal alone would then present someone else's earlier edit as loaded. The caller holds the journal's lock.
    """
    installation = kubelet.find_kubelet()
    if installation and installation["pid"]:
        # The open record is the one that is about to be installed.
        loaded, unknown_paths = _read_loaded_files(installation, ("proved",))
        document = {"process": _identify_process(installation["pid"]), "files": loaded, "unknown": unknown_paths}
        files.replace_file(str(journal.RUN_DIR / "loaded.json"), json.dumps(document).encode(), 0o600)


def _find_edited_sources(installation: KubeletInstallation, unit: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the unit's files whose edits the kubelet's flags do not show, each with the variables that it changes."""
    layout, main_pid, next_command = (
        kubelet.get_layout(installation),
        installation["main_pid"],
        command.build_next_command(unit),
    )
    load_time = command.read_start_time(main_pid) + _READ_DELAY
    is_wrapped = os.path.basename("".join(next_command[:1])) != "kubelet"
    opaque_paths = kubelet.expand_globs(layout.argument_files)
    if is_wrapped and installation["unit"] == "kubelet.service":
        opaque_paths += next_command[:1]
    edited: dict[str, list[str]] = {path: [] for path in opaque_paths if is_modified_since(path, load_time)}
    if paths := [path for path in kubelet.list_source_files(layout, unit) if is_modified_since(path, load_time)]:
        variables = command.list_changed_variables(unit, main_pid)
        # A script's command line starts with its interpreter, so only the arguments are compared.
        running_line, next_arguments = " ".join(command.read_process_command(main_pid)), " ".join(next_command[1:])
        has_new_command = is_wrapped and not running_line.endswith(next_arguments)
        for path in paths:
            names = [name for name in variables if f"{name}=" in files.read_text(path)]
            if names or has_new_command:
                edited[path] = names
    return edited


def find_unloaded_changes(installation: KubeletInstallation, unit: Mapping[str, str]) -> UnloadedRecord:
    """Return the loaded content of each edited config file, and the edited files whose content is not known."""
    if not installation["pid"]:
        return {"loaded_files": {}, "unknown_files": {}}
    loaded, unknown_paths = _read_loaded_files(installation, ("applied", "proved"))
    return {
        "loaded_files": {path: text for path, text in loaded.items() if text != installation["files"].get(path)},
        "unknown_files": {**{path: [] for path in unknown_paths}, **_find_edited_sources(installation, unit)},
    }


def _run_version_command(binary: str, *arguments: str) -> str:
    """Return the output of `binary` with the first of `arguments` that it accepts, or an empty string."""
    for argument in arguments:
        with contextlib.suppress(files.NodeError, OSError):
            return systemd.run_command(binary, argument)
    return ""


def list_edited_runtime_files(name: str, pids: Iterable[int]) -> list[str]:
    """Return the config files and the binaries of the runtime `name` that changed after its daemons started."""
    if not (running_pids := list(filter(None, pids))):
        return []
    load_time = min(map(command.read_start_time, running_pids)) + _READ_DELAY
    config_paths = kubelet.expand_globs(next(runtime for runtime in RUNTIMES if runtime.name == name).config_files)
    return [path for path in config_paths if is_modified_since(path, load_time)] + [
        path
        for pid in running_pids
        if (path := command.find_replaced_executable(pid))
        and _run_version_command(path, "--version") != _run_version_command(f"/proc/{pid}/exe", "--version")
    ]


def read_next_version(installation: KubeletInstallation, unit: Mapping[str, str]) -> tuple[str, str]:
    """Return the binary that determines the kubelet's version at the next start, and its version output."""
    binary, main_pid = installation["binary"], installation["main_pid"]
    if main_pid and kubelet.get_layout(installation).exit_log_pattern:
        # A supervisor extracts its own kubelet when it starts.
        supervisor = command.build_next_command(unit)[0]
        change_times = [stat(supervisor).st_ctime for stat in (os.stat, os.lstat) if os.path.exists(supervisor)]
        if max(change_times, default=0) > command.read_start_time(main_pid) + _READ_DELAY:
            return supervisor, _run_version_command(supervisor, "--version", "version")
    if not binary or binary.startswith("/proc/"):  # That process may have exited.
        return binary, _run_version_command(binary, "--version") if binary else ""
    return binary, systemd.run_command(binary, "--version")
