"""The fields of a Node that the model uses."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from sys import intern

from ..primitives.quantity import Resources, parse_resources
from .selectors import Json, Labels, Taint

CORDON_ANNOTATION = "headroom.kubelet/cordon"
CHANGE_ANNOTATION = "headroom.kubelet/change"
FIELD_MANAGER = "headroom-kubelet"
"""The field manager of this collection's patches to a Node."""

OPERATOR_ANNOTATIONS = {
    "machineconfiguration.openshift.io/": "OpenShift's Machine Config Operator",
    "talos.dev/": "Talos",
    "worker.gardener.cloud/": "Gardener",
    "checksum/cloud-config-data": "Gardener",
    "bottlerocket.aws/": "Bottlerocket",
}
"""The operator that manages a node's kubelet config, by the prefix of an annotation that it sets."""

CONTROL_PLANE_LABELS = tuple(f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd"))
CORDON_TAINT_KEY = "node.kubernetes.io/unschedulable"

_RETAINED_ANNOTATION_PREFIXES = ("headroom.kubelet/", *OPERATOR_ANNOTATIONS)


def _is_cordoned_by_other_manager(metadata: Json) -> bool:
    """Return whether another field manager last set `spec.unschedulable`, which makes the cordon annotation stale."""
    return any(
        entry.get("manager") != FIELD_MANAGER and "f:unschedulable" in (entry.get("fieldsV1") or {}).get("f:spec", ())
        for entry in metadata.get("managedFields") or ()
    )


@dataclass(frozen=True, slots=True)
class Node:
    """A Kubernetes Node."""

    name: str
    labels: Labels = field(default_factory=dict, hash=False)
    annotations: Labels = field(default_factory=dict, hash=False)
    """Only this collection's annotations and those in `OPERATOR_ANNOTATIONS`."""
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    has_own_cordon: bool = False
    """Whether a rollout of this collection set the current cordon."""
    ready: bool = True
    heartbeat: float = 0.0
    """The Ready condition's `lastHeartbeatTime` in epoch seconds, by the node's clock."""
    pressure: tuple[str, ...] = ()
    """The pressure conditions that are true, such as `DiskPressure`."""
    capacity: Resources = field(default_factory=dict, hash=False)
    allocatable: Resources = field(default_factory=dict, hash=False)
    version: str = ""
    """The version that the kubelet reports, such as `v1.34.3+k3s1`."""
    machine_id: str = ""
    boot_id: str = ""
    runtime: str = ""
    addresses: tuple[str, ...] = ()
    resource_version: str = ""

    @classmethod
    def from_api(cls, raw: Json) -> Node:
        """Parse a Node from the API's JSON."""
        metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        annotations = {
            key: value
            for key, value in (metadata.get("annotations") or {}).items()
            if key.startswith(_RETAINED_ANNOTATION_PREFIXES)
        }
        conditions = {condition["type"]: condition for condition in status.get("conditions") or ()}
        true_conditions = [name for name, condition in conditions.items() if condition["status"] == "True"]
        heartbeat = conditions.get("Ready", {}).get("lastHeartbeatTime")
        node_info, unschedulable = status.get("nodeInfo") or {}, bool(spec.get("unschedulable"))
        has_annotated_cordon = unschedulable and CORDON_ANNOTATION in annotations
        return cls(
            name=metadata["name"],
            labels={intern(key): intern(value) for key, value in (metadata.get("labels") or {}).items()},
            annotations=annotations,
            taints=tuple(
                Taint(taint["key"], taint.get("value", ""), taint["effect"]) for taint in spec.get("taints") or ()
            ),
            unschedulable=unschedulable,
            has_own_cordon=has_annotated_cordon and not _is_cordoned_by_other_manager(metadata),
            ready="Ready" in true_conditions,
            heartbeat=datetime.fromisoformat(heartbeat).timestamp() if heartbeat else 0.0,
            pressure=tuple(name for name in true_conditions if name.endswith("Pressure")),
            capacity=parse_resources(status.get("capacity")),
            allocatable=parse_resources(status.get("allocatable")),
            version=node_info.get("kubeletVersion", ""),
            machine_id=node_info.get("machineID", ""),
            boot_id=node_info.get("bootID", ""),
            runtime=node_info.get("containerRuntimeVersion", ""),
            addresses=tuple(entry["address"] for entry in status.get("addresses") or ()),
            resource_version=metadata.get("resourceVersion", ""),
        )

    @property
    def is_control_plane(self) -> bool:
        """Whether the node has one of `CONTROL_PLANE_LABELS`."""
        return any(label in self.labels for label in CONTROL_PLANE_LABELS)

    @property
    def is_available(self) -> bool:
        """Whether the node is Ready, and either schedulable or cordoned only by a rollout."""
        return self.ready and (self.has_own_cordon or not self.unschedulable)

    @property
    def zone(self) -> str:
        """The topology zone, or an empty string."""
        labels = self.labels
        return labels.get("topology.kubernetes.io/zone") or labels.get("failure-domain.beta.kubernetes.io/zone", "")

    @property
    def latest_change_id(self) -> str:
        """The id of the last change that started on the node. The journal has it too, but may be unreachable."""
        match = re.search(r'"id": *"([\w-]+)"', self.annotations.get(CHANGE_ANNOTATION, ""))
        return match[1] if match else ""

    @property
    def operator(self) -> str:
        """The name of the operator that manages the kubelet config according to the annotations, or an empty string."""
        operators = OPERATOR_ANNOTATIONS.items()
        return next((name for key in self.annotations for prefix, name in operators if key.startswith(prefix)), "")

    @property
    def blocking_taints(self) -> tuple[Taint, ...]:
        """The taints that prevent scheduling, except the one that mirrors `unschedulable`."""
        return tuple(
            taint for taint in self.taints if taint.effect != "PreferNoSchedule" and taint.key != CORDON_TAINT_KEY
        )
