"""The fields of a ReplicaSet, StatefulSet or ReplicationController that the model uses."""

from dataclasses import dataclass

from .pod import TEMPLATE_HASH_LABEL
from .selectors import Json

_DEPLOYMENT_REPLICAS_ANNOTATION = "deployment.kubernetes.io/desired-replicas"


@dataclass(frozen=True, slots=True)
class Controller:
    """A controller that keeps a number of replicas running. The defaults describe one that was deleted."""

    desired_count: int = 0
    ready_count: int = 0
    workload_replica_count: int = 0
    """The desired count of the whole workload. A Deployment divides it among its ReplicaSets during an update."""
    label_selector: str = ""
    """Selects at least the pods of the whole workload, in the syntax of `kubectl -l`."""
    revision: tuple[str, str] = ("", "")
    """Its UID, and a StatefulSet's `updateRevision`. It changes if the pods are replaced on purpose."""
    is_ordered: bool = False
    """Whether it creates a pod only while all pods with a lower ordinal are ready."""
    failure: str = ""
    """The message of the `ReplicaFailure` condition, such as an exceeded quota."""

    @classmethod
    def from_api(cls, raw: Json) -> Controller:
        """Parse a controller from the API's JSON."""
        metadata, spec, status = raw.get("metadata") or {}, raw["spec"], raw.get("status") or {}
        if metadata.get("deletionTimestamp"):
            return cls()
        desired_count, selector = spec.get("replicas", 1), spec.get("selector") or {}
        labels = selector if raw.get("kind") == "ReplicationController" else selector.get("matchLabels") or {}
        annotation = (metadata.get("annotations") or {}).get(_DEPLOYMENT_REPLICAS_ANNOTATION, "")
        failures = (
            condition.get("message", "")
            for condition in status.get("conditions") or ()
            if (condition["type"], condition["status"]) == ("ReplicaFailure", "True")
        )
        return cls(
            desired_count=desired_count,
            ready_count=status.get("readyReplicas", 0),
            # A Deployment stops updating the annotation once the ReplicaSet is scaled to 0.
            workload_replica_count=int(annotation) if desired_count and annotation.isdecimal() else desired_count,
            label_selector=",".join(f"{key}={value}" for key, value in labels.items() if key != TEMPLATE_HASH_LABEL),
            revision=(metadata.get("uid", ""), status.get("updateRevision", "")),
            is_ordered=spec.get("podManagementPolicy") == "OrderedReady",
            failure=next(failures, ""),
        )
