"""Computation of the kubelet settings for a request on one node, and of the resulting Allocatable."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from ..config.ignored_keys import check_ignored_keys
from ..config.merge import Config, apply_settings
from ..config.schema import RESERVABLE_RESOURCES
from ..config.thresholds import DISABLED_THRESHOLDS, parse_threshold
from ..config.validation import sanitize_config
from ..host.machine import Limits, Machine
from ..inputs.request import Request
from ..kubelet.allocatable import ZERO, CapacitySplit, split_capacity
from ..kubelet.enforcement import RESERVATION_KINDS, add_planned_slices, check_enforcement
from ..kubelet.memory_manager import (
    find_fractional_quantities,
    get_reserved_by_numa_node,
    has_static_memory_policy,
    rebalance_reserved_memory,
)
from ..kubelet.startup import check_startup
from ..primitives.config_fields import CONFIG_FIELDS
from ..primitives.duration import parse_duration
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import Resources, format_quantity
from .amounts import RequestedAmounts, compute_requested_allocatable, resolve_allocatable, resolve_amounts
from .cpu_list import draft_cpu_list
from .draft import Draft
from .inherited_limits import (
    LIMITABLE_RESOURCES,
    MEMTOTAL_TOLERANCE,
    compute_daemon_share,
    compute_gap,
    get_effective_capacity,
    get_reserved_amount,
)
from .plausibility import (
    check_containerfs_thresholds,
    check_pod_grace_period,
    check_remaining_allocatable,
    check_thresholds,
    check_units,
)


@dataclass(frozen=True)
class Reservation:
    """The settings for one node, with the predicted Allocatable, the calculation (`reasons`) and any problems."""

    settings: Mapping[str, Any]
    """The complete values of the requested top-level fields and of those that depend on them. None removes a field."""
    allocatable: Resources
    reasons: tuple[str, ...]
    problems: tuple[Problem, ...]
    gap: Resources
    """The amounts reserved because of the node's limits. The next run receives them as `Machine.previous_gap`."""


def compute_reservation(request: Request, machine: Machine, current: Config) -> Reservation:
    """Apply `request` to the node's effective config `current`. Errors are returned in `problems`, never raised."""
    resources = _list_requested_resources(request)
    draft = Draft(
        request,
        _apply_inherited_limits(request, machine, resources),
        current,
        sanitize_config(current, machine.version)[0],
    )
    draft.gap = {name: amount for name, amount in machine.previous_gap.items() if name not in resources}
    _draft_thresholds(draft)
    _draft_enforcement(draft)
    requested = resolve_amounts(draft)
    resolve_allocatable(draft, requested)
    for resource in resources:
        _draft_resource(draft, resource, requested)
    _draft_reserved_memory(draft)

    config = draft.build_config()
    after = split_capacity(machine.capacity, config)
    return Reservation(
        settings=draft.settings,
        allocatable={name: split.allocatable for name, split in after.items() if name != "pid"},
        reasons=tuple(draft.reasons),
        problems=_check_draft(draft, config, after),
        gap=draft.gap,
    )


def _list_requested_resources(request: Request) -> list[str]:
    names = {*request.kube, *request.system, *request.allocatable}
    if request.profile:
        names |= {*request.profile.kube, *request.profile.system}
    if request.inherit_limits or request.is_measured:
        names |= {*LIMITABLE_RESOURCES}
    if request.cpus is not None or request.cpu_count is not None:
        names.add("cpu")
    return [name for name in RESERVABLE_RESOURCES if name in names]


def _apply_inherited_limits(request: Request, machine: Machine, resources: list[str]) -> Machine:
    """Return `machine` with only the limits that `request` inherits for `resources`."""
    limits = Limits() if request.inherit_limits is False else request.merge_limits(machine.limits)
    if "cpu" not in resources:
        limits = Limits(memory=limits.memory)
    if "memory" not in resources:
        limits = replace(limits, memory=None)
    return machine if limits == machine.limits else replace(machine, limits=limits)


