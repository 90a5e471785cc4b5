import pytest

from plugins.plugin_utils._model.objects.pod import Pod
from plugins.plugin_utils._model.primitives.quantity import GI, MI
from plugins.plugin_utils._model.qos.classification import (
    ClassifiedPod,
    PodResources,
    compute_eviction_key,
    compute_oom_score_adj,
    explain_not_guaranteed,
)

CPU_AND_MEMORY = {"cpu": "500m", "memory": "1Gi"}


def build_container(name="app", requests=None, limits=None, **fields):
    return {"name": name, "resources": {"requests": requests, "limits": limits}, **fields}


def build_resources(*containers, init=(), version=(1, 34, 0), **spec):
    return PodResources.from_spec({"containers": list(containers), "initContainers": list(init), **spec}, version)


@pytest.mark.parametrize(
    ("pod", "qos"),
    [
        (build_resources(build_container()), "BestEffort"),
        (build_resources(build_container(requests={"cpu": 0}, limits={"nvidia.com/gpu": 1})), "BestEffort"),
        (build_resources(build_container(limits=CPU_AND_MEMORY)), "Guaranteed"),
        (
            build_resources(build_container(requests={"cpu": 0.5, "memory": "1024Mi"}, limits=CPU_AND_MEMORY)),
            "Guaranteed",
        ),
        (build_resources(build_container(requests={"cpu": "0"}, limits=CPU_AND_MEMORY)), "Burstable"),
        (build_resources(build_container(limits={"memory": "1Gi"})), "Burstable"),
        (build_resources(build_container(limits={"cpu": " 1", "memory": "1Gi "})), "Guaranteed"),
        (build_resources(build_container(limits=CPU_AND_MEMORY), init=[build_container("init")]), "Burstable"),
        (build_resources(build_container(), resources={"limits": CPU_AND_MEMORY}), "Guaranteed"),
        (build_resources(build_container(limits=CPU_AND_MEMORY), resources={}), "BestEffort"),
        (build_resources(build_container(requests={"cpu": "100m"}), resources={"limits": CPU_AND_MEMORY}), "Burstable"),
    ],
)
def test_the_qos_class_matches_the_kubelets_rules(pod, qos):
    assert pod.qos == qos
    assert bool(explain_not_guaranteed(pod)) == (qos != "Guaranteed")


@pytest.mark.parametrize(
    ("pod_level", "init_limits", "expected_1_36", "expected_1_37"),
    [
        ({}, CPU_AND_MEMORY, "BestEffort", "Guaranteed"),
        ({"requests": CPU_AND_MEMORY}, CPU_AND_MEMORY, "Burstable", "Guaranteed"),
        ({"requests": {"cpu": 2}}, CPU_AND_MEMORY, "Burstable", "Guaranteed"),
        ({"requests": CPU_AND_MEMORY}, {"cpu": "500m"}, "Burstable", "Burstable"),
        ({"limits": {"memory": "1Gi"}}, CPU_AND_MEMORY, "Burstable", "Guaranteed"),
        ({"limits": {"memory": "2Gi"}}, CPU_AND_MEMORY, "Burstable", "Burstable"),
        ({"limits": {"hugepages-2Mi": "2Mi"}}, CPU_AND_MEMORY, "Burstable", "Guaranteed"),
    ],
)
def test_pod_level_defaults_depend_on_the_version(pod_level, init_limits, expected_1_36, expected_1_37):
    container, init = build_container(limits=CPU_AND_MEMORY), [build_container("init", limits=init_limits)]
    assert [
        build_resources(container, init=init, resources=pod_level, version=(1, minor, 0)).qos for minor in (36, 37)
    ] == [expected_1_36, expected_1_37]


def test_a_default_pod_level_limit_is_the_greater_of_the_request_and_the_containers_total():
    container = build_container(requests={"cpu": "100m", "memory": "1Mi"}, limits=CPU_AND_MEMORY)
    pod = build_resources(container, container, resources={"requests": {"cpu": 3}}, version=(1, 37, 0)).pod
    assert (pod.requests, pod.limits) == ({"cpu": 3, "memory": 2 * MI}, {"cpu": 3, "memory": 2 * GI})


