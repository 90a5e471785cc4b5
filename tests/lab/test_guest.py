"""Behaviour that needs the virtual machine: cgroup v2, four CPUs and negative OOM scores."""

import json

import pytest

from tests.lab.helpers.assertions import assert_audit_matches_kernel
from tests.lab.helpers.hosts import CONFIG_PATH, CPU_CHECKPOINT_PATH, read_memory_limit, restart_kubelet
from tests.lab.helpers.manifests import build_guest_pod, build_workload
from tests.lab.helpers.nodes import (
    get_allocatable,
    get_capacity,
    get_configz,
    get_reserved_memory_mib,
    wait_for_node_readiness,
)
from tests.lab.helpers.pods import wait_for_ready_pods
from tests.lab.helpers.reports import get_node_reports, get_outcomes, get_problems
from tests.lab.helpers.variables import build_variables

MIB = 2**20


def test_rollout_and_audit_match_the_kernel_on_cgroup_v2(lab, guest):
    lab.apply_manifests(
        [
            build_workload(build_guest_pod("guaranteed", {"limits": {"cpu": "250m", "memory": "100Mi"}})),
            build_workload(build_guest_pod("burstable", {"requests": {"memory": "300Mi"}})),
            build_workload(build_guest_pod("best-effort", {})),
        ]
    )
    result = lab.run_playbook(
        "rollout", limit=guest, variables=build_variables(profile="gke", system={"memory": "200Mi"})
    )
    assert get_outcomes(result) == {guest: "done"}
    capacity = get_capacity(lab, guest)["memory"]
    assert read_memory_limit(lab, guest, "/kubepods.slice") == capacity - get_reserved_memory_mib(lab, guest) * MIB

    for app in ("guaranteed", "burstable", "best-effort"):
        wait_for_ready_pods(lab, app)
    expected = {
        "guaranteed": (100 * MIB, 25000, -997),
        "burstable": (None, None, 1000 - int(1000 * 300 * MIB / capacity)),
        "best-effort": (None, None, 1000),
    }
    assert assert_audit_matches_kernel(lab, guest, expected)["cgroups"]["version"] == 2


@pytest.mark.exhaustive
def test_limits_are_inherited_from_a_slice_with_a_cpuset(lab, guest):
    lab.run_script(
        guest,
        f"""systemctl stop kubelet kubepods.slice
printf '[Slice]\\nMemoryMax=1G\\nAllowedCPUs=2-3\\n' >/etc/systemd/system/box.slice
systemctl daemon-reload; systemctl start box.slice
echo +cpu +cpuset +hugetlb +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
echo 'cgroupRoot: /box' >>{CONFIG_PATH}""",
    )
    restart_kubelet(lab, guest)
    variables = build_variables(inherit_limits=True)
    lab.run_playbook("rollout", limit=guest, variables=variables)
    allocatable = get_allocatable(lab, guest)
    assert (allocatable["cpu"], allocatable["memory"]) == (2, 924 * MIB)
    assert get_configz(lab, guest)["reservedSystemCPUs"] == "0-1"
    assert get_node_reports(lab.run_playbook("plan", limit=guest, variables=variables))[guest]["action"] == "none"


@pytest.mark.exhaustive
def test_the_cpu_checkpoint_is_renamed_only_when_the_kubelet_would_reject_it(lab, guest):
    lab.run_script(
        guest,
        f"systemctl stop kubelet; rm {CPU_CHECKPOINT_PATH}; cat >>{CONFIG_PATH}",
        stdin='cpuManagerPolicy: static\nreservedSystemCPUs: "0"\n',
    )
    restart_kubelet(lab, guest)

    def remove_checkpoint_backup():
        """Remove the backup of the checkpoint, and return whether there was one."""
        return lab.run_script(guest, f"rm -v {CPU_CHECKPOINT_PATH}.headroom-old 2>/dev/null || true") != ""

    lab.run_playbook("rollout", limit=guest, variables=build_variables(cpu_count=2, strategy="auto"))
    siblings = lab.run_script(guest, "cat /sys/devices/system/cpu/cpu0/topology/thread_siblings_list").strip()
    assert (get_configz(lab, guest)["reservedSystemCPUs"], remove_checkpoint_backup()) == (siblings, False)

    lab.apply_manifests(
        build_workload(build_guest_pod("pinned", {"limits": {"cpu": "1", "memory": "50Mi"}}), "DaemonSet")
    )
    wait_for_ready_pods(lab, "pinned")
    (pinned_cpus,) = (
        entry["main"] for entry in json.loads(lab.run_script(guest, f"cat {CPU_CHECKPOINT_PATH}"))["entries"].values()
    )
    result = lab.run_playbook("rollout", limit=guest, variables=build_variables(cpus=pinned_cpus, strategy="auto"))
    assert (get_node_reports(result)[guest]["action"], remove_checkpoint_backup()) == ("drain", True)
    assert "default/pinned" in get_problems(result, "pinned-daemons")[0]["message"]
    assert get_outcomes(lab.run_playbook("rollback", limit=guest)) == {guest: "done"}


@pytest.mark.exhaustive
def test_enforcement_survives_a_reboot_and_is_removed_by_rollback(lab, guest):
    lab.run_script(
        guest,
        "cat >/etc/systemd/system/kubelet.service.d/20-slice.conf; systemctl daemon-reload",
        stdin="[Service]\nSlice=kube.slice\n",
    )
    restart_kubelet(lab, guest)
    variables = build_variables(
        kube={"cpu": "200m", "memory": "400Mi"},
        system={"cpu": "500m"},
        enforce=["pods", "kube-reserved", "system-reserved-compressible"],
        kube_cgroup="/kube.slice",
        system_cgroup="/system.slice",
    )
    lab.run_playbook("rollout", limit=guest, variables=variables)
    boot_id = lab.get_node(guest)["status"]["nodeInfo"]["bootID"]
    lab.reboot_host(guest)
    lab.wait_until(lambda: lab.get_node(guest)["status"]["nodeInfo"]["bootID"] != boot_id, 120)
    lab.wait_until(lambda: read_memory_limit(lab, guest, "/kube.slice") == 400 * MIB)
    print_cpu_weight = "cat /sys/fs/cgroup/system.slice/cpu.weight"
    assert (lab.run_script(guest, print_cpu_weight), read_memory_limit(lab, guest, "/system.slice")) == ("20\n", None)
    wait_for_node_readiness(lab, guest, ready=True)
    lab.run_playbook("rollback", limit=guest)
    assert (lab.run_script(guest, print_cpu_weight), read_memory_limit(lab, guest, "/kube.slice")) == ("100\n", None)
