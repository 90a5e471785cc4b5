"""The logic of the `reservation` module and the `allocatable` filter, which take plain data instead of a node."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from ..config.merge import Config, compute_effective_config
from ..config.validation import sanitize_config
from ..host.machine import USAGE_PARTS, Cpu, Machine, ResourceUsage, Usage
from ..inputs.config_arguments import parse_config_argument
from ..inputs.request import REQUEST_VARIABLES, parse_request
from ..kubelet.allocatable import compute_allocatable
from ..primitives.parsing import (
    Parser,
    decode_collection,
    format_value,
    parse_absolute_amount,
    parse_all,
    parse_count,
    parse_list,
    parse_map,
    reject_value,
)
from ..primitives.problem import PREFIX, Problem, ProblemError
from ..primitives.quantity import format_resources
from ..primitives.version import NEWEST_VERSION, Version, parse_version
from .reservation import Reservation, compute_reservation


def _parse_mapping(variable: str, value: object) -> Config:
    if not isinstance(decoded := decode_collection(value), Mapping):
        reject_value(variable, value, "which is not a map", "Give a map; read a file with from_yaml first.")
    return decoded


def _parse_capacity(variable: str, value: object) -> dict[str, Fraction]:
    return parse_map(
        variable, value, dict.fromkeys(map(format_value, _parse_mapping(variable, value)), parse_absolute_amount)
    )


def _parse_kubelet_version(variable: str, value: object) -> Version:
    if isinstance(value, float):
        reject_value(variable, value, "but a float cannot distinguish 1.30 from 1.3", 'Quote it, as in "1.30".')
    try:
        return parse_version(format_value(value))
    except ValueError:
        reject_value(variable, value, "which is not a Kubernetes version", 'Give one such as "1.34" or v1.34.3.')


def _parse_fields(
    variable: str, value: object, parsers: Mapping[str, Parser[Any]], *required_keys: str
) -> dict[str, Any]:
    fields = parse_map(variable, value, parsers)
    if missing := [name for name in required_keys if name not in fields]:
        reject_value(variable, value, f"which lacks {', '.join(missing)}", f"Give {', '.join(required_keys)}.")
    return fields


def _parse_topology(variable: str, value: object) -> tuple[Cpu, ...]:
    parsers = dict.fromkeys(("id", "core", "numa"), parse_count)
    return tuple(Cpu(**_parse_fields(f"{variable}[]", cpu, parsers, "id", "core")) for cpu in parse_list(value))


def _parse_resource_usage(variable: str, value: object) -> ResourceUsage:
    amounts = parse_map(variable, value, dict.fromkeys(("memory", "cpu"), parse_absolute_amount))
    return ResourceUsage(int(amounts.get("memory", 0)), float(amounts.get("cpu", 0)))


def _parse_usage(variable: str, value: object) -> Usage:
    parsers: dict[str, Parser[Any]] = dict.fromkeys(USAGE_PARTS, _parse_resource_usage)
    parsers["pods"] = parse_count
    return Usage(**_parse_fields(variable, value, parsers, *parsers))


_FACT_PARSERS: Mapping[str, Parser[Any]] = {
    "capacity": _parse_capacity,
    "current": parse_config_argument,
    "kubelet_version": _parse_kubelet_version,
    "nominal_memory": parse_absolute_amount,
    "topology": _parse_topology,
    "usage": _parse_usage,
}

ARGUMENTS = (*_FACT_PARSERS, *REQUEST_VARIABLES)


def _remove_prefix(problem: Problem) -> Problem:
    """Remove the role's variable prefix from `problem`, because the module's options are unprefixed."""
    texts: dict[str, Any] = {
        name: getattr(problem, name).replace(PREFIX, "") for name in ("message", "remedy", "variable")
    }
    return replace(problem, **texts)


def compute_reservation_from_arguments(arguments: Mapping[str, object]) -> Reservation:
    """Compute a reservation from the module's `arguments`. Raises ProblemError if they cannot be parsed."""
    inputs = {
        name: (parse, name, arguments[name]) for name, parse in _FACT_PARSERS.items() if arguments.get(name) is not None
    }
    request = {name: arguments.get(name) for name in REQUEST_VARIABLES}
    inputs["request"] = (lambda _name, _value: parse_request(request), "", None)
    try:
        facts = parse_all(inputs)
    except ProblemError as error:
        raise ProblemError(*map(_remove_prefix, error.problems)) from None
    version = facts.get("kubelet_version", NEWEST_VERSION)
    optional_facts = {name: facts[name] for name in ("nominal_memory", "topology", "usage") if name in facts}
    machine = Machine(facts.get("capacity", {}), version, **optional_facts)
    result = compute_reservation(facts["request"], machine, compute_effective_config(version, facts.get("current", {})))
    return replace(result, problems=tuple(map(_remove_prefix, result.problems)))


def compute_allocatable_from_arguments(capacity: object, config: object) -> dict[str, str]:
    """Return Allocatable as in Node status, treating `config` as the main config file. Raises ProblemError."""
    sanitized, problems = sanitize_config(
        compute_effective_config(NEWEST_VERSION, parse_config_argument("config", config)), NEWEST_VERSION
    )
    if problems:
        raise ProblemError(*problems)
    return format_resources(compute_allocatable(_parse_capacity("capacity", capacity), sanitized))
