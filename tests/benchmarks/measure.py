"""Timing commands and printing result tables."""

import json
import os
import platform
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from tests.lab.harness.process import LabError

MIB = 2**20


@dataclass(frozen=True)
class OutputLine:
    """A line of a command's output, and the seconds from the command's start until it was printed."""

    text: str
    seconds: float


@dataclass(frozen=True)
class Timing:
    """A command's timestamped output, wall-clock duration and memory use."""

    lines: Sequence[OutputLine]
    start_time: float
    """The `time.monotonic()` at which the command was started."""
    seconds: float
    peak_memory: int
    """The peak resident set size of the largest process, in bytes."""

    def find_lines(self, pattern: str) -> list[OutputLine]:
        """Return the lines that match the regular expression `pattern`."""
        return [line for line in self.lines if re.search(pattern, line.text)]


def time_command(*command: object, cwd: Path, stop_text: str = "") -> Timing:
    """Run and time `command`. Interrupt it with SIGINT when it prints `stop_text`.

    Raise `LabError` if it fails without having been interrupted.
    """
    start_time = time.monotonic()
    with subprocess.Popen(
        [str(argument) for argument in command],
        cwd=cwd,
        env={**os.environ, "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        lines, is_interrupted = [], False
        for text in process.stdout:
            lines.append(OutputLine(text, time.monotonic() - start_time))
            if is_interrupted := bool(stop_text) and stop_text in text:
                os.kill(process.pid, signal.SIGINT)
                process.stdout.read()
        _pid, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start_time
    if status and not is_interrupted:
        raise LabError(f"{command[:2]} failed:\n{''.join(line.text for line in lines[-60:])}")
    return Timing(lines, start_time, seconds, usage.ru_maxrss * 1024)


def time_playbook(
    name: str, *arguments: object, variables: Mapping[str, object], cwd: Path, stop_text: str = ""
) -> tuple[Timing, list[dict]]:
    """Time the collection's playbook `name`, and return the timing and the `nodes` of its report.

    The keys of `variables` omit the prefix `kubelet_reservation_`.
    """
    extra_vars = json.dumps({f"kubelet_reservation_{key}": value for key, value in variables.items()})
    timing = time_command(
        "ansible-playbook",
        f"headroom.kubelet.{name}",
        "--extra-vars",
        extra_vars,
        *arguments,
        cwd=cwd,
        stop_text=stop_text,
    )
    return timing, json.loads((cwd / f"headroom-reports/{name}.json").read_text())["nodes"]


def require_equal(actual: object, expected: object, description: str) -> None:
    """Raise `LabError` unless `actual` equals `expected`. A run that skipped work would otherwise look fast."""
    if actual != expected:
        raise LabError(f"Expected {expected} for {description}, got {actual}.")


def log_progress(message: str) -> None:
    """Print `message` to standard error."""
    print(f"bench: {message}", file=sys.stderr, flush=True)


def format_target(value: float, target: float, unit: str = "") -> str:
    """Return a table cell that gives the upper bound `target` and says whether `value` meets it."""
    return f"{target:g}{unit}: {'met' if value <= target else 'MISSED'}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `title` and a Markdown table."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    print(f"\n{title}\n", lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n", flush=True)


def describe_machine() -> str:
    """Return the CPUs, memory, and Python and ansible-core versions that the results depend on."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} CPUs ({model[1] if model else platform.machine()}), {memory_gib:.0f} GiB, "
        f"Python {platform.python_version()}, ansible-core {version('ansible-core')}."
    )
