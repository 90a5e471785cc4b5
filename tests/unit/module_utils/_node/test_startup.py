"""Slow starts of the runtime and the kubelet: they succeed within the job's timeout, and a timeout names the cause."""

import math

import pytest

from tests.unit.module_utils._node.fake_node import KUBELET_UNIT, RUNTIME, RUNTIME_UNIT, TIMEOUT, KubeletBehavior

BUILT_IN_RUNTIME = RUNTIME | {"built_in": True}
TIMEOUT_SUFFIX = f"within {TIMEOUT} s (proof_timeout)"
CRI_ERROR = f"the container runtime containerd did not answer CRI calls at {RUNTIME['socket']} {TIMEOUT_SUFFIX}"


def test_the_kubelet_starts_after_the_runtime_serves_cri(node):
    node.cri_delay, start_time = 20, node.clock.time()
    assert node.prepare_and_apply(runtime_units=[RUNTIME_UNIT])["state"] == "started"
    assert node.kubelet_starts[0].time - start_time == pytest.approx(20, abs=0.1)


def test_a_cri_timeout_names_the_runtime_and_the_revert_waits_again(node):
    node.cri_delay, start_time = TIMEOUT + 10, node.clock.time()
    status = node.prepare_and_apply(runtime_units=[RUNTIME_UNIT])
    assert (status["state"], status["error"], node.started_configs) == ("reverted", CRI_ERROR, ["old"])
    assert node.kubelet_starts[0].time - start_time == pytest.approx(TIMEOUT + 10, abs=0.1)


def test_a_runtime_that_is_not_restarted_is_also_probed(node):
    node.cri_ready_time = math.inf
    status = node.prepare_and_apply()
    assert (status["state"], status["error"], status["revert_error"]) == ("stranded", CRI_ERROR, CRI_ERROR)


def test_a_runtime_with_an_unknown_socket_is_not_probed(node):
    node.cri_ready_time = math.inf
    assert node.prepare_and_apply(runtime=RUNTIME | {"socket": ""})["state"] == "started"


def test_only_the_job_timeout_bounds_a_slow_start(node):
    node.runtime_start_delay = 400
    node.behaviors["new"] = KubeletBehavior(supervised=True, spawn_delay=70, activation_delay=310)
    status = node.prepare_and_apply(runtime_units=[RUNTIME_UNIT], timeout=500)
    assert (status["state"], status["exit_reason"]) == ("started", "")


def test_a_runtime_unit_timeout_names_the_unit(node):
    node.runtime_start_delay = math.inf
    status = node.prepare_and_apply(runtime_units=[RUNTIME_UNIT])
    assert status["error"] == f"the container runtime's unit {RUNTIME_UNIT} did not start {TIMEOUT_SUFFIX}"


@pytest.mark.parametrize(("spawn_delay", "expected_event"), [(0, "become active"), (math.inf, "start a kubelet")])
def test_a_kubelet_unit_timeout_names_the_missing_event(node, spawn_delay, expected_event):
    node.behaviors["new"] = KubeletBehavior(supervised=True, spawn_delay=spawn_delay, activation_delay=math.inf)
    status = node.prepare_and_apply()
    assert status["state"] == "reverted"
    assert status["error"] == f"{KUBELET_UNIT} did not {expected_event} {TIMEOUT_SUFFIX}"


def test_settle_counts_from_the_end_of_a_slow_start(node):
    node.behaviors["new"] = KubeletBehavior(activation_delay=20)
    status = node.prepare_and_apply(settle=5)
    assert (status["age"], node.clock.time() - status["started"]) == pytest.approx((5, 25), abs=0.1)


def test_a_kubelet_exit_is_detected_while_its_supervisor_is_activating(node):
    node.behaviors["new"] = KubeletBehavior(supervised=True, lifetime=1, activation_delay=math.inf)
    node.prepare_and_apply()
    node.run_monitor()
    assert (node.get_status()["state"], node.clock.elapsed < 5) == ("reverted", True)


def test_a_kubelet_exit_before_a_built_in_runtime_serves_cri_is_not_a_failure(node):
    def start_second_kubelet():
        node.behaviors["new"] = KubeletBehavior(supervised=True)
        node.restart_kubelet()

    node.behaviors["new"] = KubeletBehavior(supervised=True, lifetime=1, activation_delay=math.inf)
    node.cri_ready_time = 10
    node.clock.call_later(11, start_second_kubelet)
    status = node.prepare_and_apply(runtime=BUILT_IN_RUNTIME)
    assert (status["state"], status["exit_reason"], node.started_configs) == ("started", "", ["new", "new"])


def test_a_built_in_runtime_timeout_names_the_runtime(node):
    node.cri_ready_time = math.inf
    assert node.prepare_and_apply(runtime=BUILT_IN_RUNTIME)["error"] == CRI_ERROR


def test_an_embedded_kubelet_is_the_main_process_and_needs_no_probe(node):
    node.cri_ready_time = math.inf
    status = node.prepare_and_apply(runtime=BUILT_IN_RUNTIME, embedded=True)
    assert (status["state"], status["exit_reason"]) == ("started", "")


def test_a_failure_to_reset_the_start_limit_is_ignored(node):
    node.faults[f"systemctl reset-failed {KUBELET_UNIT}"] = [1]
    assert node.prepare_and_apply()["state"] == "started"
    assert f"systemctl reset-failed {KUBELET_UNIT}" in node.commands
