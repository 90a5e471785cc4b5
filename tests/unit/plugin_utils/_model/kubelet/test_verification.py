"""Each condition that verification waits for, and each regression that it detects."""

from dataclasses import replace
from fractions import Fraction

import pytest

from plugins.plugin_utils._model.host.machine import Machine
from plugins.plugin_utils._model.kubelet.verification import NodeSnapshot, find_regression, find_unmet_conditions
from plugins.plugin_utils._model.objects.node import Node
from plugins.plugin_utils._model.objects.pod import ContainerStatus, OwnerReference, Pod
from plugins.plugin_utils._model.primitives.quantity import GI, parse_resources

MACHINE = Machine(parse_resources({"cpu": 2, "memory": "8Gi"}), (1, 34, 3))
CONFIG = {"kubeReserved": {"memory": "1Gi"}, "evictionHard": {"memory.available": "1Gi"}}
NODE = Node("w1", heartbeat=100, allocatable=parse_resources({"cpu": 2, "memory": "6Gi", "example.com/gpu": 2}))
CONTAINER = ContainerStatus("app", "c1", running=True)
DAEMON_POD = Pod("ops", "agent-a", "1", owner=OwnerReference("DaemonSet", "agent", "d"), containers=(CONTAINER,))
MIRROR_POD = Pod("kube-system", "etcd-w1", "2", mirror=True, containers=(CONTAINER,))
APPLICATION_POD = Pod("shop", "web-a", "3", owner=OwnerReference("ReplicaSet", "web", "r"), containers=(CONTAINER,))
OOM_KILLED_POD = replace(DAEMON_POD, containers=(replace(CONTAINER, oom_killed=True),))
EVICTED_POD = replace(DAEMON_POD, phase="Failed", reason="Evicted", message="low")
METRICS = {"kubepods": "/kubepods", "page": 4096, "limit": 7 * GI, "cpu_shares": 2048, "oom": 0, "containers": ["c1"]}
HEALTHY = NodeSnapshot(NODE, [DAEMON_POD], METRICS)
START_TIME = 100.4
"""Within the second of NODE's heartbeat."""
DAEMON_POD_NOT_READY = "pod ops/agent-a is not running and Ready"


def replace_node(**fields):
    return replace(HEALTHY, node=replace(NODE, **fields))


def replace_allocatable(amounts):
    """Return HEALTHY with `amounts` in its Allocatable. None removes a resource."""
    merged = {name: amount for name, amount in (NODE.allocatable | amounts).items() if amount is not None}
    return replace_node(allocatable={name: Fraction(amount) for name, amount in merged.items()})


def replace_pods(*pods):
    return replace(HEALTHY, pods=pods)


def replace_metrics(**fields):
    return replace(HEALTHY, metrics=METRICS | fields)


def list_unmet_conditions(current, *, before=HEALTHY, machine=MACHINE, config=CONFIG, age=3):
    return list(find_unmet_conditions(before, current, machine, config, START_TIME, age))


def test_healthy_node_meets_all_conditions():
    assert list_unmet_conditions(HEALTHY) == []


@pytest.mark.parametrize(
    ("current", "expected_message"),
    [
        (replace_node(heartbeat=99), "the new kubelet has posted no status"),
        (replace_node(ready=False), "the node is not Ready"),
        (replace_allocatable({"memory": 6 * GI + 1}), "memory is 6442450945, and 6Gi was predicted"),
        (replace_allocatable({"memory": 5 * GI}), "memory is 5Gi, and 6Gi was predicted"),
        (replace_allocatable({"cpu": None}), "cpu is 0, and 2 was predicted"),
        (replace_allocatable({"example.com/gpu": 0}), "example.com/gpu is 0, and was 2 before"),
        (replace_allocatable({"example.com/gpu": 1}), "example.com/gpu is 1, and was 2 before"),
        (replace_allocatable({"example.com/gpu": None}), "example.com/gpu is 0, and was 2 before"),
        (replace_node(pressure=("DiskPressure",)), "the node has DiskPressure"),
        (replace_metrics(kubepods=""), "there is no kubepods cgroup"),
        (replace_metrics(limit=8 * GI), f"a memory limit of {8 * GI} where"),
        (replace_metrics(limit=None), "a memory limit of max where"),
        (replace_metrics(cpu_shares=1024), "1024 CPU shares where the config implies 2048"),
        (replace_metrics(cpu_weight=100), "a CPU weight of 100 where the config implies 79"),
        (replace_metrics(containers=[]), DAEMON_POD_NOT_READY),
        (replace_pods(), DAEMON_POD_NOT_READY),
        (replace_pods(replace(DAEMON_POD, ready=False)), DAEMON_POD_NOT_READY),
        (replace_pods(replace(DAEMON_POD, terminating=True)), DAEMON_POD_NOT_READY),
        (replace_pods(replace(DAEMON_POD, has_probe=True)), "has yet to probe pod ops/agent-a"),
    ],
)
def test_each_unmet_condition_is_reported_alone(current, expected_message):
    (message,) = list_unmet_conditions(current)
    assert expected_message in message


