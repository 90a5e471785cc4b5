"""CPU selection based on the machine's topology."""

import math
from collections import defaultdict
from collections.abc import Collection
from itertools import zip_longest

from .machine import Cpu, Machine


def get_online_cpus(machine: Machine) -> frozenset[int]:
    """Return the IDs of the machine's online CPUs."""
    return frozenset(cpu.id for cpu in _get_topology(machine))


def _get_topology(machine: Machine) -> tuple[Cpu, ...]:
    """Return the machine's CPUs. If the topology is unknown, each CPU is a separate core."""
    return machine.topology or tuple(Cpu(cpu, cpu) for cpu in range(math.ceil(machine.capacity.get("cpu", 0))))


def _group_cores_by_numa_node(machine: Machine, allowed_cpus: Collection[int]) -> list[list[list[int]]]:
    """Return `allowed_cpus` grouped by NUMA node and then by core, in ascending order."""
    numa_nodes: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for cpu in _get_topology(machine):
        if cpu.id in allowed_cpus:
            numa_nodes[cpu.numa][cpu.core].append(cpu.id)
    return [sorted(map(sorted, numa_nodes[numa_id].values())) for numa_id in sorted(numa_nodes)]


def select_spread_cpus(machine: Machine, count: int, allowed_cpus: Collection[int]) -> frozenset[int]:
    """Select at least `count` of `allowed_cpus` as whole cores, round-robin across NUMA nodes.

    Returns all of `allowed_cpus` if it has fewer.
    """
    selected_cpus: set[int] = set()
    for round_cores in zip_longest(*_group_cores_by_numa_node(machine, allowed_cpus), fillvalue=()):
        for core in round_cores:
            if len(selected_cpus) >= count:
                return frozenset(selected_cpus)
            selected_cpus.update(core)
    return frozenset(selected_cpus)


def select_packed_cpus(machine: Machine, count: int) -> frozenset[int]:
    """Select `count` CPUs as the static CPU manager policy does for a reservation: lowest cores first."""
    numa_nodes = _group_cores_by_numa_node(machine, get_online_cpus(machine))
    return frozenset([cpu for cores in numa_nodes for core in cores for cpu in core][:count])