def _draft_thresholds(draft: Draft) -> None:
    request = draft.request
    hard = dict(request.profile.eviction_hard) if request.profile else {}
    for signal, amount in (hard | dict(request.eviction_hard)).items():
        # A removed key would be inherited from the defaults or a lower layer; 0% disables it on every version.
        if amount or signal in draft.current.get("evictionHard", {}):
            draft.set_key("evictionHard", signal, amount.text if amount else DISABLED_THRESHOLDS[0], parse_threshold)
        else:
            draft.set_key("evictionHard", signal, None)
    if "evictionHard" in draft.settings:
        thresholds = ", ".join(f"{signal} {text}" for signal, text in draft.get_value("evictionHard", {}).items())
        draft.reasons.append(f"evictionHard, merged with the current thresholds, is: {thresholds or 'empty'}.")
    for signal, amount in request.eviction_soft.items():
        draft.set_key("evictionSoft", signal, amount.text if amount else None, parse_threshold)
        if amount is None:
            draft.set_key("evictionSoftGracePeriod", signal, None)
    for signal, amount in request.eviction_soft_grace_period.items():
        draft.set_key("evictionSoftGracePeriod", signal, amount.text if amount else None, parse_duration)
    for name in ("eviction_hard", "eviction_soft", "eviction_soft_grace_period"):
        for signal, amount in getattr(request, name).items():
            draft.origins[f"{name}.{signal}"] = f"{name}.{signal}", amount.text if amount else "none"


def _draft_enforcement(draft: Draft) -> None:
    request, field = draft.request, CONFIG_FIELDS["enforce"]
    if request.enforce:
        current, text = draft.current.get(field, []), ",".join(request.enforce)
        draft.settings[field] = current if sorted(current) == sorted(request.enforce) else list(request.enforce)
        draft.origins["enforce"] = "enforce", text
        draft.reasons.append(f"{field} is {text}, as requested.")
        if "pods" not in request.enforce:
            reason, remedy = (
                "so Allocatable is not enforced on pods",
                "Add `pods` to the list, unless this is intended.",
            )
            draft.add_problem(ProblemCode.PODS_NOT_ENFORCED, "enforce", text, reason, remedy, "warning")
    for name in ("kube_cgroup", "system_cgroup"):
        if (path := getattr(request, name)) is not None:
            draft.settings[CONFIG_FIELDS[name]] = path or None
            draft.origins[name] = name, path or "none"


def _draft_resource(draft: Draft, resource: str, requested: RequestedAmounts) -> None:
    """Draft the amounts of `resource`, adding the gap to systemReserved unless reservedSystemCPUs includes it."""
    machine = draft.machine
    is_capacity_known = resource in machine.capacity
    has_cpu_list = resource == "cpu" and is_capacity_known and draft_cpu_list(draft, requested)
    gap = compute_gap(machine, resource) if is_capacity_known and not has_cpu_list else ZERO
    if ("kube", resource) in requested:
        _set_requested_amount(draft, "kube", resource, requested["kube", resource])
    current_amount = get_reserved_amount(draft.current, "system", resource)
    daemon_share = requested.get(
        ("system", resource),
        compute_daemon_share(machine, draft.current, "system", resource) if is_capacity_known else current_amount,
    )
    if gap:
        written_gap = current_amount - (daemon_share or ZERO)
        if (
            resource == "memory"
            and resource not in draft.request.allocatable
            and abs(written_gap - gap) <= MEMTOTAL_TOLERANCE
        ):
            gap = written_gap if written_gap > 0 else gap  # Ignore a small change in MemTotal.
        draft.gap[resource] = gap
        draft.origins.setdefault(f"system.{resource}", ("inherit_limits", "on"))
        total, limit = gap + (daemon_share or ZERO), get_effective_capacity(machine, resource)
        texts = [format_quantity(resource, value) for value in (total, gap, limit, daemon_share or ZERO)]
        draft.reasons.append(
            "systemReserved.{} totals {}: the gap of {} between the capacity and the limit of {}, "
            "plus {} for system daemons.".format(resource, *texts)
        )
        draft.set_amount("system", resource, total)
    elif ("system", resource) in requested:
        _set_requested_amount(draft, "system", resource, daemon_share)
    elif daemon_share != current_amount:
        draft.reasons.append(f"systemReserved.{resource} no longer includes the gap reserved for a previous limit.")
        draft.set_amount("system", resource, daemon_share or None)


