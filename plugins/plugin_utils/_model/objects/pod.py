"""The fields of a Pod that the model uses. They exclude `env`, `command` and all else that may contain a secret.

A large cluster has 150,000 pods, so equal field values are interned. Treat every mapping as read-only.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from functools import lru_cache
from sys import intern
from typing import cast

from ..primitives.quantity import Resources
from .node import Node
from .pod_requests import MilliResources, compute_pod_requests
from .selectors import Json, Labels, NodeAffinity, Toleration

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
TEMPLATE_HASH_LABEL = "pod-template-hash"
_REQUIRED_AFFINITY = "requiredDuringSchedulingIgnoredDuringExecution"
_STARTING_REASONS = ("", "ContainerCreating", "PodInitializing")
"""The reasons for which a container waits without an error."""


@lru_cache(maxsize=16384)
def _get_canonical_instance(value: Hashable) -> Hashable:
    return value


def _intern_value[T: Hashable](value: T) -> T:
    return cast("T", _get_canonical_instance(value))


@lru_cache(maxsize=16384)
def _intern_labels(items: tuple[tuple[str, str], ...]) -> Labels:
    return {intern(key): intern(value) for key, value in items}


@lru_cache(maxsize=16384)
def _intern_requests(items: tuple[tuple[str, int], ...]) -> MilliResources:
    return dict(items)


@lru_cache(maxsize=4096)
def _intern_tolerations(rows: tuple[tuple[str, str, str, str], ...]) -> tuple[Toleration, ...]:
    return tuple(Toleration(*row) for row in rows)


@dataclass(frozen=True, slots=True)
class OwnerReference:
    """An entry of `metadata.ownerReferences`."""

    kind: str
    name: str
    uid: str
    api_version: str = "apps/v1"

    @classmethod
    def from_api(cls, raw: Json) -> OwnerReference:
        """Parse an owner reference from the API's JSON."""
        return cls(raw["kind"], raw["name"], raw.get("uid", ""), raw.get("apiVersion", "apps/v1"))


@dataclass(frozen=True, slots=True)
class ContainerStatus:
    """An entry of `status.containerStatuses` or `status.initContainerStatuses`."""

    name: str
    id: str = ""
    """The container ID without its `runtime://` prefix."""
    running: bool = False
    oom_killed: bool = False
    """Whether the current or the last state is a termination with reason `OOMKilled`."""
    waiting_reason: str = ""
    """Why it is not running yet, such as `ImagePullBackOff`."""
    restarted_at: float = 0.0
    """When it last started after an exit, in epoch seconds, or 0."""

    @classmethod
    def from_api(cls, raw: Json) -> ContainerStatus:
        """Parse a container status from the API's JSON."""
        state = raw.get("state") or {}
        terminations = (state.get("terminated"), (raw.get("lastState") or {}).get("terminated"))
        started_at = (state.get("running") or state.get("terminated") or {}).get("startedAt")
        return cls(
            intern(raw["name"]),
            raw.get("containerID", "").rpartition("://")[2],
            "running" in state,
            any(termination and termination.get("reason") == "OOMKilled" for termination in terminations),
            intern(state["waiting"].get("reason", "")) if state.get("waiting") else "",
            datetime.fromisoformat(started_at).timestamp() if started_at and raw.get("restartCount") else 0.0,
        )


def _find_unmodelled_constraints(spec: Json, containers: list[Json]) -> Iterator[str]:
    affinity = spec.get("affinity") or {}
    if (affinity.get("podAffinity") or {}).get(_REQUIRED_AFFINITY):
        yield "pod affinity"
    if (affinity.get("podAntiAffinity") or {}).get(_REQUIRED_AFFINITY):
        yield "pod anti-affinity"
    spread_constraints = spec.get("topologySpreadConstraints") or ()
    if any(constraint.get("whenUnsatisfiable") != "ScheduleAnyway" for constraint in spread_constraints):
        yield "topology spread"
    if any(port.get("hostPort") for container in containers for port in container.get("ports") or ()):
        yield "host ports"
    if spec.get("resourceClaims"):
        yield "resource claims"
    if spec.get("schedulerName", "default-scheduler") != "default-scheduler":
        yield "another scheduler"


