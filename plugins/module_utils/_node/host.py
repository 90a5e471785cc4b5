"""Readers for the machine under the kubelet. `root` is `/`, or a recorded copy of a node's /proc and /sys."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .cgroups import UNLIMITED, CgroupTree, is_within, list_ancestors
from .kernel import PAGE_SIZE, ProcFs, list_directories, parse_int, parse_keyed_int, read_kernel_file
from .kubepods import (
    find_container_cgroup,
    find_kubepods,
    find_node_cgroup,
    find_qos_cgroups,
    iterate_pod_cgroups,
    iterate_running_containers,
    read_pods,
    read_qos_cgroup,
)
from .protocol import HostRecord, LimitsRecord, LiveMetrics, MemoryPressureRecord, QosCgroupRecord
from .usage import read_daemon_cgroups, read_enforceable_cgroups, read_usage

_IMAGE_STORES = (
    ("/var/lib/rancher/k3s/agent/containerd", "", ""),
    ("/var/lib/rancher/rke2/agent/containerd", "", ""),
    ("/var/lib/k0s/containerd", "", ""),
    ("/var/lib/containerd", "/etc/containerd/config.toml", r"""^root\s*=\s*["'](/[^"']*)"""),
    ("/var/lib/containers/storage", "/etc/containers/storage.conf", r'^\s*graphroot\s*=\s*"(/[^"]*)'),
    ("/var/lib/docker", "/etc/docker/daemon.json", r'"data-root"\s*:\s*"(/[^"]*)'),
)
"""Each runtime's default image directory, and the config file and the pattern of the setting that overrides it."""


def read_host(
    root: Path, kubelet_root_dir: str, kubelet_pid: int, runtime_pids: Sequence[int], *, pods: bool
) -> HostRecord:
    """Return the machine's capacity, topology, cgroups and usage.

    `kubelet_pid` is 0 if no kubelet is running. `pods` adds the cgroup values of every pod and container.
    """
    cgroups = CgroupTree(root)
    proc, root_prefix, kubepods = cgroups.proc, cgroups.root, find_kubepods(cgroups)
    enforceable_cgroups = read_enforceable_cgroups(cgroups, kubepods)
    live_metrics = _read_live_metrics(cgroups, kubepods, kubelet_root_dir)
    record: HostRecord = {
        "hostname": proc.read_file("sys/kernel/hostname"),
        "machine_id": read_kernel_file(f"{root_prefix}/etc/machine-id"),
        "boot_id": proc.read_file("sys/kernel/random/boot_id"),
        "memory": proc.sum_meminfo("MemTotal"),
        "installed_memory": _read_installed_memory(root_prefix),
        "hugepages": _read_hugepages(root_prefix),
        "storage": live_metrics["signals"]["nodefs.available"][1],
        "storage_type": _read_filesystem_type(proc, kubelet_root_dir),
        "pid": _read_pid_capacity(proc),
        "swap": len(proc.read_file("swaps").splitlines()) > 1,
        # Neither affinity nor cpusets affect capacity.
        "cpus": read_kernel_file(f"{root_prefix}/sys/devices/system/cpu/online"),
        "cores": _read_core_siblings(root_prefix),
        "numa": _read_numa_cpus(root_prefix),
        "cgroup_version": cgroups.version,
        "limits": _read_inherited_limits(cgroups, kubepods, kubelet_pid),
        "usage": read_usage(cgroups, kubepods, kubelet_pid, runtime_pids),
        "cgroups": enforceable_cgroups,
        "daemons": read_daemon_cgroups(cgroups, enforceable_cgroups, kubelet_pid, runtime_pids),
        "tree": _read_qos_tree(cgroups, kubepods),
        "memory_pressure": _read_memory_pressure(cgroups, kubepods, list(enforceable_cgroups)),
        "live_metrics": live_metrics,
    }
    if pods:
        record["pods"] = read_pods(cgroups, kubepods) if kubepods else {}
    return record


def collect_live_metrics(root: Path, kubelet_root_dir: str) -> LiveMetrics:
    """Return the subset of `read_host` that a node update compares before and after the change."""
    cgroups = CgroupTree(root)
    return _read_live_metrics(cgroups, find_kubepods(cgroups), kubelet_root_dir)


