"""Semantic comparison of settings: `1024Mi` equals `1Gi`, and a reservation of `0` equals no reservation."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from ..primitives.cpuset import parse_cpus
from ..primitives.quantity import parse_quantity
from .merge import Config
from .thresholds import DISABLED_THRESHOLDS

RESERVATION_FIELDS = ("kubeReserved", "systemReserved")
THRESHOLD_FIELDS = ("evictionHard", "evictionSoft")
STRING_MAP_FIELDS = (*RESERVATION_FIELDS, *THRESHOLD_FIELDS, "evictionSoftGracePeriod", "evictionMinimumReclaim")
"""The kubelet does not start if a value in one of these is a number."""

MANAGED_FIELDS = (
    *RESERVATION_FIELDS,
    *THRESHOLD_FIELDS,
    "evictionSoftGracePeriod",
    "reservedSystemCPUs",
    "reservedMemory",
    "enforceNodeAllocatable",
    "kubeReservedCgroup",
    "systemReservedCgroup",
)
"""The top-level fields that a rollout can set."""


def _normalize_threshold(text: str) -> object:
    if text in DISABLED_THRESHOLDS:
        return None
    return (parse_quantity(text[:-1]), "%") if text.endswith("%") else parse_quantity(text)


_NORMALIZERS: Mapping[str, Callable[[str], object]] = {
    **dict.fromkeys(RESERVATION_FIELDS, parse_quantity),
    **dict.fromkeys(THRESHOLD_FIELDS, _normalize_threshold),
    "reservedSystemCPUs": parse_cpus,
}


def _normalize_value(key: str, value: object) -> object:
    """Return a comparable form of `value`, or None if it has no effect on the kubelet."""
    if not isinstance(value, str) or key not in _NORMALIZERS:
        # A number stays unequal to its quoted form, so that a rollout rewrites it as the string that is required.
        return (value,) if isinstance(value, int | float) else value or None
    try:
        return _NORMALIZERS[key](value) or None
    except ValueError:
        return value


def _flatten_field(config: Config, key: str) -> dict[str, Any]:
    """Return the values of the field `key` by dotted path, such as `kubeReserved.cpu`."""
    value = config.get(key)
    if key == "enforceNodeAllocatable":
        return {key: ["pods"] if value is None else sorted(map(str, value)) if isinstance(value, list) else value}
    if key == "evictionSoftGracePeriod" and isinstance(value, Mapping):
        # Ignore a grace period without a soft threshold: it has no effect, and a drop-in cannot remove it.
        soft_thresholds = _flatten_field(config, "evictionSoft")
        value = {
            name: period
            for name, period in value.items()
            if soft_thresholds.get(f"evictionSoft.{name}", "0%") not in DISABLED_THRESHOLDS
        }
    return {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, Mapping) else {key: value}


def _is_decrease(old_value: object, new_value: object) -> bool:
    """Compare two normalized values. A quantity against a percentage is False: that needs a capacity."""
    match old_value, new_value:
        case (Fraction() | frozenset() | (Fraction(), "%"), None):
            return True
        case (Fraction() as old, Fraction() as new) | ((Fraction() as old, "%"), (Fraction() as new, "%")):
            return new < old
        case (frozenset() as old_cpus, frozenset() as new_cpus):
            return len(new_cpus) < len(old_cpus)
    return False


@dataclass(frozen=True)
class Change:
    """A changed value, with a dotted `key` such as `kubeReserved.cpu`. None means that the key is absent."""

    key: str
    old: str | None
    new: str | None
    decrease: bool = False


def diff_configs(before: Config, after: Config, keys: Iterable[str] = MANAGED_FIELDS) -> tuple[Change, ...]:
    """Return the semantic differences from `before` to `after` in the top-level fields `keys`."""
    changes = []
    for key in keys:
        old, new = _flatten_field(before, key), _flatten_field(after, key)
        for name in dict.fromkeys((*old, *new)) if old != new else ():
            old_value, new_value = _normalize_value(key, old.get(name)), _normalize_value(key, new.get(name))
            if old_value != new_value:
                decrease = _is_decrease(old_value, new_value)
                changes.append(
                    Change(
                        name,
                        _format_value(old.get(name), old_value),
                        _format_value(new.get(name), new_value),
                        decrease=decrease,
                    )
                )
    return tuple(changes)


def _format_value(value: object, normalized: object) -> str | None:
    return None if normalized is None else value if isinstance(value, str) else json.dumps(value)


def format_changes(changes: Iterable[Change]) -> str:
    """Format `changes` as a comma-separated list of `key old -> new`."""
    return ", ".join(f"{change.key} {change.old or 'unset'} -> {change.new or 'unset'}" for change in changes)


def stringify_quantities(settings: Config) -> dict[str, Any]:
    """Return a copy of `settings` in which quantities that YAML parsed as numbers are strings."""
    result = dict(settings)
    for key in STRING_MAP_FIELDS:
        if isinstance(settings.get(key), Mapping):
            result[key] = {name: None if item is None else str(item) for name, item in settings[key].items()}
    if isinstance(settings.get("reservedSystemCPUs"), int):
        result["reservedSystemCPUs"] = str(settings["reservedSystemCPUs"])
    return result
