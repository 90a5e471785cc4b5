"""The pods that a drain evicts or is blocked by, under `kubectl drain`'s rules and the autoscaler's annotations.

A rollout adds one rule: it waits for running Job pods.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..inputs.drain_options import DRAIN_PREFIX, DrainOptions, is_opted_in
from ..objects.pod import SAFE_TO_EVICT, Pod
from ..objects.snapshot import ClusterSnapshot
from ..primitives.formatting import format_list
from ..primitives.problem import Problem
from ..primitives.problem_codes import ProblemCode
from .disruption_budgets import find_budget_problems, format_node_names


@dataclass(frozen=True)
class EvictionBlocker:
    """A reason not to evict a pod."""

    reason: str
    """The part of the message that follows the workload's name."""
    option: str
    """The drain option that overrides it."""


UNMANAGED = EvictionBlocker("has no controller, so nothing would replace it", "force")
ORPHANED = EvictionBlocker("no longer exists, so nothing would replace its pods", "force")
NOT_SAFE_TO_EVICT = EvictionBlocker(f'is annotated {SAFE_TO_EVICT}: "false"', "force")
LOCAL_DATA = EvictionBlocker("has emptyDir data, which eviction deletes", "delete_emptydir_data")
RUNNING_JOB = EvictionBlocker("is running, and an eviction counts as a failure of its pod", "force")


@dataclass(frozen=True)
class DrainClassification:
    """A node's pods, divided by what a drain does with them."""

    evictable: tuple[Pod, ...]
    """Includes the pods that are already terminating, because a drain waits for them."""
    blocked: tuple[tuple[Pod, EvictionBlocker], ...]
    """One entry for each blocker of each pod."""
    awaited: tuple[Pod, ...] = ()
    """The Job pods that must complete first."""


def is_job_active(pod: Pod) -> bool:
    """Return whether the Job pod `pod` can still complete. One that fails before any container runs can't."""
    has_started = pod.phase != "Pending" or any(container.id for container in pod.containers)
    return not pod.is_finished and (has_started or not pod.container_error)


def get_job_series(pod: Pod) -> str:
    """Return a key that is equal for the pods of one Job, and for all Jobs of one CronJob."""
    # A CronJob appends the scheduled time, in minutes since the epoch, to its name.
    return re.sub(r"-\d{8}$", "", pod.workload)


def _is_protected_job_pod(pod: Pod, options: DrainOptions) -> bool:
    if not pod.is_job_pod or pod.is_finished or pod.terminating:
        return False
    return not (pod.safe_to_evict or is_opted_in(options.force, pod))


def _find_blockers(pod: Pod, options: DrainOptions) -> Iterator[EvictionBlocker]:
    if pod.is_finished or pod.terminating or pod.safe_to_evict:
        return
    if not is_opted_in(options.force, pod):
        if pod.safe_to_evict is False:
            yield NOT_SAFE_TO_EVICT
        elif pod.owner is None:
            yield UNMANAGED
        elif pod.is_daemon_set_pod:
            yield ORPHANED
    has_local_data = any(volume not in pod.safe_volumes for volume in pod.empty_dir)
    if has_local_data and not is_opted_in(options.delete_emptydir_data, pod):
        yield LOCAL_DATA


def _is_ignored_by_drain(pod: Pod, daemon_sets: Container[str]) -> bool:
    if pod.owner and pod.is_daemon_set_pod and not pod.is_finished:
        return f"{pod.namespace}/{pod.owner.name}" in daemon_sets
    return pod.mirror


def classify_pods(
    pods: Iterable[Pod], daemon_sets: Container[str], options: DrainOptions, *, wait_for_jobs: bool = False
) -> DrainClassification:
    """Divide `pods` into evictable, blocked and, with `wait_for_jobs`, awaited.

    The other pods stay on the node: static pods, the pods of existing `daemon_sets`, and Job pods that can't start,
    whose eviction could fail their Job.
    """
    evictable, blocked, awaited = [], [], []
    for pod in pods:
        if _is_ignored_by_drain(pod, daemon_sets):
            continue
        if wait_for_jobs and _is_protected_job_pod(pod, options):
            if is_job_active(pod):
                awaited.append(pod)
        elif blockers := [(pod, blocker) for blocker in _find_blockers(pod, options)]:
            blocked += blockers
        else:
            evictable.append(pod)
    return DrainClassification(tuple(evictable), tuple(blocked), tuple(awaited))


