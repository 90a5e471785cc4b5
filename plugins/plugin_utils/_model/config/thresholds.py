"""The eviction signals, and a parser for thresholds that matches the kubelet's."""

import re
from collections.abc import Mapping
from fractions import Fraction

from ..primitives.quantity import parse_quantity
from ..primitives.version import FirstVersion, Version

DISABLED_THRESHOLDS = ("0%", "100%")
"""The exact strings that disable an eviction signal."""

EVICTION_SIGNALS: Mapping[str, Version] = {
    "memory.available": (1, 0, 0),
    "nodefs.available": (1, 0, 0),
    "nodefs.inodesFree": (1, 0, 0),
    "imagefs.available": (1, 0, 0),
    "imagefs.inodesFree": (1, 0, 0),
    "containerfs.available": FirstVersion.CONTAINERFS_SIGNALS,
    "containerfs.inodesFree": FirstVersion.CONTAINERFS_SIGNALS,
    "pid.available": (1, 0, 0),
    "allocatableMemory.available": (1, 0, 0),
}
"""The first kubelet version that supports each signal."""

_PERCENT = re.compile(r"([+-]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)%+", re.A)


def parse_threshold(text: str) -> tuple[Fraction, bool] | None:
    """Return `(amount, is_percentage)`, or None if `text` disables the signal.

    Raises ValueError if the kubelet would reject `text`.
    """
    if text in DISABLED_THRESHOLDS:
        return None
    if match := _PERCENT.fullmatch(text):
        if not 0 <= (percent := Fraction(match[1])) <= 100:
            raise ValueError(f"{text!r} is not between 0% and 100%")
        return percent, True
    if (amount := parse_quantity(text)) <= 0:
        raise ValueError(f"{text!r} is not above zero (0% disables a signal)")
    return amount, False
