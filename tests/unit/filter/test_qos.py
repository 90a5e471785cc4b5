import pytest
from ansible.errors import AnsibleFilterError

from plugins.filter.qos import describe_qos

SPEC = {"containers": [{"name": "app", "resources": {"limits": {"memory": "1Gi"}, "requests": {"cpu": 0.5}}}]}
POD = {"kind": "Pod", "metadata": {"name": "a"}, "spec": SPEC}
CRON_JOB = {
    "kind": "CronJob",
    "metadata": {"name": "b"},
    "spec": {"jobTemplate": {"spec": {"template": {"spec": SPEC}}}},
}
SERVICE = {"kind": "Service", "metadata": {"name": "c"}, "spec": {"ports": []}}


def test_one_manifest_returns_its_class_reasons_and_containers():
    result = describe_qos(POD, "10Gi")
    assert (result["qos_class"], result["reasons"]) == ("Burstable", ["container app has no cpu limit"])
    assert result["containers"] == [
        {
            "name": "app",
            "role": "container",
            "requests": {"cpu": "500m", "memory": "1Gi"},
            "limits": {"memory": "1Gi"},
            "oom_score_adj": 900,
        }
    ]


def test_a_cron_job_is_patched_in_its_job_template():
    assert describe_qos(CRON_JOB)["patch"].startswith("""kubectl patch cronjob/b --patch '{"spec":{"jobTemplate":""")


@pytest.mark.parametrize("wrap_manifests", [list, lambda items: {"kind": "List", "items": items}])
def test_a_list_returns_one_result_for_each_workload(wrap_manifests):
    assert [result["workload"] for result in describe_qos(wrap_manifests([POD, None, SERVICE, CRON_JOB]))] == [
        "Pod a",
        "CronJob b",
    ]


def build_manifest(api_version, kind, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}


@pytest.mark.parametrize(
    "manifest",
    [
        build_manifest("monitoring.coreos.com/v1", "Prometheus", SPEC | {"resources": {"requests": {"cpu": 1}}}),
        build_manifest(None, "Prometheus", SPEC),
        build_manifest("example.com/v1", "Deployment", {"template": {"spec": SPEC}}),
        build_manifest("postgresql.cnpg.io/v1", "Cluster", {"instances": 3}),
        build_manifest("argoproj.io/v1alpha1", "Rollout", {"workloadRef": {"name": "web"}}),
    ],
)
def test_a_custom_resource_without_a_known_pod_template_is_listed_as_skipped(manifest):
    ingress = build_manifest("networking.k8s.io/v1", "Ingress", {})
    skipped, pod = describe_qos([manifest, ingress, POD])
    assert skipped == describe_qos(manifest)
    assert (skipped["workload"], skipped["skipped"], skipped["qos_class"]) == (f"{manifest['kind']} x", True, None)
    assert skipped.keys() == pod.keys()
    assert not pod["skipped"]


@pytest.mark.parametrize(("api_version", "kind"), [("serving.knative.dev/v1", "Service"), ("apps/v1", "Deployment")])
def test_a_container_without_a_name_is_named_by_its_position(api_version, kind):
    container = {"resources": {"requests": {"cpu": 1, "memory": "1Gi"}}}
    result, pod = describe_qos(
        [build_manifest(api_version, kind, {"template": {"spec": {"containers": [container]}}}), POD]
    )
    assert (result["reasons"], result["patch"]) == (["container #1 has no cpu limit and no memory limit"], "")
    assert pod == describe_qos(POD)


def test_a_custom_kind_with_a_built_in_name_gets_no_patch():
    result = describe_qos(build_manifest("apps.kruise.io/v1beta1", "StatefulSet", {"template": {"spec": SPEC}}))
    assert (result["qos_class"], result["patch"]) == ("Burstable", "")


@pytest.mark.parametrize("spec", [SPEC, {"template": {"spec": SPEC}}])
def test_a_manifest_without_a_kind_is_classified(spec):
    assert describe_qos({"spec": spec})["qos_class"] == "Burstable"


@pytest.mark.parametrize(
    ("version", "expected"), [("1.33", "Burstable"), ("v1.36.4+k3s1", "BestEffort"), ("1.37", "Burstable")]
)
def test_kubernetes_version_selects_the_rules(version, expected):
    assert describe_qos(POD | {"spec": SPEC | {"resources": {}}}, kubernetes_version=version)["qos_class"] == expected


def build_pod(container):
    return POD | {"spec": {"containers": [container]}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kind: Pod"], "from_yaml_all"),
        ([SERVICE], "This Service has no containers"),
        ([POD, "lots"], "'lots' is not a quantity"),
        ([POD, 0], "memory_capacity is 0"),
        ([build_pod({"name": "x", "resources": {"limits": {"memory": "1GB"}}})], "Pod a: '1GB' is not a quantity"),
        ([build_pod({"name": "x", "resources": {"limits": {"cpu": -1}}})], "Pod a: x has a negative"),
        ([build_pod({"name": "x", "resources": {"limits": [{"cpu": 1}]}})], "Pod a: containers must be"),
        ([build_pod("x")], "Pod a: containers must be"),
        ([POD, None, "latest"], "'latest' is not a Kubernetes version"),
        ([POD, None, 1.30], "kubernetes_version is the number 1.3. Quote it"),
    ],
)
def test_malformed_input_raises_an_error_that_names_the_cause(arguments, message):
    with pytest.raises(AnsibleFilterError, match=message):
        describe_qos(*arguments)
