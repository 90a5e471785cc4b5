"""The waits and timeouts of verification, as a node update runs it."""

from plugins.plugin_utils._run.node_client import NodeOperationError
from tests.unit.plugin_utils._run.fakes import build_pod

UNREACHABLE = NodeOperationError("The host is unreachable.", unreachable=True)


def test_a_lost_connection_is_retried(plan_rollout):
    rollout = plan_rollout()
    rollout.clients["w1"].script |= {"apply_change": [UNREACHABLE], "get_job_status": [UNREACHABLE] * 5}
    assert rollout.update_node().outcome == "done"


def test_a_node_that_stays_unreachable_is_stranded_after_two_timeouts(plan_rollout, clock):
    rollout, start_time = plan_rollout(proof_timeout=20), clock.now
    for method in ("apply_change", "get_job_status", "revert_change"):
        rollout.clients["w1"].script[method] = [UNREACHABLE] * 1000
    assert (rollout.update_node().outcome, round(clock.now - start_time)) == ("stranded", 40)


def test_a_slow_start_does_not_consume_the_timeout_of_the_proof(plan_rollout, clock):
    rollout = plan_rollout(proof_timeout=20)
    without_heartbeat = {"started": 2**40}
    slow_status = [lambda: clock.advance(35) or without_heartbeat, without_heartbeat]
    rollout.clients["w1"].script |= {"apply_change": [UNREACHABLE], "get_job_status": slow_status}
    assert rollout.update_node().outcome == "done"


def test_an_unavailable_api_server_is_waited_for(plan_rollout, api_server):
    rollout = plan_rollout()
    rollout.clients["w1"].script |= {
        "apply_change": [lambda: api_server.errors.update({("GET", "/w1"): 0})],
        "get_job_status": [{}, {}, api_server.errors.clear],
    }
    assert rollout.update_node().outcome == "done"
    assert rollout.clients["w1"].calls.count("get_job_status") == 3


def test_another_allocatable_is_reverted_at_the_timeout(plan_rollout, api_server, hosts, clock):
    rollout, start_time = plan_rollout(proof_timeout=20), clock.now
    rollout.clients["w1"].script["apply_change"] = [lambda: api_server.post_status("w1", hosts[0].node.allocatable)]
    state = rollout.update_node()
    assert (state.outcome, round(clock.now - start_time)) == ("reverted", 20)
    assert "after 20 s, Allocatable memory" in state.detail


def test_an_evicted_pod_is_reverted_without_a_wait(plan_rollout, api_server, clock):
    rollout, start_time = plan_rollout(strategy="auto"), clock.now
    api_server.add_pod(build_pod("web", "w1"))
    evicted_pod = build_pod("web", "w1", phase="Failed", reason="Evicted")
    rollout.clients["w1"].script["apply_change"] = [lambda: api_server.add_pod(evicted_pod)]
    state = rollout.update_node()
    assert (state.outcome, clock.now) == ("reverted", start_time)
    assert "default/web" in state.detail
