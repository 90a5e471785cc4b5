"""Prediction of which CPU and memory manager checkpoints a kubelet would reject. Checksums are not verified."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from ..config.merge import Config, is_true
from ..config.validation import sanitize_config
from ..host.cpu_topology import get_online_cpus, select_packed_cpus
from ..host.machine import Machine
from ..primitives.cpuset import parse_cpus
from .allocatable import split_capacity
from .memory_manager import get_reserved_by_numa_node, has_static_memory_policy

CPU_STATE, MEMORY_STATE = "cpu_manager_state", "memory_manager_state"

_PARSE_ERRORS = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


def _parse_cpu_assignments(state: Any) -> dict[str, frozenset[int]]:
    entries = state.get("entries") or {}
    return {pod: frozenset().union(*map(parse_cpus, containers.values())) for pod, containers in entries.items()}


def _is_cpu_state_rejected(machine: Machine, config: Config, state: Any) -> bool:
    policy = config.get("cpuManagerPolicy") or "none"
    if state["policyName"] != policy:
        return True
    shared_cpus, pinned_cpus = (
        parse_cpus(state.get("defaultCpuSet", "")),
        frozenset().union(*_parse_cpu_assignments(state).values()),
    )
    if policy != "static":
        return False
    if not shared_cpus:
        return bool(pinned_cpus)
    reserved_cpus = parse_cpus(config.get("reservedSystemCPUs", "")) or select_packed_cpus(
        machine, math.ceil(split_capacity(machine.capacity, config)["cpu"].total_reserved)
    )
    if is_true(config.get("cpuManagerPolicyOptions", {}).get("strict-cpu-reservation")):
        return bool(shared_cpus & pinned_cpus) or shared_cpus | pinned_cpus != get_online_cpus(machine) - reserved_cpus
    return (
        bool(shared_cpus & pinned_cpus)
        or shared_cpus | pinned_cpus != get_online_cpus(machine)
        or not reserved_cpus <= shared_cpus
    )


def _is_memory_state_rejected(_machine: Machine, config: Config, state: Any) -> bool:
    if state["policyName"] != (config.get("memoryManagerPolicy") or "None"):
        return True
    expected = get_reserved_by_numa_node(config)
    return has_static_memory_policy(config) and any(
        table["systemReserved"] != expected.get(name, {}).get(int(node), 0)
        for node, numa_state in (state.get("machineState") or {}).items()
        for name, table in numa_state["memoryMap"].items()
    )


_REJECTION_CHECKS: Mapping[str, Callable[[Machine, Config, Any], bool]] = {
    CPU_STATE: _is_cpu_state_rejected,
    MEMORY_STATE: _is_memory_state_rejected,
}


def find_rejected_checkpoints(machine: Machine, config: Config, checkpoints: Mapping[str, str]) -> tuple[str, ...]:
    """Return the names of the checkpoint files that must be removed before a kubelet can start with `config`.

    `checkpoints` maps file names to contents. A file that cannot be parsed is rejected.
    """
    config, _problems = sanitize_config(config, machine.version)

    def is_rejected(name: str) -> bool:
        try:
            return _REJECTION_CHECKS[name](machine, config, json.loads(checkpoints[name]))
        except _PARSE_ERRORS:
            return True

    return tuple(name for name in _REJECTION_CHECKS if name in checkpoints and is_rejected(name))


def find_pinned_pods(checkpoints: Mapping[str, str]) -> frozenset[str]:
    """Return the UIDs of the pods with exclusive CPUs. `checkpoints` maps file names to contents."""
    try:
        return frozenset(
            pod for pod, cpus in _parse_cpu_assignments(json.loads(checkpoints[CPU_STATE])).items() if cpus
        )
    except _PARSE_ERRORS:
        return frozenset()
