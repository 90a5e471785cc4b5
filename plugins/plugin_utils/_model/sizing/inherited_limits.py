"""A node's effective capacity under cgroup limits. The gap is the reported capacity minus the effective capacity."""

import math
from fractions import Fraction

from ..config.merge import DEFAULT_MAX_PODS, Config
from ..host.cpu_topology import get_online_cpus
from ..host.machine import Machine
from ..kubelet.allocatable import ZERO
from ..primitives.quantity import KI, MI, parse_quantity

MEMTOTAL_TOLERANCE = 512 * KI
"""The largest change of MemTotal, such as after a kernel update, that does not change a reservation."""

LIMITABLE_RESOURCES = ("cpu", "memory")


def get_allowed_cpus(machine: Machine) -> frozenset[int]:
    """Return the online CPUs that the node's cpuset allows."""
    return get_online_cpus(machine) & (machine.limits.cpuset or get_online_cpus(machine))


def get_effective_capacity(machine: Machine, resource: str) -> Fraction:
    """Return the minimum of the capacity of `resource` and the node's limits on it."""
    bounds, limits = [machine.capacity[resource]], machine.limits
    if resource == "memory" and limits.memory:
        bounds.append(limits.memory)
    if resource == "cpu" and limits.cpu:
        bounds.append(Fraction(math.floor(limits.cpu * 1000), 1000))
    if resource == "cpu" and limits.cpuset:
        bounds.append(Fraction(len(get_allowed_cpus(machine))))
    return min(bounds)


def compute_gap(machine: Machine, resource: str) -> Fraction:
    """Return the part of the reported capacity of `resource` that the node's limits make unusable."""
    return machine.capacity[resource] - get_effective_capacity(machine, resource)


def get_nominal_memory(machine: Machine) -> tuple[Fraction, str]:
    """Return the installed RAM, which slightly exceeds MemTotal, and a description of its source."""
    if compute_gap(machine, "memory"):
        return get_effective_capacity(machine, "memory"), "the node's memory limit"
    if machine.nominal_memory:
        return machine.nominal_memory, "the nominal RAM, as configured or as reported by the firmware"
    # RAM sizes are round numbers: round up to the next of eight steps between two powers of two.
    total = machine.capacity["memory"]
    step = max(256 * MI, 2 ** int(total).bit_length() // 16)
    return Fraction(math.ceil(total / step) * step), "the nominal RAM, derived by rounding MemTotal up"


def get_max_pods(machine: Machine, config: Config) -> int:
    """Return the node's pod limit, from maxPods and podsPerCore."""
    max_pods = int(config.get("maxPods") or machine.capacity.get("pods") or DEFAULT_MAX_PODS)
    return min(max_pods, int(config.get("podsPerCore", 0) * machine.capacity.get("cpu", 0)) or max_pods)


def get_reserved_amount(config: Config, kind: str, resource: str) -> Fraction:
    """Return the amount of `resource` in kubeReserved or systemReserved, according to `kind`."""
    return parse_quantity(config.get(f"{kind}Reserved", {}).get(resource, "0"))


def compute_daemon_share(machine: Machine, config: Config, kind: str, resource: str) -> Fraction:
    """Return the amount that the well-formed `config` reserves for daemons, excluding any gap that it includes."""
    amount = get_reserved_amount(config, kind, resource)
    if kind == "kube" or (resource == "cpu" and config.get("reservedSystemCPUs")):
        return amount
    previous_gap, current_gap = machine.previous_gap.get(resource), compute_gap(machine, resource)
    if previous_gap is not None and amount >= previous_gap:
        return amount - previous_gap
    # Without a recorded gap, assume that an amount of at least the gap includes it, so that a rerun is idempotent.
    if amount >= current_gap:
        return amount - current_gap
    # An amount that reaches the limit, or is within MEMTOTAL_TOLERANCE of the gap, can only be an outdated gap.
    is_stale_gap = amount >= get_effective_capacity(machine, resource) or (
        resource == "memory" and current_gap - amount <= MEMTOTAL_TOLERANCE < current_gap
    )
    return ZERO if is_stale_gap else amount
