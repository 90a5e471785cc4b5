"""Validation of a KubeletConfiguration: separates usable values from those that make the kubelet exit at startup."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..primitives.config_fields import CONFIG_FIELDS
from ..primitives.cpuset import parse_cpus
from ..primitives.duration import parse_duration
from ..primitives.parsing import format_value
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import parse_quantity
from ..primitives.version import FirstVersion, Version
from .merge import Config
from .schema import RESERVABLE_RESOURCES
from .thresholds import EVICTION_SIGNALS, parse_threshold

_VARIABLE_BY_FIELD = {field: PREFIX + name for name, field in CONFIG_FIELDS.items()}

_FIELD_TYPES: Mapping[str, type] = {
    **dict.fromkeys(("reservedSystemCPUs", "kubeReservedCgroup", "systemReservedCgroup", "systemCgroups"), str),
    **dict.fromkeys(("cgroupRoot", "cgroupDriver", "cpuManagerPolicy", "memoryManagerPolicy"), str),
    **dict.fromkeys(("cgroupsPerQOS", "failSwapOn", "failCgroupV1", "localStorageCapacityIsolation"), bool),
    **dict.fromkeys(("maxPods", "podsPerCore"), int),
    **dict.fromkeys(("enforceNodeAllocatable", "reservedMemory"), list),
    **dict.fromkeys(("kubeReserved", "systemReserved", "cpuManagerPolicyOptions", "memorySwap"), Mapping),
    "featureGates": Mapping,
    **dict.fromkeys(("evictionHard", "evictionSoft", "evictionSoftGracePeriod", "evictionMinimumReclaim"), Mapping),
}
_TYPE_DESCRIPTIONS = {
    str: "quoted text",
    bool: "true or false",
    int: "a whole number from 0",
    list: "a list",
    Mapping: "a map",
}


def get_variable_name(field_path: str) -> str:
    """Return the role variable that sets `field_path`, such as `kubeReserved.cpu`, or an empty string."""
    field, dot, key = field_path.partition(".")
    return _VARIABLE_BY_FIELD[field] + dot + key if field in _VARIABLE_BY_FIELD else ""


def make_startup_problem(
    code: ProblemCode, cause: str, remedy: str, field_path: str = "", value: object = ""
) -> Problem:
    """Build the error for a `cause` that stops the kubelet from starting. `value` is the one at `field_path`."""
    return Problem(
        code, f"{cause}, so the kubelet would not start.", remedy, get_variable_name(field_path), format_value(value)
    )


def _validate_quantity(text: str) -> None:
    if parse_quantity(text) < 0:
        raise ValueError(f"{text!r} is negative")


def _is_valid_quantity(text: str) -> bool:
    try:
        _validate_quantity(text)
    except ValueError:
        return False
    return True


def _validate_minimum_reclaim(text: str) -> None:
    if not text.endswith("%"):
        _validate_quantity(text)
    elif parse_quantity(text.rstrip("%")) <= 0:
        raise ValueError(f"{text!r} is not above zero")


def _validate_reserved_memory(entry: Any) -> None:
    node, limits = (entry.get("numaNode", 0), entry.get("limits") or {}) if isinstance(entry, Mapping) else (None, None)
    if type(node) is not int or not isinstance(limits, Mapping):
        raise ValueError(f"{format_value(entry)} is not a numaNode with limits")
    for key, value in limits.items():
        name, amount = format_value(key), format_value(value)
        if not (name == "memory" or name.startswith("hugepages-")) or parse_quantity(amount) == 0:
            raise ValueError(f"{name}: {amount} is not memory or huge pages above zero")


def sanitize_config(config: Config, version: Version) -> tuple[dict[str, Any], list[Problem]]:
    """Return a copy of `config` without its malformed values, and a problem for each of them.

    The copy is safe to compute with. An unquoted number in a string map is reported, but kept as a string.
    """
    sanitized, problems = {field: value for field, value in config.items() if value is not None}, []

    def add_problem(field_path: str, value: object, cause: str) -> None:
        remedy = f"Correct {field_path} where it is set, or remove it."
        problems.append(
            make_startup_problem(ProblemCode.MALFORMED_CONFIG, f"In {field_path}, {cause}", remedy, field_path, value)
        )

    def check_value(field_path: str, value: Any, parse: Callable[[Any], object]) -> bool:
        try:
            parse(value)
        except ValueError as error:
            add_problem(field_path, value, str(error))
            return False
        return True

    def filter_map_entries(field: str, allowed_keys: Collection[str], parse: Callable[[str], object]) -> None:
        valid_entries = {}
        for key, value in sanitized[field].items():
            field_path = f"{field}.{format_value(key)}"
            if key not in allowed_keys:
                add_problem(field_path, value, "the key is not supported by this kubelet version")
            elif check_value(field_path, format_value(value), parse):
                valid_entries[key] = format_value(value)
                if not isinstance(value, str):
                    add_problem(field_path, value, f"{format_value(value)} is a number without quotes")
        sanitized[field] = valid_entries

    for field, expected_type in _FIELD_TYPES.items():
        value = sanitized.get(field)
        if value is None or (field == "failCgroupV1" and version < FirstVersion.FAIL_CGROUP_V1_FIELD):
            sanitized.pop(field, None)
        elif not isinstance(value, expected_type) or (
            expected_type is int and (isinstance(value, bool) or sanitized[field] < 0)
        ):
            actual = f"the string {format_value(value)!r}" if isinstance(value, str) else format_value(value)
            add_problem(field, sanitized.pop(field), f"{actual} is not {_TYPE_DESCRIPTIONS[expected_type]}")

    if sanitized.get("reservedSystemCPUs"):
        # reservedSystemCPUs replaces the CPU quantities before the kubelet parses them, so any string is accepted.
        for field in ("kubeReserved", "systemReserved"):
            if isinstance(cpu := sanitized.get(field, {}).get("cpu"), str) and not _is_valid_quantity(cpu):
                sanitized[field] = {key: value for key, value in sanitized[field].items() if key != "cpu"}

    signals = [signal for signal, first_version in EVICTION_SIGNALS.items() if version >= first_version]
    map_schemas: dict[str, tuple[Collection[str], Callable[[str], object]]] = {
        "kubeReserved": (RESERVABLE_RESOURCES, _validate_quantity),
        "systemReserved": (RESERVABLE_RESOURCES, _validate_quantity),
        "evictionHard": (signals, parse_threshold),
        "evictionSoft": (signals, parse_threshold),
        "evictionSoftGracePeriod": (signals, parse_duration),
        "evictionMinimumReclaim": (signals, _validate_minimum_reclaim),
    }
    for field, (allowed_keys, parse) in map_schemas.items():
        if field in sanitized:
            filter_map_entries(field, allowed_keys, parse)
    if not check_value("reservedSystemCPUs", sanitized.get("reservedSystemCPUs", ""), parse_cpus):
        del sanitized["reservedSystemCPUs"]
    if "reservedMemory" in sanitized:
        entries = sanitized["reservedMemory"]
        sanitized["reservedMemory"] = [
            entry for entry in entries if check_value("reservedMemory", entry, _validate_reserved_memory)
        ]
    if "enforceNodeAllocatable" in sanitized:
        sanitized["enforceNodeAllocatable"] = [format_value(item) for item in sanitized["enforceNodeAllocatable"]]
    return sanitized, problems
