"""Conversion of a node's `HostRecord` to a `Machine` and to the public facts."""

import math
from fractions import Fraction
from typing import Any

from ....module_utils._node.protocol import HostRecord, ResourceUsageRecord
from ..config.merge import DEFAULT_MAX_PODS, Config
from ..primitives.cpuset import format_cpus, parse_cpus
from ..primitives.quantity import KI, MI, format_quantity, format_resources
from ..primitives.version import Version
from .machine import USAGE_PARTS, Cgroup, Cpu, DaemonCgroups, Limits, Machine, ResourceUsage, Usage


def parse_machine(host: HostRecord, version: Version, config: Config) -> Machine:
    """Build the `Machine` for `host`. `config` determines the pod and ephemeral-storage capacity."""
    online_cpus, daemons = parse_cpus(host["cpus"]), host["daemons"]
    return Machine(
        capacity=_compute_capacity(host, len(online_cpus), config),
        version=version,
        nominal_memory=_estimate_nominal_memory(host["memory"], host["installed_memory"]),
        topology=_parse_topology(host, online_cpus),
        limits=_parse_limits(host, online_cpus),
        usage=Usage(**{part: ResourceUsage(**host["usage"][part]) for part in USAGE_PARTS}, pods=host["usage"]["pods"]),
        cgroup_version=host["cgroup_version"],
        swap=host["swap"],
        storage_type=host["storage_type"],
        cgroups={
            path: Cgroup(tuple(cgroup["missing"]), ResourceUsage(cgroup["memory"], cgroup["cpu"]))
            for path, cgroup in host["cgroups"].items()
        },
        daemons=DaemonCgroups(daemons["kubelet"], tuple(daemons["runtime"]), frozenset(daemons["system"])),
    )


def compute_pod_capacity(cpu_count: Fraction | int, config: Config) -> Fraction:
    """Return the `pods` capacity of a node with `cpu_count` CPUs under `config`."""
    max_pods = int(config.get("maxPods") or DEFAULT_MAX_PODS)
    pods_per_core = int(config.get("podsPerCore") or 0)
    return Fraction(min(max_pods, pods_per_core * cpu_count) if pods_per_core > 0 else max_pods)


def _compute_capacity(host: HostRecord, cpu_count: int, config: Config) -> dict[str, Fraction]:
    capacity: dict[str, Fraction | int] = {
        "cpu": cpu_count,
        "memory": host["memory"],
        "pods": compute_pod_capacity(cpu_count, config),
        "pid": host["pid"],
    }
    if config.get("localStorageCapacityIsolation") is not False:
        capacity["ephemeral-storage"] = host["storage"]
    for size_kib, page_count in host["hugepages"].items():
        capacity[f"hugepages-{format_quantity('memory', int(size_kib) * KI)}"] = int(size_kib) * KI * page_count
    return {name: Fraction(amount) for name, amount in capacity.items()}


def _estimate_nominal_memory(mem_total: int, readings: list[int]) -> Fraction | None:
    """Estimate the physical RAM from the first plausible reading. MemTotal excludes firmware and kernel memory."""
    step = 64 * MI
    # A reading is invalid if memory was hot-plugged, or if MemTotal is virtualised for a container.
    plausible_sizes = (size for size in readings if mem_total <= size <= mem_total * 1.25 + 256 * MI)
    return next((Fraction(math.ceil(size / step) * step) for size in plausible_sizes), None)


def _parse_topology(host: HostRecord, online_cpus: frozenset[int]) -> tuple[Cpu, ...]:
    core_by_cpu = {cpu: min(siblings) for siblings in map(parse_cpus, host["cores"]) for cpu in siblings}
    numa_by_cpu = {cpu: int(node) for node, cpus in host["numa"].items() for cpu in parse_cpus(cpus)}
    return tuple(Cpu(cpu, core_by_cpu.get(cpu, cpu), numa_by_cpu.get(cpu, 0)) for cpu in sorted(online_cpus))


def _parse_limits(host: HostRecord, online_cpus: frozenset[int]) -> Limits:
    """Return the inherited limits that are lower than the machine's capacity."""
    memory = host["limits"]["memory"]
    cpuset = online_cpus.intersection(*map(parse_cpus, host["limits"]["cpusets"]))
    # Whole millicores, rounded down: a reservation has no finer precision.
    cpu = min((Fraction(quota * 1000 // period, 1000) for quota, period in host["limits"]["quotas"]), default=None)
    return Limits(
        memory=Fraction(memory) if memory is not None and memory < host["memory"] else None,
        cpu=cpu if cpu is not None and cpu < len(online_cpus) else None,
        cpuset=cpuset if cpuset and cpuset != online_cpus else None,
    )


def describe_host(host: HostRecord, machine: Machine) -> dict[str, Any]:
    """Return the public facts, in the format that the `reservation` module accepts."""
    limits = machine.limits
    amounts = {name: amount for name, amount in (("memory", limits.memory), ("cpu", limits.cpu)) if amount is not None}
    return {
        "capacity": format_resources(machine.capacity),
        "nominal_memory": machine.nominal_memory and format_quantity("memory", machine.nominal_memory),
        "topology": [{"id": cpu.id, "core": cpu.core, "numa": cpu.numa} for cpu in machine.topology],
        "limits": format_resources(amounts) | ({"cpuset": format_cpus(limits.cpuset)} if limits.cpuset else {}),
        "usage": {part: _describe_usage(host["usage"][part]) for part in USAGE_PARTS} | {"pods": host["usage"]["pods"]},
        "cgroup_version": machine.cgroup_version,
        "kubepods": host["live_metrics"]["kubepods"],
        "swap": machine.swap,
    }


def _describe_usage(usage: ResourceUsageRecord) -> dict[str, str]:
    return format_resources({"memory": Fraction(usage["memory"]), "cpu": Fraction(round(usage["cpu"] * 1000), 1000)})
