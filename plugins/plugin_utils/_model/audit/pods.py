"""The audit of a node's pods against their cgroups: limits, OOM scores and eviction order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....module_utils._node.protocol import ContainerRecord, HostRecord, PodRecord
from ..config.merge import Config
from ..host.machine import Machine
from ..kubelet.live_metrics import round_down_to_pages
from ..objects.pod import ContainerStatus
from ..primitives.formatting import format_list
from ..primitives.problem import Problem
from ..primitives.problem_codes import ProblemCode
from ..primitives.version import FirstVersion
from ..qos.classification import (
    GUARANTEED,
    ClassifiedPod,
    ContainerResources,
    compute_eviction_key,
    compute_oom_score_adj,
    is_evictable,
)

_DEFAULT_CFS_PERIOD_MICROSECONDS = 100_000
_MIN_CFS_QUOTA_MICROSECONDS = 1000
_MAX_LISTED_CONTAINERS = 3


def audit_pods(
    raw: HostRecord, machine: Machine, config: Config, pods: Sequence[ClassifiedPod]
) -> list[dict[str, Any]]:
    """Return the audit entry of each pod, in eviction order.

    A pod without a cgroup is omitted: it was created or deleted between the node read and the API read.
    """
    # A static pod's cgroup is named after the hash of its manifest, not the UID of its mirror pod.
    candidates = (
        (classified, raw["pods"].get(classified.pod.config_hash) or raw["pods"].get(classified.pod.uid))
        for classified in pods
    )
    pods_with_cgroup = [
        (classified, cgroup) for classified, cgroup in candidates if cgroup and not classified.pod.is_finished
    ]
    pods_with_cgroup.sort(key=lambda pair: compute_eviction_key(pair[0].pod, pair[1]["working_set"]))
    auditor = _ContainerAuditor(raw, machine, config)
    return [
        {
            "pod": classified.pod.key,
            "workload": classified.workload,
            "qos_class": classified.qos,
            "cgroup": cgroup["path"],
            "priority": classified.pod.priority,
            "memory_request": classified.pod.milli_requests.get("memory", 0) // 1000,
            "working_set": cgroup["working_set"],
            "eviction_rank": rank if is_evictable(classified.pod) else None,
            "containers": list(auditor.audit_containers(classified, cgroup)),
        }
        for rank, (classified, cgroup) in enumerate(pods_with_cgroup, 1)
    ]


class _ContainerAuditor:
    """Pairs the live cgroup values of containers with the values that are expected on one node."""

    def __init__(self, raw: HostRecord, machine: Machine, config: Config) -> None:
        self._page_size = raw["live_metrics"]["page"]
        self._memory_capacity = raw["memory"]
        self._version = machine.version
        self._has_cfs_quota = config.get("cpuCFSQuota") is not False
        self._omits_quota_when_pinned = (
            config.get("cpuManagerPolicy") == "static" and machine.version >= FirstVersion.NO_QUOTA_WITH_EXCLUSIVE_CPUS
        )

    def audit_containers(self, pod: ClassifiedPod, cgroup: PodRecord) -> Iterator[dict[str, Any]]:
        """Yield the audit entry of each container of `pod` that has a cgroup under `cgroup`."""
        statuses = {status.name: status for status in pod.pod.containers}
        for resources in pod.resources.containers:
            status = statuses.get(resources.name)
            if status and (live := cgroup["containers"].get(status.id)):
                yield self._audit_container(pod, resources, status, live)

    def _audit_container(
        self, pod: ClassifiedPod, resources: ContainerResources, status: ContainerStatus, live: ContainerRecord
    ) -> dict[str, Any]:
        # A container with no limit of its own gets the pod's.
        limits = {**pod.resources.pod.limits, **resources.limits} if pod.resources.pod else resources.limits
        quota, period = live["quota"] or (None, _DEFAULT_CFS_PERIOD_MICROSECONDS)
        expected_limit = round_down_to_pages(limits["memory"], self._page_size) if "memory" in limits else None
        expected_quota = None
        if (cpu := limits.get("cpu")) and self._has_cfs_quota:
            # These are the conditions under which the static CPU policy assigns exclusive CPUs.
            can_be_pinned = pod.qos == GUARANTEED and not pod.resources.pod and cpu.denominator == 1
            if not (self._omits_quota_when_pinned and can_be_pinned):
                expected_quota = max(_MIN_CFS_QUOTA_MICROSECONDS, cpu.numerator * period // cpu.denominator)
        return {
            "name": resources.name,
            "working_set": live["working_set"],
            "cpu": live["cpu"],
            "oom_killed": status.oom_killed or live["oom_kills"] > 0,
            "memory_limit": live["limit"],
            "expected_memory_limit": expected_limit,
            "cpu_quota": quota,
            "expected_cpu_quota": expected_quota,
            "cpu_period": period,
            "oom_score_adj": live["oom_score_adj"],
            "expected_oom_score_adj": compute_oom_score_adj(
                pod.resources, resources, pod.qos, self._memory_capacity, self._version
            ),
        }


def _has_expected_quota(container: Mapping[str, Any]) -> bool:
    live, expected = container["cpu_quota"], container["expected_cpu_quota"]
    if live is None or expected is None:
        return live is expected
    # systemd stores a quota in whole percent of a CPU, rounded up, and writes that back when it reloads.
    return bool(0 <= live - expected < container["cpu_period"] // 100)


def _find_differences(container: Mapping[str, Any]) -> Iterator[tuple[ProblemCode, str]]:
    """Yield the code of each finding, and the text that follows the container's name in the message."""

    def format_difference(label: str, key: str) -> str:
        live, expected = ("none" if container[name] is None else container[name] for name in (key, f"expected_{key}"))
        return f" has {label} {live} in place of {expected}"

    if container["memory_limit"] != container["expected_memory_limit"]:
        yield ProblemCode.CONTAINER_LIMIT, format_difference("memory limit", "memory_limit")
    if not _has_expected_quota(container):
        yield ProblemCode.CONTAINER_LIMIT, format_difference("CPU quota", "cpu_quota")
    live, expected = container["oom_score_adj"], container["expected_oom_score_adj"]
    if live not in (None, expected):
        yield (
            ProblemCode.OOM_SCORE_FLOOR if expected < 0 <= live else ProblemCode.OOM_SCORE,
            format_difference("oom_score_adj", "oom_score_adj"),
        )
    if container["oom_killed"]:
        yield ProblemCode.CONTAINER_OOM_KILLED, ""


