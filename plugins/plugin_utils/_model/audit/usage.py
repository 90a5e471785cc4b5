"""The audit of the daemons' resource usage against their reservation, and of memory pressure indicators."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from ....module_utils._node.protocol import HostRecord
from ..config.merge import Config
from ..host.machine import Machine
from ..kubelet.allocatable import ZERO, split_capacity
from ..kubelet.enforcement import RESERVATION_KINDS
from ..primitives.formatting import format_approximate, format_count
from ..primitives.problem import PREFIX, Problem, Severity
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import GI, format_resources
from ..qos.classification import QOS_RESOURCES
from ..sizing.inherited_limits import compute_daemon_share, compute_gap, get_effective_capacity
from ..sizing.measured import MARGIN, recommend_reservations

MAX_UTILIZATION = Fraction(95, 100)
"""The fraction of the reservation in use above which the verdict is `low`."""
MAX_RESERVATION_RATIO = 3
"""The verdict is `high` above this multiple of the recommendation, if the excess is also over MIN_EXCESS."""
MIN_EXCESS = {"cpu": 1, "memory": GI}
PRESSURE_THRESHOLD_PERCENT = 5.0
"""The percentage of time stalled on memory (PSI) from which `memory-pressure` is reported."""

_RESOURCE_LABELS = {"cpu": "CPU", "memory": "memory"}
_PROBLEM_BY_VERDICT: dict[str, tuple[ProblemCode, Severity, str]] = {
    "none": (ProblemCode.RESERVES_NOTHING, "warning", "No {name} is reserved, and the daemons use {used}."),
    "low": (
        ProblemCode.RESERVES_TOO_LITTLE,
        "warning",
        "The daemons use {used} of {name}, and {reserved} is reserved.",
    ),
    "tight": (
        ProblemCode.RESERVES_TOO_LITTLE,
        "note",
        "{reserved} of {name} is enough today, but not for a node full of pods.",
    ),
    "high": (
        ProblemCode.RESERVES_TOO_MUCH,
        "note",
        "{reserved} of {name} is reserved, and a full node needs about {needed}.",
    ),
}


def _sum_daemon_reservations(machine: Machine, config: Config, resource: str) -> Fraction:
    """Return `kubeReserved` plus `systemReserved`, since the kubelet uses only their sum.

    The part that covers inherited limits is excluded, because it is not available to daemons.
    """
    if resource == "cpu" and config.get("reservedSystemCPUs"):
        return max(ZERO, split_capacity(machine.capacity, config)["cpu"].system - compute_gap(machine, "cpu"))
    return sum((compute_daemon_share(machine, config, kind, resource) for kind in RESERVATION_KINDS), ZERO)


def _get_verdict(resource: str, used: float, reserved: Fraction, needed: Fraction) -> str:
    if not reserved:
        return "none"
    if used > reserved * MAX_UTILIZATION:
        return "low"
    # A CPU reservation is only a weight, so a future shortfall kills no process.
    if resource == "memory" and reserved * MARGIN < needed:
        return "tight"
    return "high" if reserved > max(needed * MAX_RESERVATION_RATIO, needed + MIN_EXCESS[resource]) else "ok"


def audit_usage(raw: HostRecord, machine: Machine, config: Config) -> dict[str, Any]:
    """Return the `use` section of a node's audit."""
    recommended = recommend_reservations(machine, config)
    usage: dict[str, Any] = {"recommended": {kind: format_resources(amounts) for kind, amounts in recommended.items()}}
    records = (raw["usage"]["kubelet"], raw["usage"]["runtime"], raw["usage"]["shims"], raw["usage"]["system"])
    for resource in QOS_RESOURCES:
        to_number = int if resource == "memory" else float
        used = round(sum(record["memory"] if resource == "memory" else record["cpu"] for record in records), 3)
        reserved = _sum_daemon_reservations(machine, config, resource)
        needed = sum((amounts[resource] for amounts in recommended.values()), ZERO)
        usage[resource] = {
            "used": used,
            "reserved": to_number(reserved),
            "needed": to_number(needed),
            "verdict": _get_verdict(resource, used, reserved, needed),
        }
    return usage


def check_usage(usage: Mapping[str, Any], machine: Machine, config: Config) -> Iterator[Problem]:
    """Yield a problem for each verdict in `usage` other than `ok`, and for Allocatable above an inherited limit."""
    for verdict, (code, severity, template) in _PROBLEM_BY_VERDICT.items():
        resources = [name for name in QOS_RESOURCES if usage[name]["verdict"] == verdict]
        if not resources:
            continue
        sentences = (
            template.format(
                name=_RESOURCE_LABELS[name],
                **{key: format_approximate(name, usage[name][key]) for key in ("used", "reserved", "needed")},
            )
            for name in resources
        )
        settings = (
            f"{PREFIX}{kind}: {{{', '.join(f'{name}: {amounts[name]}' for name in resources)}}}"
            for kind, amounts in usage["recommended"].items()
        )
        remedy = f"Set {' and '.join(settings)}, or {PREFIX}profile: measured."
        if any(usage[name]["needed"] >= get_effective_capacity(machine, name) for name in resources):
            remedy = (
                "Extrapolated to maxPods, the daemons need the whole node. Lower maxPods, or audit under normal load."
            )
        yield Problem(code, " ".join(sentences), remedy, severity=severity)

    splits = split_capacity(machine.capacity, config)
    for name in QOS_RESOURCES:
        allocatable, limit = splits[name].allocatable, get_effective_capacity(machine, name)
        if allocatable > limit:
            message = (
                f"Allocatable {_RESOURCE_LABELS[name]} is {format_approximate(name, allocatable)}, "
                f"but the node is confined to {format_approximate(name, limit)}."
            )
            yield Problem(
                ProblemCode.LIMIT_NOT_RESERVED, message, f"Set {PREFIX}inherit_limits: true.", severity="warning"
            )


def check_pressure_indicators(indicators: Mapping[str, Any]) -> Iterator[Problem]:
    """Yield a warning for each of: OOM kills outside pods, OOM events at the kubepods limit, memory pressure."""
    if kill_count := indicators["system_oom_kills"]:
        yield Problem(
            ProblemCode.DAEMON_OOM_KILLED,
            f"The kernel reports {format_count(kill_count, 'OOM kill')} outside pods.",
            "`journalctl -k` lists the killed processes. Reserve more memory, or raise the limit of their cgroup.",
            severity="warning",
        )
    if oom_count := indicators["kubepods_ooms"]:
        yield Problem(
            ProblemCode.KUBEPODS_OOM,
            f"Pods reached the limit of kubepods {format_count(oom_count, 'time')} before the kubelet could evict one.",
            f"Raise memory.available in {PREFIX}eviction_hard, so that evictions start sooner.",
            severity="warning",
        )
    if (indicators["pressure"] or 0) >= PRESSURE_THRESHOLD_PERCENT:
        yield Problem(
            ProblemCode.MEMORY_PRESSURE,
            f"Tasks waited for memory for {indicators['pressure']:g}% of the last five minutes.",
            "Look for a container at its limit. If there is none, reserve more memory or move pods away.",
            severity="warning",
        )
