"""The command line, environment and start time of a running process, and those of a unit's next start.

A `unit` parameter holds the unit's properties, as `systemd.show_units` returns them.
"""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import files
from .kernel import TICKS_PER_SECOND

ASSIGNMENT = re.compile(
    r"""^[ \t]*([A-Za-z_]\w*)[ \t]*=[ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|(?:[^\n\\]|\\.)*)""", re.M | re.S
)
"""Matches the name and the value of one variable in an EnvironmentFile."""


def parse_assignment_value(assignment: re.Match[str]) -> str:
    """Return the value of an ASSIGNMENT match, without quotes, escapes and line continuations."""
    text = assignment[2].replace("\\\n", "").strip()
    if text[:1] == "'":
        return text[1:-1]
    return re.sub(r'\\(["\\$`])', r"\1", text[1:-1] if text[:1] == '"' else text)


def list_environment_files(unit: Mapping[str, str]) -> list[str]:
    """Return the paths of the unit's EnvironmentFiles, in load order."""
    return [line.rpartition(" (")[0] for line in unit["EnvironmentFiles"].splitlines() if line]


def list_unit_files(unit: Mapping[str, str]) -> list[str]:
    """Return the paths of the unit file and its drop-ins, in load order."""
    return [unit["FragmentPath"], *shlex.split(unit["DropInPaths"])]


def parse_unit_environment(unit: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that the unit sets with `Environment=`."""
    return dict(word.split("=", 1) for word in shlex.split(unit["Environment"]))


def _read_next_environment(unit: Mapping[str, str]) -> dict[str, str]:
    variables = parse_unit_environment(unit)
    for path in list_environment_files(unit):
        assignments = ASSIGNMENT.finditer(files.read_text(path))
        variables.update((match[1], parse_assignment_value(match)) for match in assignments)
    return variables


def list_changed_variables(unit: Mapping[str, str], pid: int) -> list[str]:
    """Return the unit's variables that the process `pid` lacks or has with another value, except those in ExecStart."""
    running_assignments = set(files.read_text(f"/proc/{pid}/environ").split("\0"))
    expanded_names = re.findall(r"\$\{?(\w+)", unit["ExecStart"])
    return [
        name
        for name, value in _read_next_environment(unit).items()
        if name not in expanded_names and f"{name}={value}" not in running_assignments
    ]


def build_next_command(unit: Mapping[str, str]) -> list[str]:
    """Return the unit's ExecStart with its variables expanded. Raises NodeError if one has an unclosed quote."""
    variables = _read_next_environment(unit)
    words: list[str] = []
    for word in unit["ExecStart"].partition("argv[]=")[2].partition(" ; ")[0].split():
        if re.fullmatch(r"\$\w+", word):
            try:
                words += shlex.split(variables.get(word[1:], ""))
            except ValueError as error:
                raise files.NodeError(f"{word} in the kubelet's unit can't be split into flags: {error}.") from error
        else:
            words.append(re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1], ""), word))
    return words


def read_exec_start(unit: Mapping[str, str]) -> str:
    """Return the source text of the unit's ExecStart, joined into one line."""
    # systemd removes comment lines first, even between the continuation lines of one command.
    text = re.sub(r"^[ \t]*[#;].*\n", "", "\n".join(map(files.read_text, list_unit_files(unit))), flags=re.M)
    text = re.sub(r"[ \t]*\\\n[ \t]*", " ", text)
    return str(["", *re.findall(r"^\s*ExecStart\s*=(.*)", text, re.M)][-1]).strip()


def read_process_command(pid: int) -> list[str]:
    """Return the command line of `pid`, which is empty if the process has exited."""
    return files.read_text(f"/proc/{pid}/cmdline").split("\0")[:-1]


def read_start_ticks(pid: int) -> int | None:
    """Return the clock ticks from boot to the start of `pid`, or None if it does not exist."""
    fields = files.read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return int(fields[19]) if fields else None


def read_start_time(pid: int) -> float:
    """Return the Unix time at which `pid` started, or the current time if it does not exist."""
    ticks = read_start_ticks(pid)
    return time.time() - (0 if ticks is None else time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / TICKS_PER_SECOND)


def find_replaced_executable(pid: int) -> str:
    """Return the path of the executable of `pid` if another file has replaced it there, or an empty string."""
    try:
        path, separator, _rest = os.readlink(f"/proc/{pid}/exe").partition(" (deleted)")
    except OSError:
        return ""
    return path if separator and os.path.exists(path) else ""


def find_descendant(ancestor_pid: int, name: str) -> int:
    """Return the PID of the process `name` that is `ancestor_pid` or one of its descendants, or 0."""
    if not ancestor_pid or files.read_text(f"/proc/{ancestor_pid}/comm").strip() == name:
        return ancestor_pid
    parent_pids, candidate_pids = {}, []
    for path in Path("/proc").glob("[0-9]*/stat"):
        if match := re.match(r"(\d+) \((.*)\) ([^Z]) (\d+)", files.read_text(path), re.S):
            parent_pids[int(match[1])] = int(match[4])
            if match[2] == name:
                candidate_pids.append(int(match[1]))
    for candidate_pid in candidate_pids:
        pid = candidate_pid
        while pid not in (ancestor_pid, 0):
            pid = parent_pids.get(pid, 0)
        if pid:
            return candidate_pid
    return 0


def parse_flags(words: Sequence[str]) -> dict[str, list[str]]:
    """Return each flag's values, in order.

    The kubelet takes no positional arguments, so a word without a dash is the value of the preceding flag.
    """
    flags: dict[str, list[str]] = {}
    for word, next_word in zip(words, [*words[1:], "-"]):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            value = value if equals else "true" if next_word.startswith("-") else next_word
            flags.setdefault(name.replace("_", "-"), []).append(value)
    return flags