def _parse_unreadiness(conditions: Iterable[Json]) -> tuple[str, float]:
    """Return `Pod.scheduler_message` and `Pod.unready_since`."""
    false_conditions = {condition["type"]: condition for condition in conditions if condition["status"] == "False"}
    scheduled, timestamp = (
        false_conditions.get("PodScheduled"),
        false_conditions.get("Ready", {}).get("lastTransitionTime"),
    )
    message = (scheduled.get("message") or scheduled.get("reason", "")) if scheduled else ""
    return message, datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def _get_claim_names(pod_name: str, volumes: list[Json]) -> Iterator[str]:
    for volume in volumes:
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"]
        elif "ephemeral" in volume:
            yield f"{pod_name}-{volume['name']}"


@dataclass(frozen=True, slots=True)
class Pod:
    """A Kubernetes Pod."""

    namespace: str
    name: str
    uid: str = ""
    node: str = ""
    """The name of its Node, or an empty string if it is not scheduled."""
    labels: Labels = field(default_factory=dict, hash=False)
    owner: OwnerReference | None = None
    """The owner reference of its controller."""
    phase: str = "Running"
    reason: str = ""
    message: str = ""
    ready: bool = True
    terminating: bool = False
    mirror: bool = False
    """Whether it is the mirror pod of a static pod."""
    config_hash: str = ""
    """The hash that replaces the UID in the name of a static pod's cgroup."""
    priority: int = 0
    grace_period: int = 30
    """The termination grace period in seconds."""
    empty_dir: tuple[str, ...] = ()
    """The names of its emptyDir volumes."""
    safe_to_evict: bool | None = None
    """The value of the autoscaler's `safe-to-evict` annotation, or None if it is not set."""
    safe_volumes: tuple[str, ...] = ()
    """The volumes listed in the autoscaler's `safe-to-evict-local-volumes` annotation."""
    milli_requests: MilliResources = field(default_factory=dict, hash=False)
    """Its effective requests in integer milli-units, which are fast to sum over many pods."""
    node_selector: Labels = field(default_factory=dict, hash=False)
    affinity: NodeAffinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    claims: tuple[str, ...] = ()
    """The names of its PersistentVolumeClaims."""
    unmodelled_constraints: tuple[str, ...] = ()
    """Its hard scheduling constraints that neither `can_run_on` nor the sum of requests covers."""
    has_probe: bool = False
    """Whether it has a readiness or startup probe, which makes it briefly not Ready when its kubelet restarts."""
    containers: tuple[ContainerStatus, ...] = ()
    """The statuses of its containers, init containers first."""
    restarts_always: bool = True
    """Whether its `restartPolicy` is `Always`, so that it never completes."""
    scheduler_message: str = ""
    """Why the scheduler has found no node for it."""
    unready_since: float = 0.0
    """When its Ready condition became false, in epoch seconds, or 0."""

    @classmethod
    def from_api(cls, raw: Json) -> Pod:
        """Parse a Pod from the API's JSON."""
        metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        annotations, volumes = metadata.get("annotations") or {}, spec.get("volumes") or []
        containers = [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]
        controller = next((owner for owner in metadata.get("ownerReferences") or () if owner.get("controller")), None)
        affinity = ((spec.get("affinity") or {}).get("nodeAffinity") or {}).get(_REQUIRED_AFFINITY)
        safe_volumes = annotations.get(f"{SAFE_TO_EVICT}-local-volumes")
        conditions = status.get("conditions") or ()
        # An evicted pod whose containers exit with 0 has phase Succeeded and no reason. Only this condition shows it.
        eviction = next((entry for entry in conditions if entry.get("reason") == "TerminationByKubelet"), None)
        ready = any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)
        scheduler_message, unready_since = ("", 0.0) if ready else _parse_unreadiness(conditions)
        return cls(
            namespace=intern(metadata.get("namespace", "default")),
            name=metadata["name"],
            uid=metadata.get("uid", ""),
            node=intern(spec.get("nodeName", "")),
            labels=_intern_labels(tuple((metadata.get("labels") or {}).items())),
            owner=_intern_value(OwnerReference.from_api(controller)) if controller else None,
            phase=intern(status.get("phase", "Pending")),
            reason=status.get("reason", "Evicted" if eviction else ""),
            message=status.get("message", eviction.get("message", "") if eviction else ""),
            ready=ready,
            terminating=bool(metadata.get("deletionTimestamp")),
            mirror="kubernetes.io/config.mirror" in annotations,
            config_hash=annotations.get("kubernetes.io/config.hash", ""),
            priority=spec.get("priority", 0),
            grace_period=metadata.get("deletionGracePeriodSeconds", spec.get("terminationGracePeriodSeconds", 30)),
            empty_dir=_intern_value(tuple(volume["name"] for volume in volumes if "emptyDir" in volume)),
            safe_to_evict={"true": True, "false": False}.get(annotations.get(SAFE_TO_EVICT, "")),
            safe_volumes=_intern_value(tuple(name.strip() for name in safe_volumes.split(","))) if safe_volumes else (),
            milli_requests=_intern_requests(tuple(compute_pod_requests(spec, status).items())),
            node_selector=_intern_labels(tuple((spec.get("nodeSelector") or {}).items())),
            affinity=None if affinity is None else _intern_value(NodeAffinity.from_api(affinity)),
            tolerations=_intern_tolerations(
                tuple(
                    (item.get("key", ""), item.get("operator", "Equal"), item.get("value", ""), item.get("effect", ""))
                    for item in spec.get("tolerations") or ()
                )
            ),
            claims=tuple(_get_claim_names(metadata["name"], volumes)),
            unmodelled_constraints=_intern_value(tuple(_find_unmodelled_constraints(spec, containers))),
            has_probe=any("readinessProbe" in container or "startupProbe" in container for container in containers),
            containers=tuple(
                ContainerStatus.from_api(container_status)
                for key in ("initContainerStatuses", "containerStatuses")
                for container_status in status.get(key) or ()
            ),
            restarts_always=spec.get("restartPolicy", "Always") == "Always",
            scheduler_message=scheduler_message,
            unready_since=unready_since,
        )

    @property
    def key(self) -> str:
        """The pod's `namespace/name`."""
        return f"{self.namespace}/{self.name}"

    @property
    def requests(self) -> Resources:
        """`milli_requests` in whole units."""
        return {name: Fraction(amount, 1000) for name, amount in self.milli_requests.items()}

    @property
    def is_finished(self) -> bool:
        """Whether the pod is in a terminal phase."""
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_healthy(self) -> bool:
        """Whether a PodDisruptionBudget counts the pod as healthy."""
        return self.ready and not self.terminating

    @property
    def is_daemon_set_pod(self) -> bool:
        """Whether its controller is an `apps/v1` DaemonSet."""
        return self.owner is not None and (self.owner.api_version, self.owner.kind) == ("apps/v1", "DaemonSet")

    @property
    def is_job_pod(self) -> bool:
        """Whether its controller is a Job."""
        return self.owner is not None and self.owner.kind == "Job"

    @property
    def is_replica(self) -> bool:
        """Whether it never completes, and has a controller that replaces it on any eligible node."""
        if self.owner is None or self.mirror:
            return False
        return self.restarts_always and self.owner.kind not in ("DaemonSet", "Job")

    @property
    def container_error(self) -> str:
        """The first waiting reason of a container that is an error, such as `CrashLoopBackOff`, or an empty string."""
        reasons = (container.waiting_reason for container in self.containers)
        return next((reason for reason in reasons if reason not in _STARTING_REASONS), "")

    @property
    def is_stalled(self) -> bool:
        """Whether it is unschedulable, or has a container that fails to start."""
        return bool(self.scheduler_message or self.container_error)

    def describe_unreadiness(self) -> str:
        """Return why the pod is not healthy, as a predicate that follows its name."""
        if self.terminating:
            return "is terminating"
        if not self.node:
            return f"is Pending ({self.scheduler_message.rstrip('.') or 'not yet scheduled'})"
        waiting_reasons = (container.waiting_reason for container in self.containers if container.waiting_reason)
        reason = self.container_error or next(waiting_reasons, self.phase)
        return f"is not ready on {self.node} ({reason})"

    @property
    def workload(self) -> str:
        """The kind and name of its workload, such as `Deployment shop/web`, which is the same for all revisions."""
        if self.owner is None or self.mirror:
            return f"Pod {self.key}"
        kind, name = self.owner.kind, self.owner.name
        revision_suffix = f"-{self.labels.get(TEMPLATE_HASH_LABEL)}"
        if kind == "ReplicaSet" and name.endswith(revision_suffix):
            kind, name = "Deployment", name.removesuffix(revision_suffix)
        return f"{kind} {self.namespace}/{name}"

    def can_run_on(self, node: Node) -> bool:
        """Return whether the pod's node selector, affinity and tolerations allow `node`.

        Free capacity, volumes, and the node's cordon and readiness are not checked.
        """
        return (
            all(node.labels.get(key) == value for key, value in self.node_selector.items())
            and (self.affinity is None or self.affinity.matches(node.name, node.labels))
            and all(
                any(toleration.tolerates(taint) for toleration in self.tolerations) for taint in node.blocking_taints
            )
        )
