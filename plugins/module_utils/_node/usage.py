"""The processes outside pods: their cgroups, their working sets in bytes, and their CPU usage in cores."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .cgroups import CgroupTree, is_within
from .kernel import TICKS_PER_SECOND
from .kubepods import find_node_cgroup, iterate_pod_cgroups
from .protocol import CgroupRecord, DaemonCgroupsRecord, ResourceUsageRecord, UsageRecord

_SHIM_NAMES = ("containerd-shim", "conmon")
_MIN_SHIM_AGE = 600
"""A shim's CPU time is averaged over at least this many seconds: it peaks at start-up, and is scaled to maxPods."""
_MAX_CGROUP_DEPTH = 3


def _build_usage(memory: int, cpu: float) -> ResourceUsageRecord:
    # The counters are not read atomically, so a difference of them can be negative.
    return {"memory": max(0, memory), "cpu": round(max(0.0, cpu), 4)}


def read_usage(cgroups: CgroupTree, kubepods: str, kubelet_pid: int, runtime_pids: Sequence[int]) -> UsageRecord:
    """Return the usage outside pods in four disjoint parts. `system` is the remainder, so it includes the kernel."""
    proc = cgroups.proc
    # A runtime that is embedded in the kubelet's process counts as the kubelet.
    daemon_pids = set(runtime_pids) - {kubelet_pid, 0}
    # Shims outlive their runtime, but stay in its unit. Those that CRI-O puts in pod cgroups are charged to the pods.
    units = {cgroups.find_process_cgroup(pid, "systemd") for pid in daemon_pids}
    unit_pids = {int(pid) for unit in units for pid in cgroups.read_file(unit, "cgroup.procs", "systemd").split()}
    shim_pids = {pid for pid in unit_pids if proc.get_process(pid).name.startswith(_SHIM_NAMES)}
    shim_memory = sum(map(proc.read_private_memory, shim_pids))
    shim_cpu = sum(shim.cpu * min(1, shim.age / _MIN_SHIM_AGE) for shim in map(proc.get_process, shim_pids))

    kubelet_cgroup = cgroups.find_process_cgroup(kubelet_pid)
    runtime_cgroups = {cgroups.find_process_cgroup(pid) for pid in daemon_pids}
    kubelet_memory = proc.get_process(kubelet_pid).resident_memory
    runtime_memory = sum(proc.get_process(pid).resident_memory for pid in daemon_pids)
    # A cgroup also counts page cache and kernel memory, but only a dedicated cgroup attributes them to one daemon.
    if kubelet_cgroup not in runtime_cgroups:
        if kubelet_cgroup.endswith(".service"):
            kubelet_memory = cgroups.read_working_set(kubelet_cgroup)
        if all(path.endswith(".service") for path in runtime_cgroups):
            runtime_memory = sum(map(cgroups.read_working_set, runtime_cgroups)) - shim_memory

    # CPU is read per process, because on v1 systemd creates no cpuacct cgroup for a service by default.
    kubelet = _build_usage(kubelet_memory, proc.get_process(kubelet_pid).cpu)
    runtime = _build_usage(runtime_memory, sum(proc.get_process(pid).cpu for pid in daemon_pids))
    shims = _build_usage(shim_memory, shim_cpu)
    total_memory, total_cpu = _read_usage_outside_pods(cgroups, kubepods)
    system = _build_usage(
        total_memory - sum(part["memory"] for part in (kubelet, runtime, shims)),
        total_cpu - sum(part["cpu"] for part in (kubelet, runtime, shims)),
    )
    pod_cgroups = iterate_pod_cgroups(cgroups, kubepods) if kubepods else ()
    pod_count = sum(cgroups.is_populated(path) for _uid, _qos_class, path in pod_cgroups)
    return {"kubelet": kubelet, "runtime": runtime, "shims": shims, "system": system, "pods": pod_count}


