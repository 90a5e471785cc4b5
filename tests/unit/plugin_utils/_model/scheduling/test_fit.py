import random
from dataclasses import replace
from itertools import count

import pytest

from plugins.plugin_utils._model.objects.node import Node
from plugins.plugin_utils._model.objects.pod import OwnerReference, Pod
from plugins.plugin_utils._model.objects.selectors import NodeAffinity, Requirement, Selector, Taint
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.primitives.quantity import parse_resources
from plugins.plugin_utils._model.scheduling.fit import describe_overflow, simulate_fit

POD_NUMBERS = count()


def build_resources(cpu, memory="16Gi", **extra_resources):
    return parse_resources({"cpu": cpu, "memory": memory, "pods": 110, **extra_resources})


def build_node(name, resources=None, **fields):
    return Node(name, capacity=resources or build_resources(4), allocatable=resources or build_resources(4), **fields)


def build_pod(node_name, cpu="0", memory="0", *, app="web", kind="ReplicaSet", extra_resources=None, **fields):
    requests = parse_resources({"cpu": cpu, "memory": memory, **(extra_resources or {})})
    milli_requests = {name: int(amount * 1000) for name, amount in requests.items()}
    owner = kind and OwnerReference(kind, app, "")
    return Pod(
        "shop", f"{app}-{next(POD_NUMBERS)}", node=node_name, owner=owner, milli_requests=milli_requests, **fields
    )


def check_fit(nodes, pods, new_allocatable, drain_waves=None, *, allow_pending=False, volumes=None):
    snapshot = ClusterSnapshot({node.name: node for node in nodes}, tuple(pods), volumes=volumes or {})
    waves = [[name] for name in new_allocatable] if drain_waves is None else drain_waves
    return simulate_fit(snapshot, new_allocatable, waves, allow_pending=allow_pending).problems


def get_codes(problems):
    return [problem.code for problem in problems]


def build_affinity(key, operator, *values):
    return NodeAffinity(((Selector((Requirement(key, operator, values),)), Selector()),))


@pytest.mark.parametrize(("allow_pending", "severity"), [(False, "error"), (True, "warning")])
def test_pods_beyond_the_new_allocatable_are_reported_as_pending(allow_pending, severity):
    nodes = [build_node(name, build_resources(8, "32Gi")) for name in "ab"]
    pods = [build_pod(name, 1, "4Gi") for name in "ab" * 5]
    new_allocatable = {"a": build_resources("3800m", "13907644Ki"), "b": build_resources(4, "16004804Ki")}
    problem = check_fit(nodes, pods, new_allocatable, allow_pending=allow_pending)[0]
    assert (problem.code, problem.severity) == ("pods-pending", severity)
    assert problem.message.startswith("4 pods of ReplicaSet shop/web would stay Pending")
    assert sum(pod.name in problem.message for pod in pods) >= 4
    assert "kubelet_reservation_allow_pending" in problem.remedy


def test_pods_move_to_a_node_that_does_not_change():
    assert (
        check_fit([build_node("a"), build_node("b")], [build_pod("a", 2), build_pod("a", 2)], {"a": build_resources(1)})
        == []
    )


@pytest.mark.parametrize(
    "node_fields",
    [
        {"unschedulable": True},
        {"ready": False},
        {"taints": (Taint("gpu", "", "NoSchedule"),)},
        {"resources": build_resources(4, pods=0)},
    ],
)
def test_the_capacity_of_an_ineligible_node_is_not_counted(node_fields):
    assert get_codes(
        check_fit([build_node("a"), build_node("b", **node_fields)], [build_pod("a", 2)], {"a": build_resources(1)})
    ) == ["pods-pending"]


def test_a_node_left_down_by_an_interrupted_run_counts_as_schedulable():
    stopped_node = build_node("a", ready=False, unschedulable=True, has_own_cordon=True)
    stopped_node = replace(stopped_node, taints=(Taint("node.kubernetes.io/unreachable", "", "NoSchedule"),))
    assert get_codes(check_fit([stopped_node], [build_pod("a", 1)], {"a": build_resources(3)})) == ["pods-wait"]


def test_pods_cannot_return_to_a_node_with_a_foreign_cordon():
    (problem,) = check_fit([build_node("a", unschedulable=True)], [build_pod("a", 1)], {"a": build_resources(3)})
    assert (problem.severity, problem.host) == ("error", "a")
    assert "not cordoned" in problem.message


def test_volume_affinity_pins_a_pod_to_its_node():
    nodes = [build_node(name, labels={"host": name}) for name in "ab"]
    volumes, pods = {("shop", "data"): build_affinity("host", "In", "a")}, [build_pod("a", 2, claims=("data",))]
    assert get_codes(check_fit(nodes, pods, {"a": build_resources(1)}, volumes=volumes)) == ["pods-pending"]
    assert get_codes(check_fit(nodes, pods, {"a": build_resources(3)}, volumes=volumes)) == ["pods-wait"]


