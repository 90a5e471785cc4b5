"""Durations in Go's syntax, which the kubelet uses."""

import re
from fractions import Fraction

_UNIT_SECONDS: dict[str, Fraction | int] = {
    "ns": Fraction(1, 10**9),
    "ms": Fraction(1, 1000),
    "s": 1,
    "m": 60,
    "h": 3600,
}
_UNIT_SECONDS |= dict.fromkeys(("us", "\u00b5s", "\u03bcs"), Fraction(1, 10**6))
_DURATION_TERM = re.compile(rf"(\d{{1,18}}(?:\.\d{{0,18}})?|\.\d{{1,18}})({'|'.join(_UNIT_SECONDS)})", re.A)


def parse_duration(text: str) -> Fraction:
    """Return the seconds in a non-negative Go duration such as `1m30s`, or raise ValueError."""
    body = text.removeprefix("+")
    if body != "0" and (not body or _DURATION_TERM.sub("", body)):
        raise ValueError(f"{text!r} is not a duration such as 90s or 1m30s")
    return sum((Fraction(number) * _UNIT_SECONDS[unit] for number, unit in _DURATION_TERM.findall(body)), Fraction(0))
