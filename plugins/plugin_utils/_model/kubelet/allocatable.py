"""Node Allocatable, computed with the kubelet's arithmetic."""

import math
import struct
from dataclasses import dataclass
from fractions import Fraction

from ..config.merge import Config
from ..config.thresholds import DISABLED_THRESHOLDS
from ..primitives.cpuset import parse_cpus
from ..primitives.quantity import Resources, parse_quantity, parse_resources

SIGNAL_BY_RESOURCE = {"memory": "memory.available", "ephemeral-storage": "nodefs.available"}
"""The only hard thresholds that lower Allocatable."""

ZERO = Fraction(0)


@dataclass(frozen=True)
class CapacitySplit:
    """The division of one resource's capacity into reservations, eviction threshold and huge pages."""

    capacity: Fraction
    system: Fraction
    kube: Fraction
    eviction: Fraction
    hugepages: Fraction

    @property
    def total_reserved(self) -> Fraction:
        """Both reservations plus the hard threshold, which the kubelet checks against capacity at startup."""
        return self.system + self.kube + self.eviction

    @property
    def allocatable(self) -> Fraction:
        """The amount that Node status reports as Allocatable."""
        # The API server rounds up to thousandths.
        return Fraction(math.ceil(max(ZERO, self.capacity - self.total_reserved - self.hugepages) * 1000), 1000)

    @property
    def pod_limit(self) -> Fraction:
        """The limit of the kubepods cgroup, from which the threshold and huge pages are not subtracted."""
        return max(ZERO, self.capacity - self.system - self.kube)


def _round_to_float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def resolve_threshold(text: str, capacity: Fraction) -> Fraction:
    """Convert the eviction threshold `text` to an absolute amount of a resource with `capacity`.

    The kubelet stores percentages as float32, and both of its roundings affect the result.
    """
    if text in DISABLED_THRESHOLDS:
        return ZERO
    if text.endswith("%"):
        return Fraction(int(float(capacity) * _round_to_float32(_round_to_float32(float(text.rstrip("%"))) / 100)))
    return parse_quantity(text)


def sum_hugepages(capacity: Resources) -> Fraction:
    """Return the bytes of huge pages in `capacity`, over all page sizes."""
    return sum((size for name, size in capacity.items() if name.startswith("hugepages-")), ZERO)


def split_capacity(capacity: Resources, config: Config) -> dict[str, CapacitySplit]:
    """Return the split of each resource in `capacity` under the effective `config`."""
    kube, system = dict(config.get("kubeReserved") or {}), dict(config.get("systemReserved") or {})
    if reserved_cpus := parse_cpus(str(config.get("reservedSystemCPUs", ""))):
        kube["cpu"], system["cpu"] = 0, len(reserved_cpus)
    kube, system = parse_resources(kube), parse_resources(system)
    hard_thresholds = {} if config.get("allocatableIgnoresEviction") else config.get("evictionHard") or {}
    return {
        name: CapacitySplit(
            capacity=total,
            system=system.get(name, ZERO),
            kube=kube.get(name, ZERO),
            eviction=resolve_threshold(str(hard_thresholds.get(SIGNAL_BY_RESOURCE.get(name), "0%")), total),
            hugepages=sum_hugepages(capacity) if name == "memory" else ZERO,
        )
        for name, total in capacity.items()
    }


def compute_allocatable(capacity: Resources, config: Config) -> dict[str, Fraction]:
    """Return the Node's `status.allocatable` under the effective `config`. It never contains `pid`."""
    return {name: split.allocatable for name, split in split_capacity(capacity, config).items() if name != "pid"}