def test_extended_resources_constrain_the_fit():
    nodes = [build_node("a", build_resources(4, **{"example.com/gpu": 1})), build_node("b")]
    assert get_codes(
        check_fit(nodes, [build_pod("a", 2, extra_resources={"example.com/gpu": 1})], {"a": build_resources(1)})
    ) == ["pods-pending"]


@pytest.mark.parametrize("pod_fields", [{"kind": "DaemonSet"}, {"kind": "Node", "mirror": True}])
def test_daemon_pods_must_fit_even_with_allow_pending(pod_fields):
    (problem,) = check_fit(
        [build_node("a"), build_node("b")],
        [build_pod("a", "250m", **pod_fields)],
        {"a": build_resources("200m")},
        allow_pending=True,
    )
    assert (problem.code, problem.severity, problem.host) == ("daemons-do-not-fit", "error", "a")
    assert "at most 3750m of cpu" in problem.remedy


def test_pods_that_are_not_recreated_need_no_capacity():
    pods = [
        build_pod("a", 3, phase="Succeeded"),
        build_pod("a", 2, terminating=True),
        build_pod("a", 2, kind=None),
        build_pod("", 9),
    ]
    assert check_fit([build_node("a")], pods, {"a": build_resources(1)}) == []


def test_without_a_drain_pods_stay_unless_they_exceed_allocatable():
    assert check_fit([build_node("a")], [build_pod("a", 2)], {"a": build_resources(2)}, drain_waves=[]) == []
    assert get_codes(check_fit([build_node("a")], [build_pod("a", 2)], {"a": build_resources(1)}, drain_waves=[])) == [
        "pods-pending"
    ]


def test_a_wave_shares_the_free_capacity_and_releases_it():
    nodes, pods = [build_node(name) for name in "abc"], [build_pod("a", 3), build_pod("b", 3)]
    new_allocatable = {"a": build_resources(3), "b": build_resources(3)}
    assert check_fit(nodes, pods, new_allocatable, [["a"], ["b"]]) == []
    assert [(problem.code, problem.severity) for problem in check_fit(nodes, pods, new_allocatable, [["a", "b"]])] == [
        ("pods-wait", "warning")
    ]
    nodes.append(build_node("d", build_resources(3)))
    problems = check_fit(nodes, [*pods, build_pod("d", 3)], new_allocatable, [["a", "b"], ["d"]])
    assert [problem.host for problem in problems] == ["b"]


def test_pods_can_swap_nodes():
    pods = [build_pod("a", 3), build_pod("b", 2)]
    assert "pods-pending" not in get_codes(
        check_fit([build_node("a"), build_node("b")], pods, {"a": build_resources(2), "b": build_resources(3)})
    )


def test_fragmented_capacity_does_not_fit_a_pod():
    nodes = [build_node(name) for name in "abc"]
    assert "pods-pending" in get_codes(
        check_fit(nodes, [build_pod(name, 2) for name in "aabc"], dict.fromkeys("abc", build_resources(3)))
    )


def test_the_pod_with_the_lowest_priority_is_reported_as_pending():
    pods = [build_pod("a", 3, app="batch"), build_pod("a", 1, app="api", priority=1000)]
    assert "shop/batch" in check_fit([build_node("a")], pods, {"a": build_resources(3)})[0].message


def test_an_unmodelled_constraint_produces_a_note():
    (note,) = check_fit(
        [build_node("a"), build_node("b")],
        [build_pod("a", unmodelled_constraints=("host ports",))],
        {"a": build_resources(3)},
    )
    assert note.severity == "note"
    assert "host ports, used by ReplicaSet shop/web" in note.message


@pytest.mark.parametrize("seed", range(20))
def test_a_known_packing_with_a_ten_percent_margin_is_found(seed):
    """Each node's new Allocatable is 10% above what a generated packing needs. The pods start on random nodes."""
    rng, names = random.Random(seed), [f"n{index}" for index in range(12)]
    pods, new_allocatable = [], {}
    for name in names:
        sizes = [(rng.choice([100, 250, 500, 1000]), rng.choice([128, 512, 1024, 2048])) for _ in range(20)]
        pods += (build_pod(rng.choice(names), f"{cpu}m", f"{memory}Mi") for cpu, memory in sizes)
        cpu, memory = (sum(column) * 11 // 10 for column in zip(*sizes, strict=True))
        new_allocatable[name] = build_resources(f"{cpu}m", f"{memory}Mi")
    assert "pods-pending" not in get_codes(
        check_fit([build_node(name, build_resources(64, "1Ti")) for name in names], pods, new_allocatable)
    )


def test_describe_overflow_names_the_request_and_allocatable():
    pods = [build_pod("a", "2100m", "1Gi"), build_pod("a", 9, phase="Failed")]
    assert describe_overflow(pods, build_resources("2100m")) == ""
    assert (
        describe_overflow(pods, build_resources("1800m")) == "pods request 2100m of cpu and Allocatable would be 1800m"
    )
