"""Properties of the lab that the other tests rely on."""

import json
import subprocess

import pytest

from tests.lab.helpers.hosts import CONFIG_PATH, get_main_pid
from tests.lab.helpers.manifests import build_guest_pod, build_pod

NODE_NAMES = ["cp1", "w1", "w2", "w3", "w4", "w5", "w6"]


def run_pod(lab, manifest):
    """Apply the Pod `manifest`, and wait until it is Ready."""
    lab.apply_manifests(manifest)
    lab.run_kubectl("wait", "--for=condition=Ready", "--timeout=120s", f"pod/{manifest['metadata']['name']}")


def list_names(object_list):
    """Return the sorted names of the items of `object_list`."""
    return sorted(item["metadata"]["name"] for item in object_list["items"])


def test_the_only_route_is_to_the_lab():
    routes = json.loads(subprocess.check_output(["ip", "-json", "route"]))
    assert [(route["dst"], route.get("gateway")) for route in routes] == [("10.213.40.0/24", None)]


def test_hosts_are_as_documented(lab):
    nodes = lab.get_resource("nodes")
    assert list_names(nodes) == NODE_NAMES
    assert len({node["status"]["nodeInfo"]["machineID"] for node in nodes["items"]}) == len(NODE_NAMES)
    zones = [lab.get_node(host)["metadata"]["labels"]["topology.kubernetes.io/zone"] for host in ("worker1", "worker2")]
    assert zones == ["zone-a", "zone-b"]
    print_limit = "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes"
    assert int(lab.run_script("worker6", print_limit)) == 4 * 2**30
    assert lab.run_script("bastion", "command -v kubelet", check=False) == ""
    assert lab.run_script("worker1", f"{lab.get_binary_path('kubelet', '1.30')} --version").startswith(
        "Kubernetes v1.30."
    )
    assert lab.run_script("worker1", "test -w /proc/sys/vm/swappiness || echo read-only") == "read-only\n"


def test_operator_becomes_root_through_the_bastion_with_python_38(lab, tmp_path):
    play = tmp_path / "identity.yml"
    script = "id -un; echo $SUDO_USER; ss -Htn state established sport = :22"
    # Ansible's own modules need Python 3.9, and this collection's do not.
    tasks = [
        {"raw": script, "register": "identity"},
        {"debug": {"var": "identity.stdout_lines"}},
        {"headroom.kubelet.node_facts": {}},
    ]
    play.write_text(json.dumps([{"hosts": "workers", "gather_facts": False, "become": True, "tasks": tasks}]))
    variables = {
        "ansible_user": "operator",
        "ansible_ssh_common_args": "-o ProxyJump=bastion -o ControlPath=none",
        "ansible_python_interpreter": lab.python38_path,
    }
    output = lab.run_playbook(play, limit="worker1", variables=variables).output
    assert '"root"' in output
    assert '"operator"' in output
    assert f"{lab.get_host('bastion').address}:" in output