def _read_usage_outside_pods(cgroups: CgroupTree, kubepods: str) -> tuple[int, float]:
    """Return the working set and the average CPU usage of the node, minus those of `kubepods`."""
    node_cgroup = find_node_cgroup(cgroups)
    memory = cgroups.read_working_set(node_cgroup)
    if cgroups.is_kernel_root(node_cgroup):
        user, nice, system, _idle, _iowait, irq, softirq = map(int, cgroups.proc.read_file("stat").split(None, 8)[1:8])
        cpu_seconds = (user + nice + system + irq + softirq) / TICKS_PER_SECOND
    else:
        cpu_seconds = cgroups.read_cpu_seconds(find_node_cgroup(cgroups, "cpuacct"))
    if kubepods and is_within(kubepods, node_cgroup):
        memory -= cgroups.read_working_set(kubepods)
        cpu_seconds -= cgroups.read_cpu_seconds(kubepods)
    return memory, cpu_seconds / cgroups.proc.get_process(1).age


def read_enforceable_cgroups(cgroups: CgroupTree, kubepods: str) -> dict[str, CgroupRecord]:
    """Return the usage and the missing controllers of each cgroup on which a reservation could be enforced."""
    required_controllers, node_age = cgroups.list_controllers("/"), cgroups.proc.get_process(1).age
    hierarchies = ("systemd", "memory") if cgroups.version == 1 else ("memory",)
    records: dict[str, CgroupRecord] = {}
    level = ["/"]
    for _depth in range(_MAX_CGROUP_DEPTH):
        children = {child for path in level for name in hierarchies for child in cgroups.list_children(path, name)}
        level = sorted(children - {kubepods})
        for path in level:
            memory, cpu = cgroups.read_working_set(path), cgroups.read_cpu_seconds(path) / node_age
            if not (memory and cpu):
                # A controller does not account for processes that systemd did not attach to it.
                processes = [cgroups.proc.get_process(pid) for pid in cgroups.iterate_pids(path, "systemd")]
                memory = memory or sum(process.resident_memory for process in processes)
                cpu = cpu or sum(process.cpu for process in processes)
            controllers = cgroups.list_controllers(path)
            missing_controllers = [name for name in required_controllers if name not in controllers]
            records[path] = {**_build_usage(memory, cpu), "missing": missing_controllers}
    return records


def _find_daemon_cgroup(cgroups: CgroupTree, pid: int) -> str:
    """Return the cgroup whose limits apply to `pid` once they are set."""
    memory_path, unit_path = cgroups.find_process_cgroup(pid), cgroups.find_process_cgroup(pid, "systemd")
    # On v1, systemd leaves a process in an ancestor of its unit's cgroup until a limit needs the controller.
    return unit_path if is_within(unit_path, memory_path) else memory_path


def read_daemon_cgroups(
    cgroups: CgroupTree, paths: Iterable[str], kubelet_pid: int, runtime_pids: Sequence[int]
) -> DaemonCgroupsRecord:
    """Return the cgroups of the kubelet and the runtime, and those of `paths` that contain a system daemon."""
    kubernetes_pids = {kubelet_pid, *runtime_pids}
    hierarchies = ("systemd", "memory") if cgroups.version == 1 else ("memory",)

    def has_system_daemon(path: str) -> bool:
        # Login sessions are not daemons, and one of them runs this code.
        return "user.slice" not in path.split("/") and any(
            pid not in kubernetes_pids and not cgroups.proc.get_process(pid).name.startswith(_SHIM_NAMES)
            for hierarchy in hierarchies
            for pid in cgroups.iterate_pids(path, hierarchy)
        )

    return {
        "kubelet": _find_daemon_cgroup(cgroups, kubelet_pid) if kubelet_pid else "",
        "runtime": sorted({_find_daemon_cgroup(cgroups, pid) for pid in runtime_pids if pid}),
        "system": [path for path in paths if has_system_daemon(path)],
    }