def test_all_unmet_conditions_are_reported_together():
    current = replace(replace_node(heartbeat=99, ready=False, pressure=("MemoryPressure", "PIDPressure")), pods=())
    assert list_unmet_conditions(current) == [
        "the new kubelet has posted no status",
        "the node is not Ready",
        "the node has MemoryPressure",
        "the node has PIDPressure",
        DAEMON_POD_NOT_READY,
    ]


@pytest.mark.parametrize(
    ("patch_version", "age", "is_required"),
    [(2, 3, True), (0, 15, False), (1, 15, False), (2, 15, False), (3, 15, True)],
)
def test_status_update_is_optional_only_for_early_1_32_after_timeout(patch_version, age, is_required):
    machine = replace(MACHINE, version=(1, 32, patch_version))
    assert bool(list_unmet_conditions(replace_node(heartbeat=99), machine=machine, age=age)) == is_required


def test_lower_allocatable_is_accepted_if_predicted():
    assert list_unmet_conditions(HEALTHY, before=replace_allocatable({"memory": 8 * GI})) == []


def test_extended_resource_may_increase():
    assert list_unmet_conditions(replace_allocatable({"example.com/gpu": 3})) == []


def test_existing_pressure_condition_is_ignored():
    under_pressure = replace_node(pressure=("DiskPressure",))
    assert list_unmet_conditions(under_pressure, before=under_pressure) == []


@pytest.mark.parametrize("weight", [79, 174], ids=["linear", "quadratic"])
def test_either_cpu_weight_conversion_is_accepted(weight):
    assert list_unmet_conditions(replace_metrics(cpu_weight=weight)) == []


def test_cgroups_are_not_checked_without_qos_cgroups():
    current = replace_metrics(kubepods="", containers=[])
    assert list_unmet_conditions(current, config=CONFIG | {"cgroupsPerQOS": False}) == []


def test_daemon_set_pod_may_be_replaced():
    assert list_unmet_conditions(replace_pods(replace(DAEMON_POD, name="agent-b", uid="2"))) == []


def test_mirror_pod_must_return_but_may_be_recreated():
    before = replace_pods(MIRROR_POD)
    assert list_unmet_conditions(replace_pods(), before=before) == ["pod kube-system/etcd-w1 is not running and Ready"]
    assert list_unmet_conditions(replace_pods(replace(MIRROR_POD, uid="9")), before=before) == []


@pytest.mark.parametrize(
    "pod",
    [APPLICATION_POD, replace(DAEMON_POD, ready=False), replace(DAEMON_POD, terminating=True)],
    ids=["not-a-daemon", "not-ready", "terminating"],
)
def test_only_previously_healthy_daemon_pods_must_return(pod):
    assert list_unmet_conditions(replace_pods(), before=replace_pods(pod)) == []


def test_completed_init_container_needs_no_cgroup():
    pod = replace(DAEMON_POD, containers=(ContainerStatus("init", "c0"), CONTAINER))
    assert list_unmet_conditions(replace_pods(pod)) == []


