"""The requested reservations, parsed and validated independently of any node."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from typing import Any, NoReturn

from ..config.flag_syntax import decode_flag_map
from ..config.schema import PLAIN_CGROUP, RESERVABLE_RESOURCES
from ..config.thresholds import EVICTION_SIGNALS
from ..host.machine import Limits
from ..kubelet.allocatable import ZERO
from ..primitives.config_fields import CONFIG_FIELDS, ENFORCEMENT_OPTIONS
from ..primitives.parsing import (
    Amount,
    Parser,
    decode_collection,
    format_value,
    is_removal,
    make_choice_parser,
    make_removable_parser,
    parse_absolute_amount,
    parse_all,
    parse_amount,
    parse_boolean,
    parse_count,
    parse_cpu_list,
    parse_duration_amount,
    parse_list,
    parse_map,
    reject_value,
)
from ..primitives.problem import PREFIX, Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from .profiles import PROFILE_NAMES, PROFILES
from .tiers import Rule, parse_rules

Amounts = Mapping[str, Amount | None]
"""Amounts by resource or eviction signal. None removes the key."""


@dataclass(frozen=True)
class Profile:
    """The sizing rules for each resource, and the hard eviction thresholds, of a built-in or custom profile."""

    name: str
    kube: Mapping[str, tuple[Rule, ...]] = field(default_factory=dict)
    system: Mapping[str, tuple[Rule, ...]] = field(default_factory=dict)
    eviction_hard: Amounts = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """The parsed reservation variables. A field at its default value is not requested.

    Maps are sorted and no field is a set, so that equal requests give the same change ID.
    """

    profile: Profile | None = None
    kube: Amounts = field(default_factory=dict)
    system: Amounts = field(default_factory=dict)
    allocatable: Mapping[str, Amount] = field(default_factory=dict)
    cpus: tuple[int, ...] | None = None
    """An empty tuple removes reservedSystemCPUs."""
    cpu_count: int | None = None
    eviction_hard: Amounts = field(default_factory=dict)
    eviction_soft: Amounts = field(default_factory=dict)
    eviction_soft_grace_period: Amounts = field(default_factory=dict)
    """In seconds."""
    inherit_limits: bool | None = None
    limits: Mapping[str, Any] = field(default_factory=dict)
    enforce: tuple[str, ...] | None = None
    kube_cgroup: str | None = None
    """An empty string removes the field."""
    system_cgroup: str | None = None

    @property
    def is_empty(self) -> bool:
        """Whether the request sets nothing."""
        # `limits` and `inherit_limits: false` only modify how other fields are applied.
        return not self.inherit_limits and self == Request(inherit_limits=self.inherit_limits, limits=self.limits)

    @property
    def is_measured(self) -> bool:
        """Whether the profile is `measured`."""
        return self.profile is not None and self.profile.name == "measured"

    def merge_limits(self, detected: Limits) -> Limits:
        """Return the limits `detected` on the node, overridden by those in the `limits` variable."""
        cpuset = frozenset(self.limits.get("cpuset", ())) or detected.cpuset
        return Limits(self.limits.get("memory", detected.memory), self.limits.get("cpu", detected.cpu), cpuset)


def _reject_huge_pages(variable: str, value: object) -> NoReturn:
    remedy = f"Remove the key. The kubelet reserves only {', '.join(RESERVABLE_RESOURCES)}."
    reject_value(variable, value, "but the kubelet can't reserve huge pages", remedy, ProblemCode.UNKNOWN_KEY)


def _parse_resource_map[T](variable: str, amounts: Mapping[object, object], parse: Parser[T]) -> dict[str, T]:
    """Parse each value of `amounts` with `parse`, and reject the resources that the kubelet can't reserve."""
    huge_pages = {name: item for key, item in amounts.items() if (name := format_value(key)).startswith("hugepages")}
    others = {key: item for key, item in amounts.items() if key not in huge_pages}
    parsers = dict.fromkeys(RESERVABLE_RESOURCES, parse)
    inputs: dict[str, tuple[Parser[dict[str, T]], str, object]] = {
        "": (lambda name, value: parse_map(name, value, parsers), variable, others),
        **{name: (_reject_huge_pages, f"{variable}.{name}", item) for name, item in huge_pages.items()},
    }
    return parse_all(inputs)[""]


def _make_reserved_parser(name: str) -> Parser[Amounts]:
    """Return the parser of the variable `name`, a map by resource. `none` in place of the map removes every key."""

    def parse_reserved(variable: str, value: object) -> Amounts:
        amounts = dict.fromkeys(RESERVABLE_RESOURCES) if is_removal(value) else value
        decoded = decode_flag_map(variable, amounts, CONFIG_FIELDS[name])
        return _parse_resource_map(variable, decoded, make_removable_parser(parse_amount))

    return parse_reserved


def _make_signal_map_parser(name: str, parse: Parser[Amount]) -> Parser[Amounts]:
    """Return the parser of the variable `name`, a map by signal. `none` in place of the map removes every key."""
    parsers = dict.fromkeys(EVICTION_SIGNALS, make_removable_parser(parse))

    def parse_signal_map(variable: str, value: object) -> Amounts:
        amounts = dict.fromkeys(EVICTION_SIGNALS) if is_removal(value) else value
        return parse_map(variable, decode_flag_map(variable, amounts, CONFIG_FIELDS[name]), parsers)

    return parse_signal_map


_parse_hard_thresholds = _make_signal_map_parser("eviction_hard", parse_amount)


