"""The state of Nodes, read from the API server."""

import json

from kubernetes.utils import parse_quantity

WORKER_NAMES = [f"worker{number}" for number in range(1, 7)]
DEFAULT_MEMORY_THRESHOLD_MIB = 100


def parse_quantities(quantities):
    """Parse a map of resource names to quantity strings into exact decimals."""
    return {name: parse_quantity(text) for name, text in quantities.items()}


def get_capacity(lab, host):
    """Return the parsed `status.capacity` of the Node of `host`."""
    return parse_quantities(lab.get_node(host)["status"]["capacity"])


def get_allocatable(lab, host):
    """Return the parsed `status.allocatable` of the Node of `host`."""
    return parse_quantities(lab.get_node(host)["status"]["allocatable"])


def get_reserved_memory_mib(lab, host):
    """Return the memory capacity of `host` minus its Allocatable and the default eviction threshold, in MiB."""
    status = lab.get_node(host)["status"]
    capacity, allocatable = (parse_quantity(status[field]["memory"]) for field in ("capacity", "allocatable"))
    return (capacity - allocatable) / 2**20 - DEFAULT_MEMORY_THRESHOLD_MIB


def get_configz(lab, host):
    """Return the config of the running kubelet on `host`, retrying until its /configz endpoint responds."""
    path = f"/api/v1/nodes/{lab.get_host(host).hostname}/proxy/configz"
    return json.loads(lab.wait_until(lambda: lab.run_kubectl("get", "--raw", path)))["kubeletconfig"]


def get_cordoned_nodes(lab):
    """Return the names of the unschedulable Nodes."""
    nodes = lab.get_resource("nodes")["items"]
    return {node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")}


def get_ready_condition(lab, host):
    """Return the Ready condition of the Node of `host`."""
    return next(condition for condition in lab.get_node(host)["status"]["conditions"] if condition["type"] == "Ready")


def wait_for_heartbeat(lab, host, start_time):
    """Wait until `host` reports Ready in a heartbeat at or after `start_time`, an RFC 3339 timestamp."""

    def has_ready_heartbeat():
        condition = get_ready_condition(lab, host)
        # A kubelet's first heartbeat may be NotReady, and a plan would then give the node the action `later`.
        return condition["status"] == "True" and condition["lastHeartbeatTime"] >= start_time

    lab.wait_until(has_ready_heartbeat, description=f"a Ready heartbeat from {host} since {start_time}")


def wait_for_node_readiness(lab, host, ready):
    """Wait until the Node of `host` is Ready or, if `ready` is false, until it is not."""
    description = f"{host} to be {'Ready' if ready else 'NotReady'}"
    lab.wait_until(lambda: (get_ready_condition(lab, host)["status"] == "True") == ready, 120, description)
