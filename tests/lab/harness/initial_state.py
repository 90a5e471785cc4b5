"""Saving and restoring the state in which a host and its Node joined the lab."""

import json
from datetime import datetime

from . import hosts
from .controller import JsonObject, get_resource, run_kubectl
from .layout import BASTION, FILES_DIRECTORY, Host, get_binary_path, get_member_record_path
from .objects import find_ready_condition
from .process import LabError, wait_until

SHELL_FUNCTIONS = (FILES_DIRECTORY / "initial_state.sh").read_text()
# Kubernetes itself sets and clears taints with this prefix, as a Node's conditions change.
CONDITION_TAINT_PREFIX = "node.kubernetes.io/"


def _list_taints(node: JsonObject, *, of_conditions: bool) -> list[JsonObject]:
    """Return the taints that mirror the Node's conditions if `of_conditions`, and all other taints otherwise."""
    taints = node["spec"].get("taints", [])
    return [taint for taint in taints if taint["key"].startswith(CONDITION_TAINT_PREFIX) == of_conditions]


def _load_initial_node(host: Host) -> JsonObject:
    return json.loads(get_member_record_path(host).read_text())


def save_initial_state(host: Host) -> None:
    """Save the current files and Node object of `host`, which makes it a member of the lab."""
    node: JsonObject = {}
    if host != BASTION:
        wait_until(
            lambda: find_ready_condition(get_resource("node", host.hostname)), 180, f"Node {host.hostname} to be Ready"
        )
        run_kubectl("label", "--overwrite", "node", host.hostname, f"topology.kubernetes.io/zone={host.zone}")
        node = get_resource("node", host.hostname)
    hosts.run_script(host, f"{SHELL_FUNCTIONS}\nsave_state")
    get_member_record_path(host).parent.mkdir(exist_ok=True)
    get_member_record_path(host).write_text(json.dumps(node))


def restore_host(host: Host) -> int:
    """Restore the files and services of `host`. Return the kubelet's restart time by the host's clock, or 0 if none."""
    return int(hosts.run_script(host, f"{SHELL_FUNCTIONS}\nrestore_state {get_binary_path('')}") or 0)


def restore_node(host: Host, node: JsonObject | None) -> None:
    """Restore the labels, annotations and taints of `node`, and uncordon it. If it is None, register it again first."""
    initial_node = _load_initial_node(host)
    if node is None:
        hosts.run_script(host, f"{SHELL_FUNCTIONS}\nsystemctl restart kubelet; save_invocation_id")
        node = wait_until(
            lambda: get_resource("node", host.hostname), description=f"Node {host.hostname} to register again"
        )
    patch: JsonObject = {}
    for field in ("labels", "annotations"):
        current_values, initial_values = node["metadata"].get(field, {}), initial_node["metadata"][field]
        if current_values != initial_values:
            patch.setdefault("metadata", {})[field] = dict.fromkeys(current_values) | initial_values
    if node["spec"].get("unschedulable"):
        patch["spec"] = {"unschedulable": None}
    initial_taints = _list_taints(initial_node, of_conditions=False)
    if _list_taints(node, of_conditions=False) != initial_taints:
        patch.setdefault("spec", {})["taints"] = initial_taints + _list_taints(node, of_conditions=True)
    if patch:
        run_kubectl("patch", "node", host.hostname, "--type=merge", "--patch", json.dumps(patch))


def _remove_extended_resources(host: Host, node: JsonObject) -> None:
    """Remove added extended resources from the Node's status. A kubelet sets them to zero, but never removes them."""
    added_resources = dict.fromkeys(
        node["status"]["capacity"].keys() - _load_initial_node(host)["status"]["capacity"].keys()
    )
    if added_resources:
        status = json.dumps({"status": {"capacity": added_resources, "allocatable": added_resources}})
        run_kubectl("patch", "node", host.hostname, "--subresource=status", "--type=merge", "--patch", status)


def get_nodes_by_name() -> dict[str, JsonObject]:
    """Return all Node objects, keyed by name."""
    return {node["metadata"]["name"]: node for node in get_resource("nodes")["items"]}


def check_nodes_restored(restart_times: dict[Host, int]) -> bool:
    """Return True if each Node is Ready with its initial Allocatable and no condition taint. Raise `LabError` if not.

    `restart_times` holds the result of `restore_host` for each host. An older heartbeat is from the previous kubelet,
    and does not count.
    """
    nodes = get_nodes_by_name()
    for host, restart_time in restart_times.items():
        node = nodes[host.hostname]
        ready = find_ready_condition(node)
        if not ready or datetime.fromisoformat(ready["lastHeartbeatTime"]).timestamp() < restart_time:
            raise LabError(f"The current kubelet of Node {host.hostname} has not reported Ready.")
        _remove_extended_resources(host, node)
        actual, expected = node["status"]["allocatable"], _load_initial_node(host)["status"]["allocatable"]
        if actual != expected:
            raise LabError(f"Node {host.hostname} has Allocatable {actual}, expected {expected}.")
        if taints := _list_taints(node, of_conditions=True):
            raise LabError(f"Node {host.hostname} still has the condition taints {taints}.")
    return True
