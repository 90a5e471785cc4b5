"""Checks of live usage against the eviction thresholds and the kubepods limits of a new config.

Each function compares the running config `before` with the new config `after`. Only a threshold or a limit that becomes
stricter counts, so that a change which relieves a node under pressure is never refused.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from ....module_utils._node.protocol import LiveMetrics
from ..config.comparison import THRESHOLD_FIELDS
from ..config.merge import Config, is_true
from ..host.machine import Machine
from ..primitives.formatting import format_approximate
from ..primitives.quantity import MI
from ..primitives.version import FirstVersion
from .allocatable import resolve_threshold, sum_hugepages
from .live_metrics import compute_kubepods_limits, is_enforced_on_pods

GROWTH_MARGIN = Fraction(1, 10)
"""The fraction by which usage may grow between the measurement and the restart."""

_POD_MEMORY_SIGNAL = "allocatableMemory.available"


@dataclass(frozen=True)
class RaisedThreshold:
    """A threshold of a node-level signal that the new config raises."""

    field: str
    signal: str
    text: str
    amount: Fraction
    minimum_reclaim: Fraction
    available: Fraction | None
    """The signal's current value, or None if the node could not measure it."""

    def format_amount(self, amount: Fraction) -> str:
        """Format `amount` in the unit of the signal."""
        is_count = self.signal == "pid.available" or self.signal.endswith(".inodesFree")
        return str(int(amount)) if is_count else format_approximate("memory", amount)


def _get_threshold(config: Config, field: str, signal: str, capacity: Fraction) -> Fraction:
    return resolve_threshold(str((config.get(field) or {}).get(signal, "0%")), capacity)


def _subtracts_hugepages(machine: Machine, config: Config) -> bool:
    """Return whether the kubelet subtracts the capacity of huge pages from `memory.available`."""
    gates = {**(config.get("featureGatesByFlag") or {}), **(config.get("featureGates") or {})}
    return machine.version >= FirstVersion.HUGEPAGE_AWARE_EVICTION and is_true(gates.get("HugepageAwareEviction", True))


def _iterate_raised_thresholds(
    metrics: LiveMetrics, machine: Machine, before: Config, after: Config
) -> Iterator[RaisedThreshold]:
    for field in THRESHOLD_FIELDS:
        for signal, text in (after.get(field) or {}).items():
            # The kubelet replaces each containerfs threshold with that of nodefs or imagefs.
            if signal == _POD_MEMORY_SIGNAL or signal.startswith("containerfs."):
                continue
            reading = metrics["signals"].get(signal)
            available = Fraction(reading[0]) if reading else None
            capacity = Fraction(reading[1]) if reading else machine.capacity["memory"]
            if available and signal == "memory.available" and _subtracts_hugepages(machine, after):
                available = max(Fraction(0), available - sum_hugepages(machine.capacity))
            amount = _get_threshold(after, field, signal, capacity)
            # A soft threshold is no stricter than a hard threshold of the same amount.
            if amount > max(_get_threshold(before, name, signal, capacity) for name in (field, "evictionHard")):
                minimum_reclaim = _get_threshold(after, "evictionMinimumReclaim", signal, capacity)
                yield RaisedThreshold(field, signal, str(text), amount, minimum_reclaim, available)


def find_crossed_thresholds(
    metrics: LiveMetrics, machine: Machine, before: Config, after: Config
) -> list[RaisedThreshold]:
    """Return the raised thresholds for which a new kubelet would report pressure at once.

    A soft threshold sets the pressure condition without its grace period. `evictionMinimumReclaim` does not decide
    whether a threshold is crossed: a new kubelet applies it only after the threshold itself was met.
    """
    return [
        threshold
        for threshold in _iterate_raised_thresholds(metrics, machine, before, after)
        if threshold.available is not None and threshold.available < threshold.amount
    ]


def _compute_pod_memory_limit(machine: Machine, config: Config, fields: tuple[str, ...]) -> Fraction:
    """Return the kubepods working set at which evictions start, given the `memory.available` thresholds in `fields`."""
    limit = compute_kubepods_limits(machine.capacity, config)["memory"]
    thresholds = [_get_threshold(config, field, _POD_MEMORY_SIGNAL, limit) for field in THRESHOLD_FIELDS]
    if is_enforced_on_pods(config):
        thresholds += (_get_threshold(config, field, "memory.available", limit) for field in fields)
    return limit - max(thresholds)


def find_pod_overuse(
    metrics: LiveMetrics, machine: Machine, before: Config, after: Config, margin: Fraction = Fraction(0)
) -> str:
    """Describe the memory or PID usage of pods that exceeds a lowered limit, or return an empty string.

    With a `margin`, the usage is increased by that fraction, and soft memory thresholds count too.
    """
    fields, relation = (THRESHOLD_FIELDS, "too near") if margin else (("evictionHard",), "more than")
    old_limit, new_limit = (_compute_pod_memory_limit(machine, config, fields) for config in (before, after))
    if new_limit < old_limit and metrics["working_set"] * (1 + margin) > new_limit:
        usage_mi, limit_mi = metrics["working_set"] // MI, max(0, new_limit // MI)
        return f"pods use {usage_mi}Mi of memory, {relation} the {limit_mi}Mi that they would be left"
    old_limit, new_limit = (
        compute_kubepods_limits(machine.capacity, config).get("pid", Fraction(0)) for config in (before, after)
    )
    if new_limit < old_limit and metrics["pids"] * (1 + margin) > new_limit:
        return f"pods use {metrics['pids']} PIDs, {relation} the {new_limit} that they would be left"
    return ""


def find_restart_risk(metrics: LiveMetrics, machine: Machine, before: Config, after: Config) -> str:
    """Describe why a restart could kill, evict or starve running pods. Returns an empty string if it is safe."""
    if overuse := find_pod_overuse(metrics, machine, before, after, GROWTH_MARGIN):
        return overuse
    for threshold in _iterate_raised_thresholds(metrics, machine, before, after):
        field, signal, text = threshold.field, threshold.signal, threshold.text
        if threshold.available is None:
            return f"{field} raises {signal} to {text}, and that signal could not be measured"
        if threshold.available < threshold.amount * (1 + GROWTH_MARGIN):
            available = threshold.format_amount(threshold.available)
            return f"{signal} is at {available}, under or near the new {field} threshold of {text}"
    return ""
