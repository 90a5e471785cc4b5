"""The return values of the `qos` filter, for manifests, and of the `qos_info` module, for live pods."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..objects.node import Node
from ..objects.selectors import Json
from ..primitives.quantity import format_resources, parse_quantity
from ..primitives.version import NEWEST_VERSION, Version, parse_version
from .classification import ClassifiedPod, PodResources, compute_oom_score_adj, explain_not_guaranteed
from .guaranteed_patch import build_advice, build_workload_advice
from .workload_kinds import find_pod_spec, may_create_pods


def _describe_containers(
    resources: PodResources, qos: str, memory_capacity: int | None, version: Version
) -> list[dict[str, Any]]:
    return [
        {
            "name": container.name,
            "role": container.role,
            "requests": format_resources(container.requests),
            "limits": format_resources(container.limits),
            "oom_score_adj": compute_oom_score_adj(resources, container, qos, memory_capacity, version),
        }
        for container in resources.containers
    ]


def describe_manifests(
    manifests: object, memory_capacity: object = None, kubernetes_version: object = None
) -> dict[str, Any] | list[dict[str, Any]]:
    """Return the QoS facts of one manifest, or a list of them for a list of manifests or a `List` object.

    A custom resource without a known pod template gets a result with `skipped` set. In a list, built-in objects without
    containers are omitted. `memory_capacity` is a node's memory as a quantity, which the OOM scores of a Burstable pod
    depend on. `kubernetes_version` selects the rules. Raises ValueError if an argument is malformed.
    """
    if isinstance(kubernetes_version, float):
        raise ValueError(f"kubernetes_version is the number {kubernetes_version}. Quote it, because 1.30 equals 1.3")
    version = NEWEST_VERSION if kubernetes_version is None else parse_version(str(kubernetes_version))
    capacity = None if memory_capacity is None else int(parse_quantity(str(memory_capacity)))
    if capacity is not None and capacity <= 0:
        raise ValueError(f"memory_capacity is {memory_capacity}. Give a node's memory, such as 32Gi")
    if isinstance(manifests, Mapping) and "items" not in manifests:
        if not (description := _describe_manifest(manifests, capacity, version)):
            raise ValueError(f"This {manifests.get('kind', 'manifest')} has no containers. Give a Pod or a workload")
        return description
    descriptions = (_describe_manifest(manifest, capacity, version) for manifest in _flatten_manifests(manifests))
    return [description for description in descriptions if description]


def _flatten_manifests(value: object) -> Iterator[Json]:
    if isinstance(value, list):
        # An empty YAML document is None.
        yield from (manifest for item in value if item is not None for manifest in _flatten_manifests(item))
    elif not isinstance(value, Mapping):
        raise ValueError(f"A manifest is a map, not {type(value).__name__}. Pass text through from_yaml_all first")
    elif "items" in value:
        yield from _flatten_manifests(value["items"] or [])
    else:
        yield value


def _describe_skipped(workload: str) -> dict[str, Any]:
    return {
        "workload": workload,
        "qos_class": None,
        "reasons": ["it has no pod template that this filter knows"],
        "patch": "",
        "remedy": "If it creates pods, read their class with headroom.kubelet.qos_info.",
        "containers": [],
        "skipped": True,
    }


def _describe_manifest(manifest: Json, memory_capacity: int | None, version: Version) -> dict[str, Any] | None:
    """Return the QoS facts of `manifest`, or None if it creates no pods."""
    spec = find_pod_spec(manifest)
    if not (spec or may_create_pods(manifest)):
        return None
    workload = str(manifest.get("kind") or "Pod")
    try:
        metadata = manifest.get("metadata") or {}
        workload += " " + "/".join(str(metadata[key]) for key in ("namespace", "name") if metadata.get(key))
        if not spec:
            return _describe_skipped(workload)
        resources = PodResources.from_spec(spec, version)
    except ValueError as error:
        raise ValueError(f"{workload}: {error}") from error
    except (AttributeError, TypeError) as error:
        schema = "containers must be a list of maps, and metadata, requests and limits must be maps"
        raise ValueError(f"{workload}: {schema}") from error
    advice = build_advice(workload, resources, {}, api_version=str(manifest.get("apiVersion") or ""))
    containers = _describe_containers(resources, resources.qos, memory_capacity, version)
    return advice.to_dict() | {"containers": containers, "skipped": False}


def describe_pods(pods: Iterable[ClassifiedPod], nodes: Mapping[str, Node]) -> dict[str, Any]:
    """Return the QoS facts of the unfinished `pods`, and advice for their workloads that are not Guaranteed."""
    active_pods = [classified for classified in pods if not classified.pod.is_finished]
    memory_and_version = {
        name: (int(node.capacity.get("memory", 0)), parse_version(node.version) if node.version else NEWEST_VERSION)
        for name, node in nodes.items()
    }

    def describe_pod(classified: ClassifiedPod) -> dict[str, Any]:
        pod = classified.pod
        memory_capacity, version = memory_and_version.get(pod.node, (0, NEWEST_VERSION))
        return {
            "namespace": pod.namespace,
            "name": pod.name,
            "node": pod.node,
            "workload": classified.workload,
            "qos_class": classified.qos,
            "reasons": explain_not_guaranteed(classified.resources),
            "containers": _describe_containers(classified.resources, classified.qos, memory_capacity, version),
        }

    return {
        "pods": [describe_pod(classified) for classified in active_pods],
        "workloads": [advice.to_dict() for advice in build_workload_advice(active_pods, {})],
    }
