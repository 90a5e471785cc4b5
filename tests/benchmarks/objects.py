"""The Nodes, Pods and PodDisruptionBudgets of a simulated cluster.

The API server creates one template of each kind, with its defaults and managedFields. All objects are copies of
its stored bytes, with each placeholder replaced by text of the same length, so that the protobuf stays valid.
"""

import copy
import hashlib
import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.lab.harness.controller import JsonObject
from tests.lab.harness.process import wait_until

from .api_server import ApiServer

MANIFESTS = yaml.safe_load(Path(__file__).with_suffix(".yml").read_text())
PODS_PER_NODE = 30
DAEMON_SET_COUNT = 2
REPLICA_COUNT = 10
ZONE_COUNT = 3
NAMESPACE_COUNT = 200
CONTAINER_NAMES = [container["name"] for container in MANIFESTS["pod"]["spec"]["containers"]]
TIMESTAMP = "2026-01-01T00:00:00Z"


def get_node_name(node_index: int) -> str:
    """Return the Node name, which is also the inventory name, of a simulated node."""
    return f"node-{node_index:07}"


def get_machine_id(node_index: int) -> str:
    """Return the machine ID of a simulated node."""
    return f"{node_index + 1:032x}"


def get_pod_uid(pod_index: int) -> str:
    """Return the UID of a node's pod. It is the same on every node, because all nodes share one cgroup tree."""
    return str(uuid.UUID(int=pod_index + 1))


def get_container_id(pod_index: int, container: str) -> str:
    """Return the ID of the container named `container` in a node's pod."""
    return hashlib.sha256(f"{pod_index} {container}".encode()).hexdigest()


@dataclass(frozen=True)
class ObjectTemplate:
    """An object as etcd stores it, with placeholders in its key and bytes."""

    key: str
    uid: str
    stored_bytes: bytes

    def instantiate(self, uid: str, replacements: dict[str, str]) -> tuple[str, bytes]:
        """Return the etcd key and bytes of a copy with a new `uid`. `replacements` maps placeholders to values."""
        key, stored_bytes = self.key, self.stored_bytes
        for placeholder, text in {self.uid: uid, **replacements}.items():
            key = key.replace(placeholder, text)
            stored_bytes = stored_bytes.replace(placeholder.encode(), text.encode())
        return key, stored_bytes


def _build_replacements(**numbers: int) -> dict[str, str]:
    """Map the placeholder of each letter, such as nnnnnnn for `n`, to its zero-padded number."""
    return {letter * 7: f"{number:07}" for letter, number in numbers.items()}


def _create_template(server: ApiServer, path: str, etcd_prefix: str, body: JsonObject) -> ObjectTemplate:
    """Create `body` and its status through the API, then remove it from etcd and return it as a template."""
    metadata = json.loads(server.send_request("POST", f"{path}?fieldManager=kube-controller-manager", body))["metadata"]
    server.send_request("PUT", f"{path}/{metadata['name']}/status?fieldManager=kubelet", body | {"metadata": metadata})
    key = "/".join(filter(None, (etcd_prefix, metadata.get("namespace"), metadata["name"])))
    return ObjectTemplate(key, metadata["uid"], server.pop_object(key))


def _build_node(real_node: JsonObject) -> JsonObject:
    """Return a manifest based on `real_node`, with the 50 images that a kubelet lists on a busy node."""
    name = "node-nnnnnnn"
    labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": "zone-zzzzzzz"}
    images = [
        {
            "names": [f"registry.invalid/team/app-{index}{suffix}" for suffix in (f"@sha256:{index:064}", ":4.12.7")],
            "sizeBytes": 2**27,
        }
        for index in range(50)
    ]
    return {
        "metadata": {"name": name, "labels": real_node["metadata"]["labels"] | labels},
        "status": real_node["status"]
        | {
            "addresses": [{"type": "Hostname", "address": name}],
            "nodeInfo": real_node["status"]["nodeInfo"] | {"machineID": "m" * 32},
            "images": images,
        },
    }


def _build_pod(spec: JsonObject, cpu: str, *, daemon: bool = False) -> JsonObject:
    pod = copy.deepcopy(MANIFESTS["pod"])
    pod["spec"] |= spec
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu
    if daemon:
        pod["metadata"]["ownerReferences"][0] |= {"kind": "DaemonSet", "name": "app-wwwwwww"}
    condition_types = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    pod["status"] = {
        "phase": "Running",
        "qosClass": "Burstable",
        "startTime": TIMESTAMP,
        "hostIP": "192.0.2.1",
        "podIP": "198.51.100.1",
        "conditions": [
            {"type": condition_type, "status": "True", "lastTransitionTime": TIMESTAMP}
            for condition_type in condition_types
        ],
        "containerStatuses": [
            {
                **{key: container[key] for key in ("name", "image", "resources")},
                "allocatedResources": container["resources"]["requests"],
                "containerID": f"containerd://{get_container_id(-1, container['name'])}",
                "imageID": f"{container['image']}@sha256:{0:064}",
                "ready": True,
                "started": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": TIMESTAMP}},
            }
            for container in pod["spec"]["containers"]
        ],
    }
    return pod