def _set_requested_amount(draft: Draft, kind: str, resource: str, value: Fraction | None) -> None:
    """Set a reserved amount, preserving the user's spelling of an explicit quantity."""
    amount = getattr(draft.request, kind).get(resource)
    if amount and not amount.percent:
        draft.set_key(CONFIG_FIELDS[kind], resource, amount.text)
    else:
        draft.set_amount(kind, resource, value)


def _draft_reserved_memory(draft: Draft) -> None:
    if not draft.settings or not has_static_memory_policy(draft.current) or "memory" not in draft.machine.capacity:
        return
    total_reserved = split_capacity(draft.machine.capacity, draft.build_config())["memory"].total_reserved
    current_total = sum(get_reserved_by_numa_node(draft.current).get("memory", {}).values())
    if total_reserved != current_total or find_fractional_quantities(draft.current):
        draft.settings["reservedMemory"] = rebalance_reserved_memory(draft.current, total_reserved) or None
        text = format_quantity("memory", total_reserved)
        draft.reasons.append(
            f"reservedMemory totals {text}, all reserved memory, as the Static memory manager requires."
        )


def _check_draft(draft: Draft, config: Config, after: Mapping[str, CapacitySplit]) -> tuple[Problem, ...]:
    machine = draft.machine
    check_units(draft)
    check_thresholds(draft, config)
    check_containerfs_thresholds(draft, config)
    check_pod_grace_period(draft, config)
    cpu, cpu_list = draft.request.allocatable.get("cpu"), config.get("reservedSystemCPUs")
    if (
        cpu
        and cpu_list
        and "cpu" in after
        and after["cpu"].allocatable != compute_requested_allocatable(draft, "cpu", cpu)
    ):
        reason = f"but reservedSystemCPUs {cpu_list} determines Allocatable CPU"
        remedy = f"Set {PREFIX}cpus to none, or remove {PREFIX}allocatable.cpu."
        draft.add_problem(ProblemCode.ALLOCATABLE_BESIDE_CPUS, "allocatable.cpu", cpu.text, reason, remedy)
    request = draft.request
    requests_enforcement = bool(request.enforce or request.kube_cgroup or request.system_cgroup)
    config_problems = [
        *check_ignored_keys(config),
        *check_startup(add_planned_slices(machine, config), apply_settings(draft.raw, draft.settings)),
        *check_enforcement(machine, draft.current, config, is_requested=requests_enforcement),
        *check_remaining_allocatable(draft, config, split_capacity(machine.capacity, draft.current), after),
    ]
    return (*draft.problems, *(_attribute_problem(draft, problem) for problem in config_problems))


def _attribute_problem(draft: Draft, problem: Problem) -> Problem:
    """Attribute a problem of the merged config to the variable that requested the setting, if any."""
    name = problem.variable.removeprefix(PREFIX)
    resource = name.partition(".")[2]
    candidates = [name]
    if problem.code in (ProblemCode.EXCEEDS_CAPACITY, ProblemCode.NOTHING_LEFT):
        # The largest term may be an existing value or the gap, so consider both reservation kinds.
        candidates += [f"{kind}.{resource}" for kind in RESERVATION_KINDS]
    origins = [draft.origins[candidate] for candidate in candidates if candidate in draft.origins]
    if not origins:
        return problem
    variable, value = min(origins, key=lambda origin: origin[0] == "inherit_limits")
    message = f"{PREFIX}{variable} is {value}: {problem.message}"
    return replace(problem, variable=PREFIX + variable, value=value, message=message)
