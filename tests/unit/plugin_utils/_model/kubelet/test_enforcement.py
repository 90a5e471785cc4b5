"""Enforcement on a cgroup that lacks its daemons."""

import pytest

from plugins.module_utils._node.host import read_host
from plugins.plugin_utils._model.audit.fleet import audit_fleet
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.planning.fleet import build_fleet
from tests.unit.nodes import CONFIG, KUBEADM, MAIN, Host, Run
from tests.unit.trees import find_pid, load_recorded_tree, unpack_tree

CODE = "cgroup-without-daemons"
KUBELET, RUNTIME = "/system.slice/kubelet.service", "/system.slice/containerd.service"
MOVED_KUBELET, MOVED_RUNTIME = "/kube.slice/kubelet.service", "/kube.slice/containerd.service"
ENFORCED_CONFIG = (
    f"{CONFIG}enforceNodeAllocatable: [pods, kube-reserved]\nkubeReserved: {{memory: 1Gi}}\n"
    "kubeReservedCgroup: /kube.slice\n"
)


def build_host(root, kubelet=KUBELET, runtime=RUNTIME, config=CONFIG):
    host = Host(root, KUBEADM | {MAIN: config})
    host.machine |= {"daemons": {"kubelet": kubelet, "runtime": [runtime], "system": ["/system.slice"]}, "pods": {}}
    return host


def build_request(item, cgroup):
    kind = item.partition("-")[0]
    return {kind: {"cpu": "100m", "memory": "1Gi"}, "enforce": ["pods", item], f"{kind}_cgroup": cgroup}


def get_severities(problems):
    return [problem.severity for problem in problems if problem.code == CODE]


@pytest.mark.parametrize("name", ["confined-v1", "guest-v2"])
def test_node_reports_the_cgroups_of_its_daemons(tmp_path, name):
    tree = load_recorded_tree(name)
    pids = find_pid(tree, "kubelet"), [find_pid(tree, "containerd")]
    daemons = read_host(unpack_tree(tree, tmp_path), "/var/lib/kubelet", *pids, pods=False)["daemons"]
    assert (daemons["kubelet"], daemons["runtime"]) == (KUBELET, [RUNTIME])
    assert set(daemons["system"]) & {"/system.slice", "/user.slice", KUBELET, RUNTIME} == {"/system.slice"}


@pytest.mark.parametrize(
    ("item", "cgroup", "kubelet", "runtime", "expected"),
    [
        ("kube-reserved", "/kube.slice", KUBELET, RUNTIME, ["error"]),
        ("kube-reserved-compressible", "/kube.slice", KUBELET, RUNTIME, ["error"]),
        ("kube-reserved", "/system.slice", KUBELET, RUNTIME, []),
        ("kube-reserved", "/kube", MOVED_KUBELET, MOVED_RUNTIME, []),
        ("kube-reserved", "/system.slice", MOVED_KUBELET, MOVED_RUNTIME, ["error"]),
        ("kube-reserved", "/kube.slice", MOVED_KUBELET, RUNTIME, ["warning"]),
        ("kube-reserved", "/kube.slice", KUBELET, MOVED_RUNTIME, ["warning"]),
        ("kube-reserved", "/kube.slice", "", MOVED_RUNTIME, []),
        ("system-reserved", "/system.slice", MOVED_KUBELET, MOVED_RUNTIME, []),
        ("system-reserved", "/kube.slice", MOVED_KUBELET, MOVED_RUNTIME, ["error"]),
        ("system-reserved-compressible", "/os.slice", KUBELET, RUNTIME, ["error"]),
    ],
)
def test_each_reservation_needs_its_own_daemons(tmp_path, item, cgroup, kubelet, runtime, expected):
    run = Run(build_host(tmp_path, kubelet, runtime), **build_request(item, cgroup))
    assert get_severities(run.report.problems) == expected


def test_refusal_names_the_variable_and_where_the_daemons_run(tmp_path):
    run = Run(build_host(tmp_path), **build_request("kube-reserved", "/kube.slice"))
    assert run.actions == ["none"]
    assert run.problems[CODE].message == (
        "kubelet_reservation_kube_cgroup is /kube.slice: kubeReserved is enforced on /kube.slice, which contains "
        f"neither the kubelet nor the runtime. The kubelet runs in {KUBELET}, and the runtime runs in {RUNTIME}."
    )


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"system": {"pid": 100}}, ["warning"]),
        ({"enforce": ["pods", "kube-reserved"]}, ["error"]),
        ({"kube": {"memory": "2Gi"}}, ["error"]),
        ({"enforce": ["pods"]}, []),
    ],
)
def test_existing_enforcement_is_refused_only_if_the_run_asks_for_it_or_changes_it(tmp_path, variables, expected):
    run = Run(build_host(tmp_path, config=ENFORCED_CONFIG), **variables)
    assert get_severities(run.report.problems) == expected


def test_rollback_restores_enforcement_on_a_cgroup_without_daemons(tmp_path):
    host = build_host(tmp_path, config=ENFORCED_CONFIG)
    Run(host, enforce=["pods"]).apply()
    Run(host, undo="").apply()
    assert host.kubelet.config["enforceNodeAllocatable"] == ["pods", "kube-reserved"]


@pytest.mark.parametrize(("variables", "expected"), [({}, ["warning"]), ({"kube_cgroup": "/kube.slice"}, ["error"])])
def test_audit_reports_a_cgroup_without_daemons_once(tmp_path, variables, expected):
    host = build_host(tmp_path, config=ENFORCED_CONFIG)
    observations = [host.observe(**variables)]
    fleet = build_fleet(observations, ClusterSnapshot({host.name: host.node}), "the cluster")
    assert get_severities(audit_fleet(fleet, observations, [])[1]) == expected