def _read_live_metrics(cgroups: CgroupTree, kubepods: str, kubelet_root_dir: str) -> LiveMetrics:
    metrics: LiveMetrics = {
        "kubepods": kubepods,
        "page": PAGE_SIZE,
        "signals": _read_eviction_signals(cgroups, kubelet_root_dir),
        "limit": None,
        "working_set": 0,
        "pids": 0,
        "oom": 0,
        "containers": [],
    }
    if not kubepods:
        return metrics
    return {
        **metrics,
        **cgroups.read_cpu_weight(kubepods),
        "limit": cgroups.read_memory_limit(kubepods),
        "working_set": cgroups.read_working_set(kubepods),
        "pids": parse_int(cgroups.read_file(kubepods, "pids.current")) or 0,
        # Only v2 distinguishes an OOM at this cgroup's limit from one at the limit of a container below it.
        "oom": parse_keyed_int(cgroups.read_file(kubepods, "memory.events.local"), "oom") or 0,
        "containers": [
            container_id
            for _uid, _qos_class, pod_path in iterate_pod_cgroups(cgroups, kubepods)
            for container_id, _path, _pid in iterate_running_containers(cgroups, pod_path)
        ],
    }


def _list_image_stores(root_prefix: str) -> list[str]:
    paths = []
    for default_path, config_path, pattern in _IMAGE_STORES:
        match = re.search(pattern, read_kernel_file(root_prefix + config_path), re.M) if config_path else None
        paths.append(root_prefix + (match[1] if match else default_path))
    return paths


def _read_eviction_signals(cgroups: CgroupTree, kubelet_root_dir: str) -> dict[str, list[int]]:
    """Return [available, capacity] by eviction signal."""
    proc = cgroups.proc
    memory_capacity, pid_capacity = proc.sum_meminfo("MemTotal"), _read_pid_capacity(proc)
    thread_count = int(proc.read_file("loadavg").split()[3].partition("/")[2])
    signals = {
        "memory.available": [memory_capacity - cgroups.read_working_set("/"), memory_capacity],
        "pid.available": [pid_capacity - thread_count, pid_capacity],
    }
    candidate_paths = {
        # The kubelet's root directory does not exist before its first start.
        "nodefs": [f"{cgroups.root}{path}" for path in list_ancestors(os.path.join("/", kubelet_root_dir.strip("/")))],
        "imagefs": _list_image_stores(cgroups.root),
    }
    for name, paths in candidate_paths.items():
        if path := next(filter(os.path.exists, paths), None):
            stats = os.statvfs(path)
            signals[f"{name}.available"] = [stats.f_bavail * stats.f_frsize, stats.f_blocks * stats.f_frsize]
            signals[f"{name}.inodesFree"] = [stats.f_ffree, stats.f_files]
    return signals


def _read_filesystem_type(proc: ProcFs, path: str) -> str:
    """Return the type of the file system that holds `path`, or an empty string."""
    mounts = (line.partition(" - ") for line in proc.read_file("self/mountinfo").splitlines())
    types = {head.split()[4]: tail.split()[0] for head, _separator, tail in mounts}
    return next((types[ancestor] for ancestor in list_ancestors(os.path.realpath(path)) if ancestor in types), "")


def _read_pid_capacity(proc: ProcFs) -> int:
    return min(int(proc.read_file(f"sys/kernel/{name}")) for name in ("pid_max", "threads-max"))


def _read_core_siblings(root_prefix: str) -> list[str]:
    """Return the CPU list of each physical core."""
    directory = f"{root_prefix}/sys/devices/system/cpu"
    cpu_names = (name for name in list_directories(directory) if name[3:].isdigit())
    return sorted({read_kernel_file(f"{directory}/{name}/topology/thread_siblings_list") for name in cpu_names} - {""})


def _read_numa_cpus(root_prefix: str) -> dict[str, str]:
    """Return the CPU list of each NUMA node, by its number."""
    directory = f"{root_prefix}/sys/devices/system/node"
    node_names = (name for name in list_directories(directory) if name[4:].isdigit())
    return {name[4:]: read_kernel_file(f"{directory}/{name}/cpulist") for name in node_names}


