"""Commands that control and query systemd units."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence

from .files import NodeError

COMMAND_TIMEOUT = 300
"""Seconds for a command that starts no unit. Without a bound, a command that hangs would prevent the revert."""

_FATAL_LINE = re.compile(
    r"command failed|Failed to (start ContainerManager|run)|^F\d{4} |level=fatal|^(panic|Error):|Kubelet exited"
)
_RUN_ENDED_MESSAGE_IDS = ("d9b373ed55a64feb8242e02dbe79a49c", "7ad2d189f7e94e70a38c781354912448")
"""systemd logs one of these, for a failure or a success, each time that a unit's processes have ended."""


def run_command(*command: str, timeout: float = COMMAND_TIMEOUT) -> str:
    """Run `command` and return its stdout. Raises NodeError if it fails or runs longer than `timeout` seconds."""
    try:
        process = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired as error:
        raise NodeError(f"`{' '.join(command)}` timed out after {timeout:g} s.") from error
    if process.returncode:
        raise NodeError(f"`{' '.join(command)}` failed: {' '.join(process.stderr.split())}")
    return process.stdout


def show_units(units: Sequence[str], *properties: str) -> dict[str, dict[str, str]]:
    """Return `properties` and `Id` by unit. The values of a repeated property are joined by newlines."""
    output = run_command("systemctl", "show", "--property", ",".join(("Id", *properties)), "--", *units)
    properties_by_unit: dict[str, dict[str, str]] = {}
    for unit, block in zip(units, output.split("\n\n")):
        values: dict[str, list[str]] = {name: [] for name in ("Id", *properties)}
        for line in block.splitlines():
            name, _equals, value = line.partition("=")
            values.get(name, []).append(value)
        properties_by_unit[unit] = {name: "\n".join(lines) for name, lines in values.items()}
    return properties_by_unit


def read_last_error(unit: str, since: float) -> str:
    """Return why `unit` stopped: its last fatal log line after the Unix time `since`, or else its exit status."""
    query = (f"_SYSTEMD_UNIT={unit}", f"--since=@{int(since)}", "--lines=300", "--output=cat", "--quiet")
    # Without --reverse, some versions of journalctl return the first lines after --since instead of the last.
    lines = run_command("journalctl", *query, "--reverse").splitlines()
    if fatal_line := next(filter(_FATAL_LINE.search, lines), ""):
        return fatal_line[:600]
    # A healthy kubelet also logs errors, so no other line is reported as the cause.
    state = show_units([unit], "Result", "ExecMainStatus")[unit]
    last_output = f"its last line was: {lines[0][:400]}" if lines else "it logged nothing"
    return f"systemd's result is {state['Result']} with status {state['ExecMainStatus']}, and {last_output}"


def _read_log(since: float, *query: str) -> list[tuple[float, str]]:
    """Return the Unix time and the text of each entry after `since` that matches `query`, newest first."""
    output = run_command("journalctl", *query, f"--since=@{int(since)}", "--output=short-unix", "--quiet")
    return sorted(((float(stamp), text) for stamp, text in re.findall(r"^(\d+\.\d+) (.*)", output, re.M)), reverse=True)


def list_exit_times(unit: str, since: float) -> list[float]:
    """Return the Unix times after `since` at which a run of `unit` ended, newest first."""
    message_filters = (f"MESSAGE_ID={message_id}" for message_id in _RUN_ENDED_MESSAGE_IDS)
    return [timestamp for timestamp, _text in _read_log(since, f"UNIT={unit}", *message_filters)]


def list_log_times(unit: str, since: float, pattern: str) -> list[float]:
    """Return the Unix times after `since` at which `unit` logged a line that matches `pattern`, newest first."""
    return [timestamp for timestamp, text in _read_log(since, f"_SYSTEMD_UNIT={unit}") if re.search(pattern, text)]