class SimulatedCluster:
    """A cluster of copies of `real_node`, indexed from 0. It starts empty."""

    def __init__(self, server: ApiServer, real_node: JsonObject) -> None:
        self.server, self.node_count = server, 0

        def create_pod_template(body: JsonObject) -> ObjectTemplate:
            return _create_template(server, "/api/v1/namespaces/team-sssssss/pods", "pods", body)

        self._node_template = _create_template(server, "/api/v1/nodes", "minions", _build_node(real_node))
        self._daemon_pod_template = create_pod_template(_build_pod({}, "20m", daemon=True))
        self._pod_templates = [
            create_pod_template(_build_pod(spec, f"{20 + 10 * index}m"))
            for index, spec in enumerate(MANIFESTS["variants"])
        ]
        drain_pod = _build_pod({"terminationGracePeriodSeconds": 0}, "5m")
        drain_pod["metadata"]["labels"]["drain-target"] = "true"
        self._drain_pod_template = create_pod_template(drain_pod)
        budgets_path = "/apis/policy/v1/namespaces/team-sssssss/poddisruptionbudgets"
        self._budget_template = _create_template(server, budgets_path, "poddisruptionbudgets", MANIFESTS["budget"])
        for workload in range(DAEMON_SET_COUNT):
            labels = {"app": f"app-{workload:07}"}
            spec = {"containers": [{"name": "main", "image": "registry.invalid/agent:1"}]}
            body = {
                "metadata": {"name": labels["app"]},
                "spec": {
                    "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": spec},
                },
            }
            server.send_request("POST", f"/apis/apps/v1/namespaces/team-{workload:07}/daemonsets", body)

    def _generate_node_and_pods(
        self, node_index: int, pods: list[tuple[ObjectTemplate, int]]
    ) -> Iterator[tuple[str, bytes]]:
        """Yield the etcd entries of a Node and its pods. `pods` holds each pod's template and workload index."""
        node_replacements = _build_replacements(n=node_index, z=node_index // REPLICA_COUNT % ZONE_COUNT)
        yield self._node_template.instantiate(
            str(uuid.uuid4()), node_replacements | {"m" * 32: get_machine_id(node_index)}
        )
        for pod_index, (template, workload) in enumerate(pods):
            replacements = node_replacements | _build_replacements(
                p=node_index, w=workload, s=workload % NAMESPACE_COUNT
            )
            replacements["77777Ki"] = f"{55001 + workload % 100 * 128}Ki"
            replacements |= {get_container_id(-1, name): get_container_id(pod_index, name) for name in CONTAINER_NAMES}
            yield template.instantiate(get_pod_uid(pod_index), replacements)

    def _generate_node_objects(self, node_index: int) -> Iterator[tuple[str, bytes]]:
        """Yield a node's etcd entries. Each ten nodes run the replicas of 28 Deployments, half with a budget."""
        first_workload = node_index // REPLICA_COUNT * PODS_PER_NODE
        workloads = range(first_workload + DAEMON_SET_COUNT, first_workload + PODS_PER_NODE)
        pods = [(self._daemon_pod_template, pod_index) for pod_index in range(DAEMON_SET_COUNT)]
        pods += [(self._pod_templates[workload % len(self._pod_templates)], workload) for workload in workloads]
        yield from self._generate_node_and_pods(node_index, pods)
        for workload in () if node_index % REPLICA_COUNT else workloads[::2]:
            yield self._budget_template.instantiate(
                str(uuid.uuid4()), _build_replacements(w=workload, s=workload % NAMESPACE_COUNT)
            )

    def _wait_for_watch_cache(self, pod_count: int) -> None:
        path = f"/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName={get_node_name(self.node_count - 1)}"
        wait_until(
            lambda: len(json.loads(self.server.send_request("GET", path))["items"]) == pod_count,
            600,
            "the API server's cache",
        )

    def grow_to(self, node_count: int) -> None:
        """Add nodes with their pods and budgets until there are `node_count`."""
        self.server.store_objects(
            entry
            for node_index in range(self.node_count, node_count)
            for entry in self._generate_node_objects(node_index)
        )
        self.node_count = node_count
        self._wait_for_watch_cache(PODS_PER_NODE)

    def add_node_to_drain(self, pod_count: int) -> str:
        """Add a node and return its name. Its pods have no budget or grace period, so eviction needs no kubelet."""
        self.server.store_objects(
            self._generate_node_and_pods(
                self.node_count, [(self._drain_pod_template, 9_000_000 + pod_index) for pod_index in range(pod_count)]
            )
        )
        self.node_count += 1
        self._wait_for_watch_cache(pod_count)
        return get_node_name(self.node_count - 1)
