from dataclasses import replace

import pytest

from plugins.plugin_utils._model.objects.node import Node
from plugins.plugin_utils._model.objects.pod import OwnerReference, Pod
from plugins.plugin_utils._model.objects.selectors import NodeAffinity, Selector, parse_selector
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.primitives.quantity import parse_resources
from plugins.plugin_utils._model.scheduling.downtime import (
    find_confining_node_sets,
    find_downtime_problems,
    get_announced_workloads,
)
from plugins.plugin_utils._model.scheduling.fit import simulate_fit

RESOURCES = parse_resources({"cpu": 4, "pods": 110})
NODES = {
    name: Node(name, labels={"host": name, "pool": pool}, capacity=RESOURCES, allocatable=RESOURCES)
    for name, pool in (("a", "small"), ("b", "small"), ("c", "other"))
}
SEQUENTIAL_WAVES = (["a"], ["b"], ["c"])


def build_replicas(node_names, app="web", kind="StatefulSet", **fields):
    owner = OwnerReference(kind, app, app)
    return [Pod("shop", f"{app}-{index}", node=name, owner=owner, **fields) for index, name in enumerate(node_names)]


def find_problems(pods, waves=SEQUENTIAL_WAVES, allocatable=RESOURCES):
    snapshot, drained = ClusterSnapshot(NODES, tuple(pods)), [name for wave in waves for name in wave]
    fit = simulate_fit(snapshot, dict.fromkeys(drained, allocatable), waves, allow_pending=True)
    return find_downtime_problems(snapshot, drained, fit)


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        (build_replicas("a"), "has one replica, so the drain of a"),
        (build_replicas("a", ready=False), "has one replica"),
        ([*build_replicas("a"), *build_replicas("bb", terminating=True)[1:]], "has one replica"),
        (build_replicas("aa", node_selector={"host": "a"}), "is pinned"),
        (build_replicas("a") + build_replicas("bb", ready=False)[1:], "has 1 ready pod of 2 pods"),
        (build_replicas("aa", node_selector={"host": "a"}) + build_replicas([""] * 3, ready=False)[2:], "is pinned"),
    ],
)
def test_unavoidable_downtime_is_announced(pods, expected):
    [problem] = problems = find_problems(pods)
    assert (problem.code, problem.severity) == ("workload-downtime", "warning")
    assert problem.message.startswith(f"StatefulSet shop/web {expected}")
    assert get_announced_workloads(problems) == {"StatefulSet shop/web"}


@pytest.mark.parametrize(
    "pods",
    [
        build_replicas("aa"),
        build_replicas("ab", node_selector={"pool": "small"}),
        build_replicas("ab", ready=False),
        build_replicas("a", kind="Job"),
        build_replicas("a", kind="DaemonSet"),
        build_replicas("a", kind="Node", mirror=True),
        build_replicas("a", kind="Workflow", restarts_always=False),
    ],
)
def test_no_downtime_is_announced_if_a_pod_can_stay_ready_or_none_is_replaced(pods):
    assert find_problems(pods) == []


def test_a_replica_on_a_node_that_is_not_drained_has_no_downtime():
    assert find_problems(build_replicas("a"), [["b"]]) == []


def test_replicas_that_fit_on_no_other_node_have_downtime():
    replicas = build_replicas("aa", milli_requests={"cpu": 2000})
    fillers = build_replicas("bc", "filler", "DaemonSet", milli_requests={"cpu": 3000})
    assert get_announced_workloads(find_problems(replicas + fillers)) == {"StatefulSet shop/web"}
    assert find_problems(replicas + fillers[:1]) == []


def test_replicas_that_will_all_stay_pending_have_downtime():
    replicas = build_replicas("ab", milli_requests={"cpu": 2000})
    assert len(find_problems(replicas, allocatable=parse_resources({"cpu": 1}))) == 1


def test_the_replica_sets_of_a_deployment_are_one_workload():
    pods = [
        replace(build_replicas("a", f"web-{revision}", "ReplicaSet")[0], labels={"pod-template-hash": revision})
        for revision in ("old", "new")
    ]
    assert find_problems(pods) == []
    assert get_announced_workloads(find_problems(pods[:1])) == {"Deployment shop/web"}


def test_the_nodes_that_confine_a_replicated_workload_are_found():
    def find_sets(pods, max_size=2, volumes=None):
        snapshot = ClusterSnapshot(NODES, tuple(pods), volumes=volumes or {})
        return [sorted(names) for names in find_confining_node_sets(snapshot, {"a", "b", "c"}, max_size)]

    volumes = {("shop", name): NodeAffinity(((parse_selector(f"host={name}"), Selector()),)) for name in "ac"}
    local_replicas = [replace(pod, claims=(pod.node,)) for pod in build_replicas("ac")]
    assert find_sets(local_replicas, volumes=volumes) == [["a", "c"]]
    assert find_sets(build_replicas("aa", node_selector={"pool": "small"})) == [["a", "b"]]
    assert find_sets(build_replicas("ab")) == []
    assert find_sets(build_replicas("ab"), max_size=3) == [["a", "b", "c"]]
    assert find_sets(build_replicas("a", node_selector={"pool": "small"})) == []
    assert find_sets(build_replicas("aa", node_selector={"host": "a"})) == []
