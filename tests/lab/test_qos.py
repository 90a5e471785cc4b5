"""QoS classification, compared with that of the API server and the kubelet."""

import json
import random
import shlex
from collections import Counter

from plugins.plugin_utils._model.qos.facts import describe_manifests

# Each row has equivalent notations of one quantity. The rows are in ascending order.
AMOUNTS = {
    "cpu": [(0, "0", "0m"), ("1m", "0.0004", "100u"), ("500m", 0.5, "0.5"), (1, "1", "1000m", "1e0")],
    "memory": [(0, "0"), ("100M", "1e8", 100_000_000), ("100Mi", "102400Ki", 104857600), ("1Gi", "1024Mi")],
}


def generate_resources(rng, equal_probability):
    """Return random `resources` for a container.

    `equal_probability` is the probability that a resource's request equals its limit. At 0, most resources are omitted.
    """
    resources = {"requests": {}, "limits": {}}
    for name, rows in AMOUNTS.items():
        low, high = sorted(rng.choices(range(len(rows)), k=2))
        if rng.random() < equal_probability:
            low = high = max(1, high)
            sections = rng.choice([("limits",), ("requests", "limits")])
        else:
            sections = rng.choice(
                [("requests",), ("limits",), ("requests", "limits")] + [()] * (1 if equal_probability else 20)
            )
        for section in sections:
            resources[section][name] = rng.choice(rows[low if section == "requests" else high])
    if rng.random() < 0.2:
        resources["limits"]["ephemeral-storage"] = "1Gi"
    return resources


def generate_pod(rng, index, image):
    """Return a random Pod, which may have init containers, sidecars and pod-level resources."""
    equal_probability = rng.choice([0, 0.5, 0.9, 1])

    def generate_containers(prefix, minimum_count):
        count = rng.randint(minimum_count, 2)
        return [
            {"name": f"{prefix}{position}", "image": image, "resources": generate_resources(rng, equal_probability)}
            for position in range(count)
        ]

    spec = {"containers": generate_containers("app", 1), "initContainers": generate_containers("init", 0)}
    for container in spec["initContainers"]:
        if rng.random() < 0.4:
            container["restartPolicy"] = "Always"
    if rng.random() < 0.25:
        pod_amounts = {"cpu": "8", "memory": "8Gi"}
        spec["resources"] = rng.choice(
            [
                {"limits": pod_amounts},
                {"requests": pod_amounts},
                {"requests": pod_amounts, "limits": pod_amounts},
                {"limits": {"memory": "8Gi"}},
                {"requests": {"cpu": "8"}, "limits": pod_amounts},
                {},
            ]
        )
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"generated-{index}"}, "spec": spec}


def test_the_computed_qos_class_matches_the_api_server(lab):
    rng = random.Random(6)
    pods = [generate_pod(rng, index, lab.pod_image) for index in range(300)]
    pod_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})
    arguments = ("--dry-run=server", "--validate=false", "--filename=-", "--output=jsonpath={.status.qosClass} ")
    expected_classes = lab.run_kubectl("create", *arguments, stdin=pod_list).split()

    actual_classes = [description["qos_class"] for description in describe_manifests(pods)]

    assert [
        (pod, expected)
        for pod, expected, actual in zip(pods, expected_classes, actual_classes, strict=True)
        if expected != actual
    ] == []
    assert min(Counter(expected_classes)[name] for name in ("Guaranteed", "Burstable", "BestEffort")) >= 20


QOS_PLAYBOOK = """
- hosts: localhost
  gather_facts: false
  tasks:
    - headroom.kubelet.qos_info: {namespace: default, selector: app=db}
      register: live
    - ansible.builtin.copy:
        dest: "{{ results_path }}"
        content: "{{ {'live': live, 'manifest': manifest | headroom.kubelet.qos} | to_json }}"
"""


def test_the_printed_patch_makes_a_statefulset_guaranteed(lab, tmp_path):
    amounts = {"cpu": "100m", "memory": "100Mi"}
    spec = {
        "terminationGracePeriodSeconds": 0,
        "initContainers": [{"name": "migrate", "image": lab.pod_image, "command": ["sh", "-c", ":"]}],
        "containers": [{"name": "db", "image": lab.pod_image, "resources": {"requests": amounts, "limits": amounts}}],
    }
    labels = {"app": "db"}
    manifest = {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "db", "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    }

    def is_running_as(qos_class):
        statuses = [pod["status"] for pod in lab.get_resource("pods", "--selector=app=db")["items"]]
        return [(status["phase"], status["qosClass"]) for status in statuses] == [("Running", qos_class)]

    lab.apply_manifests(manifest)
    lab.wait_until(lambda: is_running_as("Burstable"), 60, "a Burstable db-0")
    (tmp_path / "qos.yml").write_text(QOS_PLAYBOOK)
    lab.run_playbook(
        tmp_path / "qos.yml", variables={"manifest": manifest, "results_path": str(tmp_path / "results.json")}
    )
    results = json.loads((tmp_path / "results.json").read_text())

    (advice,) = results["live"]["workloads"]
    assert advice["reasons"] == ["init container migrate has no requests or limits"]
    assert "restarts the pods" in advice["remedy"]
    assert results["manifest"]["patch"] == advice["patch"]
    program, *arguments = shlex.split(advice["patch"])
    assert program == "kubectl"
    lab.run_kubectl(*arguments)
    lab.wait_until(lambda: is_running_as("Guaranteed"), 60, "a Guaranteed db-0")