@pytest.mark.parametrize(
    ("pod_level", "qos"), [({}, "BestEffort"), ({}, "Guaranteed"), ({"requests": CPU_AND_MEMORY}, "Burstable")]
)
def test_a_stored_pod_keeps_the_class_from_the_api_server_that_created_it(pod_level, qos):
    spec = {"containers": [build_container("app", CPU_AND_MEMORY, CPU_AND_MEMORY)], "resources": pod_level}
    pod = ClassifiedPod.from_api({"metadata": {"name": "a"}, "spec": spec, "status": {"qosClass": qos}})
    assert pod.resources.qos == qos


def test_each_mismatched_container_has_one_reason():
    pod = build_resources(
        build_container("db", limits=CPU_AND_MEMORY),
        build_container("logs", {"cpu": "100m", "memory": "64Mi"}, {"cpu": 1}),
        init=[build_container("migrate"), build_container("proxy", limits={"cpu": 1}, restartPolicy="Always")],
    )
    assert explain_not_guaranteed(pod) == [
        "init container migrate has no requests or limits",
        "sidecar proxy has no memory request or limit",
        "container logs has a cpu request of 100m with a limit of 1 and no memory limit",
    ]


def compute_scores(pod, capacity=2026540 * 1024, version=(1, 34, 0)):
    return [compute_oom_score_adj(pod, container, pod.qos, capacity, version) for container in pod.containers]


def test_the_oom_score_depends_on_class_request_and_priority_class():
    burstable = build_resources(
        *(build_container(memory, {"memory": memory}) for memory in ("100Mi", "10Mi", "1", "2Gi"))
    )
    assert compute_scores(burstable) == [950, 995, 999, 3]
    assert compute_scores(burstable, capacity=None) == [None] * 4
    assert compute_scores(build_resources(build_container())) == [1000]
    assert compute_scores(build_resources(build_container(limits=CPU_AND_MEMORY))) == [-997]
    assert compute_scores(build_resources(build_container(), priorityClassName="system-node-critical")) == [-997]
    assert compute_scores(build_resources(build_container(), priorityClassName="system-cluster-critical")) == [1000]


def test_a_sidecar_scores_no_higher_than_the_smallest_container():
    pod = build_resources(
        build_container(requests={"memory": "100Mi"}),
        init=[build_container("i"), build_container("s", restartPolicy="Always")],
    )
    assert compute_scores(pod) == [999, 950, 950]
    assert compute_scores(pod, version=(1, 31, 0)) == [999, 999, 950]


def test_an_unclaimed_pod_level_request_is_divided_among_containers():
    pod = build_resources(
        build_container("a", {"memory": "1Gi"}), build_container("b"), resources={"requests": {"memory": "3Gi"}}
    )
    assert compute_scores(pod, capacity=10 * GI) == [800, 900]


def test_the_eviction_key_sorts_pods_in_the_kubelets_order():
    def build_pod_and_usage(name, request, usage, **fields):
        return Pod("default", name, milli_requests={"memory": request * MI * 1000}, **fields), usage and usage * MI

    pods = [
        build_pod_and_usage("unmeasured", 100, None, priority=9),
        build_pod_and_usage("far-over", 100, 400),
        build_pod_and_usage("over", 1000, 1100),
        build_pod_and_usage("important-and-over", 0, 900, priority=5),
        build_pod_and_usage("under", 100, 90),
        build_pod_and_usage("far-under", 900, 90),
        build_pod_and_usage("static", 0, 999, mirror=True),
        build_pod_and_usage("critical", 0, 999, priority=2_000_000_000),
    ]
    assert sorted(pods[1::2] + pods[::2], key=lambda pair: compute_eviction_key(*pair)) == pods


def build_live_pod(name, *containers, created="2026-01-01T00:00:00Z", node="w1", phase="Running", **metadata):
    metadata = {"name": name, "namespace": "shop", "creationTimestamp": created, **metadata}
    return ClassifiedPod.from_api(
        {"metadata": metadata, "spec": {"nodeName": node, "containers": list(containers)}, "status": {"phase": phase}}
    )


def test_a_classified_pod_stores_no_environment_or_arguments():
    assert "hunter2" not in repr(
        build_live_pod("a", build_container(env=[{"name": "PASSWORD", "value": "hunter2"}], args=["hunter2"]))
    )