def _group_by_workload(blocked: Iterable[tuple[Pod, EvictionBlocker]]) -> dict[tuple[str, EvictionBlocker], list[Pod]]:
    groups: defaultdict[tuple[str, EvictionBlocker], list[Pod]] = defaultdict(list)
    for pod, blocker in blocked:
        groups[pod.workload, blocker].append(pod)
    return groups


def build_blocked_problems(blocked: Iterable[tuple[Pod, EvictionBlocker]], prefix: str) -> list[Problem]:
    """Return one error for each workload and blocker. `prefix` precedes the option's name in the messages."""
    return [
        Problem(
            ProblemCode.DRAIN_BLOCKED,
            f"{workload} {blocker.reason}. It blocks the drain of {format_node_names(pods)}.",
            f"To evict it anyway, add {pods[0].namespace} or a selector to {prefix}{blocker.option},"
            f' or annotate its pods {SAFE_TO_EVICT}: "true".',
            prefix + blocker.option,
        )
        for (workload, blocker), pods in _group_by_workload(blocked).items()
    ]


def _build_opt_in_notes(evictable: Sequence[Pod]) -> list[Problem]:
    """Return a note for each blocker that the user's options override, so that the plan shows their effect."""
    default_options = DrainOptions()
    overridden = [(pod, blocker) for pod in evictable for blocker in _find_blockers(pod, default_options)]
    overridden += ((pod, RUNNING_JOB) for pod in evictable if _is_protected_job_pod(pod, default_options))
    return [
        Problem(
            ProblemCode.DRAIN_OPTED_IN,
            f"{workload} {blocker.reason}. It will be evicted from {format_node_names(pods)}, "
            f"as {DRAIN_PREFIX}{blocker.option} allows.",
            severity="note",
        )
        for (workload, blocker), pods in _group_by_workload(overridden).items()
    ]


def _build_job_warnings(awaited: Iterable[Pod]) -> list[Problem]:
    return [
        Problem(
            ProblemCode.JOBS_RUNNING,
            f"{workload} is running, so the drain of {format_node_names(pods)} waits for "
            f"{format_list([pod.name for pod in pods])} to complete.",
            f"Check that {DRAIN_PREFIX}timeout is long enough. To evict a Job's pods instead, add their namespace or a "
            f'selector to {DRAIN_PREFIX}force, or annotate them {SAFE_TO_EVICT}: "true".',
            severity="warning",
        )
        for (workload, _blocker), pods in _group_by_workload((pod, RUNNING_JOB) for pod in awaited).items()
    ]


def _find_grace_period_problems(pods: Iterable[Pod], options_by_node: Mapping[str, DrainOptions]) -> Iterator[Problem]:
    groups: defaultdict[tuple[str, float], list[Pod]] = defaultdict(list)
    for pod in pods:
        timeout = options_by_node[pod.node].timeout
        if 0 < timeout < pod.grace_period and not pod.is_finished:
            groups[pod.workload, timeout].append(pod)
    for (workload, timeout), group in groups.items():
        grace_period, variable = max(pod.grace_period for pod in group), f"{DRAIN_PREFIX}timeout"
        # Only a warning, because most pods exit long before their grace period ends.
        yield Problem(
            ProblemCode.DRAIN_GRACE,
            f"{workload} has a termination grace period of {grace_period} s, "
            f"but the drain of {format_node_names(group)} times out after {timeout:g} s.",
            f"Raise {variable} above {grace_period}.",
            variable,
            f"{timeout:g}",
            severity="warning",
        )


def find_drain_problems(snapshot: ClusterSnapshot, options_by_node: Mapping[str, DrainOptions]) -> list[Problem]:
    """Return what would block or delay a rollout's drains of the Nodes named in `options_by_node`."""
    evictable: list[Pod] = []
    blocked: list[tuple[Pod, EvictionBlocker]] = []
    awaited: list[Pod] = []
    for node_name, options in options_by_node.items():
        pods = snapshot.pods_by_node.get(node_name, ())
        classification = classify_pods(pods, snapshot.daemon_sets, options, wait_for_jobs=True)
        awaited += classification.awaited
        evictable += classification.evictable
        blocked += classification.blocked
    # Blocked pods are checked too, so that overriding a blocker does not reveal further problems.
    candidates = [*evictable, *{pod.key: pod for pod, _blocker in blocked}.values()]
    return [
        *build_blocked_problems(blocked, DRAIN_PREFIX),
        *_build_opt_in_notes(evictable),
        *_build_job_warnings(awaited),
        *find_budget_problems(snapshot, candidates),
        *_find_grace_period_problems(candidates, options_by_node),
    ]
