"""A pod's effective resource requests, computed as the scheduler computes them."""

import math
from collections.abc import Mapping
from functools import lru_cache

from ..primitives.quantity import parse_quantity
from .selectors import Json

MilliResources = Mapping[str, int]
"""Amounts by resource name, in milli-units: thousandths of a core, of a byte or of a count."""


@lru_cache(maxsize=4096)
def _parse_milli_quantity(text: str) -> int:
    return math.ceil(parse_quantity(text) * 1000)


def _parse_milli_resources(quantities: Json | None) -> dict[str, int]:
    return {name: _parse_milli_quantity(text) for name, text in quantities.items()} if quantities else {}


def _add_resources(total: dict[str, int], amounts: MilliResources) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + amount


def _merge_maximum(total: dict[str, int], amounts: MilliResources) -> None:
    for name, amount in amounts.items():
        total[name] = max(total.get(name, 0), amount)


def _compute_effective_requests(spec: Json, status: Json | None, is_resize_infeasible: bool) -> dict[str, int]:
    """Return the requests of a container, or the pod-level requests of a pod.

    During an in-place resize, they are the maximum of the desired, allocated and actual requests. The desired requests
    of an infeasible resize are ignored.
    """
    desired = (spec.get("resources") or {}).get("requests")
    if not status or status.get("resources") is None:
        return _parse_milli_resources(desired)
    effective = {} if is_resize_infeasible else _parse_milli_resources(desired)
    for reported in (status["resources"].get("requests"), status.get("allocatedResources")):
        if is_resize_infeasible or reported != desired:
            _merge_maximum(effective, _parse_milli_resources(reported))
    return effective


def compute_pod_requests(spec: Json, status: Json) -> dict[str, int]:
    """Return a pod's requests in milli-units, including init containers, sidecars, pod-level requests and overhead."""
    statuses = {
        container_status["name"]: container_status
        for key in ("containerStatuses", "initContainerStatuses")
        for container_status in status.get(key) or ()
    }
    is_infeasible = status.get("resize") == "Infeasible" or any(
        condition["type"] == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions") or ()
    )
    total: dict[str, int] = {}
    init_peak: dict[str, int] = {}
    # In this loop `total` is the sum of the sidecars so far, which run alongside each later init container.
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            requests = _compute_effective_requests(container, statuses.get(container["name"]), is_infeasible)
            _add_resources(total, requests)
        else:
            requests = _compute_effective_requests(container, None, is_infeasible)
            _add_resources(requests, total)
            _merge_maximum(init_peak, requests)
    for container in spec.get("containers") or ():
        _add_resources(total, _compute_effective_requests(container, statuses.get(container["name"]), is_infeasible))
    _merge_maximum(total, init_peak)
    if pod_level := (spec.get("resources") or {}).get("requests"):
        requests = _compute_effective_requests(spec, status, is_infeasible)
        total |= {name: amount for name, amount in requests.items() if name in pod_level}
    _add_resources(total, _parse_milli_resources(spec.get("overhead")))
    return total
