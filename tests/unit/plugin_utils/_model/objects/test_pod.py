import pickle
from fractions import Fraction

import pytest

from plugins.plugin_utils._model.objects.node import Node
from plugins.plugin_utils._model.objects.pod import Pod
from plugins.plugin_utils._model.objects.selectors import NodeAffinity, Taint, Toleration

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def build_container(name="main", restart_policy=None, **requests):
    return {"name": name, "resources": {"requests": requests}} | (
        {"restartPolicy": restart_policy} if restart_policy else {}
    )


def build_pod(spec=None, status=None, **metadata):
    return Pod.from_api({"metadata": {"namespace": "shop", "name": "p", **metadata}, "spec": spec, "status": status})


def build_resize_statuses(allocated, actual):
    return [{"name": "main", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": actual}}}]


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
SIDECAR = build_container("side", "Always", cpu="300m")


@pytest.mark.parametrize(
    ("spec", "status", "millicores"),
    [
        ({"containers": [build_container(cpu="1"), build_container("b", cpu="250m")]}, {}, 1250),
        ({"containers": [build_container(cpu="1")], "initContainers": [build_container("i", cpu="2")]}, {}, 2000),
        ({"containers": [build_container(cpu="1")], "initContainers": [SIDECAR]}, {}, 1300),
        (
            {"containers": [build_container(cpu="1")], "initContainers": [SIDECAR, build_container("i", cpu="2")]},
            {},
            2300,
        ),
        (
            {"containers": [build_container(cpu="1")], "initContainers": [build_container("i", cpu="2"), SIDECAR]},
            {},
            2000,
        ),
        ({"containers": [build_container(cpu="1")], "overhead": {"cpu": "100m"}}, {}, 1100),
        (
            {
                "containers": [build_container(cpu="1")],
                "resources": {"requests": {"cpu": "3"}},
                "overhead": {"cpu": "1"},
            },
            {},
            4000,
        ),
        ({"containers": [build_container(cpu="1")]}, {"containerStatuses": build_resize_statuses("1", "2")}, 2000),
        ({"containers": [build_container(cpu="9")]}, {"containerStatuses": build_resize_statuses("1", "1")}, 9000),
        (
            {"containers": [build_container(cpu="9")]},
            {"containerStatuses": build_resize_statuses("1", "1"), "conditions": INFEASIBLE},
            1000,
        ),
    ],
)
def test_requests_match_the_schedulers_calculation(spec, status, millicores):
    pod = build_pod(spec, status)
    assert pod.milli_requests == {"cpu": millicores}
    assert pod.requests == {"cpu": Fraction(millicores, 1000)}


def test_pod_level_requests_override_only_the_resources_that_they_name():
    spec = {"containers": [build_container(memory="1Ki", **{"a.io/gpu": "2"})], "resources": {"requests": {"cpu": "1"}}}
    assert build_pod(spec).requests == {"cpu": 1, "memory": 1024, "a.io/gpu": 2}


def test_a_pod_stores_no_secret_and_interns_equal_fields():
    def build_pod_with_secrets():
        spec = {
            "containers": [build_container(cpu="1") | {"env": [{"name": "A", "value": "hunter2"}], "args": ["hunter2"]}]
        }
        return build_pod(spec, labels={"app": "web"}, annotations={"last-applied": "hunter2"})

    first, second = build_pod_with_secrets(), build_pod_with_secrets()
    assert b"hunter2" not in pickle.dumps(first)
    assert first.labels is second.labels
    assert first.milli_requests is second.milli_requests
    assert pickle.loads(pickle.dumps(first)) == first


@pytest.mark.parametrize(
    ("owner", "workload", "is_daemon_set_pod"),
    [
        ({"kind": "ReplicaSet", "name": "web-5d9"}, "Deployment shop/web", False),
        ({"kind": "ReplicaSet", "name": "web"}, "ReplicaSet shop/web", False),
        ({"kind": "DaemonSet", "name": "a", "apiVersion": "apps/v1"}, "DaemonSet shop/a", True),
        ({"kind": "DaemonSet", "name": "a", "apiVersion": "apps.kruise.io/v1alpha1"}, "DaemonSet shop/a", False),
        ({"kind": "DaemonSet", "name": "a", "controller": False}, "Pod shop/p", False),
    ],
)
def test_the_workload_is_derived_from_the_controller(owner, workload, is_daemon_set_pod):
    pod = build_pod(labels={"pod-template-hash": "5d9"}, ownerReferences=[{"controller": True} | owner])
    assert (pod.workload, pod.is_daemon_set_pod) == (workload, is_daemon_set_pod)


def test_container_statuses_claims_and_constraints_are_parsed():
    spec = {
        "containers": [{"name": "main", "ports": [{"hostPort": 80}], "startupProbe": {}}],
        "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "b", "ephemeral": {}}],
        "affinity": {"podAntiAffinity": {REQUIRED: [{}]}, "podAffinity": {"preferred": [{}]}},
        "topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}],
    }
    status = {"name": "main", "containerID": "cri-o://abc", "state": {"running": {}}}
    pod = build_pod(spec, {"containerStatuses": [status | {"lastState": {"terminated": {"reason": "OOMKilled"}}}]})
    assert (pod.claims, pod.unmodelled_constraints, pod.has_probe) == (
        ("data", "p-b"),
        ("pod anti-affinity", "host ports"),
        True,
    )
    assert [(container.id, container.running, container.oom_killed) for container in pod.containers] == [
        ("abc", True, True)
    ]


def test_can_run_on_checks_selector_affinity_and_taints():
    node = Node(
        "w1", labels={"disk": "ssd"}, taints=(Taint("gpu", "a", "NoSchedule"), Taint("x", "", "PreferNoSchedule"))
    )
    tolerations = (Toleration("gpu", "Exists"),)
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["w1"]}]}

    def can_run(terms=None, **fields):
        affinity = terms and NodeAffinity.from_api({"nodeSelectorTerms": terms})
        return Pod("a", "b", affinity=affinity, **{"tolerations": tolerations, **fields}).can_run_on(node)

    assert can_run(node_selector={"disk": "ssd"})
    assert can_run([{}, by_name])
    assert not can_run([{}])
    assert not can_run(node_selector={"disk": "hdd"})
    assert not can_run(tolerations=(Toleration("gpu", "Equal", "b"),))
    assert not can_run(tolerations=(Toleration("gpu", "Exists", effect="NoExecute"),))
