"""Which nodes of a wave may go out of service now, within `max_unavailable` and the pool limits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set

from ..objects.snapshot import ClusterSnapshot
from .node_plan import Plans
from .order import Pools


def find_counted_nodes(snapshot: ClusterSnapshot, plans: Plans, pools: Pools) -> dict[str, tuple[str, ...]]:
    """Return the pools of each Node that counts against `max_unavailable` whenever it is unavailable.

    These are the Nodes that are available in `snapshot`, including those outside the run, which are in no pool.
    """
    pools_by_node = {plan.context.node.name: pools.by_host[host] for host, plan in plans.items()}
    return {node.name: pools_by_node.get(node.name, ()) for node in snapshot.nodes.values() if node.is_available}


def admit_nodes(
    node_names: Iterable[str],
    unavailable: Set[str],
    counted_nodes: Mapping[str, tuple[str, ...]],
    pool_limits: Mapping[str, int],
    max_unavailable: int,
) -> list[str]:
    """Return those of `node_names` that may start. A node that is already `unavailable` is always admitted.

    `counted_nodes` is the result of `find_counted_nodes`, or the part of it for the nodes of the other arguments.
    """
    counted_unavailable = [name for name in unavailable if name in counted_nodes]
    total_count = len(counted_unavailable)
    pool_counts = Counter(pool for name in counted_unavailable for pool in counted_nodes[name])
    admitted = []
    for name in node_names:
        pools = counted_nodes.get(name, ())
        if name in unavailable:
            admitted.append(name)
        elif total_count < max_unavailable and all(pool_counts[pool] < pool_limits[pool] for pool in pools):
            admitted.append(name)
            total_count += 1
            pool_counts.update(pools)
    return admitted
