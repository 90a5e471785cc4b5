"""Kubernetes quantities as exact numbers."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

KI, MI, GI = 2**10, 2**20, 2**30

ROUNDING_STEPS = {
    "cpu": Fraction(1, 1000),
    "memory": Fraction(MI),
    "ephemeral-storage": Fraction(MI),
    "pid": Fraction(1),
}
"""The granularity to which a computed amount of each resource is rounded."""

Resources = Mapping[str, Fraction]
"""Cores for `cpu`, bytes for memory and storage, a count for the rest."""

_MAX_BINARY_AMOUNT = Fraction(2**63 - 1)
"""Kubernetes caps the magnitude of a quantity that has a binary unit. Other quantities have no cap."""

_BINARY_UNITS = {unit: 1024**power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL_UNITS = {unit: Fraction(1000) ** power for power, unit in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)}
_QUANTITY_PATTERN = re.compile(
    r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))(?:([KMGTPE]i|[numkMGTPE]?)|[eE]([+-]?\d{1,2}))", re.A
)


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Fraction:
    """Parse `500m`, `1.5Gi` or `129e6`, rounding away from zero to nine decimals as Kubernetes does.

    Raises ValueError if `text` is not a quantity. That includes `Mi` and `.`, which Kubernetes parses as 0.
    """
    match = _QUANTITY_PATTERN.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a quantity")
    number, unit, exponent = match.groups()
    value = Fraction(number) * (
        Fraction(10) ** int(exponent) if exponent else _BINARY_UNITS.get(unit) or _DECIMAL_UNITS[unit]
    )
    magnitude = min(abs(value), _MAX_BINARY_AMOUNT) if unit in _BINARY_UNITS else abs(value)
    return Fraction(math.ceil(magnitude * 10**9), 10**9) * (-1 if value < 0 else 1)


def parse_resources(quantities: Mapping[str, object] | None) -> dict[str, Fraction]:
    """Parse a map of resource names to quantities. None is treated as an empty map."""
    return {name: parse_quantity(str(text)) for name, text in (quantities or {}).items()}


def is_byte_resource(resource: str) -> bool:
    """Return whether `resource` is measured in bytes."""
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def format_quantity(resource: str, value: Fraction | int) -> str:
    """Format `value` exactly, in the conventional unit of `resource`."""
    if value.denominator != 1:
        unit = next((unit for unit in "mu" if (value / _DECIMAL_UNITS[unit]).denominator == 1), "n")
        return f"{math.ceil(value / _DECIMAL_UNITS[unit])}{unit}"
    if value and is_byte_resource(resource) and -_MAX_BINARY_AMOUNT <= value <= _MAX_BINARY_AMOUNT:
        for unit, multiplier in reversed(_BINARY_UNITS.items()):
            if value % multiplier == 0:
                return f"{value // multiplier}{unit}"
    return str(value)


def format_resources(resources: Resources) -> dict[str, str]:
    """Format each value of `resources` exactly."""
    return {name: format_quantity(name, value) for name, value in resources.items()}
