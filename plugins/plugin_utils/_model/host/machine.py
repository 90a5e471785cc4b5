"""The model of the machine under a kubelet."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Final

from ..primitives.quantity import Resources
from ..primitives.version import NEWEST_VERSION, Version


@dataclass(frozen=True)
class Cpu:
    """A logical CPU and its position in the topology."""

    id: int
    core: int
    """The physical core's ID, which is unique in the machine and shared by hyperthread siblings."""
    numa: int = 0


@dataclass(frozen=True)
class Limits:
    """The limits that a node inherits from the container or slice in which it runs."""

    memory: Fraction | None = None
    cpu: Fraction | None = None
    cpuset: frozenset[int] | None = None


@dataclass(frozen=True)
class ResourceUsage:
    """The memory and CPU usage of a set of processes."""

    memory: int = 0
    """Working set, in bytes."""
    cpu: float = 0.0
    """Cores, averaged over the lifetime of the processes."""


USAGE_PARTS: Final = ("kubelet", "runtime", "shims", "system")


@dataclass(frozen=True)
class Usage:
    """The resource usage outside pods, in four disjoint parts."""

    kubelet: ResourceUsage
    runtime: ResourceUsage
    shims: ResourceUsage
    system: ResourceUsage
    pods: int
    """The number of running pods."""


@dataclass(frozen=True)
class Cgroup:
    """A cgroup on which a reservation could be enforced."""

    missing_controllers: tuple[str, ...]
    """The controllers that the kubelet requires and this cgroup lacks."""
    usage: ResourceUsage


@dataclass(frozen=True)
class DaemonCgroups:
    """The paths of the cgroups in which the daemons run."""

    kubelet: str
    """Empty if the kubelet is not running."""
    runtime: tuple[str, ...]
    system: frozenset[str]
    """The keys of `Machine.cgroups` that contain any other daemon."""


@dataclass(frozen=True)
class Machine:
    """A node's capacity and environment. A field left at its default is unknown, and checks skip it."""

    capacity: Resources
    """As in Node status, plus `pid`."""
    version: Version = NEWEST_VERSION
    nominal_memory: Fraction | None = None
    """The physical RAM, which exceeds the memory capacity."""
    topology: tuple[Cpu, ...] = ()
    limits: Limits = Limits()
    usage: Usage | None = None
    cgroup_version: int | None = None
    swap: bool | None = None
    cgroups: Mapping[str, Cgroup] | None = None
    """By path, such as `/system.slice`: every cgroup outside kubepods down to the third level."""
    daemons: DaemonCgroups | None = None
    storage_type: str = ""
    """The type of the file system that provides ephemeral storage, such as `ext4`."""
    previous_gap: Resources = field(default_factory=dict)
    """The part of `systemReserved` that the previous change reserved for `limits`."""
