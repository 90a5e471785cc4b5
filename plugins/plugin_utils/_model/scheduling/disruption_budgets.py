"""Detection of PodDisruptionBudgets that would block or stall a drain, before the drain starts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..objects.disruption_budget import DisruptionBudget
from ..objects.node import Node
from ..objects.pod import Pod
from ..objects.selectors import NodeAffinity
from ..objects.snapshot import ClusterSnapshot
from ..primitives.formatting import format_count, format_list
from ..primitives.problem import Problem, Severity
from ..primitives.problem_codes import ProblemCode


def format_node_names(pods: Iterable[Pod]) -> str:
    """Return the sorted names of the nodes that run `pods`, for a message."""
    return format_list(sorted({pod.node for pod in pods}))


class BudgetIndex:
    """An index of budgets by label, which avoids matching a pod against every budget of its namespace."""

    def __init__(self, budgets: Iterable[DisruptionBudget]) -> None:
        budgets = tuple(budgets)
        self._namespaces = {budget.namespace for budget in budgets}
        self._budgets_by_label: defaultdict[tuple[str, ...], list[DisruptionBudget]] = defaultdict(list)
        for budget in budgets:
            key_groups = [
                [(budget.namespace, requirement.key, value) for value in set(requirement.values)]
                for requirement in (budget.selector.requirements if budget.selector else ())
                if requirement.operator == "In"
            ]
            # Index the budget under the requirement whose buckets are the smallest so far.
            for key in min(key_groups, key=self._count_entries) if key_groups else [(budget.namespace,)]:
                self._budgets_by_label[key].append(budget)

    def _count_entries(self, keys: Iterable[tuple[str, ...]]) -> int:
        return sum(len(self._budgets_by_label.get(key, ())) for key in keys)

    def find_budgets(self, pod: Pod) -> list[DisruptionBudget]:
        """Return the budgets that select `pod`."""
        if pod.namespace not in self._namespaces:
            return []
        keys = [(pod.namespace,), *((pod.namespace, *label) for label in pod.labels.items())]
        return [budget for key in keys for budget in self._budgets_by_label.get(key, ()) if budget.matches(pod)]


class _NodeIndex:
    """An index of the available nodes by label. It ignores free capacity, which `fit` checks."""

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._volumes = snapshot.volumes
        self._available_nodes = [node for node in snapshot.nodes.values() if node.is_available]
        self._nodes_by_label: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
        for node in self._available_nodes:
            for label in (*node.labels.items(), ("metadata.name", node.name)):
                self._nodes_by_label[label].append(node)
        self._cache: dict[object, list[str]] = {}

    def _get_candidates(self, affinity: NodeAffinity) -> Sequence[Node]:
        """Return a small superset of the nodes that match `affinity`, so that a pinned pod needs no full scan."""
        if len(affinity.terms) != 1:
            return self._available_nodes
        buckets_by_requirement = (
            [self._nodes_by_label.get((requirement.key, value), []) for value in set(requirement.values)]
            for selector in affinity.terms[0]
            for requirement in selector.requirements
            if requirement.operator == "In"
        )
        buckets = min(buckets_by_requirement, key=lambda lists: sum(map(len, lists)), default=[self._available_nodes])
        return buckets[0] if len(buckets) == 1 else [node for bucket in buckets for node in bucket]

    def _find_two_eligible_nodes(self, pod: Pod, volumes: tuple[NodeAffinity, ...]) -> list[str]:
        """Return the names of up to two eligible nodes. Of any two, at least one is not the pod's own."""
        by_selector = [self._nodes_by_label.get(label, []) for label in pod.node_selector.items()]
        by_affinity = [self._get_candidates(affinity) for affinity in (*volumes, pod.affinity) if affinity]
        names = []
        for node in min([self._available_nodes, *by_selector, *by_affinity], key=len):
            if pod.can_run_on(node) and all(volume.matches(node.name, node.labels) for volume in volumes):
                names.append(node.name)
                if len(names) == 2:
                    break
        return names

    def has_other_eligible_node(self, pod: Pod) -> bool:
        """Return whether the replacement of `pod` could be scheduled on a different node."""
        # A generic ephemeral volume, whose claim is named after its pod, is recreated for the replacement.
        claims = ((pod.namespace, claim) for claim in pod.claims if not claim.startswith(f"{pod.name}-"))
        volumes = tuple(self._volumes[claim] for claim in claims if claim in self._volumes)
        key = (tuple(pod.node_selector.items()), pod.affinity, pod.tolerations, volumes)
        if key not in self._cache:
            self._cache[key] = self._find_two_eligible_nodes(pod, volumes)
        return any(name != pod.node for name in self._cache[key])


