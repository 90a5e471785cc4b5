"""A pod's QoS class, OOM score adjustments and eviction rank, computed as the kubelet computes them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from ..objects.pod import Pod
from ..objects.selectors import Json
from ..primitives.quantity import format_quantity
from ..primitives.version import NEWEST_VERSION, FirstVersion, Version
from .declared_resources import (
    ContainerRole,
    DeclaredResources,
    aggregate_requests,
    apply_defaults,
    extract_containers,
    extract_pod_level,
    parse_amounts,
)

QOS_RESOURCES = ("cpu", "memory")
"""The only resources that affect the QoS class."""

GUARANTEED, BURSTABLE, BEST_EFFORT = "Guaranteed", "Burstable", "BestEffort"
CRITICAL_PRIORITY = 2_000_000_000


@dataclass(frozen=True, slots=True)
class ContainerResources:
    """The CPU and memory of one container, or the pod-level ones. Zero is equivalent to absent, and is omitted."""

    name: str
    """Empty for the pod-level resources."""
    role: ContainerRole
    requests: Mapping[str, Fraction]
    limits: Mapping[str, Fraction]

    def describe_mismatch(self, resource: str) -> str:
        """Return why the request and limit of `resource` are not Guaranteed, or an empty string if they are."""
        request, limit = self.requests.get(resource), self.limits.get(resource)
        if limit is None:
            return f"no {resource} limit" if request else f"no {resource} request or limit"
        if request == limit:
            return ""
        request_text, limit_text = (format_quantity(resource, amount) for amount in (request or 0, limit))
        return f"a {resource} request of {request_text} with a limit of {limit_text}"


@dataclass(frozen=True, slots=True)
class PodResources:
    """The parts of a pod spec that determine QoS. Pods with equal resources share one instance."""

    containers: tuple[ContainerResources, ...]
    """All containers, init containers first."""
    pod: ContainerResources | None
    """The pod-level resources. If they are set, they alone determine the class."""
    unclaimed_memory_share: int
    """The bytes of the pod-level memory request that no container requests, divided by the container count."""
    node_critical: bool
    qos: str

    @staticmethod
    def from_spec(spec: Json, version: Version = NEWEST_VERSION, *, is_defaulted: bool = False) -> PodResources:
        """Parse a pod spec by the rules of Kubernetes `version`.

        The API server's defaults are applied first, unless `is_defaulted` says that `spec` is that of a stored pod.
        Raises ValueError if a quantity is malformed or negative.
        """
        is_node_critical = spec.get("priorityClassName") == "system-node-critical"
        return _parse_pod_resources(
            extract_containers(spec),
            extract_pod_level(spec, version),
            is_node_critical,
            None if is_defaulted else version,
        )

    @property
    def qos_inputs(self) -> tuple[ContainerResources, ...]:
        """The resources that determine the class: the pod-level ones if set, and otherwise the containers'."""
        return (self.pod,) if self.pod else self.containers


def _drop_zeros(amounts: Mapping[str, Fraction]) -> dict[str, Fraction]:
    return {resource: amount for resource, amount in amounts.items() if amount and resource in QOS_RESOURCES}


def _parse_container_resources(declared: DeclaredResources) -> ContainerResources:
    requests, limits = parse_amounts(declared.requests), parse_amounts(declared.limits)
    if any(amount < 0 for amount in (*requests.values(), *limits.values())):
        raise ValueError(f"{declared.name or 'the pod'} has a negative request or limit")
    return ContainerResources(declared.name, declared.role, _drop_zeros(requests), _drop_zeros(limits))


def _compute_qos_class(qos_inputs: tuple[ContainerResources, ...]) -> str:
    if not any(container.requests or container.limits for container in qos_inputs):
        return BEST_EFFORT
    has_mismatch = any(container.describe_mismatch(name) for container in qos_inputs for name in QOS_RESOURCES)
    return BURSTABLE if has_mismatch else GUARANTEED


