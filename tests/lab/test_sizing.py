"""Reservation sizes, workload fit and plan approval, with real kubelets and the real scheduler."""

import pytest

from tests.lab.helpers.faults import FAULT_TRIGGER_MEMORY, add_unit_hook, inject_kubelet_crash
from tests.lab.helpers.hosts import get_main_pid
from tests.lab.helpers.manifests import build_disruption_budget, build_pod, build_workload
from tests.lab.helpers.nodes import get_allocatable, parse_quantities
from tests.lab.helpers.pods import list_pods, wait_for_ready_pods
from tests.lab.helpers.reports import get_errors, get_node_reports, get_outcomes, get_problems
from tests.lab.helpers.variables import build_memory_variables, build_variables


def build_allocation_command(size_mib):
    """Return a background shell command that holds `size_mib` of memory: dd keeps its buffer while the pipe is full."""
    return f"dd if=/dev/zero bs={size_mib}M count=1 | sleep 99999 &"


def read_daemon_state(lab, host):
    """Return the PIDs of the kubelet and containerd on `host`, and the `oom_kill` counters of the daemons' cgroups."""
    oom_kill_counts = lab.run_script(
        host,
        "cd /sys/fs/cgroup; cat memory/system.slice/{kubelet,containerd,ssh}.service/memory.oom_control "
        "system.slice/memory.events 2>/dev/null | grep 'oom_kill '",
    )
    return get_main_pid(lab, host), get_main_pid(lab, host, "containerd"), oom_kill_counts


def test_a_plan_without_a_request_compares_the_profiles(lab):
    node = get_node_reports(lab.run_playbook("plan", limit="worker1"))["worker1"]
    assert node["action"] == "none"
    assert set(node["profiles"]) == {"gke", "eks", "aks", "openshift", "measured"}
    assert node["profiles"]["eks"]["cpu"] == "1930m"


@pytest.mark.exhaustive
@pytest.mark.parametrize("profile", ["measured", "gke"])
def test_a_pod_that_keeps_growing_on_a_confined_node_is_evicted(lab, profile):
    variables = build_variables(profile=profile, strategy="auto", eviction_hard={"memory.available": "500Mi"})
    result = lab.run_playbook("rollout", limit="worker6", variables=variables)
    allocatable = get_allocatable(lab, "worker6")
    print(
        f"{profile} leaves pods {allocatable['cpu']} CPUs and {allocatable['memory'] / 2**20:.0f}Mi:",
        get_node_reports(result)["worker6"]["usage"],
    )
    assert allocatable["memory"] < 4 * 2**30
    daemon_state = read_daemon_state(lab, "worker6")

    # Allocate almost all of Allocatable at once, then grow slowly enough for the kubelet's 10 s eviction interval.
    script = (
        f"{build_allocation_command(128)} " * (int(allocatable["memory"]) // 2**27 - 1)
        + f"while :; do {build_allocation_command(24)} sleep 1; done"
    )
    lab.apply_manifests(build_pod("growing", "w6", script, restartPolicy="Never"))
    lab.wait_until(lambda: list_pods(lab, "growing")[0]["status"]["phase"] in ("Failed", "Succeeded"), 60)
    assert "The node was low on resource: memory" in str(list_pods(lab, "growing")[0]["status"])
    assert read_daemon_state(lab, "worker6") == daemon_state
    plan_result = lab.run_playbook("plan", limit="worker6", variables=variables)
    assert get_node_reports(plan_result)["worker6"]["action"] == "none"


def test_a_workload_that_would_not_fit_blocks_the_rollout_and_is_pending_if_allowed(lab):
    lab.apply_manifests(build_workload(build_pod("big", "w1", resources={"requests": {"cpu": "500m"}}), replicas=3))
    wait_for_ready_pods(lab, "big", 3)
    variables = build_variables(allocatable={"cpu": 1})
    result = lab.run_playbook("rollout", limit="worker1", variables=variables, check=False)
    assert get_errors(result) == {("worker1", "pods-pending")}
    assert "default/big" in get_problems(result, "pods-pending")[0]["message"]

    variables |= build_variables(allow_pending=True, recovery_timeout=2)
    result = lab.run_playbook("rollout", limit="worker1", variables=variables)
    assert [problem["severity"] for problem in get_problems(result, "slow-recovery")] == ["warning"]
    wait_for_ready_pods(lab, "big", 2)
    assert sorted(pod["status"]["phase"] for pod in list_pods(lab, "big")) == ["Pending", "Running", "Running"]


def test_the_plan_reports_each_cause_that_would_block_a_drain(lab):
    cache_pod = build_pod("cache", "w2", volumes=[{"name": "tmp", "emptyDir": {}}], terminationGracePeriodSeconds=900)
    daemon_set = build_workload(build_pod("logs", "w4", resources={"requests": {"cpu": "1500m"}}), "DaemonSet")
    lab.apply_manifests(
        [
            build_pod("bare", "w1"),
            build_workload(cache_pod),
            build_workload(build_pod("db", "w3")),
            build_disruption_budget("db"),
            daemon_set,
        ]
    )
    for app in ("bare", "cache", "db", "logs"):
        wait_for_ready_pods(lab, app)
    variables = build_variables(system={"cpu": 1})
    result = lab.run_playbook("plan", limit="workers,!worker6", variables=variables, check=False)
    assert {code for _host, code in get_errors(result)} == {
        "drain-blocked",
        "budget-never-passes",
        "daemons-do-not-fit",
    }
    assert len(get_problems(result, "drain-blocked")) == 2
    assert "default/cache" in get_problems(result, "drain-grace")[0]["message"]
    drain_overrides = build_variables(drain_force=[{"selector": "app=bare"}], drain_delete_emptydir_data=["default"])
    result = lab.run_playbook("plan", limit="worker1,worker2", variables=variables | drain_overrides)
    assert len(get_problems(result, "drain-opted-in")) == 2


def test_a_digest_admits_the_approved_changes_and_no_others(lab):
    hosts, variables = "worker1,worker2", build_memory_variables(FAULT_TRIGGER_MEMORY, strategy="auto")
    approval = build_variables(digest=lab.run_playbook("plan", limit=hosts, variables=variables).report["digest"])
    refused_result = lab.run_playbook(
        "rollout", limit=hosts, variables=variables | build_memory_variables("1Gi") | approval, check=False
    )
    assert get_errors(refused_result) == {("", "plan-changed")}

    inject_kubelet_crash(lab, "worker2")
    first_result = lab.run_playbook("rollout", limit=hosts, variables=variables | approval, check=False)
    assert get_outcomes(first_result) == {"worker1": "done", "worker2": "reverted"}
    add_unit_hook(lab, "worker2", "kubelet", "true")
    second_result = lab.run_playbook("rollout", limit=hosts, variables=variables | approval)
    assert get_outcomes(second_result) == {"worker2": "done"}
    assert second_result.report["change_id"] == first_result.report["change_id"]
    observed = get_node_reports(second_result)["worker2"]["allocatable"]["observed"]
    assert parse_quantities(observed) == get_allocatable(lab, "worker2")
