"""When the next wave is admitted, and when the run stops."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from plugins.plugin_utils._run import run_state
from plugins.plugin_utils._run.node_client import NodeOperationError
from tests.unit.plugin_utils._run.fakes import build_pod

STOP = ["end_waves.yml"]


def get_findings(rollout):
    return [(problem.host, problem.code) for problem in rollout.build_report().problems]


def get_outcomes(rollout):
    return [node.outcome for node in rollout.build_report().nodes]


def test_a_wave_follows_its_canary_and_is_cordoned_as_a_whole(plan_rollout, api_server):
    rollout = plan_rollout(max_unavailable=2)
    assert (rollout.admit_wave(), api_server.cordoned_nodes) == (["update_node.yml"], {"w1"})
    assert rollout.run_steps("w1").state.is_canary
    assert (rollout.admit_wave(), api_server.cordoned_nodes) == (["update_node.yml"], {"w2", "w3"})


def test_hooks_select_the_task_file_with_hooks(plan_rollout):
    assert plan_rollout(after_uncordon="tasks.yml").admit_wave() == ["update_node_with_hooks.yml"]


def test_a_host_that_recorded_no_outcome_stops_the_run(plan_rollout):
    rollout = plan_rollout()
    rollout.admit_wave()
    assert (rollout.admit_wave(), get_outcomes(rollout)) == (STOP, ["stranded", "", ""])


def test_a_reverted_host_stops_the_run(plan_rollout, api_server):
    rollout = plan_rollout()
    rollout.clients["w1"].script["apply_change"] = [{"exit_reason": "the kubelet exited"}]
    rollout.update_node()
    assert (rollout.admit_wave(), api_server.cordoned_nodes) == (STOP, set())
    assert "after w1 failed" in rollout.build_report().stopped


def test_the_run_stops_after_more_than_max_deferred_nodes(plan_rollout, api_server):
    rollout = plan_rollout(max_deferred=1, drain_timeout=5)
    api_server.errors["POST", "/eviction"] = 429
    for host in ("w1", "w2"):
        api_server.add_pod(build_pod(f"pod-{host}", host))
        rollout.update_node(host)
    assert (rollout.admit_wave(), get_outcomes(rollout)) == (STOP, ["deferred", "deferred", ""])


def test_a_crash_of_the_canary_after_its_monitor_period_stops_the_run(plan_rollout):
    rollout = plan_rollout()
    rollout.update_node()
    rollout.clients["w1"].script["check_kubelet"] = ["panic"]
    assert rollout.admit_wave() == STOP
    rollout.check_node("w1")
    assert get_findings(rollout) == [("w1", "crashed-later")]


def test_an_unreachable_canary_does_not_stop_the_run(plan_rollout):
    rollout = plan_rollout()
    rollout.update_node()
    rollout.clients["w1"].script["check_kubelet"] = [NodeOperationError("timeout", unreachable=True)]
    assert rollout.update_node("w2").outcome == "done"


def test_a_node_that_went_down_counts_against_max_unavailable(plan_rollout, api_server, clock):
    rollout, start_time = plan_rollout(recovery_timeout=30), clock.now
    api_server.post_status("w3", ready=False)
    assert (rollout.admit_wave(), get_findings(rollout)) == (STOP, [("", "no-room")])
    assert (api_server.cordoned_nodes, round(clock.now - start_time)) == (set(), 30)


def test_a_partly_admitted_wave_is_continued(plan_rollout, api_server):
    rollout = plan_rollout(max_unavailable=2)
    rollout.update_node()
    api_server.post_status("w1", ready=False)
    assert (rollout.admit_wave(), api_server.cordoned_nodes) == (["update_node.yml", "run_wave.yml"], {"w2"})
    rollout.run_steps("w2")
    assert (rollout.admit_wave(), api_server.cordoned_nodes) == (["update_node.yml"], {"w3"})


def test_a_node_that_went_down_before_its_update_is_deferred(plan_rollout, api_server):
    rollout = plan_rollout(max_unavailable=2)
    rollout.update_node()
    api_server.post_status("w2", ready=False)
    assert rollout.update_node("w3").outcome == "done"
    assert (get_outcomes(rollout), get_findings(rollout)) == (["done", "deferred", "done"], [("w2", "node-lost")])


def test_a_control_plane_node_waits_for_a_healthy_control_plane(plan_rollout, api_server, hosts):
    del hosts[1:]
    hosts[0].node = replace(hosts[0].node, labels={"node-role.kubernetes.io/control-plane": ""})
    rollout = plan_rollout()
    api_server.errors["GET", "/readyz"] = 500
    assert (rollout.admit_wave(), api_server.cordoned_nodes) == (STOP, set())
    assert "control plane is degraded" in rollout.build_report().problems[-1].message


@pytest.mark.parametrize(("allow_pending", "task_files"), [(False, STOP), (True, ["update_node.yml"])])
def test_a_workload_that_does_not_recover_stops_the_run(plan_rollout, api_server, clock, allow_pending, task_files):
    rollout, start_time = plan_rollout(recovery_timeout=30, allow_pending=allow_pending), clock.now
    api_server.add_pod(build_pod("web", "w1"))
    rollout.update_node()
    api_server.replica_sets["web"] = {"spec": {"replicas": 1}, "status": {}}
    assert rollout.admit_wave() == task_files
    assert (("", "slow-recovery") in get_findings(rollout), round(clock.now - start_time)) == (True, 30)


def test_no_node_starts_outside_the_window(plan_rollout, api_server):
    start, end = (f"{datetime.now(UTC) + timedelta(hours=hours):%H:%M}" for hours in (2, 3))
    rollout = plan_rollout(window={"start": start, "end": end, "timezone": "UTC"})
    assert (rollout.admit_wave(), api_server.cordoned_nodes, get_findings(rollout)) == (STOP, set(), [])


def test_a_lost_lock_stops_the_run_before_any_cordon(plan_rollout, api_server):
    rollout = plan_rollout()
    api_server.holder = "another run"
    assert (rollout.admit_wave(), api_server.cordoned_nodes) == (STOP, set())
    assert rollout.build_report().stopped == "The run lost its lock."


@pytest.mark.parametrize("failing_node", ["w2", "w3"])
def test_a_failed_cordon_uncordons_the_rest_of_the_wave(plan_rollout, api_server, failing_node):
    rollout = plan_rollout(max_unavailable=2)
    rollout.update_node()
    api_server.errors["PATCH", f"/{failing_node}"] = 403
    assert (rollout.admit_wave(), api_server.cordoned_nodes) == (STOP, set())
    assert run_state.UPDATES.find("w2") is None


def test_a_host_that_left_the_play_before_its_update_fails_the_run(plan_rollout):
    rollout = plan_rollout()
    rollout.update_node()
    assert get_findings(rollout) == [("w2", "no-turn"), ("w3", "no-turn")]
