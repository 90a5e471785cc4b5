"""Waiting for evicted workloads to have as many ready pods as before."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from .._model.objects.controller import Controller
from .._model.objects.pod import Pod
from .._model.primitives.formatting import format_list
from .._model.primitives.problem import Problem
from .._model.scheduling.replica_recovery import EvictedWorkload, check_recovery, count_required_pods
from .api import ApiClient, map_concurrently
from .polling import Poller
from .queries import list_workload_pods, read_controller

__all__ = ["EvictedWorkload", "read_evicted_workloads", "wait_for_recovery"]


def _read_owned_pods(api: ApiClient, pod: Pod, controller: Controller | None) -> list[Pod]:
    """Read the unfinished pods that have the same controller as `pod`."""
    pods = list_workload_pods(api, pod, controller.label_selector if controller else "")
    return [other for other in pods if other.owner == pod.owner]


def read_evicted_workloads(
    api: ApiClient, pods: Iterable[Pod], has_budget: Callable[[Pod], bool]
) -> tuple[EvictedWorkload, ...]:
    """Read the ready pod count of each controller with a ready replica in `pods`. Call it before evicting them."""
    groups: defaultdict[object, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.is_replica and pod.is_healthy:
            groups[pod.namespace, pod.owner].append(pod)

    def read_workload(group: list[Pod]) -> EvictedWorkload:
        pod = group[0]
        if controller := read_controller(api, pod):
            ready_count = controller.ready_count
        else:
            ready_count = sum(other.is_healthy for other in _read_owned_pods(api, pod, None))
        # The pods of `group` are known to be ready, even if the controller's status lags.
        revision = (controller or Controller()).revision
        return EvictedWorkload(pod, revision, max(len(group), ready_count), all(map(has_budget, group)))

    return tuple(map_concurrently(read_workload, groups.values()))


def _check_workload(api: ApiClient, workload: EvictedWorkload, *, is_final: bool) -> Problem | None:
    """Return the problem if `workload` has not recovered. The problem has its cause only if `is_final`."""
    controller = read_controller(api, workload.pod)
    if not (required_count := count_required_pods(workload, controller)):
        return None
    # The controller's status is small but may lag, so it only defers the pod list that decides.
    is_deferred = controller and controller.ready_count < required_count and not is_final
    return check_recovery(workload, controller, [] if is_deferred else _read_owned_pods(api, workload.pod, controller))


def wait_for_recovery(
    api: ApiClient, workloads: Iterable[EvictedWorkload], timeout: float, log_progress: Callable[[str], None]
) -> list[Problem]:
    """Wait until each workload has as many ready pods as before its eviction, or its desired count if that is lower.

    Returns one `slow-recovery` error for each workload that has not recovered after `timeout` seconds.
    """
    degraded, poller = list(workloads), Poller(time.monotonic() + timeout, log_progress)
    while True:
        is_final = poller.is_expired
        results = map_concurrently(partial(_check_workload, api, is_final=is_final), degraded)
        degraded = [workload for workload, problem in zip(degraded, results, strict=True) if problem]
        problems = {problem.value: problem for problem in results if problem}
        if not problems or is_final:
            return list(problems.values())
        poller.wait_for_next_poll(f"waiting for {format_list(sorted(problems))} to recover")
