"""The workloads that lose all their ready pods in any order of evictions, and the waves that would add more."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence

from ..objects.pod import Pod
from ..objects.snapshot import ClusterSnapshot
from ..primitives.formatting import format_count
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from .disruption_budgets import format_node_names
from .filters import NodeFilter
from .fit import FitResult

_AVOID_DRAIN = f"set {PREFIX}strategy to auto, which drains a node only if the change requires it"


def _group_replicas(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    """Return the replicas that are neither finished nor terminating, by workload."""
    groups: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.is_replica and not (pod.is_finished or pod.terminating):
            groups[pod.workload].append(pod)
    return groups


def _build_downtime_problem(workload: str, message: str, remedy: str) -> Problem:
    return Problem(
        ProblemCode.WORKLOAD_DOWNTIME, f"{workload} {message}.", f"{remedy}.", value=workload, severity="warning"
    )


def build_single_replica_problem(pod: Pod) -> Problem:
    """Return the warning for the eviction of `pod`, which is the only replica of its workload."""
    message = f"has one replica, so the drain of {pod.node} leaves it with no ready pod until that is replaced"
    return _build_downtime_problem(pod.workload, message, f"Add a replica, or {_AVOID_DRAIN}")


def get_announced_workloads(problems: Iterable[Problem]) -> frozenset[str]:
    """Return the workloads whose downtime `problems` announce, each as `Kind namespace/name`."""
    return frozenset(problem.value for problem in problems if problem.code == ProblemCode.WORKLOAD_DOWNTIME)


def _find_displaced_workloads(ready_pods: dict[str, list[Pod]], fit: FitResult) -> set[str]:
    """Return the workloads of which no ready pod has a node to run on during some wave."""
    pending_keys = {pod.key for pod in fit.pending_pods}
    required_keys = {workload: {pod.key for pod in pods} - pending_keys for workload, pods in ready_pods.items()}
    displaced = {workload for workload, keys in required_keys.items() if not keys}
    for waiting_pods in fit.waiting_pods_by_wave:
        for workload, pods in _group_replicas(waiting_pods).items():
            if workload in required_keys and required_keys[workload] <= {pod.key for pod in pods}:
                displaced.add(workload)
    return displaced


def find_downtime_problems(snapshot: ClusterSnapshot, drained_nodes: Container[str], fit: FitResult) -> list[Problem]:
    """Return one warning for each workload that will have no ready pod at some time while `drained_nodes` drain."""
    replicas, ready_pods = _group_replicas(snapshot.pods), {}
    for workload, pods in replicas.items():
        ready = [pod for pod in pods if pod.ready] if len(pods) > 1 else pods
        if ready and all(pod.node in drained_nodes for pod in ready):
            ready_pods[workload] = ready
    displaced, problems = _find_displaced_workloads(ready_pods, fit), []
    for workload, ready in ready_pods.items():
        pod_count = len(replicas[workload])
        if pod_count > 1 and len(ready) > 1 and workload not in displaced:
            continue
        effect = f"so the drain of {format_node_names(ready)} leaves it with no ready pod"
        if pod_count == 1:
            problems.append(build_single_replica_problem(ready[0]))
        elif workload in displaced:
            message = f"is pinned by its selector, affinity or volumes, or fits on no other node, {effect}"
            problems.append(_build_downtime_problem(workload, message, f"Make room on another node, or {_AVOID_DRAIN}"))
        else:
            message = f"has 1 ready pod of {format_count(pod_count, 'pod')}, {effect}, unless another becomes ready"
            problems.append(_build_downtime_problem(workload, message, "Fix its other pods first"))
    return problems


def find_confining_node_sets(
    snapshot: ClusterSnapshot, drained_nodes: Collection[str], max_size: int
) -> list[Sequence[str]]:
    """Return each set of 2 to `max_size` nodes outside which some replicated workload can't run.

    If such a set were one wave, that workload's replacements would have no node until the wave ends.
    """
    if max_size < 2 or not drained_nodes:
        return []
    nodes = list(snapshot.nodes.values())
    node_filter, masks = NodeFilter(nodes, snapshot.volumes, drained_nodes), dict[int, None]()
    for pods in _group_replicas(snapshot.pods).values():
        if len(pods) < 2 or not any(pod.node in drained_nodes for pod in pods):
            continue
        mask = 0
        for pod in pods:
            mask |= node_filter.get_eligible_nodes(pod)
            if mask.bit_count() > max_size:
                break
        if 2 <= mask.bit_count() <= max_size:
            masks[mask] = None
    return [[nodes[index].name for index in _list_set_bits(mask)] for mask in masks]


def _list_set_bits(mask: int) -> Iterator[int]:
    while mask:
        index = mask.bit_length() - 1
        yield index
        mask ^= 1 << index
