"""Damage that shows only after the drain or after the proof fails the run: late crashes, late pods and reboots."""

import pytest

from tests.lab.helpers.assertions import assert_hosts_healthy
from tests.lab.helpers.faults import (
    FAULT_TRIGGER_MEMORY,
    HAS_FAULT_TRIGGER,
    add_unit_hook,
    inject_delayed_kubelet_crash,
)
from tests.lab.helpers.hosts import read_config_checksums, read_journal
from tests.lab.helpers.manifests import build_pod, build_workload
from tests.lab.helpers.nodes import WORKER_NAMES, get_reserved_memory_mib
from tests.lab.helpers.playbooks import wait_for_output
from tests.lab.helpers.reports import get_errors, get_node_reports, get_outcomes
from tests.lab.helpers.variables import build_memory_variables, build_variables

LARGE_REQUEST = {"requests": {"cpu": "1500m"}}
CPU_RESERVATION = build_variables(system={"cpu": "1", "memory": FAULT_TRIGGER_MEMORY}, settle=1)


def test_a_crash_in_the_monitor_period_stops_the_run_and_is_reverted(lab):
    """The second node crashes, so that the check of the first node before each wave can't be what stops the run."""
    inject_delayed_kubelet_crash(lab, "worker2", 7)
    original_checksums = read_config_checksums(lab, "worker2")
    variables = build_memory_variables(FAULT_TRIGGER_MEMORY, strategy="auto", monitor_period=8)
    variables |= {"ansible_pipelining": False}
    result = lab.run_playbook("rollout", limit="workers", variables=variables, check=False)
    outcomes = get_outcomes(result)
    assert [outcomes[f"worker{number}"] for number in (1, 2, 3, 6)] == ["done", "reverted", "done", ""]
    assert (result.rc, get_errors(result)) == (2, {("worker2", "node-reverted")})
    assert (read_config_checksums(lab, "worker2"), get_reserved_memory_mib(lab, "worker2")) == (original_checksums, 0)
    assert_hosts_healthy(lab, WORKER_NAMES)
    recap = [line.split()[0] for line in result.output.partition("PLAY RECAP")[2].splitlines() if "failed=1" in line]
    assert recap == ["worker2"]


def test_the_run_waits_for_the_default_monitor_period_of_its_last_node(lab):
    inject_delayed_kubelet_crash(lab, "worker1", 7)
    variables = build_memory_variables(FAULT_TRIGGER_MEMORY, monitor_period=15)
    result = lab.run_playbook("rollout", limit="worker1", variables=variables, check=False)
    assert (result.rc, get_outcomes(result)) == (2, {"worker1": "reverted"})
    assert "in the monitor period" in get_node_reports(result)["worker1"]["detail"]


def test_a_node_reverts_a_late_crash_after_the_controller_is_killed(lab):
    inject_delayed_kubelet_crash(lab, "worker1", 4)
    variables = build_memory_variables(FAULT_TRIGGER_MEMORY, settle=1, monitor_period=15)
    process = lab.start_playbook("rollout", limit="worker1", variables=variables)
    wait_for_output(lab, process, "worker1: done")
    lab.kill_playbooks()
    lab.wait_until(lambda: read_journal(lab, "worker1")[-1]["state"] == "reverted")
    lab.wait_until(lambda: get_reserved_memory_mib(lab, "worker1") == 0)


def test_a_restart_by_a_hook_in_the_monitor_period_is_not_a_crash(lab, tmp_path):
    (tmp_path / "restart.yml").write_text("[{ansible.builtin.command: systemctl restart kubelet}]")
    variables = build_memory_variables("1Gi", settle=1, monitor_period=4, after_uncordon=str(tmp_path / "restart.yml"))
    assert get_outcomes(lab.run_playbook("rollout", limit="worker1", variables=variables)) == {"worker1": "done"}


