"""Whether a rollout's drain may evict the last ready pod of a workload."""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass

from ..objects.controller import Controller
from ..objects.pod import Pod
from ..primitives.formatting import format_list

STALL_CONFIRMATION_PERIOD = 3.0
"""Seconds for which controllers and the scheduler may lag behind an eviction or an uncordon."""
RESTART_SETTLE_PERIOD = 10.0
"""Seconds after a container's restart in which its pod's readiness is not trusted."""
READINESS_GAP_PERIOD = 30.0
"""Seconds for which a probed pod may be reported as not ready only because its kubelet has restarted."""


@dataclass(frozen=True)
class WorkloadState:
    """A workload that has no ready pod outside the drains in progress."""

    last_pod: Pod
    """The ready pod that the drain evicts last."""
    other_pods: Sequence[Pod]
    """All its other unfinished pods."""
    controller: Controller
    down_nodes: Container[str]
    """The nodes that are not Ready, so that the status of their pods is stale."""
    drained_pod_names: Container[str]
    """The names of the pods that this drain evicts. A StatefulSet reuses them for the replacements."""
    server_time: float


@dataclass(frozen=True)
class Assessment:
    """What a drain needs to know to decide between waiting, evicting and failing."""

    allows_downtime: bool
    is_stalled: bool
    """Whether no other pod is expected to become ready."""
    reason: str


def has_just_restarted(pod: Pod, server_time: float) -> bool:
    """Return whether `pod` may be crash-looping. Without a readiness probe, it is briefly Ready after each restart."""
    return any(abs(server_time - container.restarted_at) < RESTART_SETTLE_PERIOD for container in pod.containers)


def select_last_pod(pods: Sequence[Pod], server_time: float) -> Pod | None:
    """Return the one of `pods` to evict last, or None if none can be serving.

    It has the lowest ordinal, whose replacement depends on no other pod.
    """

    def may_be_serving(pod: Pod) -> bool:
        is_running = pod.phase == "Running" and not (pod.terminating or pod.is_stalled)
        return is_running and pod.has_probe and abs(server_time - pod.unready_since) < READINESS_GAP_PERIOD

    candidates = [pod for pod in pods if pod.is_healthy] or filter(may_be_serving, pods)
    return min(candidates, key=_get_ordinal_key, default=None)


def _get_ordinal_key(pod: Pod) -> tuple[int, str]:
    return len(pod.name), pod.name


def describe_unready_pods(pods: Collection[Pod], controller: Controller, down_nodes: Container[str] = ()) -> str:
    """Return why `pods` are not ready, or why `controller` has created none."""

    def describe_pod(pod: Pod) -> str:
        if pod.node in down_nodes:
            return f"{pod.name} is on {pod.node}, which is not Ready"
        if pod.is_healthy:
            return f"{pod.name} is being evicted, or has just restarted"
        return f"{pod.name} {pod.describe_unreadiness()}"

    descriptions = [describe_pod(pod) for pod in sorted(pods, key=lambda pod: (not pod.is_stalled, pod.name))]
    if controller.failure:
        descriptions.insert(0, f"its controller can't create a pod ({controller.failure.rstrip('.')})")
    return format_list(descriptions, 3) or "its controller has created no replacement"


def assess_workload(state: WorkloadState, *, is_announced: bool, recovery_timeout: float) -> Assessment:
    """Assess whether another pod can become ready. `is_announced` is whether the plan lists the workload's downtime."""
    has_unready_predecessor = state.controller.is_ordered and any(
        _get_ordinal_key(pod) < _get_ordinal_key(state.last_pod) and pod.name not in state.drained_pod_names
        for pod in state.other_pods
    )
    expects_downtime = is_announced or state.controller.workload_replica_count <= 1

    def is_stalled(pod: Pod) -> bool:
        # A slow start looks like a failing probe, so the pod's age counts only if downtime is expected anyway.
        is_overdue = expects_downtime and 0 < pod.unready_since < state.server_time - recovery_timeout
        is_failing = pod.is_stalled or is_overdue or has_just_restarted(pod, state.server_time)
        return pod.node in state.down_nodes or (is_failing and not pod.terminating)

    # A StatefulSet creates a replacement only after the deletion, so a terminating pod stands for it until then.
    candidates = [pod for pod in state.other_pods if not pod.terminating] or state.other_pods
    reason = describe_unready_pods(candidates, state.controller, state.down_nodes)
    if has_unready_predecessor:
        reason += ", and the StatefulSet replaces no pod while one with a lower ordinal is not ready"
    return Assessment(expects_downtime and not has_unready_predecessor, all(map(is_stalled, candidates)), reason)


def has_single_pod(state: WorkloadState) -> bool:
    """Return whether the workload has, and is meant to have, no other pod that a drain could wait for."""
    return state.controller.workload_replica_count <= 1 and all(pod.terminating for pod in state.other_pods)
