"""The pools and the waves of a set of node plans."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..inputs.options import RunOptions
from ..objects.snapshot import ClusterSnapshot
from ..scheduling.downtime import find_confining_node_sets
from .node_plan import Plans
from .pacing import Candidate, Wave, plan_waves


@dataclass(frozen=True)
class Pools:
    """The inventory groups that have their own limit on unavailable nodes."""

    caps: Mapping[str, int]
    """By pool, the number of its nodes that may be unavailable at once."""
    by_host: Mapping[str, tuple[str, ...]]
    """By host, the pools that it is in."""


def resolve_pools(options: RunOptions, groups: Mapping[str, Collection[str]]) -> Pools:
    """Resolve each pool's limit against its size in this run. `groups` maps each host to its inventory groups."""
    pools_by_host = {
        host: tuple(pool for pool, _limit in options.pools if pool in (*host_groups, "all"))
        for host, host_groups in groups.items()
    }
    sizes = Counter(pool for pools in pools_by_host.values() for pool in pools)
    return Pools({pool: limit.resolve(sizes[pool]) for pool, limit in options.pools}, pools_by_host)


def _build_workload_pools(plans: Plans, snapshot: ClusterSnapshot, wave_size: int) -> dict[str, list[tuple[str, int]]]:
    """Return, by Node name, the pools and limits that keep one node of each replicated workload out of every wave."""
    drained_nodes = {plan.context.node.name for plan in plans.values() if plan.action == "drain"}
    pools_by_node = defaultdict(list)
    for index, node_names in enumerate(find_confining_node_sets(snapshot, drained_nodes, wave_size)):
        for name in node_names:
            pools_by_node[name].append((f"workload nodes {index}", len(node_names) - 1))
    return pools_by_node


def order_waves(
    plans: Plans, pools: Pools, max_unavailable: int, forks: int, snapshot: ClusterSnapshot
) -> tuple[Wave, ...]:
    """Group the hosts that have an action into waves, in the order in which they are updated."""
    workload_pools = _build_workload_pools(plans, snapshot, min(max_unavailable, forks))
    candidates = (
        Candidate(
            host,
            is_control_plane=plan.context.node.is_control_plane,
            zone=plan.context.node.zone,
            canary_group=plan.canary_group,
            pools=(
                *((pool, pools.caps[pool]) for pool in pools.by_host[host]),
                *workload_pools.get(plan.context.node.name, ()),
            ),
            is_unavailable=plan.context.node.has_own_cordon or plan.context.is_broken,
            is_disruptive=plan.needs_restart,
        )
        for host, plan in plans.items()
        if plan.action != "none"
    )
    return plan_waves(candidates, max_unavailable, forks)
