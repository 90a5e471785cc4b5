"""Checks for values that the kubelet accepts but that are almost certainly mistakes."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from ..config.merge import Config
from ..config.thresholds import DISABLED_THRESHOLDS
from ..config.validation import get_variable_name
from ..kubelet.allocatable import SIGNAL_BY_RESOURCE, CapacitySplit, resolve_threshold
from ..kubelet.startup import list_reservation_terms
from ..primitives.config_fields import CONFIG_FIELDS
from ..primitives.formatting import format_rounded_quantity
from ..primitives.parsing import Amount
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import KI, MI, format_quantity
from .draft import Draft
from .inherited_limits import get_effective_capacity

_MIN_ALLOCATABLE: Mapping[str, Fraction | int] = {
    "cpu": Fraction(1, 100),
    "memory": 32 * MI,
    "ephemeral-storage": 32 * MI,
    "pid": 100,
}
"""No pod can run with less Allocatable than this."""

_MIN_PROFILE_ALLOCATABLE_RATIO = Fraction(1, 10)
"""A profile that leaves less than this fraction of capacity allocatable was not designed for so small a node."""


def _find_unit_error(key: str, amount: Amount) -> tuple[str, str] | None:
    """Return a reason and a remedy if `amount` has an implausible unit for the resource or signal `key`."""
    value, number = amount.value, amount.text.rstrip("numkKi")
    if amount.percent or not value:
        return None
    if key == "cpu":
        if amount.text.endswith(tuple("ikMGTPE")):
            return "which has a memory unit", "Give CPUs, such as 2, or millicores, such as 500m."
        if (value * 1000).denominator != 1:
            return "which is finer than a millicore", "Give CPUs, such as 0.5, or millicores, such as 500m."
    elif key.startswith("pid") or key.endswith("inodesFree"):
        if value.denominator != 1:
            return "which is not a whole number", "Give a whole number, such as 1000."
    elif value < MI:
        unit = "; m means thousandths of a byte" if amount.text.endswith("m") else ""
        return f"which is less than 1Mi{unit}", f"Did you mean {number}Mi or {number}Gi?"
    return None


def check_units(draft: Draft) -> None:
    """Record a problem for each requested amount with an implausible unit, such as 512m of memory."""
    request = draft.request
    maps: dict[str, Mapping[str, Amount | None]] = {
        name: getattr(request, name) for name in ("kube", "system", "allocatable", "eviction_hard", "eviction_soft")
    }
    maps["limits"] = {
        key: Amount(limit, text=format_quantity(key, limit)) for key, limit in request.limits.items() if key != "cpuset"
    }
    for name, amounts in maps.items():
        for key, amount in amounts.items():
            if amount and (unit_error := _find_unit_error(key, amount)):
                draft.add_problem(ProblemCode.UNIT_SLIP, f"{name}.{key}", amount.text, *unit_error)
    if profile := request.profile:
        for resource, rules in (*profile.kube.items(), *profile.system.items()):
            if resource in SIGNAL_BY_RESOURCE and (
                small_values := [value for rule in rules for value in rule.list_quantities() if value < KI]
            ):
                reason = (
                    f"whose tier table specifies only {format_quantity(resource, small_values[0])} bytes of {resource}"
                )
                draft.add_problem(
                    ProblemCode.UNIT_SLIP, "profile", profile.name, reason, "Give the amount a unit, such as Mi."
                )


def check_remaining_allocatable(
    draft: Draft, config: Config, before: Mapping[str, CapacitySplit], after: Mapping[str, CapacitySplit]
) -> Iterator[Problem]:
    """Yield a problem for each resource whose Allocatable drops to almost zero without stopping the kubelet."""
    for resource, minimum in _MIN_ALLOCATABLE.items():
        split = after.get(resource)
        if split is None or split.allocatable >= before[resource].allocatable:
            continue
        if split.total_reserved > split.capacity and resource != "pid":
            continue  # check_startup already reports this.
        capacity, terms = (
            get_effective_capacity(draft.machine, resource),
            list_reservation_terms(config, resource, split),
        )
        profile_kinds = [
            kind for kind in ("kube", "system") if draft.origins.get(f"{kind}.{resource}", "-")[0] == "profile"
        ]
        if split.allocatable < max(minimum, capacity * _MIN_PROFILE_ALLOCATABLE_RATIO if profile_kinds else 0):
            message = (
                f"{' + '.join(map(' '.join, terms))} leaves pods only "
                f"{format_rounded_quantity(resource, split.allocatable)} "
                f"of the node's {format_rounded_quantity(resource, capacity)} {resource}."
            )
            variable = f"{PREFIX}{profile_kinds[0]}.{resource}" if profile_kinds else get_variable_name(terms[0][0])
            remedy = f"Override it with {variable}, or lower maxPods." if profile_kinds else "Lower the reservation."
            yield Problem(ProblemCode.NOTHING_LEFT, message, remedy, variable, terms[0][1])


def check_thresholds(draft: Draft, config: Config) -> None:
    """Record a warning for each requested soft eviction threshold that the hard threshold makes ineffective."""
    for resource, signal in SIGNAL_BY_RESOURCE.items():
        soft, capacity = draft.request.eviction_soft.get(signal), draft.machine.capacity.get(resource)
        hard = config.get("evictionHard", {}).get(signal, "0%")
        if soft and capacity and 0 < resolve_threshold(soft.text, capacity) <= resolve_threshold(hard, capacity):
            reason, remedy = (
                f"but the hard threshold {hard} triggers first",
                "Set the soft threshold above the hard one.",
            )
            draft.add_problem(
                ProblemCode.SOFT_BELOW_HARD, f"eviction_soft.{signal}", soft.text, reason, remedy, "warning"
            )


def check_containerfs_thresholds(draft: Draft, config: Config) -> None:
    """Record a warning for each requested containerfs threshold, which UpdateContainerFsThresholds overwrites.

    `config` has no such threshold if the kubelet is too old for the signal, which is a start-up error.
    """
    request = draft.request
    profile_thresholds = request.profile.eviction_hard if request.profile else {}
    for name, field_name, amounts in (
        ("profile.eviction_hard", "eviction_hard", profile_thresholds),
        ("eviction_hard", "eviction_hard", request.eviction_hard),
        ("eviction_soft", "eviction_soft", request.eviction_soft),
    ):
        for signal, amount in amounts.items():
            filesystem, _dot, metric = signal.partition(".")
            if amount and filesystem == "containerfs" and signal in config.get(CONFIG_FIELDS[field_name], {}):
                reason = (
                    f"but the kubelet ignores it and uses the threshold of nodefs.{metric}, "
                    f"or that of imagefs.{metric} if containers and images share a separate filesystem"
                )
                remedy = f"Set nodefs.{metric} or imagefs.{metric} instead."
                draft.add_problem(
                    ProblemCode.IGNORED_THRESHOLD, f"{name}.{signal}", amount.text, reason, remedy, "warning"
                )


def check_pod_grace_period(draft: Draft, config: Config) -> None:
    """Record a warning if a soft threshold is requested and evictionMaxPodGracePeriod is not above 0.

    The kubelet documents that a negative value defers to the pod, but it passes that value on as the grace period.
    """
    seconds = config.get("evictionMaxPodGracePeriod", 0)
    if not isinstance(seconds, int) or seconds > 0:
        return
    for signal, amount in draft.request.eviction_soft.items():
        if amount and amount.text not in DISABLED_THRESHOLDS:
            reason = f"but evictionMaxPodGracePeriod is {seconds}, so soft-evicted pods get no termination grace period"
            remedy = (
                "Set evictionMaxPodGracePeriod in the kubelet's config to the seconds that a pod may take, "
                "for example with headroom.kubelet.kubelet_config."
            )
            draft.add_problem(
                ProblemCode.NO_POD_GRACE_PERIOD, f"eviction_soft.{signal}", amount.text, reason, remedy, "warning"
            )
            return
