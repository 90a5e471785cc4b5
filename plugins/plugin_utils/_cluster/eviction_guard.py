"""Keeping one ready pod of each workload, across the concurrent drains of a rollout."""

import fcntl
import hashlib
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from .._model.objects.controller import Controller
from .._model.objects.pod import Pod
from .._model.primitives.problem import PREFIX, Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from .._model.scheduling.downtime import build_single_replica_problem
from .._model.scheduling.last_ready_pod import (
    STALL_CONFIRMATION_PERIOD,
    WorkloadState,
    assess_workload,
    has_just_restarted,
    has_single_pod,
    select_last_pod,
)
from .api import ApiClient, map_concurrently
from .queries import is_node_ready, list_workload_pods, read_controller


@dataclass(frozen=True)
class GuardSettings:
    """The rollout's inputs to an EvictionGuard."""

    lock_directory: Path
    announced_downtime: Container[str]
    recovery_timeout: float
    """Seconds for which every replacement may be stalled before the drain fails."""
    startup_timeout: float
    """Seconds for which a workload whose downtime is announced gets to start a replacement."""


class EvictionGuard:
    """Withholds the last ready pod of each workload from the evictions of one drain.

    Under a file lock for the workload, a drain lists its pods and creates a marker file for each that it will evict.
    It removes the markers after the eviction requests. Another drain therefore sees each such pod as marked or as
    terminating, and never counts it as ready.
    """

    def __init__(self, api: ApiClient, settings: GuardSettings) -> None:
        self._api, self._settings = api, settings
        self._marker_directory = settings.lock_directory / "evicting"
        self._marker_directory.mkdir(parents=True, exist_ok=True)
        self._label_selectors: dict[str, str] = {}
        self._peak_pod_counts: dict[str, int] = {}
        self._withheld_since: dict[str, float] = {}
        self._stalled_since: dict[str, float] = {}
        self._drained_pod_names: defaultdict[str, set[str]] = defaultdict(set)
        self.downtime_by_uid: dict[str, Problem] = {}
        """The warning that applies once a pod is evicted, for downtime that the plan did not announce."""

    @contextmanager
    def reserve_pods(self, pods: Iterable[Pod]) -> Iterator[dict[str, str]]:
        """Yield the reason, by UID, for each of `pods` that must stay. The caller may evict the others until it exits.

        Raises `drain-blocked` if a pod must stay and no replacement is expected to become ready.
        """
        groups: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in pods:
            if pod.is_replica and not pod.is_finished:
                groups[pod.workload].append(pod)
        try:
            reasons = map_concurrently(self._reserve_workload_pods, groups.values())
            yield {uid: reason for entry in reasons for uid, reason in entry.items()}
        finally:
            for group in groups.values():
                for pod in group:
                    (self._marker_directory / pod.uid).unlink(missing_ok=True)

    def _reserve_workload_pods(self, pods: Sequence[Pod]) -> dict[str, str]:
        workload = pods[0].workload
        self._drained_pod_names[workload].update(pod.name for pod in pods)
        if workload not in self._label_selectors:
            self._label_selectors[workload] = (read_controller(self._api, pods[0]) or Controller()).label_selector
        # The name of a workload can be longer than that of a file.
        with (self._settings.lock_directory / hashlib.sha256(workload.encode()).hexdigest()).open("w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            withheld = {}
            if (state := self._read_state(pods)) is None:
                self._stalled_since.pop(workload, None)
            elif reason := self._check_last_pod(state):
                withheld[state.last_pod.uid] = f"the last ready pod of {workload}, while {reason}"
            for pod in pods:
                if pod.uid not in withheld:
                    (self._marker_directory / pod.uid).touch()
        return withheld

    def _read_state(self, pods: Sequence[Pod]) -> WorkloadState | None:
        """Return the state of the workload of `pods`, or None if evicting them all does not take its last ready pod."""
        workload, target_uids = pods[0].workload, {pod.uid for pod in pods}
        server_time = self._api.get_server_time()
        # The markers are read first, because one that is removed later belongs to an eviction that the list shows.
        leaving_uids = target_uids | {path.name for path in self._marker_directory.iterdir()}
        is_ready, all_pods = cache(partial(is_node_ready, self._api)), []
        for pod in list_workload_pods(self._api, pods[0], self._label_selectors[workload]):
            is_staying = pod.is_healthy and pod.uid not in leaving_uids
            if is_staying and not has_just_restarted(pod, server_time) and is_ready(pod.node):
                return None
            all_pods.append(pod)
        if not (last_pod := select_last_pod([pod for pod in all_pods if pod.uid in target_uids], server_time)):
            return None
        other_pods = [pod for pod in all_pods if pod is not last_pod]
        # The desired count of another kind of controller can't be read, so its pods are counted.
        pod_count = self._peak_pod_counts[workload] = max(len(all_pods), self._peak_pod_counts.get(workload, 0))
        return WorkloadState(
            last_pod,
            other_pods,
            read_controller(self._api, last_pod) or Controller(workload_replica_count=pod_count),
            {pod.node for pod in other_pods if (pod.ready or pod.terminating) and not is_ready(pod.node)},
            self._drained_pod_names[workload],
            server_time,
        )

    def _check_last_pod(self, state: WorkloadState) -> str:
        """Return why `state.last_pod` must stay, or an empty string if it may be evicted."""
        pod, settings, now = state.last_pod, self._settings, time.monotonic()
        workload, is_announced = pod.workload, pod.workload in settings.announced_downtime
        assessment = assess_workload(state, is_announced=is_announced, recovery_timeout=settings.recovery_timeout)
        withheld_for, stalled_for = now - self._withheld_since.setdefault(workload, now), 0.0
        if assessment.is_stalled:
            stalled_for = now - self._stalled_since.setdefault(workload, now)
        else:
            self._stalled_since.pop(workload, None)
        if assessment.allows_downtime:
            is_wait_over = stalled_for >= STALL_CONFIRMATION_PERIOD or withheld_for >= settings.startup_timeout
            if has_single_pod(state) or is_wait_over:
                if not is_announced:
                    self.downtime_by_uid[pod.uid] = build_single_replica_problem(pod)
                return ""
        elif stalled_for >= max(settings.recovery_timeout, STALL_CONFIRMATION_PERIOD):
            raise ProblemError(
                Problem(
                    ProblemCode.DRAIN_BLOCKED,
                    f"Pod {pod.key} on {pod.node} was not evicted, because it is the last ready pod of {workload}: "
                    f"{assessment.reason}.",
                    f"Let a replacement run on another node, or raise {PREFIX}recovery_timeout if a node is being "
                    "added. To accept the downtime, drain the node with kubectl first.",
                )
            )
        return assessment.reason
