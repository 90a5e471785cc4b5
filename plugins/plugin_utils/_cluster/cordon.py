"""Writes to a Node: cordons that record their owner, the change annotation, and events."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from .._model.objects.node import CHANGE_ANNOTATION, CORDON_ANNOTATION, FIELD_MANAGER, Node
from .._model.primitives.problem import ProblemError
from .api import ApiClient
from .queries import build_node_path, read_node
from .transport import ApiError

MAX_UPDATE_ATTEMPTS = 10
MAX_EVENT_MESSAGE_LENGTH = 1024


def _format_server_time(api: ApiClient) -> str:
    return datetime.fromtimestamp(api.get_server_time(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _patch_cordon(api: ApiClient, node: Node, annotation: str | None, unschedulable: bool) -> None:
    """Set the cordon and its annotation, which None removes. Fails with 409 if `node` is out of date."""
    patch = {
        "metadata": {"resourceVersion": node.resource_version, "annotations": {CORDON_ANNOTATION: annotation}},
        "spec": {"unschedulable": unschedulable or None},
    }
    api.patch(build_node_path(node.name), patch, fieldManager=FIELD_MANAGER)


def _retry_on_conflict(api: ApiClient, node_name: str, update_node: Callable[[Node], bool]) -> bool:
    """Read the Node and return the result of `update_node`, repeating both after a 409 Conflict."""
    for _attempt in range(MAX_UPDATE_ATTEMPTS - 1):
        try:
            return update_node(read_node(api, node_name))
        except ApiError as error:
            if error.status != 409:
                raise
    return update_node(read_node(api, node_name))


def cordon_node(api: ApiClient, node_name: str, owner: str) -> bool:
    """Cordon the node unless it is cordoned. Return whether the cordon is from this or an earlier rollout."""

    def update_node(node: Node) -> bool:
        if node.unschedulable:
            return node.has_own_cordon
        _patch_cordon(api, node, json.dumps({"version": 1, "owner": owner, "since": _format_server_time(api)}), True)
        return True

    return _retry_on_conflict(api, node_name, update_node)


def uncordon_node(api: ApiClient, node_name: str) -> bool:
    """Uncordon the node if a rollout cordoned it, and return whether one had. A stale annotation is also removed."""

    def update_node(node: Node) -> bool:
        if CORDON_ANNOTATION in node.annotations:
            _patch_cordon(api, node, None, node.unschedulable and not node.has_own_cordon)
        return node.has_own_cordon

    return _retry_on_conflict(api, node_name, update_node)


def annotate_change(api: ApiClient, node_name: str, change_id: str) -> None:
    """Record `change_id` on the Node as the latest change that started on it."""
    annotations = {CHANGE_ANNOTATION: json.dumps({"version": 1, "id": change_id})}
    api.patch(build_node_path(node_name), {"metadata": {"annotations": annotations}}, fieldManager=FIELD_MANAGER)


def set_user_cordon(api: ApiClient, node_name: str, cordoned: bool, *, check: bool = False) -> bool:
    """Cordon or uncordon the node as kubectl does, and return whether that changes it.

    The cordon has no annotation, so no rollout removes it. With `check` (check mode), nothing is written.
    """

    def update_node(node: Node) -> bool:
        changed = node.unschedulable != cordoned or CORDON_ANNOTATION in node.annotations
        if changed and not check:
            _patch_cordon(api, node, None, cordoned)
        return changed

    return _retry_on_conflict(api, node_name, update_node)


def record_event(api: ApiClient, node: Node, reason: str, message: str, warning: bool = False) -> None:
    """Create an Event for `kubectl describe node`. It is best effort: the POST is not retried, and no error raised."""
    with suppress(ProblemError):
        timestamp = _format_server_time(api)
        event = {
            "metadata": {"generateName": f"{node.name}-"},
            # Kubelets use the node's name as the UID, so every kubectl version searches for events by it.
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.name},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:MAX_EVENT_MESSAGE_LENGTH],
            "source": {"component": "headroom.kubelet"},
            "firstTimestamp": timestamp,
            "lastTimestamp": timestamp,
            "count": 1,
        }
        api.post("/api/v1/namespaces/default/events", event, no_retry=range(600))
