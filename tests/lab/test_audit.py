"""The audit reports each kind of drift, needs only read permissions, and changes nothing."""

import pytest

from tests.lab.helpers.assertions import assert_audit_matches_kernel
from tests.lab.helpers.hosts import CONFIG_PATH, DROP_IN_PATH, read_config_checksums, restart_kubelet
from tests.lab.helpers.manifests import build_pod
from tests.lab.helpers.nodes import get_capacity
from tests.lab.helpers.playbooks import build_inventory_arguments, create_restricted_kubeconfig
from tests.lab.helpers.pods import wait_for_ready_pods
from tests.lab.helpers.reports import get_errors, get_node_reports, get_problems
from tests.lab.helpers.variables import build_memory_variables


@pytest.mark.workload
def test_audit_reports_each_kind_of_injected_drift_and_no_secret(lab, tmp_path):
    lab.run_playbook(
        "rollout",
        limit="worker1,worker2,worker3,worker4",
        variables=build_memory_variables("1Gi", strategy="auto", settle=1, max_unavailable=4),
    )
    variables = build_memory_variables("1Gi", kubeconfig=create_restricted_kubeconfig(lab, tmp_path, "read"))
    assert lab.run_playbook("audit", limit="worker1,worker2", variables=variables).rc == 0

    lab.run_script("worker1", f"sed -i s/1Gi/2Gi/ {DROP_IN_PATH}")
    lab.run_script("worker2", f"rm {DROP_IN_PATH}; kubeadm upgrade node phase kubelet-config 2>&1")
    lab.run_script("worker3", "sed -i 's/=--config/=--system-reserved=memory=64Mi --config/' /etc/default/kubelet")
    lab.run_script("worker4", f"echo 'staticPodURLHeader: {{Authorization: [hunter2]}}' >>{CONFIG_PATH}")
    for host in ("worker2", "worker3"):
        restart_kubelet(lab, host)
    spec = build_pod("with-secret", "w4")["spec"]
    spec["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
    lab.apply_manifests(build_pod("with-secret") | {"spec": spec})
    inventory = tmp_path / "hosts.ini"
    inventory.write_text("worker6 ansible_port=1\n")
    original_checksums = read_config_checksums(lab, "worker1")

    result = lab.run_playbook(
        "audit", "-vvv", *build_inventory_arguments(inventory), limit="workers", variables=variables, check=False
    )
    assert result.rc == 2
    assert get_errors(result) == {
        ("worker1", "drift-not-restarted"),
        ("worker2", "drift-overwritten"),
        ("worker3", "drift-flag"),
        ("worker5", "drift-not-applied"),
    }
    assert [(problem["host"], problem["severity"]) for problem in get_problems(result, "unreachable")] == [
        ("worker6", "warning")
    ]
    assert get_node_reports(result)["worker5"]["audit"]["use"]["memory"]["verdict"] == "none"
    assert read_config_checksums(lab, "worker1") == original_checksums
    report_paths = sorted(result.report_path.parent.iterdir())
    assert [path.name for path in report_paths] == ["audit.html", "audit.json", "audit.prom"]
    assert not any("hunter2" in text for text in (result.output, *(path.read_text() for path in report_paths)))


def test_audited_limits_and_oom_scores_match_the_kernel_and_include_static_pods(lab):
    resources = {"requests": {"memory": "50Mi"}, "limits": {"cpu": "250m", "memory": "100Mi"}}
    lab.apply_manifests([build_pod("limited", "w1", resources=resources), build_pod("unlimited", "w1")])
    for app in ("limited", "unlimited"):
        wait_for_ready_pods(lab, app)
    capacity = get_capacity(lab, "worker1")["memory"]
    expected = {
        "limited": (104857600, 25000, min(999, 1000 - int(1000 * 50 * 2**20 / capacity))),
        "unlimited": (None, None, 1000),
    }
    assert_audit_matches_kernel(lab, "worker1", expected)
    static_pods = get_node_reports(lab.run_playbook("audit", limit="control1"))["control1"]["audit"]["pods"]
    assert "kube-system/etcd-cp1" in [pod["pod"] for pod in static_pods]
