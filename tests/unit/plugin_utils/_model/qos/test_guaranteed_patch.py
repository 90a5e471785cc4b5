import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils._model.host.machine import ResourceUsage
from plugins.plugin_utils._model.primitives.quantity import MI
from plugins.plugin_utils._model.qos.classification import (
    ClassifiedPod,
    PodResources,
)
from plugins.plugin_utils._model.qos.guaranteed_patch import build_advice, build_workload_advice

CPU_AND_MEMORY = {"cpu": "500m", "memory": "1Gi"}


def build_container(name="app", requests=None, limits=None, **fields):
    return {"name": name, "resources": {"requests": requests, "limits": limits}, **fields}


def build_resources(*containers, init=(), **spec):
    return PodResources.from_spec({"containers": list(containers), "initContainers": list(init), **spec})


def parse_patch(advice):
    return json.loads(shlex.split(advice.patch)[-1])


def test_an_init_container_gets_the_values_of_the_largest_container():
    advice = build_advice(
        "StatefulSet shop/db",
        build_resources(build_container("db", limits=CPU_AND_MEMORY), init=[build_container("migrate")]),
        {},
    )
    assert shlex.split(advice.patch)[:4] == ["kubectl", "patch", "statefulset/db", "--namespace=shop"]
    init = {"name": "migrate", "resources": {"requests": CPU_AND_MEMORY, "limits": CPU_AND_MEMORY}}
    assert parse_patch(advice) == {"spec": {"template": {"spec": {"initContainers": [init]}}}}
    assert advice.remedy.endswith(f"restarts the pods:\n{advice.patch}")


def test_a_missing_limit_is_estimated_from_usage():
    pod = build_resources(build_container(requests={"cpu": 2, "memory": "10Mi"}))
    advice = build_advice("Deployment a/b", pod, {"app": ResourceUsage(200 * MI, 0.3)})
    (patched,) = parse_patch(advice)["spec"]["template"]["spec"]["containers"]
    assert patched["resources"]["limits"] == {"cpu": "2", "memory": "320Mi"}


def test_no_patch_is_built_without_requests_or_usage():
    advice = build_advice("Deployment a/b", build_resources(build_container()), {})
    assert (advice.patch, advice.remedy) == ("", "Give app equal requests and limits for cpu and memory.")


@pytest.mark.parametrize("workload", ["Pod a/b", "Job a/b", "StaticPod a/b", "Cluster a/b"])
def test_an_unpatchable_workload_gets_the_values_in_its_remedy(workload):
    advice = build_advice(workload, build_resources(build_container(requests=CPU_AND_MEMORY)), {})
    assert not advice.patch
    assert "app: cpu 500m, memory 1Gi" in advice.remedy


def test_names_are_shell_quoted_in_the_command():
    name = "x'; touch $(y) #"
    advice = build_advice(f"Deployment {name}/{name}", build_resources(build_container(name, CPU_AND_MEMORY)), {})
    assert shlex.split(advice.patch)[2:4] == [f"deployment/{name}", f"--namespace={name}"]
    assert parse_patch(advice)["spec"]["template"]["spec"]["containers"][0]["name"] == name


AMOUNTS = st.fixed_dictionaries({}, optional={"cpu": st.integers(0, 3), "memory": st.sampled_from(["0", "1M", "1Gi"])})


@given(st.lists(st.tuples(AMOUNTS, AMOUNTS), min_size=1, max_size=4))
def test_a_patch_makes_the_pod_guaranteed_and_lowers_no_limit(rows):
    first, *init = (build_container(f"c{index}", *row) for index, row in enumerate(rows))
    before = build_resources(first, init=init)
    advice = build_advice("DaemonSet a/b", before, {"c0": ResourceUsage(5 * MI, 0.01)})
    spec = parse_patch(advice)["spec"]["template"]["spec"] if advice.patch else {}
    patched = {container["name"]: container for containers in spec.values() for container in containers}
    after = build_resources(
        patched.get("c0", first), init=[patched.get(container["name"], container) for container in init]
    )
    assert after.qos == "Guaranteed"
    for old, new in zip(before.containers, after.containers, strict=True):
        assert all(new.limits[name] == limit for name, limit in old.limits.items())


