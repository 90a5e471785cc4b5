"""The requests and limits that a pod spec declares, and the defaults that the API server adds to them."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from ..objects.pod_requests import compute_pod_requests
from ..objects.selectors import Json
from ..primitives.quantity import format_resources
from ..primitives.version import FirstVersion, Version

UNNAMED_CONTAINER_PREFIX = "#"
"""A container without a name, which Knative allows, is named with this prefix and its 1-based position."""

ContainerRole = Literal["container", "init container", "sidecar", "pod"]
Quantities = tuple[tuple[str, str], ...]
"""Pairs of a resource name and an unparsed quantity."""


class DeclaredResources(NamedTuple):
    """The resources of one container, or the pod-level ones. They are unparsed and hashable, to be a cache key.

    Zero is kept, because it disables defaulting.
    """

    name: str
    role: ContainerRole
    requests: Quantities
    limits: Quantities


def _extract_quantities(quantities: Json | None) -> Quantities:
    # Huge pages have no effect on the class, but they make pod-level resources non-empty.
    return tuple(
        (name, str(text or 0).strip())
        for name, text in (quantities or {}).items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    )


def _extract_resources(name: str, role: ContainerRole, spec: Json) -> DeclaredResources:
    resources = spec.get("resources") or {}
    requests, limits = _extract_quantities(resources.get("requests")), _extract_quantities(resources.get("limits"))
    return DeclaredResources(name, role, requests, limits)


def _iterate_containers(spec: Json) -> Iterator[tuple[ContainerRole, Json]]:
    for container in spec.get("initContainers") or ():
        yield "sidecar" if container.get("restartPolicy") == "Always" else "init container", container
    for container in spec.get("containers") or ():
        yield "container", container


def extract_containers(spec: Json) -> tuple[DeclaredResources, ...]:
    """Return the resources of each container of the pod spec `spec`, init containers first."""
    return tuple(
        _extract_resources(str(container.get("name") or f"{UNNAMED_CONTAINER_PREFIX}{position}"), role, container)
        for position, (role, container) in enumerate(_iterate_containers(spec), 1)
    )


def extract_pod_level(spec: Json, version: Version) -> DeclaredResources | None:
    """Return the pod-level resources of `spec`, or None if it has none or Kubernetes `version` ignores them."""
    if spec.get("resources") is None or version < FirstVersion.POD_LEVEL_RESOURCES:
        return None
    pod_level = _extract_resources("", "pod", spec)
    is_empty = not (pod_level.requests or pod_level.limits)
    return None if is_empty and version >= FirstVersion.EMPTY_POD_LEVEL_RESOURCES_IGNORED else pod_level


def aggregate_requests(containers: tuple[DeclaredResources, ...]) -> dict[str, Fraction]:
    """Return the total requests of `containers`, with init containers and sidecars counted as the scheduler does."""
    spec: dict[str, list[Any]] = {"containers": [], "initContainers": []}
    for name, role, requests, _limits in containers:
        policy = "Always" if role == "sidecar" else ""
        container = {"name": name, "restartPolicy": policy, "resources": {"requests": dict(requests)}}
        spec["containers" if role == "container" else "initContainers"].append(container)
    return {name: Fraction(amount, 1000) for name, amount in compute_pod_requests(spec, {}).items()}


def parse_amounts(quantities: Quantities) -> dict[str, Fraction]:
    """Parse `quantities`, rounding up to milli-units as the API server does."""
    return aggregate_requests((DeclaredResources("", "container", quantities, ()),))


def _format_amounts(amounts: Mapping[str, Fraction]) -> Quantities:
    return tuple(format_resources(amounts).items())


def _default_pod_level(
    containers: tuple[DeclaredResources, ...], pod_level: DeclaredResources, version: Version
) -> DeclaredResources:
    defaults_limits = version >= FirstVersion.POD_LEVEL_LIMIT_DEFAULTING
    if not (pod_level.limits or defaults_limits):
        return pod_level
    limits = parse_amounts(pod_level.limits)
    requests = limits | aggregate_requests(containers) | parse_amounts(pod_level.requests)
    if defaults_limits:
        total_limits = aggregate_requests(tuple(entry._replace(requests=entry.limits) for entry in containers))
        for resource, total_limit in total_limits.items():
            if all(resource in dict(container.limits) for container in containers):
                limits.setdefault(resource, max(total_limit, requests[resource]))
    return pod_level._replace(requests=_format_amounts(requests), limits=_format_amounts(limits))


def apply_defaults(
    containers: tuple[DeclaredResources, ...], pod_level: DeclaredResources | None, version: Version
) -> tuple[tuple[DeclaredResources, ...], DeclaredResources | None]:
    """Return `containers` and `pod_level` as an API server of `version` stores them.

    A container's missing request defaults to its limit. A missing pod-level request defaults to the containers' total,
    and otherwise to the pod-level limit. From `POD_LEVEL_LIMIT_DEFAULTING`, a missing pod-level limit that all
    containers have defaults to the greater of their total and the pod-level request. Before that version, a pod with no
    pod-level limit gets no pod-level default.
    """
    containers = tuple(
        container._replace(requests=tuple(dict(container.limits + container.requests).items()))
        for container in containers
    )
    return containers, pod_level and _default_pod_level(containers, pod_level, version)
