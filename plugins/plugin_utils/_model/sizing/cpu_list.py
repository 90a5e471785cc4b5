"""`reservedSystemCPUs`: the requested CPUs, plus those that the node's cpuset excludes.

The kubelet ignores all reserved CPU amounts when the list is set, so CPU is reserved by list or by amount, never both.
"""

import math
from collections import ChainMap

from ..host.cpu_topology import get_online_cpus, select_spread_cpus
from ..kubelet.allocatable import ZERO
from ..kubelet.enforcement import RESERVATION_KINDS, is_enforced
from ..primitives.cpuset import format_cpus, parse_cpus
from ..primitives.problem import PREFIX
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import format_quantity
from .amounts import RequestedAmounts
from .draft import Draft
from .inherited_limits import compute_daemon_share, compute_gap, get_allowed_cpus, get_effective_capacity

_FIELD = "reservedSystemCPUs"


def _is_enforced_in_draft(draft: Draft, kind: str) -> bool:
    return is_enforced(ChainMap(draft.settings, dict(draft.current)), kind)


def _get_daemon_cpus(draft: Draft, current_cpus: frozenset[int], allowed_cpus: frozenset[int]) -> frozenset[int]:
    """Return the part of `current_cpus` that is reserved for daemons rather than for the gap."""
    daemon_cpus, previous_gap = current_cpus & allowed_cpus, draft.machine.previous_gap.get("cpu")
    if previous_gap is not None and 0 <= (count := len(current_cpus) - math.ceil(previous_gap)) != len(daemon_cpus):
        # The cpuset has changed, and only the size of the previous gap is recorded.
        return select_spread_cpus(draft.machine, count, allowed_cpus)
    return frozenset() if daemon_cpus == allowed_cpus != get_online_cpus(draft.machine) else daemon_cpus


def _resolve_requested_cpus(draft: Draft, allowed_cpus: frozenset[int]) -> frozenset[int] | None:
    """Return the CPUs that `cpus` or `cpu_count` selects, or None if neither is set."""
    request = draft.request
    if request.cpus or (request.cpus is not None and not request.cpu_count):
        draft.origins["cpus"] = "cpus", format_cpus(request.cpus) or "none"
        draft.reasons.append(f"The CPUs reserved for daemons are {draft.origins['cpus'][1]}, as requested.")
        return frozenset(request.cpus)
    if request.cpu_count is None:
        return None
    draft.origins["cpus"] = "cpu_count", str(request.cpu_count)
    cpus = select_spread_cpus(draft.machine, request.cpu_count, allowed_cpus)
    method = (
        "whole cores, round-robin across NUMA nodes"
        if draft.machine.topology
        else "lowest IDs, as the topology is unknown"
    )
    draft.reasons.append(f"cpu_count {request.cpu_count} selects CPUs {format_cpus(cpus) or 'none'} ({method}).")
    return cpus


def _remove_unenforced_cgroups(draft: Draft) -> None:
    """Remove unenforced reserved cgroups: the kubelet rejects even those when reservedSystemCPUs is set."""
    for kind in RESERVATION_KINDS:
        field = f"{kind}ReservedCgroup"
        if field not in draft.settings and draft.get_value(field) and not _is_enforced_in_draft(draft, kind):
            draft.reasons.append(
                f"{field} {draft.get_value(field)} is removed: it is not enforced, and {_FIELD} forbids it."
            )
            draft.settings[field] = None


def _warn_about_ignored_amounts(draft: Draft, requested: RequestedAmounts, cpu_list: str) -> None:
    for kind in RESERVATION_KINDS:
        if requested.get((kind, "cpu")):
            name, value = draft.origins[f"{kind}.cpu"]
            reason = f"but the kubelet ignores {kind}Reserved.cpu when {_FIELD} is set ({cpu_list})"
            remedy = f"Set {PREFIX}cpus to none to reserve CPU by amount."
            draft.add_problem(ProblemCode.CPU_AMOUNT_IGNORED, name, value, reason, remedy, "warning")


def draft_cpu_list(draft: Draft, requested: RequestedAmounts) -> bool:
    """Draft reservedSystemCPUs, and return whether it is non-empty, in which case it includes the CPU gap."""
    machine = draft.machine
    current_cpus, allowed_cpus = parse_cpus(draft.current.get(_FIELD, "")), get_allowed_cpus(machine)
    excluded_cpus, limit = get_online_cpus(machine) - allowed_cpus, get_effective_capacity(machine, "cpu")
    requested_cpus = _resolve_requested_cpus(draft, allowed_cpus)
    daemon_cpus = (
        _get_daemon_cpus(draft, current_cpus, allowed_cpus) | (current_cpus - get_online_cpus(machine))
        if requested_cpus is None
        else requested_cpus
    )
    if current_cpus and not daemon_cpus and compute_gap(machine, "cpu") and "cpu" not in draft.request.allocatable:
        # The kubelet ignored these amounts while the list was set; they must not take effect in addition to the gap.
        for kind in RESERVATION_KINDS:
            if compute_daemon_share(machine, draft.current, kind, "cpu"):
                requested.setdefault((kind, "cpu"), None)
    total_amount = sum(
        (
            requested.get((kind, "cpu"), compute_daemon_share(machine, draft.current, kind, "cpu")) or ZERO
            for kind in RESERVATION_KINDS
        ),
        ZERO,
    )
    has_reserved_cgroup = any(
        _is_enforced_in_draft(draft, kind) or draft.settings.get(f"{kind}ReservedCgroup") for kind in RESERVATION_KINDS
    )

    if excluded_cpus and not requested_cpus and draft.current.get("cpuManagerPolicy") == "static":
        # Only a list prevents pinning pods outside the cpuset, so convert the amounts to whole CPUs inside it.
        if not daemon_cpus or any(requested.get((kind, "cpu")) for kind in RESERVATION_KINDS):
            daemon_cpus = frozenset(sorted(allowed_cpus)[: math.ceil(total_amount + len(allowed_cpus) - limit)])
        cpus = excluded_cpus | daemon_cpus
    elif daemon_cpus or (excluded_cpus and limit == len(allowed_cpus) and not total_amount and not has_reserved_cgroup):
        cpus = excluded_cpus | daemon_cpus
        _warn_about_ignored_amounts(draft, requested, format_cpus(cpus))
    else:
        cpus = frozenset()

    if cpus and len(allowed_cpus - cpus) > limit:
        name, value = draft.origins.get("cpus", ("inherit_limits", "on"))
        reason = (
            f"but {_FIELD} {format_cpus(cpus)} cannot express the node's quota of {format_quantity('cpu', limit)} CPUs"
        )
        remedy = f"Set {PREFIX}cpus to none and reserve CPU by amount, or set {PREFIX}inherit_limits to false."
        draft.add_problem(ProblemCode.CPUS_UNDER_QUOTA, name, value, reason, remedy)
    if cpus != current_cpus:
        draft.settings[_FIELD] = format_cpus(cpus) or None
    elif requested_cpus is not None or (cpus and excluded_cpus):
        draft.settings[_FIELD] = draft.current.get(_FIELD)
    if cpus and _FIELD in draft.settings:
        _remove_unenforced_cgroups(draft)
    if cpus and excluded_cpus:
        draft.gap["cpu"] = ZERO + len(excluded_cpus)
        draft.reasons.append(
            f"{_FIELD} includes {format_cpus(excluded_cpus)}, outside the cpuset {format_cpus(allowed_cpus)}."
        )
    return bool(cpus)
