"""The amounts that a request reserves, by profile or explicitly, before any gap is added."""

from collections.abc import Mapping
from fractions import Fraction

from ..inputs.request import Amounts
from ..inputs.tiers import Rule
from ..kubelet.allocatable import ZERO, split_capacity
from ..primitives.formatting import format_rounded_quantity
from ..primitives.parsing import Amount
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import ROUNDING_STEPS, format_quantity
from .draft import Draft
from .inherited_limits import (
    MEMTOTAL_TOLERANCE,
    compute_daemon_share,
    compute_gap,
    get_effective_capacity,
    get_max_pods,
    get_nominal_memory,
)
from .measured import compute_measured_amounts

RequestedAmounts = dict[tuple[str, str], Fraction | None]
"""Amounts by reservation kind (`kube` or `system`) and resource. None removes the key."""


def _require_capacity(draft: Draft, resource: str, name: str, value: str) -> bool:
    """Return whether the capacity of `resource` is known. If not, record a problem with the variable `name`."""
    is_known = resource in draft.machine.capacity
    if not is_known:
        reason = f"but the node's capacity of {resource} is unknown"
        draft.add_problem(
            ProblemCode.CAPACITY_UNKNOWN, name, value, reason, f"Reserve an absolute quantity of {resource}, or none."
        )
    return is_known


def _evaluate_rules(draft: Draft, kind: str, resource: str, rules: tuple[Rule, ...]) -> tuple[Fraction, str]:
    """Return the amount from the first applicable rule in `rules`, and its calculation as text."""
    machine, max_pods = draft.machine, get_max_pods(draft.machine, draft.current)
    effective_capacity = get_effective_capacity(machine, resource)

    def select_rule(base_size: Fraction) -> tuple[Rule, Fraction, str]:
        nominal = get_nominal_memory(machine) if resource == "memory" else (base_size, "")
        candidates = ((rule, *(nominal if rule.of == "nominal" else (base_size, ""))) for rule in rules)
        return next((rule, size, source) for rule, size, source in candidates if rule.is_applicable(size, max_pods))

    rule, size, source = select_rule(effective_capacity)
    amount, reason = rule.compute_amount(resource, size, max_pods), rule.format_calculation(resource, size, max_pods)
    if source:
        return amount, f"{reason}, where {format_rounded_quantity(resource, size)} is {source}"
    current = compute_daemon_share(machine, draft.current, kind, resource)
    if resource == "memory" and current and current != amount:
        low, high = (
            bound_rule.compute_amount(resource, bound_size, max_pods)
            for bound_rule, bound_size, _source in map(
                select_rule, (effective_capacity - MEMTOTAL_TOLERANCE, effective_capacity + MEMTOTAL_TOLERANCE)
            )
        )
        if low <= current <= high:
            return (
                current,
                f"{reason}; the current value is kept, because it differs only by a small change in MemTotal",
            )
    return amount, reason


def _compute_profile_amounts(draft: Draft) -> dict[tuple[str, str], tuple[Fraction, str]]:
    if (profile := draft.request.profile) is None:
        return {}
    if draft.request.is_measured:
        if not (amounts := compute_measured_amounts(draft.machine, draft.current)):
            reason, remedy = (
                "but the node's resource usage is unknown",
                "Start the node's kubelet so that usage can be measured, or use another profile.",
            )
            draft.add_problem(ProblemCode.USAGE_UNKNOWN, "profile", profile.name, reason, remedy)
        return amounts
    return {
        (kind, resource): _evaluate_rules(draft, kind, resource, rules)
        for kind, table in (("kube", profile.kube), ("system", profile.system))
        for resource, rules in table.items()
        if resource in draft.machine.capacity
    }


def resolve_amounts(draft: Draft) -> RequestedAmounts:
    """Return the profile's amounts, overridden per key by the explicit amounts.

    `allocatable` depends on all of these, so `resolve_allocatable` handles it afterwards.
    """
    request, requested = draft.request, RequestedAmounts()
    explicit: Mapping[str, Amounts] = {"kube": request.kube, "system": request.system}
    for (kind, resource), (value, reason) in _compute_profile_amounts(draft).items():
        if (
            request.profile
            and resource not in explicit[kind]
            and (kind == "kube" or resource not in request.allocatable)
        ):
            requested[kind, resource] = value
            draft.origins[f"{kind}.{resource}"] = "profile", request.profile.name
            text = format_quantity(resource, value)
            draft.reasons.append(
                f"{kind}Reserved.{resource} is {text} by the {request.profile.name} profile: {reason}."
            )
    for kind, amounts in explicit.items():
        for resource, amount in amounts.items():
            name = f"{kind}.{resource}"
            draft.origins[name] = name, amount.text if amount else "none"
            if amount is None:
                requested[kind, resource], reason = None, "is removed, as requested"
            elif not amount.percent:
                requested[kind, resource], reason = amount.value, f"is {amount.text}, as requested"
            elif not _require_capacity(draft, resource, name, amount.text):
                continue
            else:
                value, calculation = _evaluate_rules(draft, kind, resource, (Rule(base=amount),))
                requested[kind, resource], reason = value, f"is {format_quantity(resource, value)}: {calculation}"
            draft.reasons.append(f"{kind}Reserved.{resource} {reason}.")
    return requested


def _round_down(resource: str, value: Fraction) -> Fraction:
    return value // ROUNDING_STEPS[resource] * ROUNDING_STEPS[resource]


def compute_requested_allocatable(draft: Draft, resource: str, amount: Amount) -> Fraction:
    """Return `amount` as an absolute value. A percentage refers to the effective capacity, and is rounded down."""
    value = amount.resolve(get_effective_capacity(draft.machine, resource))
    return _round_down(resource, value) if amount.percent else value


def resolve_allocatable(draft: Draft, requested: RequestedAmounts) -> None:
    """Add to `requested` the systemReserved amounts that result in the requested Allocatable.

    The eviction thresholds must already be drafted.
    """
    for resource, amount in draft.request.allocatable.items():
        name, machine = f"allocatable.{resource}", draft.machine
        if not _require_capacity(draft, resource, name, amount.text):
            continue
        split = split_capacity(machine.capacity, draft.build_config())[resource]
        allocatable = compute_requested_allocatable(draft, resource, amount)
        capacity = get_effective_capacity(machine, resource)
        kube = requested.get(("kube", resource), compute_daemon_share(machine, draft.current, "kube", resource)) or ZERO
        deductions = {"kubeReserved": kube, "the eviction threshold": split.eviction, "huge pages": split.hugepages}
        max_allocatable = capacity - sum(deductions.values())
        capacity_label = "limit" if compute_gap(machine, resource) else "capacity"
        terms = [f"{format_rounded_quantity(resource, capacity)} {capacity_label}"]
        terms += [
            f"{format_rounded_quantity(resource, value)} for {label}" for label, value in deductions.items() if value
        ]
        if allocatable > max_allocatable:
            reason = f"which is more than the node can provide: {' - '.join(terms)}"
            remedy = (
                f"Lower it to {format_quantity(resource, max(ZERO, _round_down(resource, max_allocatable)))} or less."
            )
            draft.add_problem(ProblemCode.ALLOCATABLE_TOO_LARGE, name, amount.text, reason, remedy)
            continue
        requested["system", resource] = max_allocatable - allocatable
        draft.origins[f"system.{resource}"] = name, amount.text
        text = format_quantity(resource, max_allocatable - allocatable)
        draft.reasons.append(f"systemReserved.{resource} is {text}: {' - '.join(terms)} - {amount.text} for pods.")
