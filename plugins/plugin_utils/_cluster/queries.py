"""Read-only API requests that return the model's objects."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

from .._model.objects.controller import Controller
from .._model.objects.disruption_budget import DisruptionBudget
from .._model.objects.node import CONTROL_PLANE_LABELS, Node
from .._model.objects.pod import Pod
from .._model.objects.selectors import NodeAffinity
from .._model.objects.snapshot import ClusterSnapshot
from .api import JSON_MEDIA_TYPE, UNAVAILABLE_STATUSES, ApiClient, map_concurrently
from .transport import ApiError

NODES_PATH = "/api/v1/nodes"
_ACCEPT_METADATA = f"{JSON_MEDIA_TYPE};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON_MEDIA_TYPE}"
_ACCEPT_TABLE = f"{JSON_MEDIA_TYPE};as=Table;g=meta.k8s.io;v=v1"
_CONTROLLER_PATHS = {
    ("apps/v1", "ReplicaSet"): "/apis/apps/v1/namespaces/{}/replicasets/{}",
    ("apps/v1", "StatefulSet"): "/apis/apps/v1/namespaces/{}/statefulsets/{}",
    ("v1", "ReplicationController"): "/api/v1/namespaces/{}/replicationcontrollers/{}",
}
"""API path templates, by apiVersion and kind, of the controllers that a rollout has permission to read."""
_WORKLOAD_PAGE_SIZE = 50


def build_node_path(node_name: str) -> str:
    """Return the API path of a Node."""
    return f"{NODES_PATH}/{quote(node_name, safe='')}"


def _build_namespace_segment(namespace: str) -> str:
    return namespace and f"/namespaces/{quote(namespace, safe='')}"


def read_node(api: ApiClient, node_name: str) -> Node:
    """Read one Node."""
    return Node.from_api(api.get(build_node_path(node_name)))


def is_node_ready(api: ApiClient, node_name: str) -> bool:
    """Return whether the Node exists and is Ready."""
    try:
        return bool(node_name) and read_node(api, node_name).ready
    except ApiError as error:
        if error.status != 404:
            raise
        return False


def read_nodes(api: ApiClient, **selectors: str) -> dict[str, Node]:
    """Read the Nodes that match `selectors` (`labelSelector`, `fieldSelector`), and return them by name."""
    return {node.name: node for node in map(Node.from_api, api.list_items(NODES_PATH, **selectors))}


def read_pods[T](
    api: ApiClient, parse_pod: Callable[[dict[str, Any]], T], namespace: str = "", **selectors: str
) -> tuple[T, ...]:
    """Read the pods that match `selectors` in `namespace`, or in all namespaces, and convert them with `parse_pod`.

    Each pod is converted as soon as it is decoded, because a whole page of raw pods would not fit in the CPU cache.
    """

    def convert_if_pod(raw: dict[str, Any]) -> object:
        # A pod's labels and its volume claim templates may also have a `spec` key.
        if "spec" in raw and isinstance(raw["spec"], dict) and "containers" in raw["spec"]:
            return parse_pod(raw)
        return raw

    return tuple(api.list_items(f"/api/v1{_build_namespace_segment(namespace)}/pods", convert_if_pod, **selectors))


def list_node_pods(api: ApiClient, node_name: str, *, min_version: str = "") -> tuple[tuple[Pod, ...], str]:
    """Return a node's pods and the list's resourceVersion.

    With `min_version`, the server responds from its watch cache once that has reached this resourceVersion. Without
    it, the list is never stale, but an API server older than 1.31 scans every pod in etcd.
    """
    query = {"resourceVersion": min_version, "resourceVersionMatch": "NotOlderThan"} if min_version else {}
    pod_list = api.get("/api/v1/pods", fieldSelector=f"spec.nodeName={node_name}", **query)
    return tuple(map(Pod.from_api, pod_list.get("items") or ())), pod_list["metadata"]["resourceVersion"]


def read_node_pods(api: ApiClient, node_name: str, *, cached: bool = False) -> tuple[Pod, ...]:
    """Read a node's pods. With `cached`, they come from the server's watch cache and may be slightly stale."""
    return list_node_pods(api, node_name, min_version="0" if cached else "")[0]


def read_controller(api: ApiClient, pod: Pod) -> Controller | None:
    """Read the controller of `pod`. Returns `Controller()` if it was deleted, and None if its kind can't be read."""
    if not (pod.owner and (template := _CONTROLLER_PATHS.get((pod.owner.api_version, pod.owner.kind)))):
        return None
    try:
        return Controller.from_api(api.get(template.format(pod.namespace, pod.owner.name)))
    except ApiError as error:
        if error.status != 404:
            raise
        return Controller()


