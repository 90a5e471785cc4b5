"""The host readers and the node audit, compared with what the kubelet and the kernel report."""

import base64
import io
import json
import zipfile
from fractions import Fraction
from pathlib import Path

import pytest

from plugins.module_utils._node import host as readers
from plugins.plugin_utils._model.audit.node import audit_node
from plugins.plugin_utils._model.host.host_parser import parse_machine
from plugins.plugin_utils._model.host.machine import Limits
from plugins.plugin_utils._model.kubelet.live_metrics import find_kubepods_mismatch
from plugins.plugin_utils._model.planning.slices import render_slice_drop_in
from plugins.plugin_utils._model.primitives.quantity import GI, MI, parse_resources
from plugins.plugin_utils._model.primitives.version import parse_version
from plugins.plugin_utils._model.qos.classification import ClassifiedPod
from tests.lab.helpers.nodes import get_configz

READ_HOST_CODE = """
from _node.host import read_host
print(json.dumps(read_host(Path("/"), "/var/lib/kubelet", $(pidof -s kubelet), [$(pidof -s containerd)], pods=True)))
"""


@pytest.fixture(params=["worker1", pytest.param("guest", marks=pytest.mark.exhaustive)])
def host(request):
    """A host with the lab machine's cgroup version, and the guest, which has its own kernel and cgroup v2."""
    return request.getfixturevalue("guest") if request.param == "guest" else request.param


