"""The state of the cluster from which a plan is computed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from .disruption_budget import DisruptionBudget
from .node import Node
from .pod import Pod
from .selectors import NodeAffinity


@dataclass(frozen=True, slots=True)
class ClusterSnapshot:
    """The cluster's nodes, pods, budgets, DaemonSets and volume affinities."""

    nodes: Mapping[str, Node]
    pods: tuple[Pod, ...] = ()
    budgets: tuple[DisruptionBudget, ...] = ()
    daemon_sets: frozenset[str] = frozenset()
    """The `namespace/name` of each DaemonSet."""
    volumes: Mapping[tuple[str, str], NodeAffinity] = field(default_factory=dict)
    """The node affinity of each claim's volume, by namespace and claim name. Other claims work on any node."""
    pods_by_node: Mapping[str, tuple[Pod, ...]] = field(init=False, repr=False, compare=False)
    """Has an entry for every node. Unscheduled pods, if any, are under the key `""`."""

    def __post_init__(self) -> None:
        groups: defaultdict[str, list[Pod]] = defaultdict(list, {name: [] for name in self.nodes})
        for pod in self.pods:
            groups[pod.node].append(pod)
        object.__setattr__(self, "pods_by_node", {name: tuple(pods) for name, pods in groups.items()})