def _parse_allocatable(variable: str, value: object) -> Mapping[str, Amount]:
    return _parse_resource_map(variable, decode_flag_map(variable, value, ""), parse_amount)


def _parse_rule_map(variable: str, value: object) -> Mapping[str, tuple[Rule, ...]]:
    return _parse_resource_map(variable, decode_flag_map(variable, value, ""), parse_rules)


def _parse_profile_table(name: str, variable: str, table: object) -> Profile:
    parsers: dict[str, Parser[Any]] = dict.fromkeys(("kube", "system"), _parse_rule_map)
    parsers["eviction_hard"] = _parse_hard_thresholds
    return Profile(name, **parse_map(variable, table, parsers))


@cache
def _load_builtin_profile(name: str) -> Profile:
    return _parse_profile_table(name, name, PROFILES.get(name, {}))


def _parse_profile(variable: str, value: object) -> Profile | None:
    if is_removal(value):
        return None
    if isinstance(decode_collection(value), Mapping):
        return _parse_profile_table("custom", variable, value)
    return _load_builtin_profile(make_choice_parser(*PROFILE_NAMES)(variable, value))


def _parse_limit(variable: str, value: object) -> Fraction:
    if (limit := parse_absolute_amount(variable, value)) == ZERO:
        reject_value(variable, value, "but a limit must be greater than zero", "Omit the key if there is no limit.")
    return limit


def _parse_limits(variable: str, value: object) -> dict[str, Any]:
    parsers: dict[str, Parser[Any]] = {"memory": _parse_limit, "cpu": _parse_limit, "cpuset": parse_cpu_list}
    limits = parse_map(variable, value, {key: make_removable_parser(parse) for key, parse in parsers.items()})
    return {key: limit for key, limit in limits.items() if limit}


def _parse_enforce(variable: str, value: object) -> tuple[str, ...]:
    items = {
        format_value(item): (make_choice_parser(*ENFORCEMENT_OPTIONS), variable, item) for item in parse_list(value)
    }
    return tuple(sorted(set(parse_all(items).values()), key=ENFORCEMENT_OPTIONS.index))


def _parse_cgroup(variable: str, value: object) -> str:
    if is_removal(value):
        return ""
    path = "/" + format_value(value).strip().strip("/")
    if not isinstance(value, str) or not PLAIN_CGROUP.fullmatch(path) or "/sys/fs/" in path:
        reject_value(
            variable, value, "which is not a cgroup", "Give its path below the cgroup root, such as /system.slice."
        )
    return path


_PARSERS: Mapping[str, Parser[Any]] = {
    "profile": _parse_profile,
    "kube": _make_reserved_parser("kube"),
    "system": _make_reserved_parser("system"),
    "allocatable": _parse_allocatable,
    "cpus": lambda variable, value: () if is_removal(value) else parse_cpu_list(variable, value),
    "cpu_count": lambda variable, value: 0 if is_removal(value) else parse_count(variable, value),
    "eviction_hard": _parse_hard_thresholds,
    "eviction_soft": _make_signal_map_parser("eviction_soft", parse_amount),
    "eviction_soft_grace_period": _make_signal_map_parser("eviction_soft_grace_period", parse_duration_amount),
    "inherit_limits": parse_boolean,
    "limits": _parse_limits,
    "enforce": _parse_enforce,
    "kube_cgroup": _parse_cgroup,
    "system_cgroup": _parse_cgroup,
}

REQUEST_VARIABLES = tuple(_PARSERS)


def _check_conflicts(set_values: Mapping[str, object]) -> list[Problem]:
    """Return a problem for each pair of variables that set the same reservation.

    The check uses unparsed values, so that an invalid value does not hide a conflict.
    """
    flattened = dict(set_values)
    for name in set_values.keys() & {"allocatable", "system"}:
        with suppress(ProblemError):  # The variable's own parser reports a value that is not a map.
            amounts = decode_flag_map(name, set_values[name], CONFIG_FIELDS.get(name, ""))
            flattened |= {f"{name}.{format_value(key)}": amount for key, amount in amounts.items()}
    pairs = [("cpus", "cpu_count"), ("allocatable.cpu", "cpus"), ("allocatable.cpu", "cpu_count")]
    pairs += [(f"allocatable.{resource}", f"system.{resource}") for resource in RESERVABLE_RESOURCES]
    return [
        Problem(
            ProblemCode.CONFLICTING_REQUEST,
            f"{PREFIX}{first} is {format_value(flattened[first])} "
            f"and {PREFIX}{second} is {format_value(flattened[second])}, "
            "but both determine the same reservation.",
            "Set only one of them.",
            PREFIX + first,
            format_value(flattened[first]),
        )
        for first, second in pairs
        if not is_removal(flattened.get(first)) and not is_removal(flattened.get(second))
    ]


def parse_request(values: Mapping[str, object]) -> Request:
    """Parse the unprefixed variables in `values`, treating None and empty strings, maps and lists as unset.

    Raises ProblemError with all problems.
    """
    set_values = {name: decode_collection(value) for name, value in values.items()}
    set_values = {name: value for name, value in set_values.items() if value not in (None, "", {}, [], ())}
    problems = _check_conflicts(set_values)
    try:
        request = Request(**parse_map(PREFIX, set_values, _PARSERS, separator=""))
    except ProblemError as error:
        raise ProblemError(*error.problems, *problems) from None
    if problems:
        raise ProblemError(*problems)
    return request