def run_node_python(lab, host, code):
    """Run `code` on `host` under Python 3.8, with the `_node` package importable, and return its output."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("_node/__init__.py", "")
        for path in Path(readers.__file__).parent.glob("*.py"):
            archive.write(path, f"_node/{path.name}")
    script = f"""base64 -d >/tmp/node.zip; trap 'rm /tmp/node.zip' EXIT
        PYTHONPATH=/tmp/node.zip {lab.python38_path} <<PYTHON\nimport json; from pathlib import Path\n{code}\nPYTHON"""
    return lab.run_script(host, script, stdin=base64.b64encode(buffer.getvalue()).decode())


class HostObservation:
    """A host's Node status and kubelet config, with the collection's raw data, Machine and audit for that host."""

    def __init__(self, lab, host):
        name, self.status = lab.get_host(host).hostname, lab.get_node(host)["status"]
        self.config = get_configz(lab, host)
        self.raw = json.loads(run_node_python(lab, host, READ_HOST_CODE))
        self.machine = parse_machine(self.raw, parse_version(self.status["nodeInfo"]["kubeletVersion"]), self.config)
        pods = lab.get_resource("pods", "--all-namespaces", f"--field-selector=spec.nodeName={name}")["items"]
        self.audit, self.problems = audit_node(
            self.raw, self.machine, self.config, [*map(ClassifiedPod.from_api, pods)]
        )


@pytest.mark.parametrize(("host", "limits"), [("control1", Limits()), ("worker6", Limits(4 * GI, Fraction(3, 2)))])
def test_the_parsed_machine_matches_the_node_status(lab, host, limits):
    observed = HostObservation(lab, host)
    capacity = {name: amount for name, amount in observed.machine.capacity.items() if name != "pid"}
    assert capacity == parse_resources(observed.status["capacity"])
    assert (observed.raw["machine_id"], observed.raw["boot_id"]) == tuple(
        observed.status["nodeInfo"][key] for key in ("machineID", "bootID")
    )
    assert observed.machine.limits == limits
    assert find_kubepods_mismatch(observed.raw["live_metrics"], observed.machine.capacity, observed.config) == ""
    assert len(observed.audit["pods"]) == observed.machine.usage.pods == (4 if host == "control1" else 0)


def start_pods_of_each_qos_class(lab, host):
    """Start a pod of each QoS class, and one with pod-level resources, on `host`, and wait until they are Ready."""

    def build_container(name, requests=None, limits=None, **fields):
        return {"name": name, "image": lab.pod_image, "resources": {"requests": requests, "limits": limits}, **fields}

    specs = {
        "guaranteed": {"containers": [build_container("app", limits={"cpu": "125m", "memory": "100Mi"})]},
        "burstable": {
            "initContainers": [build_container("sidecar", limits={"memory": "33M"}, restartPolicy="Always")],
            "containers": [build_container("app", {"cpu": "1m", "memory": "300Mi"}, {"cpu": "2m"})],
        },
        "besteffort": {"containers": [build_container("app")]},
        "pod-level": {
            "resources": {"requests": {"cpu": "50m", "memory": "400Mi"}, "limits": {"cpu": "1", "memory": "500Mi"}},
            "containers": [build_container("app", {"memory": "100Mi"}), build_container("helper")],
        },
    }
    common_fields = {"nodeName": lab.get_host(host).hostname, "terminationGracePeriodSeconds": 0}
    lab.apply_manifests(
        [
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec | common_fields}
            for name, spec in specs.items()
        ]
    )
    lab.run_kubectl("wait", "pods", *specs, "--for=condition=Ready", "--timeout=180s")


def test_audited_limits_and_oom_scores_match_the_kernel(lab, host):
    start_pods_of_each_qos_class(lab, host)
    observed = HostObservation(lab, host)
    pods = {pod["pod"].removeprefix("default/"): pod for pod in observed.audit["pods"]}
    containers = [container for pod in pods.values() for container in pod["containers"]]
    assert len(containers) == 6
    assert parse_resources(observed.status["capacity"]).items() <= observed.machine.capacity.items()
    assert pods["besteffort"]["eviction_rank"] == 1
    assert pods["guaranteed"]["containers"][0]["memory_limit"] == 104857600
    # A node that is a container lacks the capability to set a negative oom_score_adj.
    minimum_score = -1000 if host == "guest" else 0
    expected_scores = [max(minimum_score, container["expected_oom_score_adj"]) for container in containers]
    assert [container["oom_score_adj"] for container in containers] == expected_scores
    assert not {"container-limit", "kubepods-limit", "cgroup-driver"} & {problem.code for problem in observed.problems}

    hierarchy, limit_file = (
        ("", "memory.max") if observed.raw["cgroup_version"] == 2 else ("/memory", "memory.limit_in_bytes")
    )
    scopes = f"/sys/fs/cgroup{hierarchy}{pods['guaranteed']['cgroup']}/*.scope"
    lab.run_script(host, f"for scope in {scopes}; do echo {64 * MI} >$scope/{limit_file}; done")
    (problem,) = (problem for problem in HostObservation(lab, host).problems if problem.code == "container-limit")
    assert "default/guaranteed (app) has memory limit 67108864 in place of 104857600" in problem.message


def test_a_slice_is_created_for_enforcement_and_its_limits_can_be_reset(lab, host):
    path, drop_in = "/reserved.slice/reserved-kube.slice", "/etc/systemd/system/kubelet.service.d/90-test.conf"
    cgroup_version = HostObservation(lab, host).raw["cgroup_version"]

    def read_slice_memory_limit():
        return run_node_python(
            lab, host, f"from _node.cgroups import *; print(CgroupTree(Path('/')).read_memory_limit('{path}'))"
        )

    enforcement_config = {
        "enforceNodeAllocatable": ["pods", "kube-reserved"],
        "kubeReservedCgroup": "/reserved-kube",
        "kubeReserved": {"cpu": "100m", "memory": "300Mi", "pid": "500"},
    }
    lines = "\n".join(f"{key}: {json.dumps(value)}" for key, value in enforcement_config.items())
    lab.run_script(
        host,
        f"""cat >{drop_in}; cp /var/lib/kubelet/config.yaml /tmp/config.yaml
        echo '{lines}' >>/var/lib/kubelet/config.yaml; systemctl daemon-reload; systemctl restart kubelet""",
        stdin=render_slice_drop_in([path], cgroup_version),
    )
    try:
        lab.wait_until(
            lambda: read_slice_memory_limit().strip() == str(300 * MI), 120, "the kubelet to enforce on the slice"
        )
        assert lab.run_script(host, "systemctl show --value --property=NRestarts kubelet").strip() == "0"
        lab.run_script(host, "mv /tmp/config.yaml /var/lib/kubelet/config.yaml; systemctl restart kubelet")
        run_node_python(lab, host, f"from _node.cgroups import reset_limits; reset_limits('{path}')")
        lab.run_script(host, "systemctl daemon-reload")
        assert read_slice_memory_limit().strip() == "None"
        properties = lab.run_script(
            host, "systemctl show --value --property=MemoryMax,MemoryLimit,TasksMax reserved-kube.slice"
        )
        assert set(properties.split()) == {"infinity"}
    finally:
        lab.run_script(
            host,
            f"""rm {drop_in}; systemctl daemon-reload; systemctl stop reserved.slice
            find /sys/fs/cgroup -depth -type d -path '*/reserved.slice*' -delete""",
        )