def build_live_pod(name, *containers, created="2026-01-01T00:00:00Z", node="w1", phase="Running", **metadata):
    metadata = {"name": name, "namespace": "shop", "creationTimestamp": created, **metadata}
    return ClassifiedPod.from_api(
        {"metadata": metadata, "spec": {"nodeName": node, "containers": list(containers)}, "status": {"phase": phase}}
    )


def build_revision_fields(number):
    owner = {"kind": "ReplicaSet", "name": f"web-{number}", "controller": True}
    return {"ownerReferences": [owner], "labels": {"pod-template-hash": number}, "created": f"202{number}"}


def test_a_workload_is_classified_once_by_its_newest_pod():
    mirror = {"annotations": {"kubernetes.io/config.mirror": "x"}}
    pods = [
        build_live_pod("web-2-a", build_container(limits=CPU_AND_MEMORY), **build_revision_fields("2")),
        build_live_pod("web-1-a", build_container(), **build_revision_fields("1")),
        build_live_pod("done", build_container(), phase="Succeeded"),
        build_live_pod("proxy-w1", build_container(), **mirror),
        build_live_pod("proxy-w2", build_container(), node="w2", **mirror),
    ]
    assert [advice.workload for advice in build_workload_advice(pods, {})] == ["StaticPod shop/proxy"]


def build_daemon_advice(namespace, name, priority=0, labels=None, api_version="apps/v1"):
    owner = {"apiVersion": api_version, "kind": "DaemonSet", "name": name, "controller": True}
    metadata = {"name": f"{name}-x7k2p", "namespace": namespace, "labels": labels, "ownerReferences": [owner]}
    spec = {"priority": priority, "containers": [build_container(requests=CPU_AND_MEMORY)]}
    (advice,) = build_workload_advice([ClassifiedPod.from_api({"metadata": metadata, "spec": spec})], {})
    return advice


@pytest.mark.parametrize(
    "arguments",
    [
        ("kube-system", "coredns"),
        ("kube-system", "kube-proxy"),
        ("kube-system", "rke2-ingress-nginx-controller"),
        ("kube-system", "csi-node", 2_000_001_000),
        ("calico-system", "calico-typha"),
        ("logging", "fluentd", 0, {"addonmanager.kubernetes.io/mode": "Reconcile"}),
    ],
)
def test_an_add_on_gets_reasons_but_no_patch_or_values(arguments):
    advice = build_daemon_advice(*arguments)
    assert (advice.patch, advice.reasons) == ("", ("container app has no cpu limit and no memory limit",))
    assert "its installer would overwrite a patch" in advice.remedy
    assert "500m" not in advice.remedy


@pytest.mark.parametrize(
    "arguments",
    [
        ("shop", "coredns"),
        ("shop", "agent", 2_000_001_000),
        ("kube-system", "backup-agent"),
        ("logging", "fluentd", 0, {"addonmanager.kubernetes.io/mode": "EnsureExists"}),
    ],
)
def test_a_workload_that_only_resembles_an_add_on_gets_a_patch(arguments):
    assert build_daemon_advice(*arguments).patch


def test_a_pod_of_a_custom_kind_with_a_built_in_name_gets_no_patch():
    assert not build_daemon_advice("shop", "agent", api_version="apps.kruise.io/v1alpha1").patch


def test_an_injected_container_is_omitted_from_the_patch():
    pod = build_live_pod(
        "web-1-a",
        build_container(requests=CPU_AND_MEMORY),
        build_container("istio-proxy", CPU_AND_MEMORY),
        **build_revision_fields("1"),
    )
    (advice,) = build_workload_advice([pod], {})
    assert "istio-proxy" not in advice.patch
    assert "istio-proxy equal requests and limits in the settings of the injector" in advice.remedy