@lru_cache(maxsize=16384)
def _parse_pod_resources(
    declared_containers: tuple[DeclaredResources, ...],
    declared_pod_level: DeclaredResources | None,
    is_node_critical: bool,
    defaulting_version: Version | None,
) -> PodResources:
    if defaulting_version:
        declared_containers, declared_pod_level = apply_defaults(
            declared_containers, declared_pod_level, defaulting_version
        )
    containers = tuple(map(_parse_container_resources, declared_containers))
    pod_level, memory_share = None, 0
    if declared_pod_level:
        pod_level = _parse_container_resources(declared_pod_level)
        claimed_memory = aggregate_requests(declared_containers).get("memory", 0)
        unclaimed_memory = max(0, math.ceil(pod_level.requests.get("memory", 0)) - math.ceil(claimed_memory))
        memory_share = unclaimed_memory // max(1, len(containers))
    qos = _compute_qos_class((pod_level,) if pod_level else containers)
    return PodResources(containers, pod_level, memory_share, is_node_critical, qos)


@dataclass(frozen=True, slots=True)
class ClassifiedPod:
    """A pod with its QoS class and its containers' requests and limits, which a plan does not need."""

    pod: Pod
    resources: PodResources
    qos: str
    """`status.qosClass`, which is the class that the kubelet applies."""
    created: str = ""
    """`metadata.creationTimestamp`."""

    @classmethod
    def from_api(cls, raw: Json) -> ClassifiedPod:
        """Parse a Pod from the API's JSON."""
        spec, qos = raw["spec"], (raw.get("status") or {}).get("qosClass")
        # A stored pod keeps the class and the defaults of the API server that created it, whose version is unknown.
        resources = PodResources.from_spec(spec, FirstVersion.POD_LEVEL_RESOURCES, is_defaulted=bool(qos))
        if qos and qos != resources.qos:
            # That API server ignored the pod-level resources.
            resources = PodResources.from_spec({**spec, "resources": None}, is_defaulted=True)
        return cls(Pod.from_api(raw), resources, qos or resources.qos, raw["metadata"].get("creationTimestamp") or "")

    @property
    def workload(self) -> str:
        """`Pod.workload`, except that static pods with the same name on different nodes are one workload."""
        pod = self.pod
        return f"StaticPod {pod.key.removesuffix(f'-{pod.node}')}" if pod.mirror else pod.workload


def explain_not_guaranteed(resources: PodResources) -> list[str]:
    """Return one reason for each container that prevents the Guaranteed class."""
    reasons = []
    for container in resources.qos_inputs:
        if container.requests or container.limits:
            mismatch = " and ".join(filter(None, map(container.describe_mismatch, QOS_RESOURCES)))
        elif container.name:
            mismatch = "no requests or limits"
        else:
            mismatch = "an empty `resources`, which overrides those of its containers"
        if mismatch:
            subject = f"{container.role} {container.name}" if container.name else "the pod-level spec"
            reasons.append(f"{subject} has {mismatch}")
    return reasons


def compute_oom_score_adj(
    resources: PodResources,
    container: ContainerResources,
    qos: str,
    memory_capacity: int | None,
    version: Version = NEWEST_VERSION,
) -> int | None:
    """Return the `oom_score_adj` that a kubelet of `version` sets for `container`. Reservations do not affect it.

    Returns None if the score depends on `memory_capacity`, the node's memory in bytes, and that is unknown.
    """
    if resources.node_critical or qos == GUARANTEED:
        return -997
    if qos == BEST_EFFORT:
        return 1000
    if not memory_capacity:
        return None
    request = container.requests.get("memory", 0)
    if container.role == "sidecar" and version >= FirstVersion.SIDECAR_OOM_SCORE_CAP:
        # A sidecar must not be OOM-killed before the regular containers.
        regular = (other.requests.get("memory", 0) for other in resources.containers if other.role == "container")
        request = max(request, min(regular, default=0))
    request_bytes = math.ceil(request) + resources.unclaimed_memory_share
    return min(max(3, 1000 - 1000 * request_bytes // memory_capacity), 999)


def is_evictable(pod: Pod) -> bool:
    """Return whether the kubelet may evict `pod` under node pressure. It never evicts static or critical pods."""
    return not pod.mirror and pod.priority < CRITICAL_PRIORITY


def compute_eviction_key(pod: Pod, working_set: int | None) -> tuple[bool, int, int, int]:
    """Return a sort key for the kubelet's eviction order under memory pressure. Pods that it never evicts sort last.

    The QoS class has no effect. Pods whose `working_set` is None come first, then pods that exceed their request, then
    the rest. Each group is sorted by ascending priority, and then by descending usage above the request.
    """
    excess = (working_set or 0) - pod.milli_requests.get("memory", 0) // 1000
    return not is_evictable(pod), 0 if working_set is None else 1 if excess > 0 else 2, pod.priority, -excess
