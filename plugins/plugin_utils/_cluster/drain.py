"""Draining a cordoned node through the Eviction API."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from .._model.inputs.drain_options import DrainOptions
from .._model.objects.pod import Pod
from .._model.primitives.formatting import format_list
from .._model.primitives.problem import Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from .._model.scheduling.disruption_budgets import BudgetIndex
from .._model.scheduling.evictions import (
    DrainClassification,
    build_blocked_problems,
    classify_pods,
    get_job_series,
    is_job_active,
)
from .api import ApiClient, map_concurrently
from .eviction_guard import EvictionGuard, GuardSettings
from .polling import Poller
from .queries import list_node_pods, read_budgets, read_daemon_sets, read_node_pods
from .recovery import EvictedWorkload, read_evicted_workloads
from .transport import ApiError

# An eviction's result is `_ACCEPTED`, or else the reason for a rejection that is worth retrying.
_ACCEPTED = ""
_BUDGET_REJECTION_PREFIX = "held by disruption budget"


@dataclass(frozen=True)
class DrainResult:
    """What a drain evicted."""

    evicted: tuple[Pod, ...]
    workloads: tuple[EvictedWorkload, ...]
    """In a rollout, the workloads that lost a ready pod."""
    problems: tuple[Problem, ...] = ()
    """In a rollout, a warning for each workload whose downtime the plan did not announce."""


class DrainError(ProblemError):
    """A failed drain. `result` is what it had evicted until then."""

    def __init__(self, result: DrainResult, *problems: Problem) -> None:
        super().__init__(*problems)
        self.result = result


def _raise_if_blocked(classification: DrainClassification, options: DrainOptions) -> None:
    if classification.blocked:
        raise ProblemError(*build_blocked_problems(classification.blocked, options.prefix))


def list_pods_to_evict(api: ApiClient, node_name: str, options: DrainOptions) -> tuple[Pod, ...]:
    """Return the pods that a drain by kubectl's rules would evict now. Raises `drain-blocked` if the drain would."""
    classification = classify_pods(read_node_pods(api, node_name), read_daemon_sets(api), options)
    _raise_if_blocked(classification, options)
    return classification.evictable