def test_a_canary_that_crashes_while_it_soaks_is_reverted_before_any_other_node_starts(lab):
    inject_delayed_kubelet_crash(lab, "worker1", 3)
    variables = build_memory_variables(FAULT_TRIGGER_MEMORY, settle=1, soak=30)
    result = lab.run_playbook("rollout", limit="worker1,worker2", variables=variables, check=False)
    assert "worker1: soaking" in result.output
    assert get_outcomes(result) == {"worker1": "reverted", "worker2": ""}
    assert_hosts_healthy(lab, ["worker1", "worker2"])


def test_a_pod_that_tolerates_the_cordon_and_does_not_fit_prevents_the_restart(lab, tmp_path):
    marker = tmp_path / "pod-is-bound"
    (tmp_path / "wait.yml").write_text(f"[{{ansible.builtin.wait_for: {{path: {marker}}}, delegate_to: localhost}}]")
    variables = CPU_RESERVATION | build_variables(while_drained=str(tmp_path / "wait.yml"), recovery_timeout=20)
    original_checksums = read_config_checksums(lab, "worker1")
    process = lab.start_playbook("rollout", limit="worker1", variables=variables)
    wait_for_output(lab, process, "worker1: drained")
    pod = build_pod("tolerant", "w1", resources=LARGE_REQUEST, tolerations=[{"operator": "Exists"}])
    lab.apply_manifests(build_workload(pod))
    lab.wait_until(lambda: lab.get_resource("pods", "--field-selector=spec.nodeName=w1", "-l", "app=tolerant")["items"])
    marker.touch()
    result = process.wait_for_result()
    assert (get_outcomes(result), get_errors(result)) == ({"worker1": "failed"}, {("worker1", "pod-does-not-fit")})
    assert read_config_checksums(lab, "worker1") == original_checksums
    assert "OutOfcpu" not in {pod["status"].get("reason") for pod in lab.get_resource("pods")["items"]}


def test_a_pod_that_is_bound_during_the_restart_and_rejected_fails_the_proof(lab):
    wait = "until [ -e /usr/local/pod-is-bound ]; do sleep 0.1; done"
    add_unit_hook(lab, "worker1", "kubelet", f"if {HAS_FAULT_TRIGGER}; then {wait}; fi")
    process = lab.start_playbook("rollout", limit="worker1", variables=CPU_RESERVATION)
    lab.wait_until(lambda: lab.run_script("worker1", f"{HAS_FAULT_TRIGGER} && echo written"))
    lab.apply_manifests(build_pod("late", resources=LARGE_REQUEST, nodeName="w1"))
    lab.run_script("worker1", "touch /usr/local/pod-is-bound")
    result = process.wait_for_result()
    assert (result.rc, get_outcomes(result)) == (2, {"worker1": "reverted"})
    assert "default/late ended with OutOfcpu" in get_node_reports(result)["worker1"]["detail"]


@pytest.mark.parametrize(("trigger", "outcome", "reserved_mib"), [("", "done", 333), ("!", "reverted", 0)])
def test_a_reboot_during_the_transaction_is_finished_or_reverted(lab, trigger, outcome, reserved_mib):
    """The host loses power while the transaction starts the kubelet: forward, or in the revert of a failed start."""
    pause = "if mkdir /usr/local/paused; then sleep 60; fi"
    script = f"if {trigger} {HAS_FAULT_TRIGGER}; then {pause}; else exit {int(bool(trigger))}; fi"
    add_unit_hook(lab, "worker1", "kubelet", script)
    process = lab.start_playbook("rollout", limit="worker1", variables=build_memory_variables(FAULT_TRIGGER_MEMORY))
    lab.wait_until(lambda: lab.run_script("worker1", "ls -d /usr/local/paused"))
    lab.reboot_host("worker1")
    result = process.wait_for_result()
    assert (get_outcomes(result), get_reserved_memory_mib(lab, "worker1")) == ({"worker1": outcome}, reserved_mib)
    assert "the node rebooted" in result.output
    assert_hosts_healthy(lab, ["worker1"])