@pytest.mark.parametrize(("age", "is_pending"), [(9.9, True), (10, False)])
def test_pod_with_probe_is_pending_for_one_probe_period(age, is_pending):
    current = replace_pods(replace(DAEMON_POD, has_probe=True))
    assert bool(list_unmet_conditions(current, age=age)) == is_pending


@pytest.mark.parametrize(
    ("before", "current", "expected_message"),
    [
        pytest.param(
            HEALTHY,
            replace_pods(replace(DAEMON_POD, phase="Failed", reason="OutOfcpu", message="no")),
            "pod ops/agent-a ended with OutOfcpu: no",
            id="rejected-at-admission",
        ),
        pytest.param(
            replace_pods(APPLICATION_POD),
            replace_pods(DAEMON_POD, replace(APPLICATION_POD, phase="Failed", reason="Evicted", message="low")),
            "pod shop/web-a ended with Evicted: low",
            id="evicted-and-listed-after-a-new-pod",
        ),
        pytest.param(
            HEALTHY, replace_pods(OOM_KILLED_POD), "container app of pod ops/agent-a was OOM-killed", id="oom-killed"
        ),
        pytest.param(
            replace_pods(OOM_KILLED_POD),
            replace_pods(
                replace(DAEMON_POD, containers=(*OOM_KILLED_POD.containers, ContainerStatus("log", oom_killed=True)))
            ),
            "container log of pod ops/agent-a was OOM-killed",
            id="second-container-oom-killed",
        ),
        pytest.param(
            HEALTHY,
            replace_metrics(oom=1),
            "the kubepods cgroup had an OOM event at the new memory limit",
            id="kubepods-oom",
        ),
    ],
)
def test_each_regression_is_detected(before, current, expected_message):
    assert find_regression(before, current) == expected_message


def test_evicted_pod_that_exits_with_zero_is_a_regression():
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "message": "low"}
    metadata = {"name": DAEMON_POD.name, "namespace": DAEMON_POD.namespace, "uid": DAEMON_POD.uid}
    pod = Pod.from_api({"metadata": metadata, "status": {"phase": "Succeeded", "conditions": [condition]}})
    assert find_regression(HEALTHY, replace_pods(pod)) == "pod ops/agent-a ended with Evicted: low"


@pytest.mark.parametrize(
    ("before_pod", "current_pod"),
    [
        pytest.param(DAEMON_POD, DAEMON_POD, id="unchanged"),
        pytest.param(OOM_KILLED_POD, OOM_KILLED_POD, id="already-oom-killed"),
        pytest.param(EVICTED_POD, EVICTED_POD, id="already-evicted"),
        pytest.param(replace(DAEMON_POD, phase="Succeeded"), EVICTED_POD, id="already-finished"),
        pytest.param(replace(DAEMON_POD, terminating=True), EVICTED_POD, id="already-terminating"),
        pytest.param(replace(DAEMON_POD, reason="NodeLost"), replace(DAEMON_POD, reason="NodeLost"), id="same-reason"),
        pytest.param(DAEMON_POD, replace(DAEMON_POD, phase="Failed"), id="failed-by-itself"),
        pytest.param(DAEMON_POD, replace(DAEMON_POD, phase="Failed", reason="DeadlineExceeded"), id="deadline"),
    ],
)
def test_pod_state_unrelated_to_the_change_is_no_regression(before_pod, current_pod):
    assert find_regression(replace_pods(before_pod), replace_pods(current_pod)) == ""


def test_rejection_of_a_pod_that_was_bound_after_the_snapshot_is_a_regression():
    late_pod = Pod("default", "late", "9", phase="Failed", reason="OutOfcpu", message="no CPU")
    assert find_regression(HEALTHY, replace_pods(late_pod)) == "pod default/late ended with OutOfcpu: no CPU"


def test_deleted_pod_is_no_regression():
    assert find_regression(HEALTHY, replace_pods()) == ""


@pytest.mark.parametrize("oom_count", [3, 0], ids=["unchanged", "reset"])
def test_earlier_kubepods_ooms_are_no_regression(oom_count):
    assert find_regression(replace_metrics(oom=3), replace_metrics(oom=oom_count)) == ""