def _evict_pod(api: ApiClient, pod: Pod, budgets: BudgetIndex) -> str:
    """Request the eviction of `pod` and return its result. Raises ProblemError if the rejection is permanent."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name},
        # A StatefulSet gives the same name to the replacement, which may be on another node.
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    try:
        api.post(f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction", eviction, no_retry=(429, 500))
    except ApiError as error:
        if error.status == 404:
            return _ACCEPTED
        reason = str(error.body.get("message", error.message)).rstrip(".")
        budget_names = " and ".join(budget.key for budget in budgets.find_budgets(pod))
        if "more than one PodDisruptionBudget" in reason:
            message = f"Pod {pod.key} can't be evicted: more than one disruption budget selects it ({budget_names})."
            raise ProblemError(Problem(ProblemCode.DRAIN_BLOCKED, message, "Narrow their selectors.")) from error
        if "disruption budget" in reason or "DisruptedPods" in reason:
            causes = (error.body.get("details") or {}).get("causes") or ()
            detail = "".join(f": {cause['message']}" for cause in causes[:1])
            return f"{_BUDGET_REJECTION_PREFIX} {budget_names or 'created during this drain'}{detail}"
        # An operator's webhook rejects evictions until it has moved the workload, and a terminating namespace deletes
        # its own pods.
        if error.status in (409, 429, 500) or "admission webhook" in reason or "is being terminated" in reason:
            return reason
        raise
    return _ACCEPTED


def _evict_pods(api: ApiClient, pods: Iterable[Pod], budgets: BudgetIndex, results: dict[str, str]) -> None:
    """Request the eviction of `pods`, and store each result in `results` by pod UID, even if another request raises.

    The ready pods of one budget are evicted sequentially, until the budget rejects one. Concurrent requests would
    conflict on the budget's status, and the server retries a conflict only after half a second.
    """
    queues: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        pod_budgets = budgets.find_budgets(pod)
        queues[pod_budgets[0].key if pod.ready and len(pod_budgets) == 1 else pod.uid].append(pod)

    def evict_sequentially(queue: list[Pod]) -> None:
        result = _ACCEPTED
        for pod in queue:
            if not result.startswith(_BUDGET_REJECTION_PREFIX):
                result = _evict_pod(api, pod, budgets)
            results[pod.uid] = result

    map_concurrently(evict_sequentially, queues.values())


def _describe_remaining_pods(pods: Iterable[Pod], results: dict[str, str]) -> str:
    def describe_pod(pod: Pod) -> str:
        state = results.get(pod.uid) or f"terminating, with a grace period of {pod.grace_period} s"
        return f"{pod.key} ({state})"

    # Pods whose eviction was rejected come first, because they may need the operator's action.
    return format_list([describe_pod(pod) for pod in sorted(pods, key=lambda pod: not results.get(pod.uid))])


class _Drain:
    """One drain of one node. With a `guard`, it follows the rules of a rollout."""

    def __init__(
        self,
        api: ApiClient,
        node_name: str,
        options: DrainOptions,
        guard: EvictionGuard | None,
        check_abort: Callable[[], None],
        poller: Poller,
    ) -> None:
        self._api, self._node_name, self._options = api, node_name, options
        self._guard, self._check_abort, self._poller = guard, check_abort, poller
        self._pods: tuple[Pod, ...] = ()
        self._resource_version = ""
        self._targets: list[Pod] = []
        self._results: dict[str, str] = {}
        self._workloads: list[EvictedWorkload] = []

    def build_result(self) -> DrainResult:
        """Return what has been evicted so far."""
        evicted = tuple(pod for pod in self._targets if self._results.get(pod.uid) == _ACCEPTED)
        owners = {(pod.namespace, pod.owner) for pod in evicted}
        downtime = self._guard.downtime_by_uid if self._guard else {}
        return DrainResult(
            evicted,
            tuple(entry for entry in self._workloads if (entry.pod.namespace, entry.pod.owner) in owners),
            tuple(downtime[pod.uid] for pod in evicted if pod.uid in downtime),
        )

    def empty_node(self) -> None:
        """Wait for the Job pods, and then evict the others, so that no workload is down while a Job runs."""
        daemon_sets = read_daemon_sets(self._api)
        self._pods, self._resource_version = list_node_pods(self._api, self._node_name)
        awaited_pods: list[Pod] = []
        while True:
            classification = classify_pods(self._pods, daemon_sets, self._options, wait_for_jobs=bool(self._guard))
            if not self._targets:
                _raise_if_blocked(classification, self._options)
            # The scheduler may have bound a pod just as the node was cordoned, so each list is classified. The next pod
            # of a workload or CronJob that tolerates the cordon would be followed by another, so it stays on the node.
            job_series, awaited_uids = set(map(get_job_series, awaited_pods)), {pod.uid for pod in awaited_pods}
            evicted_workloads = {pod.workload for pod in self._targets}
            if pods := [pod for pod in classification.awaited if get_job_series(pod) not in job_series]:
                awaited_pods += pods
                self._wait_for_jobs(pods)
            elif pods := [
                pod
                for pod in classification.evictable
                if pod.workload not in evicted_workloads and pod.uid not in awaited_uids
            ]:
                self._evict_until_deleted(pods)
            else:
                return

    def _list_remaining(self, targets: Iterable[Pod], is_remaining: Callable[[Pod], bool]) -> list[Pod]:
        """Return the current state of those `targets` that satisfy `is_remaining`. If none does, store the list."""
        target_uids = {pod.uid for pod in targets}
        # Only a list at the stored version or later can end a wait: an older list may predate the pods.
        for min_version in ("0", self._resource_version):
            pods, list_version = list_node_pods(self._api, self._node_name, min_version=min_version)
            if remaining := [pod for pod in pods if pod.uid in target_uids and is_remaining(pod)]:
                return remaining
        self._pods, self._resource_version = pods, list_version
        return []

    def _wait_for_next_poll(self, description: str, remedy: str) -> None:
        """Sleep, or raise `drain-timeout`. `description` names the remaining pods."""
        if self._poller.is_expired:
            variable, timeout = f"{self._options.prefix}timeout", f"{self._options.timeout:g}"
            message = f"The drain of {self._node_name} timed out after {timeout} s. Remaining pods: {description}."
            remedy = f"{remedy}, or raise {variable}."
            raise ProblemError(Problem(ProblemCode.DRAIN_TIMEOUT, message, remedy, variable, timeout))
        self._poller.wait_for_next_poll(f"waiting for {description}")

    def _wait_for_jobs(self, pods: list[Pod]) -> None:
        remedy = f"Run this again once they complete, evict them with {self._options.prefix}force"
        while remaining := self._list_remaining(pods, is_job_active):
            self._check_abort()
            descriptions = [f"{pod.key} (running for {pod.workload})" for pod in remaining]
            self._wait_for_next_poll(format_list(descriptions), remedy)
        self._poller.reset_backoff()

    def _evict_until_deleted(self, pods: list[Pod]) -> None:
        """Evict `pods`, and retry until all are deleted."""
        api, results, remaining = self._api, self._results, pods
        namespaces = {pod.namespace for pod in pods}
        budgets = BudgetIndex(chain.from_iterable(map_concurrently(partial(read_budgets, api), namespaces)))
        if self._guard:
            self._workloads += read_evicted_workloads(api, pods, lambda pod: bool(budgets.find_budgets(pod)))
        self._targets += pods
        results.update((pod.uid, _ACCEPTED) for pod in pods if pod.terminating)
        while True:
            self._check_abort()
            unevicted = [pod for pod in remaining if results.get(pod.uid) != _ACCEPTED]
            with self._guard.reserve_pods(unevicted) if self._guard else nullcontext(dict[str, str]()) as withheld:
                results.update(withheld)
                _evict_pods(api, (pod for pod in unevicted if pod.uid not in withheld), budgets, results)
            undeleted = self._list_remaining(pods, lambda _pod: True)
            if not undeleted:
                results.update((pod.uid, _ACCEPTED) for pod in pods)
                return
            if any(results[pod.uid] == _ACCEPTED for pod in unevicted) or len(undeleted) < len(remaining):
                self._poller.reset_backoff()
            remaining = undeleted
            self._wait_for_next_poll(_describe_remaining_pods(remaining, results), "Resolve what blocks these pods")


def drain_node(
    api: ApiClient,
    node_name: str,
    options: DrainOptions,
    *,
    check_abort: Callable[[], None],
    log_progress: Callable[[str], None],
    lock_directory: Path | None = None,
    announced_downtime: Container[str] = (),
    recovery_timeout: float = 120,
) -> DrainResult:
    """Evict the pods of a cordoned node, and wait until they are deleted.

    Without `lock_directory`, the rules are kubectl's. A rollout gives one directory to all its drains. They then wait
    for Job pods, and leave each replicated workload a ready pod unless it is in `announced_downtime`.

    `check_abort` is called before each round of evictions, and aborts the drain by raising. Raises DrainError with
    `drain-blocked` if `options` do not allow a pod's eviction, or if no replacement for a last ready pod can start for
    `recovery_timeout` seconds, and with `drain-timeout` after `options.timeout` seconds.
    """
    timeout, guard = options.timeout or math.inf, None
    if lock_directory:
        # Half of the timeout is left for the eviction that follows the wait.
        startup_timeout = min(recovery_timeout, timeout / 2)
        guard = EvictionGuard(api, GuardSettings(lock_directory, announced_downtime, recovery_timeout, startup_timeout))
    drain = _Drain(api, node_name, options, guard, check_abort, Poller(time.monotonic() + timeout, log_progress))
    try:
        drain.empty_node()
    except ProblemError as error:
        # A caller handles a subclass, such as an error of `check_abort`, by its type.
        if type(error) is not ProblemError and not isinstance(error, ApiError):
            raise
        raise DrainError(drain.build_result(), *error.problems) from error
    return drain.build_result()