def list_workload_pods(api: ApiClient, pod: Pod, label_selector: str) -> Iterator[Pod]:
    """Yield the current unfinished pods of the workload of `pod`, all of which `label_selector` must select.

    The first page is small, because a caller that needs one ready pod stops there.
    """
    path = f"/api/v1{_build_namespace_segment(pod.namespace)}/pods"
    pods = map(Pod.from_api, api.list_items(path, labelSelector=label_selector, limit=_WORKLOAD_PAGE_SIZE))
    return (other for other in pods if other.workload == pod.workload and not other.is_finished)


def read_budgets(api: ApiClient, namespace: str = "") -> tuple[DisruptionBudget, ...]:
    """Read the PodDisruptionBudgets of `namespace`, or of all namespaces."""
    path = f"/apis/policy/v1{_build_namespace_segment(namespace)}/poddisruptionbudgets"
    return tuple(map(DisruptionBudget.from_api, api.list_items(path)))


def read_daemon_sets(api: ApiClient) -> frozenset[str]:
    """Return the `namespace/name` of every DaemonSet."""
    items = api.list_items("/apis/apps/v1/daemonsets", accept=_ACCEPT_METADATA)
    return frozenset(f"{item['metadata']['namespace']}/{item['metadata']['name']}" for item in items)


def _read_volume_affinities(api: ApiClient) -> dict[tuple[str, str], NodeAffinity]:
    """Return the node affinity of each PersistentVolume that has one, by the namespace and name of its claim."""
    affinities = {}
    for volume in api.list_items("/api/v1/persistentvolumes"):
        claim, required = volume["spec"].get("claimRef"), volume["spec"].get("nodeAffinity", {}).get("required")
        # A released volume still refers to its deleted claim, whose name may have been reused.
        if claim and required and volume.get("status", {}).get("phase") not in ("Released", "Failed"):
            affinities[claim.get("namespace", ""), claim.get("name", "")] = NodeAffinity.from_api(required)
    return affinities


def read_cluster_snapshot(api: ApiClient, parse_pod: Callable[[dict[str, Any]], Pod] = Pod.from_api) -> ClusterSnapshot:
    """Read all objects that a plan needs, with concurrent requests. `parse_pod` converts each raw pod."""
    with ThreadPoolExecutor() as executor:
        nodes = executor.submit(read_nodes, api)
        budgets = executor.submit(read_budgets, api)
        daemon_sets = executor.submit(read_daemon_sets, api)
        volumes = executor.submit(_read_volume_affinities, api)
        pods = read_pods(api, parse_pod)
        return ClusterSnapshot(nodes.result(), pods, budgets.result(), daemon_sets.result(), volumes.result())


def read_unavailable_nodes(api: ApiClient) -> frozenset[str]:
    """Return the names of the nodes that are cordoned or not Ready, from the table that `kubectl get nodes` prints."""
    names: set[str] = set()
    for page in api.list_pages(NODES_PATH, accept=_ACCEPT_TABLE, includeObject="None", limit=5000):
        # Only the first page is guaranteed to define the columns, but Name and Status have always been the first two.
        names.update(row["cells"][0] for row in page.get("rows") or () if row["cells"][1] != "Ready")
    return frozenset(names)


def describe_control_plane_errors(api: ApiClient) -> str:
    """Return a sentence that names the unhealthy parts of the control plane, or an empty string if it is healthy."""
    try:
        api.send_request("GET", "/readyz", accept="*/*", no_retry=(500,))
    except ApiError as error:
        if error.status not in UNAVAILABLE_STATUSES:
            raise
        return error.message
    node_groups = map_concurrently(lambda label: read_nodes(api, labelSelector=label), CONTROL_PLANE_LABELS)
    not_ready = {f"node {node.name}" for nodes in node_groups for node in nodes.values() if not node.ready}
    pods = read_pods(api, Pod.from_api, "kube-system", labelSelector="component in (etcd,kube-apiserver)")
    not_ready |= {f"pod {pod.key}" for pod in pods if pod.mirror and not pod.ready}
    return f"Not Ready in the control plane: {', '.join(sorted(not_ready))}." if not_ready else ""