_PROBLEM_TEMPLATES = (
    Problem(
        ProblemCode.CONTAINER_LIMIT,
        "Live cgroup limits differ from the pods' specs",
        "Unless a resize is in progress, another process writes to these cgroups. Delete the pods to reset them.",
        severity="warning",
    ),
    Problem(
        ProblemCode.OOM_SCORE_FLOOR,
        "Containers lack the negative OOM score that should protect them",
        "The runtime may not lower scores: it needs CAP_SYS_RESOURCE, and restrict_oom_score_adj off in containerd.",
        severity="note",
    ),
    Problem(
        ProblemCode.OOM_SCORE,
        "OOM scores differ from those that the kubelet assigns",
        "A process may set its own score, and an in-place resize keeps the old score until the container restarts.",
        severity="note",
    ),
    Problem(
        ProblemCode.CONTAINER_OOM_KILLED,
        "The kernel killed processes for lack of memory in",
        "Raise their memory limits, or their requests if it was the node that ran out.",
        severity="note",
    ),
)


def check_pods(pods: Sequence[Mapping[str, Any]]) -> Iterator[Problem]:
    """Yield one problem per code, so that the output for a node does not grow with its pod count."""
    details_by_code: dict[str, list[str]] = {}
    for pod in pods:
        for container in pod["containers"]:
            for code, suffix in _find_differences(container):
                details_by_code.setdefault(code, []).append(f"{pod['pod']} ({container['name']}){suffix}")
    for template in _PROBLEM_TEMPLATES:
        if details := details_by_code.get(template.code):
            yield replace(template, message=f"{template.message}: {format_list(details, _MAX_LISTED_CONTAINERS)}.")