def test_reset_restores_modified_hosts_and_restarts_no_other_kubelet(lab):
    config, allocatable = lab.run_script("w1", f"cat {CONFIG_PATH}"), lab.get_node("w1")["status"]["allocatable"]
    untouched_kubelet_pid = get_main_pid(lab, "w5")
    lab.run_script(
        "w1",
        f"""echo 'systemReserved: {{cpu: 500m}}' >>{CONFIG_PATH}
        echo KUBELET_EXTRA_ARGS=--max-pods=50 >/etc/default/kubelet
        ln -sf {lab.get_binary_path("kubelet", "1.32")} /usr/bin/kubelet
        mkdir /var/lib/headroom /etc/kubernetes/kubelet.conf.d
        systemd-run --unit=headroom-stray sleep infinity
        systemctl restart kubelet""",
    )
    lab.run_script("w2", "systemctl stop kubelet containerd")
    lab.stop_host("w3")
    lab.run_kubectl("cordon", "w4")
    lab.run_kubectl("annotate", "node", "w4", "headroom.kubelet/stray=yes")
    lab.apply_manifests(build_pod("stray", nodeName="w4"))
    lab.wait_until(lambda: lab.get_node("w1")["status"]["allocatable"]["pods"] == "50")

    lab.reset_cluster()

    assert lab.run_script("w1", f"cat {CONFIG_PATH}") == config
    assert lab.get_node("w1")["status"]["allocatable"] == allocatable
    assert lab.get_node("w1")["status"]["nodeInfo"]["kubeletVersion"].startswith("v1.34.")
    list_leftovers = "ls -d /etc/default/kubelet /var/lib/headroom /etc/kubernetes/kubelet.conf.d"
    assert lab.run_script("w1", list_leftovers, check=False) == ""
    assert lab.run_script("w1", "systemctl is-active headroom-stray", check=False) == "inactive\n"
    for host in ("w2", "w3"):
        assert lab.run_script(host, "systemctl is-active kubelet containerd").split() == ["active", "active"]
    assert "unschedulable" not in lab.get_node("w4")["spec"]
    assert "headroom.kubelet/stray" not in lab.get_node("w4")["metadata"]["annotations"]
    assert list_names(lab.get_resource("pods")) == []
    assert get_main_pid(lab, "w5") == untouched_kubelet_pid


@pytest.mark.exhaustive
def test_gpus_register_again_after_a_kubelet_restart_and_are_removed_by_reset(lab):
    lab.add_gpus("w1", 2)
    lab.run_script("w1", "systemctl restart kubelet")
    print_log_since_restart = (
        "journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show --value --property=InvocationID kubelet)"
    )
    lab.wait_until(
        lambda: "example.com/gpu" in lab.run_script("w1", f"{print_log_since_restart} --grep 'registration request'")
    )
    run_pod(lab, build_pod("trainer", "w1", resources={"limits": {"example.com/gpu": 1}}))
    lab.reset_cluster()
    assert "example.com/gpu" not in lab.get_node("w1")["status"]["capacity"]


@pytest.mark.exhaustive
def test_the_guest_is_a_cgroup_v2_node_that_survives_a_reboot(lab):
    lab.add_guest()
    try:
        assert lab.run_script("guest", "stat --file-system --format=%T /sys/fs/cgroup") == "cgroup2fs\n"
        assert lab.run_script("guest", "cat /sys/devices/system/cpu/cpu0/topology/thread_siblings_list") == "0-1\n"
        assert lab.get_node("guest")["status"]["capacity"]["cpu"] == "4"
        boot_id = lab.get_node("guest")["status"]["nodeInfo"]["bootID"]
        lab.reboot_host("guest")
        lab.reset_cluster()
        lab.wait_until(lambda: lab.get_node("guest")["status"]["nodeInfo"]["bootID"] != boot_id)
        run_pod(lab, build_guest_pod("guaranteed", {"limits": {"cpu": "1", "memory": "64Mi"}}))
        assert lab.run_kubectl("exec", "guaranteed", "--", "cat", "/proc/1/oom_score_adj") == "-997\n"
    finally:
        lab.remove_guest()
    assert list_names(lab.get_resource("nodes")) == NODE_NAMES


@pytest.mark.exhaustive
def test_three_control_planes_serve_while_any_one_kubelet_is_stopped(lab):
    lab.add_control_planes()
    try:
        assert list_names(lab.get_resource("nodes", "--selector=node-role.kubernetes.io/control-plane")) == [
            "cp1",
            "cp2",
            "cp3",
        ]
        for host in ("cp1", "cp2", "cp3"):
            lab.run_script(host, "systemctl stop kubelet containerd")
            assert lab.run_kubectl("get", "--raw=/readyz") == "ok"
            lab.run_script(host, "systemctl start containerd kubelet")
    finally:
        lab.remove_control_planes()
    assert list_names(lab.get_resource("nodes")) == NODE_NAMES
