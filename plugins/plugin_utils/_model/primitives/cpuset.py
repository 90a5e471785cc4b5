"""Linux CPU lists, such as `0-2,5`."""

import re
from collections.abc import Iterable
from itertools import groupby

_RANGE_PATTERN = re.compile(r"(\d{1,5})(?:-(\d{1,5}))?", re.A)


def parse_cpus(text: str) -> frozenset[int]:
    """Parse a CPU list as strictly as the kubelet: raise ValueError for spaces and descending ranges."""
    cpus: set[int] = set()
    for part in text.split(",") if text else ():
        match = _RANGE_PATTERN.fullmatch(part)
        cpu_range = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not cpu_range:
            raise ValueError(f"{text!r} is not a CPU list")
        cpus.update(cpu_range)
    return frozenset(cpus)


def format_cpus(cpus: Iterable[int]) -> str:
    """Format `cpus` as a CPU list, with consecutive numbers as ranges."""
    runs = (
        [cpu for _index, cpu in run]
        for _offset, run in groupby(enumerate(sorted(cpus)), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
