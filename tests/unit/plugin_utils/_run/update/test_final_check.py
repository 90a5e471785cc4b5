"""The monitor period, and the other checks at the end of a run."""

from plugins.plugin_utils._run import admission, run_state
from plugins.plugin_utils._run.crash_check import wait_for_monitor_result
from plugins.plugin_utils._run.node_client import NodeOperationError
from tests.unit.plugin_utils._run.fakes import build_pod

UNREACHABLE = NodeOperationError("The host is unreachable.", unreachable=True)


def get_codes(state):
    return [problem.code for problem in state.problems]


def test_a_crash_of_any_node_stops_the_run_and_is_reverted(plan_rollout, api_server):
    rollout = plan_rollout()
    rollout.update_node("w1")
    rollout.update_node("w2")
    rollout.clients["w2"].script["monitor_kubelet"] = [UNREACHABLE, "the kubelet exited: panic"]
    wait_for_monitor_result(run_state.PLANS.get("w2").context, rollout.clients["w2"])
    assert rollout.admit_wave() == ["end_waves.yml"]
    assert (rollout.check_node("w1").outcome, rollout.check_node("w2").outcome) == ("done", "reverted")
    assert api_server.cordoned_nodes == set()


def test_a_failed_revert_in_the_monitor_period_cordons_the_node(plan_rollout, api_server):
    rollout = plan_rollout()
    rollout.update_node()
    rollout.clients["w1"].script |= {"monitor_kubelet": ["panic"], "revert_change": [{"exit_reason": "panic"}]}
    assert (rollout.check_node("w1").outcome, api_server.cordoned_nodes) == ("stranded", {"w1"})


def test_a_node_that_can_not_be_checked_fails_the_run(plan_rollout):
    rollout = plan_rollout(proof_timeout=5)
    rollout.update_node()
    rollout.clients["w1"].script["monitor_kubelet"] = [UNREACHABLE] * 1000
    assert [(p.code, p.severity) for p in rollout.check_node("w1").problems] == [("unconfirmed", "error")]


def test_an_api_error_at_the_end_does_not_strand_a_node_that_is_in_service(plan_rollout, api_server):
    rollout = plan_rollout()
    rollout.update_node()
    api_server.errors["GET", "/pods"] = 403
    state = rollout.check_node("w1")
    assert (state.outcome, get_codes(state)) == ("done", ["unconfirmed"])


def test_only_a_new_rejection_fails_the_run(plan_rollout, api_server):
    rollout = plan_rollout(strategy="auto")
    api_server.add_pod(build_pod("earlier", "w1", phase="Failed", reason="OutOfcpu"))
    rollout.update_node()
    assert get_codes(rollout.check_node("w1")) == []
    api_server.add_pod(build_pod("later", "w1", phase="Failed", reason="OutOfmemory"))
    assert get_codes(rollout.check_node("w1")) == ["pod-rejected"]


def test_a_workload_of_the_last_node_must_recover(plan_rollout, api_server, hosts):
    del hosts[1:]
    rollout = plan_rollout(recovery_timeout=30)
    api_server.add_pod(build_pod("web", "w1"))
    rollout.update_node()
    api_server.replica_sets["web"] = {"spec": {"replicas": 1}, "status": {}}
    admission.wait_for_workloads(rollout.log.append)
    assert ("slow-recovery", "error") in [(p.code, p.severity) for p in rollout.build_report().problems]