def _resolve_int_or_percent(amount: int | str, pod_count: int) -> int:
    """Convert `amount` to a number of pods. Percentages round up, for both minAvailable and maxUnavailable."""
    return amount if isinstance(amount, int) else -(-int(amount.rstrip("%")) * pod_count // 100)


def _count_allowed_disruptions(budget: DisruptionBudget, pod_count: int) -> int:
    """Return how many pods may be unavailable at once if all `pod_count` pods are healthy."""
    if budget.max_unavailable is not None:
        return _resolve_int_or_percent(budget.max_unavailable, pod_count)
    return pod_count - _resolve_int_or_percent(budget.min_available or 0, pod_count)


def _explain_permanent_block(budget: DisruptionBudget, pod_count: int, pods: Sequence[Pod]) -> tuple[str, str] | None:
    """Return the cause and the remedy if `budget` allows no eviction even when all its pods are healthy."""
    use_integer = "Set its minAvailable to an integer."
    if budget.failure:
        return f"the disruption controller can't compute its status ({budget.failure.rstrip('.')})", use_integer
    needs_replica_count = budget.max_unavailable is not None or isinstance(budget.min_available, str)
    if needs_replica_count and not budget.expected and not any(pod.owner for pod in pods):
        return "its pods have no controller to count replicas from", use_integer
    if _count_allowed_disruptions(budget, pod_count) > 0:
        return None
    if budget.max_unavailable is not None:
        return f"it has maxUnavailable {budget.max_unavailable}", "Allow one pod to be unavailable."
    cause = f"it has minAvailable {budget.min_available} and covers {format_count(pod_count, 'pod')}"
    return cause, "Add a replica, or lower minAvailable."


def _build_budget_problem(
    budget: DisruptionBudget, pods: Sequence[Pod], cause: str, remedy: str, *, is_permanent: bool
) -> Problem:
    code = ProblemCode.BUDGET_NEVER_PASSES if is_permanent else ProblemCode.BUDGET_MAY_STALL
    effect = "can never allow" if is_permanent else "may stall"
    severity: Severity = "error" if is_permanent else "warning"
    if budget.operator:
        remedy, severity = f"{budget.operator} owns it, and may relax it when the node is cordoned.", "warning"
    message = f"Disruption budget {budget.key} {effect} the drain of {format_node_names(pods)}: {cause}."
    return Problem(code, message, remedy, severity=severity)


def _check_budget(budget: DisruptionBudget, pod_count: int, pods: Sequence[Pod], nodes: _NodeIndex) -> Problem | None:
    """Return the problem, if any, with evicting `pods`, which are some of the `pod_count` that `budget` selects."""
    if explanation := _explain_permanent_block(budget, pod_count, pods):
        return _build_budget_problem(budget, pods, *explanation, is_permanent=True)

    allowed_count = _count_allowed_disruptions(budget, pod_count)
    pods_by_node: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        pods_by_node[pod.node].append(pod)
    # Up to `allowed_count` pods can leave a node without any replacement becoming ready.
    pinned_groups = [
        [pod for pod in node_pods if not nodes.has_other_eligible_node(pod)]
        for node_pods in pods_by_node.values()
        if len(node_pods) > allowed_count
    ]
    cause = f"it allows {format_count(allowed_count, 'unavailable pod')}, and the replacements can run on no other node"
    remedy = "Make another node eligible for them, or relax the budget."
    if pinned := [pod for group in pinned_groups if len(group) > allowed_count for pod in group]:
        return _build_budget_problem(budget, pinned, cause, remedy, is_permanent=True)
    # These pods exhaust the budget permanently if they are evicted before the node's other pods.
    if pinned := [pod for group in pinned_groups if len(group) == allowed_count for pod in group]:
        return _build_budget_problem(budget, pinned, cause, remedy, is_permanent=False)
    if budget.observed and budget.expected > budget.healthy and budget.healthy <= budget.desired:
        cause = f"it needs {budget.desired} healthy pods, and currently has {budget.healthy} of {budget.expected}"
        return _build_budget_problem(budget, pods, cause, "Fix its unhealthy pods first.", is_permanent=False)
    return None


def _build_overlap_problems(pods_by_budgets: Mapping[tuple[str, ...], Sequence[Pod]]) -> Iterator[Problem]:
    for budget_keys, pods in pods_by_budgets.items():
        yield Problem(
            ProblemCode.BUDGET_OVERLAP,
            f"{pods[0].workload} is selected by more than one disruption budget ({', '.join(budget_keys)}),"
            f" so the API server refuses to evict it from {format_node_names(pods)}.",
            "Narrow their selectors, or delete all but one.",
        )


def find_budget_problems(snapshot: ClusterSnapshot, pods_to_evict: Iterable[Pod]) -> list[Problem]:
    """Return a problem for each budget, or set of overlapping budgets, that would block or stall the evictions."""
    budget_index, keys_to_evict = BudgetIndex(snapshot.budgets), {pod.key for pod in pods_to_evict}
    pod_counts: defaultdict[str, int] = defaultdict(int)
    protected_pods: defaultdict[str, list[Pod]] = defaultdict(list)
    overlaps: defaultdict[tuple[str, ...], list[Pod]] = defaultdict(list)
    for pod in snapshot.pods:
        if pod.is_finished or pod.terminating:
            continue
        budgets = budget_index.find_budgets(pod)
        for budget in budgets:
            pod_counts[budget.key] += 1
        # The API server evicts a Pending pod without checking its budgets.
        if not budgets or pod.phase == "Pending" or pod.key not in keys_to_evict:
            continue
        if len(budgets) > 1:
            overlaps[tuple(sorted(budget.key for budget in budgets))].append(pod)
        elif pod.ready or not budgets[0].always_evicts_unhealthy:
            protected_pods[budgets[0].key].append(pod)

    problems, node_index = list(_build_overlap_problems(overlaps)), _NodeIndex(snapshot)
    for budget in snapshot.budgets:
        if pods := protected_pods.get(budget.key):
            pod_count = (budget.observed and budget.expected) or pod_counts[budget.key]
            if problem := _check_budget(budget, pod_count, pods, node_index):
                problems.append(problem)
    return problems
