"""The kubepods cgroup and the pods in it, located without the kubelet's config."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .cgroups import CgroupTree, list_ancestors
from .kernel import parse_int
from .protocol import ContainerRecord, PodRecord, QosCgroupRecord

_KUBEPODS = re.compile(r"/(?:kubepods|(?:[^/]+-)?kubepods\.slice)$")
_QOS_CLASS = re.compile(r"[/-](burstable|besteffort)(?:\.slice)?$")
_POD = re.compile(r"[/-]pod([0-9a-f_-]{32,36})(?:\.slice)?$")
# CRI-O puts each container's conmon process in a sibling cgroup with the same ID.
_CONTAINER = re.compile(r"[/:-](?<!conmon-)([0-9a-f]{64})(?:\.scope)?$")
_LXC = re.compile(r"/lxc(?:\.payload\.|\.payload/|/)[^/]+$")
_INIT = re.compile(r"/init(?:\.scope)?$")

_MAX_SEARCH_DEPTH = 4
"""The number of levels that are searched for kubepods, which a cgroupRoot moves down the tree."""


def find_node_cgroup(cgroups: CgroupTree, controller: str = "memory") -> str:
    """Return the cgroup that contains the whole node: `/`, unless the node is a container that sees its host's tree."""
    return _INIT.sub("", cgroups.find_process_cgroup(1, controller)) or "/"


def find_container_cgroup(cgroups: CgroupTree, pid: int) -> str:
    """Return the cgroup of the container in which `pid` runs, or `/` if there is none."""
    return next(filter(_is_container, list_ancestors(cgroups.find_process_cgroup(pid))), "/")


def _is_container(path: str) -> bool:
    return bool(_CONTAINER.search(path) or _LXC.search(path))


def find_kubepods(cgroups: CgroupTree) -> str:
    """Return the path of the kubepods cgroup, or an empty string if no kubelet has created it."""

    def rank_candidate(path: str) -> tuple[bool, int]:
        # A change of driver or cgroupRoot leaves the old tree until a reboot. A newer cgroup has a higher inode.
        return cgroups.is_populated(path), os.stat(cgroups.get_directory("memory", path)).st_ino

    for search_root in dict.fromkeys((find_node_cgroup(cgroups), "/")):
        candidates, level = [], [search_root]
        for _depth in range(_MAX_SEARCH_DEPTH):
            level = [child for path in level for child in cgroups.list_children(path)]
            candidates += [path for path in level if _KUBEPODS.search(path)]
            level = [path for path in level if path not in candidates and not _is_foreign(path)]
        if candidates:
            return max(candidates, key=rank_candidate)
    return ""


def _is_foreign(path: str) -> bool:
    """Return whether a kubepods below `path` would belong to a nested node, such as one of kind's."""
    return path.endswith((".scope", ".service", ".mount", ".socket", "/user.slice")) or _is_container(path)


def find_qos_cgroups(cgroups: CgroupTree, kubepods: str) -> dict[str, str]:
    """Return the paths of the `burstable` and `besteffort` cgroups."""
    return {match[1]: match.string for match in map(_QOS_CLASS.search, cgroups.list_children(kubepods)) if match}


def iterate_pod_cgroups(cgroups: CgroupTree, kubepods: str) -> Iterator[tuple[str, str, str]]:
    """Yield each pod's UID, QoS class and path. Guaranteed pods are direct children of `kubepods`."""
    for qos_class, parent in {"guaranteed": kubepods, **find_qos_cgroups(cgroups, kubepods)}.items():
        for path in cgroups.list_children(parent):
            if match := _POD.search(path):
                yield match[1].replace("_", "-"), qos_class, path


def iterate_running_containers(cgroups: CgroupTree, pod_path: str) -> Iterator[tuple[str, str, int]]:
    """Yield the ID, path and first PID of each running container of a pod, including the sandbox."""
    for path in cgroups.list_children(pod_path):
        match = _CONTAINER.search(path)
        if match and (pid := next(cgroups.iterate_pids(path), None)) is not None:
            yield match[1], path, pid


def read_qos_cgroup(cgroups: CgroupTree, path: str) -> QosCgroupRecord:
    """Return the limits and the working set of kubepods or of a QoS class's cgroup."""
    return {
        "path": path,
        "limit": cgroups.read_memory_limit(path),
        "quota": cgroups.read_cpu_quota(path),
        "pids": parse_int(cgroups.read_file(path, "pids.max")),
        "working_set": cgroups.read_working_set(path),
        **cgroups.read_cpu_weight(path),
    }


def read_pods(cgroups: CgroupTree, kubepods: str) -> dict[str, PodRecord]:
    """Return each pod's cgroups by UID. The UID of a static pod is the hash of its manifest."""
    return {
        uid: {
            "tier": qos_class,
            "path": pod_path,
            "working_set": cgroups.read_working_set(pod_path),
            "containers": {
                container_id: _read_container(cgroups, path, pid)
                for container_id, path, pid in iterate_running_containers(cgroups, pod_path)
            },
        }
        for uid, qos_class, pod_path in iterate_pod_cgroups(cgroups, kubepods)
    }


def _read_container(cgroups: CgroupTree, path: str, pid: int) -> ContainerRecord:
    return {
        "scope": path.endswith(".scope"),
        "limit": cgroups.read_memory_limit(path),
        "quota": cgroups.read_cpu_quota(path),
        "working_set": cgroups.read_working_set(path),
        "cpu": round(cgroups.read_cpu_seconds(path) / cgroups.proc.get_process(pid).age, 4),
        "oom_kills": cgroups.count_oom_kills(path),
        "oom_score_adj": parse_int(cgroups.proc.read_file(f"{pid}/oom_score_adj")),
    }