def _read_hugepages(root_prefix: str) -> dict[str, int]:
    """Return the number of huge pages by page size in KiB."""
    directory = f"{root_prefix}/sys/kernel/mm/hugepages"
    return {
        name[len("hugepages-") : -len("kB")]: parse_int(read_kernel_file(f"{directory}/{name}/nr_hugepages")) or 0
        for name in list_directories(directory)
    }


def _read_installed_memory(root_prefix: str) -> list[int]:
    """Return the RAM by the firmware's map and by the memory blocks, or 0. Unlike MemTotal, no kernel changes them."""
    memmap, blocks = f"{root_prefix}/sys/firmware/memmap", f"{root_prefix}/sys/devices/system/memory"
    firmware_size = sum(
        int(read_kernel_file(f"{memmap}/{name}/end"), 16) + 1 - int(read_kernel_file(f"{memmap}/{name}/start"), 16)
        for name in list_directories(memmap)
        if read_kernel_file(f"{memmap}/{name}/type") == "System RAM"
    )
    block_count = sum(name.startswith("memory") and name[6:].isdigit() for name in list_directories(blocks))
    return [firmware_size, block_count * int(read_kernel_file(f"{blocks}/block_size_bytes") or "0", 16)]


def _read_inherited_limits(cgroups: CgroupTree, kubepods: str, kubelet_pid: int) -> LimitsRecord:
    """Return the limits of the cgroups above kubepods, and of the container in which the kubelet runs.

    The limit of kubepods is excluded because the kubelet sets it, and that of the kubelet's service because it
    applies to no pod.
    """
    innermost_paths = (
        os.path.dirname(kubepods) or "/",
        find_node_cgroup(cgroups),
        find_container_cgroup(cgroups, kubelet_pid),
    )
    paths = sorted({ancestor for path in innermost_paths for ancestor in list_ancestors(path)})
    memory_limits = [cgroups.read_memory_limit(path) for path in paths]
    if cgroups.version == 1:
        # This includes the ancestors that a cgroup namespace hides.
        memory_limits.append(parse_keyed_int(cgroups.read_file("/", "memory.stat"), "hierarchical_memory_limit"))
    return {
        "memory": min((limit for limit in memory_limits if limit and limit < UNLIMITED), default=None),
        "quotas": list(filter(None, map(cgroups.read_cpu_quota, paths))),
        "cpusets": sorted(set(filter(None, map(cgroups.read_cpuset, paths)))),
    }


def _read_qos_tree(cgroups: CgroupTree, kubepods: str) -> dict[str, QosCgroupRecord]:
    paths = {"kubepods": kubepods, **find_qos_cgroups(cgroups, kubepods)} if kubepods else {}
    return {name: read_qos_cgroup(cgroups, path) for name, path in paths.items()}


def _read_memory_pressure(cgroups: CgroupTree, kubepods: str, system_paths: Sequence[str]) -> MemoryPressureRecord:
    """Return the OOM kills and PSI inside and outside pods. `system_paths` are the cgroups outside `kubepods`."""
    node_cgroup = find_node_cgroup(cgroups)
    pod_kills = cgroups.count_oom_kills(kubepods) if kubepods and cgroups.version == 2 else None
    if cgroups.version == 2 and not cgroups.is_kernel_root(node_cgroup):
        nested_pod_kills = (pod_kills or 0) if is_within(kubepods, node_cgroup) else 0
        system_kills = cgroups.count_oom_kills(node_cgroup) - nested_pod_kills
    elif cgroups.version == 2:
        # Each count includes the cgroup's descendants, and kubepods may be one of them.
        system_kills = sum(map(cgroups.count_oom_kills, cgroups.list_children("/"))) - (pod_kills or 0)
    else:
        system_kills = sum(cgroups.count_oom_kills(path) for path in system_paths if is_within(path, node_cgroup))
    return {
        "system_oom_kills": max(0, system_kills),
        "pod_oom_kills": pod_kills,
        "pressure": cgroups.read_memory_pressure(node_cgroup),
        "pod_pressure": cgroups.read_memory_pressure(kubepods) if kubepods else None,
    }
