"""The monitor period after a proof, and the resumption of a job after a reboot."""

import pytest

from plugins.module_utils._node import jobs, monitoring, transaction
from plugins.module_utils._node.protocol import Operation
from tests.unit.module_utils._node.fake_node import FATAL_LINE, KUBELET_UNIT, KubeletBehavior

AUTO_RESTART = {KUBELET_UNIT: {"ActiveState": "activating", "SubState": "auto-restart"}}


def prove_change(node):
    node.prepare_and_apply(monitor_period=15)
    assert node.call(Operation.PROVE_CHANGE) == {"proved": True}


def crash_kubelet(node):
    node.kill_kubelet()
    node.unit_properties = AUTO_RESTART
    node.clock.call_later(0.15, lambda: setattr(node, "unit_properties", {}))


def monitor_kubelet(node):
    return node.call(Operation.MONITOR_KUBELET, unit=KUBELET_UNIT)["exit_reason"]


def test_a_healthy_kubelet_is_monitored_for_the_whole_period(node):
    prove_change(node)
    start_time = node.clock.elapsed
    assert (monitor_kubelet(node), round(node.clock.elapsed - start_time)) == ("", 15)


def test_the_transaction_reverts_a_crash_in_the_period(node):
    prove_change(node)
    node.clock.call_later(7, lambda: crash_kubelet(node))
    transaction._monitor_proved_kubelet(jobs.load_job()["token"])
    assert (node.config.read_text(), node.journal_states, node.staged_files) == ("old", ["reverted"], [])
    assert FATAL_LINE in monitor_kubelet(node)


def test_the_controller_can_revert_a_crash_under_a_supervisor(node):
    node.behaviors["new"] = KubeletBehavior(supervised=True, lifetime=7)
    prove_change(node)
    assert FATAL_LINE in monitor_kubelet(node)
    assert (node.revert()["state"], node.started_configs) == ("reverted", ["new", "old"])


def test_a_restart_by_hand_is_not_a_crash(node):
    prove_change(node)
    node.clock.call_later(7, node.restart_kubelet)
    assert monitor_kubelet(node) == ""


def test_a_file_that_was_edited_since_the_proof_is_not_reverted(node):
    prove_change(node)
    node.config.write_text("edited")
    assert (node.revert()["state"], node.config.read_text()) == ("stranded", "edited")


def test_a_changing_run_waits_for_the_period_of_a_killed_run(node):
    prove_change(node)
    start_time = node.clock.elapsed
    monitoring.wait_for_earlier_run()
    assert round(node.clock.elapsed - start_time) == 15


@pytest.mark.parametrize(("error", "state", "config"), [("", "started", "new"), ("failure", "reverted", "old")])
def test_a_job_is_resumed_from_a_mixture_of_files_after_a_reboot(node, error, state, config):
    job = node.build_apply_request()["job"]
    node.prepare_and_apply()
    node.config.write_text("old")
    node.reboot()
    assert node.get_status()["state"] == "lost"
    assert node.call(Operation.RESUME_CHANGE, job=job, error=error, settle=0)["state"] == state
    assert (node.started_configs[-1], node.drop_in.exists()) == (config, config == "new")


def test_a_kubelet_exit_during_a_shutdown_is_not_a_failure(node):
    node.prepare_and_apply()
    node.kill_kubelet()
    node.system_state = "stopping"
    assert node.get_status()["state"] == "unknown"
