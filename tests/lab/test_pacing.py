"""Waves, maintenance windows, hooks, `strategy: auto` and rollback."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.lab.helpers.assertions import assert_hosts_healthy
from tests.lab.helpers.faults import FAULT_TRIGGER_MEMORY, inject_kubelet_crash
from tests.lab.helpers.hosts import CONFIG_PATH, read_config_checksums, restart_kubelet
from tests.lab.helpers.manifests import build_pod, build_workload
from tests.lab.helpers.node_watcher import NodeWatcher
from tests.lab.helpers.nodes import WORKER_NAMES, get_cordoned_nodes, get_reserved_memory_mib
from tests.lab.helpers.playbooks import create_restricted_kubeconfig, wait_for_output
from tests.lab.helpers.pods import get_container_restart_counts, list_pods, wait_for_ready_pods
from tests.lab.helpers.reports import get_errors, get_node_reports, get_outcomes, get_problems
from tests.lab.helpers.variables import FAST_ROLLOUT, build_memory_variables, build_variables


@pytest.mark.workload
def test_auto_restarts_in_waves_and_disturbs_no_pod(lab, tmp_path):
    restart_counts = get_container_restart_counts(lab)
    kubeconfig = create_restricted_kubeconfig(lab, tmp_path, "read", "rollout", "lock", "events")
    variables = build_variables(
        system={"cpu": "200m", "memory": "1Gi"}, strategy="auto", max_unavailable="50%", kubeconfig=kubeconfig
    )
    with NodeWatcher(lab, budget=3) as watcher:
        result = lab.run_playbook("rollout", "--forks=2", limit="workers", variables=variables)
    assert {(node["action"], node["outcome"]) for node in result.report["nodes"]} == {("restart", "done")}
    # worker6 has different resource limits, so it is a second canary. The other nodes follow one zone at a time.
    assert [get_node_reports(result)[host]["wave"] for host in WORKER_NAMES] == [1, 3, 4, 3, 4, 2]
    assert watcher.concurrent_cordons == [{"w2", "w4"}, {"w3", "w5"}]
    assert get_problems(result, "forks")
    restart_kubelet(lab, "worker1")
    wait_for_ready_pods(lab, "web", 12)
    assert get_container_restart_counts(lab) == restart_counts


def test_auto_drains_where_requests_no_longer_fit_and_waits_for_recovery(lab):
    template = build_pod("api", resources={"requests": {"cpu": "1200m"}})
    template["spec"]["containers"][0]["readinessProbe"] = {
        "exec": {"command": ["true"]},
        "initialDelaySeconds": 9,
        "periodSeconds": 1,
    }
    prefer_w1 = {
        "weight": 100,
        "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["w1"]}]},
    }
    template["spec"]["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [prefer_w1]}}
    lab.apply_manifests(build_workload(template))
    wait_for_ready_pods(lab, "api")
    lab.run_kubectl("cordon", "w2")
    process = lab.start_playbook(
        "rollout", limit="worker1,worker2", variables=build_variables(allocatable={"cpu": 1}, strategy="auto")
    )
    wait_for_output(lab, process, "Wave 2 of 2")
    assert list_pods(lab, "api")[0]["status"]["containerStatuses"][0]["ready"]
    result = process.wait_for_result()
    assert [(node["action"], node["outcome"]) for node in result.report["nodes"]] == [
        ("drain", "done"),
        ("restart", "done"),
    ]
    assert "1200m" in get_node_reports(result)["worker1"]["why"]


def test_a_node_cordoned_during_the_run_counts_against_max_unavailable(lab):
    variables = build_memory_variables("1Gi", strategy="auto", max_unavailable=2, recovery_timeout=2, soak=1)
    with NodeWatcher(lab, budget=2):
        process = lab.start_playbook("rollout", limit="worker1,worker3,worker5", variables=variables)
        wait_for_output(lab, process, "soaking")
        lab.run_kubectl("cordon", "w2")
        wait_for_output(lab, process, "worker3: restarting")
        lab.run_kubectl("uncordon", "w2")
        assert get_outcomes(process.wait_for_result()) == dict.fromkeys(["worker1", "worker3", "worker5"], "done")

    process = lab.start_playbook(
        "rollout", limit="worker2,worker4", variables=variables | build_variables(max_unavailable=1)
    )
    wait_for_output(lab, process, "worker2: restarting")
    lab.run_kubectl("cordon", "w6")
    result = process.wait_for_result()
    assert (result.rc, get_outcomes(result)) == (2, {"worker2": "done", "worker4": ""})
    assert "w6" in get_problems(result, "no-room")[0]["message"]


def test_a_canary_that_fails_its_soak_is_reverted_and_no_other_node_starts(lab):
    hosts, original_checksums = ["worker1", "worker3", "worker5"], read_config_checksums(lab, "worker1")
    variables = build_memory_variables("1Gi", strategy="auto", settle=1, max_unavailable=2, soak=60)
    process = lab.start_playbook("rollout", limit=",".join(hosts), variables=variables)
    wait_for_output(lab, process, "worker1: soaking")
    assert not get_cordoned_nodes(lab)
    lab.run_script("worker1", "systemctl kill --signal=KILL kubelet")
    result = process.wait_for_result()
    assert (result.rc, get_outcomes(result)) == (2, {"worker1": "reverted", "worker3": "", "worker5": ""})
    assert (read_config_checksums(lab, "worker1"), get_reserved_memory_mib(lab, "worker1")) == (original_checksums, 0)
    assert_hosts_healthy(lab, hosts)


def test_the_end_of_the_window_stops_the_run_and_the_next_run_resumes(lab):
    window_end = datetime.now(UTC) + timedelta(seconds=12)
    variables, hosts = build_memory_variables("1Gi", strategy="auto", settle=8), "worker1,worker2"
    result = lab.run_playbook(
        "rollout", limit=hosts, variables=variables | build_variables(window=window_end.isoformat(timespec="seconds"))
    )
    assert get_outcomes(result) == {"worker1": "done", "worker2": ""}
    assert "1 node not started" in result.output
    next_result = lab.run_playbook("rollout", limit=hosts, variables=variables | build_variables(settle=1))
    assert get_outcomes(next_result) == {"worker2": "done"}


def test_hooks_run_around_the_change_and_a_hook_failure_stops_the_rollout(lab, tmp_path):
    hooks = {}
    for hook in ("before_drain", "while_drained", "after_uncordon"):
        # Logs the hook's name, the number of config lines with the new value, and the number of running pods.
        log_command = f"echo {hook} $(grep -c 1Gi {CONFIG_PATH}) $(pgrep -fc 'sleep 9999[9]$') >>/usr/local/hooks"
        tasks = [{"shell": log_command}]
        if hook == "after_uncordon":
            tasks.append({"fail": {"msg": "smoke test failed"}})
        hooks[hook] = str(tmp_path / f"{hook}.yml")
        (tmp_path / f"{hook}.yml").write_text(json.dumps(tasks))
    lab.apply_manifests(build_pod("bare", "w1"))
    wait_for_ready_pods(lab, "bare")
    variables = build_memory_variables("1Gi", strategy="auto", drain_force=True, **hooks)
    result = lab.run_playbook("rollout", limit="worker1,worker2", variables=variables, check=False)
    assert lab.run_script("worker1", "cat /usr/local/hooks").splitlines() == [
        "before_drain 0 1",
        "while_drained 0 0",
        "after_uncordon 1 0",
    ]
    assert (result.rc, get_outcomes(result)) == (2, {"worker1": "done", "worker2": ""})
    assert "smoke test failed" in get_problems(result, "tasks-failed")[0]["message"]


def test_rollback_restores_only_the_managed_keys_of_the_latest_change(lab):
    hosts, original_checksums = "worker1,worker2", read_config_checksums(lab, "worker2")
    result = lab.run_playbook("rollout", limit=hosts, variables=build_memory_variables("1Gi") | FAST_ROLLOUT)
    change_id = result.report["change_id"]
    inject_kubelet_crash(lab, "worker2")
    lab.run_playbook(
        "rollout", limit=hosts, variables=build_memory_variables(FAULT_TRIGGER_MEMORY) | FAST_ROLLOUT, check=False
    )
    lab.run_script("worker1", f"echo 'maxPods: 99  # manual edit' >>{CONFIG_PATH}")
    restart_kubelet(lab, "worker1")

    assert get_outcomes(lab.run_playbook("rollback", limit=hosts, variables=FAST_ROLLOUT)) == {"worker1": "done"}
    assert (get_reserved_memory_mib(lab, "worker1"), get_reserved_memory_mib(lab, "worker2")) == (1024, 1024)
    assert get_outcomes(lab.run_playbook("rollback", limit=hosts, variables=FAST_ROLLOUT)) == {}
    lab.run_playbook("rollout", limit="worker3", variables=build_memory_variables("2Gi") | FAST_ROLLOUT)
    other_hosts_result = lab.run_playbook("rollback", limit=hosts, variables=FAST_ROLLOUT)
    assert (get_outcomes(other_hosts_result), len(get_problems(other_hosts_result, "change-elsewhere"))) == ({}, 1)

    lab.run_script("worker2", f"sed -i s/1Gi/2Gi/ {CONFIG_PATH}")
    blocked_result = lab.run_playbook(
        "rollback", limit=hosts, variables=FAST_ROLLOUT | build_variables(change_id=change_id), check=False
    )
    assert get_errors(blocked_result) == {("worker2", "edited-since")}
    lab.run_script(
        "worker2",
        f"sed -i s/2Gi/1Gi/ {CONFIG_PATH}; rm /etc/systemd/system/kubelet.service.d/Exec*; systemctl daemon-reload",
    )
    lab.run_playbook("rollback", limit=hosts, variables=FAST_ROLLOUT | build_variables(change_id=change_id))
    assert (get_reserved_memory_mib(lab, "worker1"), get_reserved_memory_mib(lab, "worker2")) == (0, 0)
    assert read_config_checksums(lab, "worker2") == original_checksums
    matching_lines = lab.run_script("worker1", f"grep -E 'Reserved|headroom|manual edit' {CONFIG_PATH}")
    assert matching_lines == "maxPods: 99  # manual edit\n"
    assert lab.run_script("worker1", "ls /etc/kubernetes/kubelet.conf.d /etc/default/kubelet 2>/dev/null || true") == ""
