"""Formatting of counts, lists, durations and quantities for messages and reports."""

from collections.abc import Sequence
from fractions import Fraction

from .quantity import MI, format_quantity, is_byte_resource


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun`, which is pluralised unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Sequence[str], max_items: int = 6) -> str:
    """Format `names` as `a, b and c`, or as `a, b and 40 more` if there are more than `max_items`."""
    items = list(names) if len(names) <= max_items else [*names[:max_items], f"{len(names) - max_items:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def format_duration(seconds: float) -> str:
    """Format `seconds` as `3.1s`, `12s`, `1m15s` or `1h02m`."""
    if round(seconds, 1) < 10:
        return f"{seconds:.1f}s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{remaining_seconds:02}s" if minutes else f"{remaining_seconds}s"


def format_approximate(resource: str, value: Fraction | float, sign: str = "-") -> str:
    """Format `value` to about three significant digits. `sign` is as in a format spec: `+` always shows the sign."""
    number, unit = float(value), ""
    if not number:
        return "0"
    if resource == "cpu" and abs(number) < 1:
        number, unit = number * 1000, "m"
    elif is_byte_resource(resource):
        for larger_unit in ("Ki", "Mi", "Gi", "Ti", "Pi"):
            if abs(number) >= 1024:
                number, unit = number / 1024, larger_unit
    digits = 2 if abs(number) < 10 else 1 if abs(number) < 100 else 0
    return f"{round(number, digits):{sign}.12g}{unit}"


def format_rounded_quantity(resource: str, value: Fraction | int) -> str:
    """Format `value` as a quantity, rounding memory and storage of at least 1Mi to whole Mi for readability."""
    rounds_to_mebibytes = resource in ("memory", "ephemeral-storage") and value >= MI
    return format_quantity(resource, round(Fraction(value, MI)) * MI if rounds_to_mebibytes else value)
