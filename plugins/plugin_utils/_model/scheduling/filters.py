"""The scheduler's filters that do not depend on free capacity: selectors, affinity, taints and volumes.

A set of nodes is a bitmask in which bit `i` is the node at index `i`, so that matching a pod against all nodes takes a
few integer operations.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from ..objects.node import CORDON_TAINT_KEY, Node
from ..objects.pod import Pod
from ..objects.selectors import NodeAffinity, Requirement, Selector, Taint, Toleration

_CORDON_TAINT = Taint(CORDON_TAINT_KEY, "", "NoSchedule")
_NOT_READY_TAINT_KEYS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")

LabelIndex = Mapping[str, Mapping[str, int]]
"""The bitmask of the nodes that have a label or field, by its key and then its value."""


class NodeFilter:
    """`Pod.can_run_on` for all nodes at once, plus volumes, and cordons and readiness as they will be after the run.

    `changed_nodes` are the names of the nodes that the run changes.
    """

    def __init__(
        self, nodes: Sequence[Node], volumes: Mapping[tuple[str, str], NodeAffinity], changed_nodes: Collection[str]
    ) -> None:
        self._volumes = volumes
        self._label_index: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._field_index = {"metadata.name": {node.name: 1 << index for index, node in enumerate(nodes)}}
        self._mask_by_taint: dict[Taint, int] = defaultdict(int)
        self._ready_mask = 0
        for index, node in enumerate(nodes):
            # A node that the run changes becomes Ready, even if an interrupted run left its kubelet stopped.
            if not node.ready and node.name not in changed_nodes:
                continue
            bit = 1 << index
            self._ready_mask |= bit
            for key, value in node.labels.items():
                self._label_index[key][value] |= bit
            for taint in node.blocking_taints:
                if taint.key not in _NOT_READY_TAINT_KEYS:
                    self._mask_by_taint[taint] |= bit
            if node.unschedulable and not node.has_own_cordon:
                self._mask_by_taint[_CORDON_TAINT] |= bit
        self._get_toleration_mask = cache(self._match_tolerations)
        self._get_affinity_mask = cache(self._match_affinity)
        self._mask_cache: dict[tuple[int, int, int], int] = {}

    def get_eligible_nodes(self, pod: Pod) -> int:
        """Return the bitmask of the nodes that pass all filters for `pod`."""
        # Equal fields of pods are interned, and `id` is much faster than hashing them.
        key = (id(pod.node_selector), id(pod.affinity), id(pod.tolerations))
        if (mask := self._mask_cache.get(key)) is None:
            mask = self._get_toleration_mask(pod.tolerations)
            for label, value in pod.node_selector.items():
                mask &= self._label_index.get(label, {}).get(value, 0)
            if pod.affinity:
                mask &= self._get_affinity_mask(pod.affinity)
            self._mask_cache[key] = mask
        for claim in pod.claims:
            if affinity := self._volumes.get((pod.namespace, claim)):
                mask &= self._get_affinity_mask(affinity)
        return mask

    def _match_tolerations(self, tolerations: tuple[Toleration, ...]) -> int:
        mask = self._ready_mask
        for taint, tainted_mask in self._mask_by_taint.items():
            if not any(toleration.tolerates(taint) for toleration in tolerations):
                mask &= ~tainted_mask
        return mask

    def _match_affinity(self, affinity: NodeAffinity) -> int:
        mask = 0
        for label_selector, field_selector in affinity.terms:
            label_mask = self._match_selector(label_selector, self._label_index)
            mask |= label_mask & self._match_selector(field_selector, self._field_index)
        return mask

    def _match_selector(self, selector: Selector, index: LabelIndex) -> int:
        mask = self._ready_mask
        for requirement in selector.requirements:
            mask &= _match_requirement(requirement, index.get(requirement.key, {}))
        return mask


def _match_requirement(requirement: Requirement, mask_by_value: Mapping[str, int]) -> int:
    """Return the bitmask of the nodes that satisfy `requirement`.

    Only values whose result can differ from that of an absent label are tested, because a label such as the host name
    has one value for each node.
    """
    matches_absent = requirement.matches({})
    differing_mask = 0
    for value in requirement.values if requirement.operator in ("In", "NotIn") else mask_by_value:
        if requirement.matches({requirement.key: value}) != matches_absent:
            differing_mask |= mask_by_value.get(value, 0)
    return ~differing_mask if matches_absent else differing_mask
