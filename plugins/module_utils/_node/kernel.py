"""Readers for /proc and /sys. Processes and cgroups can disappear during a read, so a missing file is empty."""

from __future__ import annotations

import os
from typing import NamedTuple

PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")

MIN_PROCESS_AGE = 60.0
"""CPU time is averaged over at least this many seconds, so that a start-up burst does not count as steady load."""


def read_kernel_file(path: str) -> str:
    """Return the stripped text of `path`, or an empty string if it can't be read."""
    # A full node has thousands of these files, and open() costs three times as much.
    chunks = []
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            while chunk := os.read(descriptor, 65536):
                chunks.append(chunk)
        finally:
            os.close(descriptor)
    except OSError:
        return ""
    return b"".join(chunks).decode(errors="replace").strip()


def parse_int(text: str) -> int | None:
    """Return `text` as an integer, or None for `max` and for the empty text of a missing file."""
    try:
        return int(text)
    except ValueError:
        return None


def parse_keyed_int(text: str, key: str) -> int | None:
    """Return the integer after `key`, in lines such as `oom_kill 3` or `MemTotal: 2026540 kB`."""
    _before, separator, after = f"\n{text}".partition(f"\n{key} ")
    return parse_int(after.split(None, 1)[0]) if separator else None


def list_directories(path: str) -> list[str]:
    """Return the sorted names of the directories in `path`."""
    try:
        with os.scandir(path) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir())
    except OSError:
        return []


class Process(NamedTuple):
    """The values of one /proc/PID/stat."""

    name: str
    age: float
    """Seconds, and at least MIN_PROCESS_AGE."""
    cpu: float
    """Cores, averaged over `age`, including the children that it has reaped."""
    resident_memory: int


class ProcFs:
    """The /proc under a root directory."""

    def __init__(self, root: str) -> None:
        self.path = f"{root}/proc"
        self._uptime = float(self.read_file("uptime").partition(" ")[0] or 0)
        self._meminfo = self.read_file("meminfo")
        self._processes: dict[int, Process] = {}

    def read_file(self, name: str) -> str:
        """Return the text of /proc/`name`."""
        return read_kernel_file(f"{self.path}/{name}")

    def sum_meminfo(self, *keys: str) -> int:
        """Return the sum of `keys` in /proc/meminfo, in bytes."""
        return 1024 * sum(parse_keyed_int(self._meminfo, f"{key}:") or 0 for key in keys)

    def get_process(self, pid: int) -> Process:
        """Return the process `pid`, which is read once. A process that does not exist has no usage."""
        if pid not in self._processes:
            # The name may contain spaces and parentheses.
            head, _parenthesis, tail = self.read_file(f"{pid}/stat").rpartition(") ")
            fields = tail.split() or ["0"] * 22
            age = max(MIN_PROCESS_AGE, self._uptime - int(fields[19]) / TICKS_PER_SECOND)
            cpu_seconds = sum(map(int, fields[11:15])) / TICKS_PER_SECOND
            self._processes[pid] = Process(head.partition("(")[2], age, cpu_seconds / age, int(fields[21]) * PAGE_SIZE)
        return self._processes[pid]

    def read_private_memory(self, pid: int) -> int:
        """Return the resident bytes of `pid` without mapped files, which the processes of one program share."""
        page_counts = self.read_file(f"{pid}/statm").split()
        return (int(page_counts[1]) - int(page_counts[2])) * PAGE_SIZE if page_counts else 0
