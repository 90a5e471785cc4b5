"""The check that all pods can still be scheduled after Allocatable has changed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from ..kubelet.allocatable import ZERO, sum_hugepages
from ..objects.node import Node
from ..objects.pod import Pod
from ..objects.pod_requests import MilliResources
from ..objects.snapshot import ClusterSnapshot
from ..primitives.formatting import format_count, format_list
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import Resources, format_quantity
from .filters import NodeFilter
from .packing import Demand, PackingItem, find_waiting_pods, pack_pods

ALLOW_PENDING_VARIABLE = f"{PREFIX}allow_pending"


@dataclass(frozen=True)
class FitResult:
    """The problems of scheduling the evicted pods, and the pods that they are about."""

    problems: list[Problem]
    pending_pods: Sequence[Pod] = ()
    """The pods that fit on no node after the change."""
    waiting_pods_by_wave: Sequence[Sequence[Pod]] = ()
    """For each wave, the pods that fit on no node until it ends."""


def _sum_requests(pods: Iterable[Pod]) -> MilliResources:
    total: dict[str, int] = defaultdict(int)
    for pod in pods:
        total["pods"] += 1000
        for resource, amount in pod.milli_requests.items():
            total[resource] += amount
    return total


def _find_excess_requests(pods: Iterable[Pod], allocatable: Resources) -> dict[str, Fraction]:
    """Return the total request of `pods` for each resource in which it exceeds `allocatable`."""
    requested = {resource: Fraction(amount, 1000) for resource, amount in _sum_requests(pods).items()}
    return {
        resource: requested[resource] for resource, amount in allocatable.items() if requested.get(resource, 0) > amount
    }


def _describe_shortage(resource: str, requested: Fraction, allocatable: Fraction) -> str:
    unit = "pod slots" if resource == "pods" else f"of {resource}"
    requested_text, allocatable_text = format_quantity(resource, requested), format_quantity(resource, allocatable)
    return f"request {requested_text} {unit} and Allocatable would be {allocatable_text}"


def describe_overflow(pods: Iterable[Pod], allocatable: Resources) -> str:
    """Return why a kubelet with `allocatable` would not readmit all `pods`, or an empty string if it would."""
    excess = _find_excess_requests((pod for pod in pods if not pod.is_finished), allocatable)
    return "; ".join(
        f"pods {_describe_shortage(resource, requested, allocatable[resource])}"
        for resource, requested in excess.items()
    )


def simulate_fit(
    snapshot: ClusterSnapshot,
    allocatable_by_node: Mapping[str, Resources],
    drain_waves: Sequence[Sequence[str]],
    *,
    allow_pending: bool,
) -> FitResult:
    """Simulate the scheduling of the cluster's pods during and after the change.

    `allocatable_by_node` has the new Allocatable of each node that changes. `drain_waves` has the names of the nodes
    that each wave drains. With `allow_pending`, pods that would stay Pending are a warning instead of an error.
    """
    nodes = list(snapshot.nodes.values())
    drained_nodes = {name for wave in drain_waves for name in wave}
    problems: list[Problem] = []
    free_by_node: list[MilliResources] = []
    evicted: list[tuple[int, Pod]] = []
    for index, node in enumerate(nodes):
        new_allocatable = allocatable_by_node.get(node.name, {})
        lowered = {name: amount for name, amount in new_allocatable.items() if amount < node.allocatable.get(name, 0)}
        pods = [pod for pod in snapshot.pods_by_node[node.name] if not pod.is_finished and not _has_replacement(pod)]
        daemon_pods = [pod for pod in pods if pod.is_daemon_set_pod or pod.mirror]
        problems += _find_daemon_problems(node, daemon_pods, lowered)
        # Without a drain, pods stay on the node unless the restarted kubelet rejects some of them.
        if node.name in drained_nodes or (lowered and _find_excess_requests(pods, lowered)):
            # A pod without a controller is not recreated. `evictions` reports those.
            evicted += ((index, pod) for pod in pods if pod.owner and not (pod.is_daemon_set_pod or pod.mirror))
            pods = daemon_pods
        requested, allocatable = _sum_requests(pods), {**node.allocatable, **new_allocatable}
        free_by_node.append({name: int(amount * 1000) - requested.get(name, 0) for name, amount in allocatable.items()})
    if not evicted:
        return FitResult(problems)

    node_filter = NodeFilter(nodes, snapshot.volumes, drained_nodes | allocatable_by_node.keys())
    packing = pack_pods(list(_build_packing_items(evicted, node_filter, free_by_node)), free_by_node)
    problems += _build_pending_problems(packing.pending, allow_pending)
    index_by_name = {node.name: index for index, node in enumerate(nodes)}
    waiting_pods_by_wave = []
    for wave in drain_waves:
        waiting_pods = find_waiting_pods(packing, [index_by_name[name] for name in wave])
        problems += (_build_waiting_problem(nodes[index], pods) for index, pods in waiting_pods.items())
        waiting_pods_by_wave.append([pod for pods in waiting_pods.values() for pod in pods])
    problems += _build_unmodelled_notes([pod for _index, pod in evicted])
    return FitResult(problems, [item.pod for item in packing.pending], waiting_pods_by_wave)


def _has_replacement(pod: Pod) -> bool:
    """Return whether `pod` is terminating and already replaced. DaemonSets and StatefulSets wait for the deletion."""
    return pod.terminating and not (pod.owner and pod.owner.kind in ("DaemonSet", "StatefulSet"))


def _build_packing_items(
    evicted: Iterable[tuple[int, Pod]], node_filter: NodeFilter, free_by_node: Sequence[MilliResources]
) -> Iterator[PackingItem]:
    total_free: Counter[str] = Counter()
    for amounts in free_by_node:
        total_free.update({resource: max(0, amount) for resource, amount in amounts.items()})
    demand_cache: dict[int, tuple[Demand, float]] = {}
    for node_index, pod in evicted:
        if (key := id(pod.milli_requests)) not in demand_cache:
            # If a running pod requests a resource that no node advertises, another allocator manages that resource.
            requests = _sum_requests([pod]).items()
            demand = tuple((name, amount) for name, amount in requests if amount and name in total_free)
            demand_cache[key] = demand, sum(amount / (total_free[name] or 1) for name, amount in demand)
        demand, relative_size = demand_cache[key]
        eligible_mask = node_filter.get_eligible_nodes(pod)
        yield PackingItem(pod, demand, node_index, eligible_mask, (eligible_mask.bit_count(), -relative_size))


def _find_daemon_problems(node: Node, daemon_pods: Sequence[Pod], lowered: Resources) -> Iterator[Problem]:
    """Yield an error for each resource whose `lowered` Allocatable is less than `daemon_pods` request."""
    for resource, requested in _find_excess_requests(daemon_pods, lowered).items():
        hugepages = sum_hugepages(node.capacity) if resource == "memory" else 0
        max_reserved = max(node.capacity.get(resource, ZERO) - requested - hugepages, ZERO)
        parts = "kube and system" if resource == "cpu" else "kube, system and the hard eviction threshold"
        yield Problem(
            ProblemCode.DAEMONS_DO_NOT_FIT,
            f"DaemonSet and static pods {_describe_shortage(resource, requested, lowered[resource])}, "
            "and they can run on no other node.",
            f"Reserve at most {format_quantity(resource, max_reserved)} of {resource}, counting {parts} together, "
            "or lower those pods' requests.",
            host=node.name,
        )


def _build_pending_problems(pending: Iterable[PackingItem], allow_pending: bool) -> Iterator[Problem]:
    groups: dict[tuple[str, bool], list[Pod]] = defaultdict(list)
    for item in pending:
        groups[item.pod.workload, bool(item.eligible_mask)].append(item.pod)
    for (workload, has_eligible_nodes), pods in groups.items():
        if has_eligible_nodes:
            requests = [
                f"{format_quantity(name, amount)} of {name}" for name, amount in pods[0].requests.items() if amount
            ]
            cause = "no eligible node would have enough free capacity for another pod"
            cause += f" that requests {format_list(requests)}" if requests else ""
            remedy = "Reserve less, add nodes or lower the requests."
        else:
            cause = "its selector, affinity, volumes and tolerations match no node that is Ready and not cordoned"
            remedy = "Uncordon, label or add a node for it, or exclude its node from this run."
        yield Problem(
            ProblemCode.PODS_PENDING,
            f"{format_count(len(pods), 'pod')} of {workload} would stay Pending "
            f"({format_list([pod.name for pod in pods], 20)}): {cause}.",
            f"{ALLOW_PENDING_VARIABLE} allows this."
            if allow_pending
            else f"{remedy} If an autoscaler will add the nodes, set {ALLOW_PENDING_VARIABLE} to true.",
            variable=ALLOW_PENDING_VARIABLE,
            host=pods[0].node if len({pod.node for pod in pods}) == 1 else "",
            severity="warning" if allow_pending else "error",
        )


def _format_workloads(pods: Iterable[Pod]) -> str:
    return format_list(sorted({pod.workload for pod in pods}), 4)


def _build_waiting_problem(node: Node, pods: Sequence[Pod]) -> Problem:
    return Problem(
        ProblemCode.PODS_WAIT,
        f"Pods of {_format_workloads(pods)} fit on no other node, and stay Pending until this node is uncordoned.",
        f"Accept that downtime, or set {PREFIX}strategy to auto, which drains a node only if the change requires it.",
        host=node.name,
        severity="warning",
    )


def _build_unmodelled_notes(pods: Iterable[Pod]) -> list[Problem]:
    pods_by_constraint: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        for constraint in pod.unmodelled_constraints:
            pods_by_constraint[constraint].append(pod)
    return [
        Problem(
            ProblemCode.NOT_MODELLED,
            f"The check that pods still fit does not model {constraint}, used by {_format_workloads(affected_pods)}.",
            "Check that these pods can be scheduled on another node.",
            severity="note",
        )
        for constraint, affected_pods in pods_by_constraint.items()
    ]
