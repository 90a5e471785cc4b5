"""Verification that a node runs with its new config.

The Ready condition alone is insufficient: it stays true while a kubelet crash-loops.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ....module_utils._node.protocol import LiveMetrics
from ..config.merge import Config
from ..host.machine import Machine
from ..objects.node import Node
from ..objects.pod import Pod
from ..primitives.quantity import Resources, format_quantity
from ..primitives.version import FirstVersion
from .allocatable import compute_allocatable
from .capacity import adopt_reported_storage
from .live_metrics import find_kubepods_mismatch

PROBE_PERIOD_SECONDS = 10.0
"""Seconds after a kubelet's start during which the status of a pod with a probe may be the previous kubelet's."""
STATUS_UPDATE_TIMEOUT = 15.0
"""Seconds to wait for a status update from a kubelet that posts none if a restart leaves it unchanged."""


@dataclass(frozen=True)
class NodeSnapshot:
    """The Node object, its pods and its live metrics at one point in time."""

    node: Node
    pods: Sequence[Pod]
    metrics: LiveMetrics


def find_regression(before: NodeSnapshot, current: NodeSnapshot) -> str:
    """Describe the first pod failure or OOM kill between `before` and `current`, or return an empty string.

    Unlike an unmet condition, a regression is final: waiting does not resolve it.
    """
    previous_pods = {pod.uid: pod for pod in before.pods}
    for pod in current.pods:
        # A pod that was bound since `before` counts too: it may have tolerated the cordon.
        previous = previous_pods.get(pod.uid) or Pod(pod.namespace, pod.name, pod.uid)
        if previous.is_finished or previous.terminating:
            continue
        # The kubelet sets a reason when it terminates a pod. A Job's pod that fails by itself has none.
        if pod.reason not in ("", "DeadlineExceeded", previous.reason):
            return f"pod {pod.key} ended with {pod.reason}: {pod.message}"
        if pod.uid not in previous_pods:
            continue
        already_killed = {container.name for container in previous.containers if container.oom_killed}
        for container in pod.containers:
            if container.oom_killed and container.name not in already_killed:
                return f"container {container.name} of pod {pod.key} was OOM-killed"
    if current.metrics["oom"] > before.metrics["oom"]:
        return "the kubepods cgroup had an OOM event at the new memory limit"
    return ""


def find_unmet_conditions(
    before: NodeSnapshot, current: NodeSnapshot, machine: Machine, config: Config, started: float, age: float
) -> Iterator[str]:
    """Yield a description of each condition that `current` does not meet yet. With none, the node is verified.

    The kubelet was started with `config` `age` seconds ago, at the time `started` on the node's clock.
    """
    may_omit_status = (
        FirstVersion.STALE_STATUS_AFTER_RESTART <= machine.version < FirstVersion.STALE_STATUS_FIXED
        and age >= STATUS_UPDATE_TIMEOUT
    )
    # `lastHeartbeatTime` has a resolution of one second.
    if current.node.heartbeat < int(started) and not may_omit_status:
        yield "the new kubelet has posted no status"
    predicted = compute_allocatable(adopt_reported_storage(machine.capacity, current.node), config)
    yield from _check_node_status(before.node, current.node, predicted)
    if mismatch := find_kubepods_mismatch(current.metrics, machine.capacity, config):
        yield mismatch
    yield from _check_daemon_pods(before, current, age)


def _check_node_status(before: Node, current: Node, predicted_allocatable: Resources) -> Iterator[str]:
    if not current.ready:
        yield "the node is not Ready"
    for name, amount in predicted_allocatable.items():
        if (reported := current.allocatable.get(name, 0)) != amount:
            actual, expected = format_quantity(name, reported), format_quantity(name, amount)
            yield f"Allocatable {name} is {actual}, and {expected} was predicted"
    # Extended resources return only once their device plugins have registered with the new kubelet.
    for name, amount in before.allocatable.items():
        if "/" in name and (reported := current.allocatable.get(name, 0)) < amount:
            yield f"Allocatable {name} is {reported}, and was {amount} before the change"
    yield from (f"the node has {name}" for name in current.pressure if name not in before.pressure)


def _index_healthy_daemon_pods(pods: Sequence[Pod]) -> dict[str, Pod]:
    # Keyed by workload, not UID: a DaemonSet's pod may be replaced, and a mirror pod recreated.
    return {pod.workload: pod for pod in pods if (pod.is_daemon_set_pod or pod.mirror) and pod.is_healthy}


def _check_daemon_pods(before: NodeSnapshot, current: NodeSnapshot, age: float) -> Iterator[str]:
    healthy_pods, live_container_ids = _index_healthy_daemon_pods(current.pods), set(current.metrics["containers"])
    for workload, previous in _index_healthy_daemon_pods(before.pods).items():
        pod = healthy_pods.get(workload)
        # A pod's status is stale until the kubelet posts another, so check that each running container has a cgroup.
        if pod is None or (
            current.metrics["kubepods"]
            and any(container.running and container.id not in live_container_ids for container in pod.containers)
        ):
            yield f"pod {previous.key} is not running and Ready"
        elif pod.has_probe and age < PROBE_PERIOD_SECONDS:
            yield f"the new kubelet has yet to probe pod {pod.key}"
