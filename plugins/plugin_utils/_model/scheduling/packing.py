"""Bin packing of pods into the free capacity of nodes.

A node is identified by its index, and a set of nodes is a bitmask, as in `filters`. Amounts are in milli-units.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

from ..objects.pod import Pod
from ..objects.pod_requests import MilliResources

Demand = tuple[tuple[str, int], ...]
"""A pod's non-zero requests, as (resource, amount) pairs."""

_SPREAD_CANDIDATE_COUNT = 8


class PackingItem(NamedTuple):
    """A pod to assign to a node."""

    pod: Pod
    demand: Demand
    current_node: int
    eligible_mask: int
    sort_key: tuple[int, float]
    """Sorts the most constrained pod first: by fewest eligible nodes, then by largest demand."""


def _round_down(amount: int) -> int:
    """Round down by at most an eighth, so that similar amounts share a cache entry."""
    dropped_bits = max(0, amount.bit_length() - 4)
    return amount >> dropped_bits << dropped_bits


class FreeCapacity:
    """The free resources of each node. Nodes that lack an amount are cached, and are not tested for it again."""

    def __init__(self, free_by_node: Iterable[MilliResources]) -> None:
        self._free = [defaultdict(int, amounts) for amounts in free_by_node]
        self._insufficient_masks: dict[tuple[str, int], int] = {}
        self._updated_keys: set[tuple[str, int]] = set()

    def can_fit(self, node: int, demand: Demand) -> bool:
        """Return whether `node` has enough of every resource in `demand`."""
        free = self._free[node]
        for resource, amount in demand:
            if free[resource] < amount:
                for threshold in (amount, _round_down(amount)):
                    if free[resource] < threshold:
                        key = resource, threshold
                        self._insufficient_masks[key] = self._insufficient_masks.get(key, 0) | 1 << node
                        self._updated_keys.add(key)
                return False
        return True

    def allocate_demand(self, node: int, demand: Demand) -> None:
        """Subtract `demand` from the free resources of `node`."""
        free = self._free[node]
        for resource, amount in demand:
            free[resource] -= amount

    def find_nodes(self, demand: Demand, mask: int, start: int = 0) -> Iterator[int]:
        """Yield the nodes in `mask` that can fit `demand`, from index `start` and wrapping around."""
        masks, insufficient_mask = self._insufficient_masks, 0
        for resource, amount in demand:
            insufficient_mask |= masks.get((resource, amount), 0) | masks.get((resource, _round_down(amount)), 0)
        mask ^= mask & insufficient_mask
        for node, remaining_bits in ((start - 1, mask >> start), (-1, mask & ((1 << start) - 1))):
            while remaining_bits:
                offset = (remaining_bits ^ (remaining_bits - 1)).bit_length()
                node, remaining_bits = node + offset, remaining_bits >> offset
                if self.can_fit(node, demand):
                    yield node

    def compute_utilization(self, node: int, demand: Demand) -> float:
        """Return the fraction of the node's free amount that `demand` would use, summed over its resources."""
        free, total = self._free[node], 0.0
        for resource, amount in demand:
            total += amount / free[resource]
        return total

    @contextmanager
    def track_allocations(self) -> Iterator[list[tuple[int, Demand]]]:
        """Yield a list to which the caller appends temporary (node, demand) allocations, and release them on exit."""
        allocations: list[tuple[int, Demand]] = []
        self._updated_keys.clear()
        yield allocations
        released_mask = 0
        for node, demand in allocations:
            released_mask |= 1 << node
            for resource, amount in demand:
                self._free[node][resource] += amount
        for key in self._updated_keys:
            self._insufficient_masks[key] &= ~released_mask


@dataclass
class Packing:
    """An assignment of pods to nodes. `pending` holds the pods that fit on no node."""

    capacity: FreeCapacity
    items_by_node: dict[int, list[PackingItem]] = field(default_factory=lambda: defaultdict(list))
    pending: list[PackingItem] = field(default_factory=list)

    def assign_item(self, item: PackingItem, node: int | None) -> None:
        """Assign `item` to `node`, or to `pending` if `node` is None."""
        if node is None:
            self.pending.append(item)
        else:
            self.capacity.allocate_demand(node, item.demand)
            self.items_by_node[node].append(item)

    def assign_first_fit(self, items: Iterable[PackingItem]) -> Packing:
        """Assign each item to the first node that fits, which limits fragmentation. Returns `self`."""
        for item in items:
            self.assign_item(item, next(self.capacity.find_nodes(item.demand, item.eligible_mask), None))
        return self

    def assign_least_utilized(self, items: Iterable[PackingItem]) -> Packing:
        """Assign each item to the least utilized of the next few nodes that fit. Returns `self`.

        This keeps a node from running out of CPU while it has free memory.
        """
        capacity, start = self.capacity, 0
        for item in items:
            fitting_nodes = capacity.find_nodes(item.demand, item.eligible_mask, start)
            candidates = list(islice(fitting_nodes, _SPREAD_CANDIDATE_COUNT))
            compute_utilization = partial(capacity.compute_utilization, demand=item.demand)
            self.assign_item(item, min(candidates, key=compute_utilization, default=None))
            start = candidates[-1] + 1 if candidates else start
        return self


def _generate_packings(items: Sequence[PackingItem], free_by_node: Sequence[MilliResources]) -> Iterator[Packing]:
    # The current assignment is valid, so first move only the pods that no longer fit. As in preemption, pods with a
    # higher priority keep their node.
    incremental, displaced = Packing(FreeCapacity(free_by_node)), []
    for item in sorted(items, key=lambda item: (-item.pod.priority, item.sort_key)):
        if item.eligible_mask >> item.current_node & 1 and incremental.capacity.can_fit(item.current_node, item.demand):
            incremental.assign_item(item, item.current_node)
        else:
            displaced.append(item)
    yield incremental.assign_first_fit(displaced)
    sorted_items = sorted(items, key=lambda item: item.sort_key)
    yield Packing(FreeCapacity(free_by_node)).assign_first_fit(sorted_items)
    yield Packing(FreeCapacity(free_by_node)).assign_least_utilized(sorted_items)


def pack_pods(items: Sequence[PackingItem], free_by_node: Sequence[MilliResources]) -> Packing:
    """Return the first heuristic's packing that assigns all `items`, or the one whose pending pods rank lowest.

    Pending pods are compared by priority, highest first, and then by count.
    """
    incomplete = []
    for packing in _generate_packings(items, free_by_node):
        if not packing.pending:
            return packing
        incomplete.append(packing)
    return min(incomplete, key=lambda packing: sorted((item.pod.priority for item in packing.pending), reverse=True))


def find_waiting_pods(packing: Packing, wave: Sequence[int]) -> dict[int, list[Pod]]:
    """Return, by node index, the pods that fit on no other node while all nodes in `wave` are drained."""
    capacity, other_nodes_mask = packing.capacity, ~sum(1 << node for node in set(wave))
    waiting_pods: dict[int, list[Pod]] = defaultdict(list)
    with capacity.track_allocations() as allocations:
        for node in wave:
            for item in packing.items_by_node.get(node, ()):
                target = next(capacity.find_nodes(item.demand, item.eligible_mask & other_nodes_mask), None)
                if target is None:
                    waiting_pods[node].append(item.pod)
                else:
                    capacity.allocate_demand(target, item.demand)
                    allocations.append((target, item.demand))
    return waiting_pods
