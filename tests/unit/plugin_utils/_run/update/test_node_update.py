"""Each transition and failure path of a node update."""

from dataclasses import replace

import pytest

from plugins.plugin_utils._run import run_state
from plugins.plugin_utils._run.node_client import NodeOperationError
from plugins.plugin_utils._run.update.node_update import change_node, get_next_hook, prepare_node, record_hook_failure
from plugins.plugin_utils._run.update.update_session import UpdateSession
from tests.unit.nodes import CONFIG, MAIN, Run
from tests.unit.plugin_utils._run.fakes import build_pod

KUBELET_EXIT = {"exit_reason": "the kubelet exited: invalid configuration"}
LOST = {"state": "lost", "error": "the node rebooted during the change"}
UNREACHABLE = NodeOperationError("The host is unreachable.", unreachable=True)


def get_codes(state):
    return [problem.code for problem in state.problems]


def test_a_node_is_drained_restarted_proved_and_uncordoned(plan_rollout, api_server):
    rollout = plan_rollout()
    api_server.add_pod(build_pod("web", "w1"))
    state = rollout.update_node()
    assert (state.outcome, state.drained, state.problems) == ("done", True, [])
    assert state.observed_allocatable == run_state.PLANS.get("w1").predicted
    assert rollout.clients["w1"].calls == ["prepare_change", "read_live_metrics", "apply_change", "prove_change"]
    assert api_server.event_reasons["w1"] == ["Cordoned", "Drained", "Restarting", "Proved", "Uncordoned"]
    assert (api_server.pods, api_server.cordoned_nodes) == ({}, set())


def test_auto_restarts_under_pods_that_fit(plan_rollout, api_server):
    rollout = plan_rollout(strategy="auto")
    api_server.add_pod(build_pod("web", "w1"))
    state = rollout.update_node()
    assert (state.outcome, state.drained, list(api_server.pods)) == ("done", False, ["web"])


def test_auto_drains_when_a_pod_that_does_not_fit_arrives_after_the_plan(plan_rollout, api_server):
    rollout, pod = plan_rollout(strategy="auto"), build_pod("large", "w1")
    pod["spec"]["containers"][0]["resources"] = {"requests": {"memory": "1Ti"}}
    api_server.add_pod(pod)
    state = rollout.update_node()
    assert (state.outcome, state.drained, api_server.pods) == ("done", True, {})
    assert rollout.build_report().nodes[0].action == "drain"


def test_values_that_are_in_force_are_written_without_a_cordon(plan_rollout, api_server, hosts):
    hosts[0].write({MAIN: f"{CONFIG}kubeReserved: {{memory: 1Gi}}\n"})
    hosts[0].restart()
    rollout = plan_rollout()
    assert (rollout.update_node().outcome, rollout.clients["w1"].calls) == ("done", ["commit_change"])
    assert api_server.event_reasons["w1"] == []


def test_a_staging_error_fails_before_any_eviction(plan_rollout, api_server):
    rollout = plan_rollout()
    api_server.add_pod(build_pod("web", "w1"))
    rollout.clients["w1"].script["prepare_change"] = [NodeOperationError("No space left on device.")]
    state = rollout.update_node()
    assert (state.outcome, state.detail) == ("failed", "No space left on device.")
    assert (list(api_server.pods), api_server.cordoned_nodes) == (["web"], set())


@pytest.mark.parametrize(("max_deferred", "outcome"), [(0, "failed"), (1, "deferred")])
def test_a_drain_timeout_uncordons_the_unchanged_node(plan_rollout, api_server, max_deferred, outcome):
    rollout = plan_rollout(max_deferred=max_deferred, drain_timeout=30)
    api_server.add_pod(build_pod("web", "w1"))
    api_server.errors["POST", "/eviction"] = 429
    state = rollout.update_node()
    assert (state.outcome, get_codes(state), api_server.cordoned_nodes) == (outcome, ["drain-timeout"], set())
    assert rollout.clients["w1"].calls == ["prepare_change", "abandon_change"]


def test_a_failure_over_an_unproved_change_leaves_the_node_cordoned(plan_rollout, api_server, hosts):
    Run(hosts[0], kube={"memory": "1Gi"}).apply(state="applied")
    rollout = plan_rollout()
    rollout.clients["w1"].script["prepare_change"] = [NodeOperationError("No space left on device.")]
    assert (rollout.update_node().outcome, api_server.cordoned_nodes) == ("stranded", {"w1"})


@pytest.mark.parametrize(("return_count", "outcome"), [(1, "done"), (2, "failed")])
def test_a_pod_that_lands_on_the_drained_node_must_leave_or_fit(plan_rollout, api_server, return_count, outcome):
    rollout, pods = plan_rollout(), [build_pod(f"large-{index}", "w1") for index in range(return_count)]
    for pod in pods:
        pod["spec"]["containers"][0]["resources"] = {"requests": {"memory": "1Ti"}}
    api_server.on_event["Drained"] = lambda: pods and api_server.add_pod(pods.pop())
    assert (rollout.update_node().outcome, api_server.cordoned_nodes) == (outcome, set())
    assert ("apply_change" in rollout.clients["w1"].calls) == (outcome == "done")


@pytest.mark.parametrize("method", ["prepare_change", "read_live_metrics"])
def test_a_threshold_that_is_crossed_since_the_plan_prevents_the_restart(plan_rollout, method):
    rollout = plan_rollout(eviction_hard={"nodefs.available": "11%"})
    client = rollout.clients["w1"]
    metrics = client.build_status()["live_metrics"] | {"signals": {"nodefs.available": [2**30, 100 * 2**30]}}
    client.script[method] = [{"live_metrics": metrics}]
    state = rollout.update_node()
    assert (state.outcome, get_codes(state), state.drained) == (
        "failed",
        ["threshold-crossed"],
        method != "prepare_change",
    )


@pytest.mark.parametrize(
    ("script", "outcome"),
    [({"apply_change": [LOST]}, "done"), ({"apply_change": [KUBELET_EXIT], "revert_change": [LOST]}, "reverted")],
)
def test_a_job_that_a_reboot_removed_is_resumed(plan_rollout, script, outcome):
    rollout = plan_rollout()
    rollout.clients["w1"].script |= script
    assert (rollout.update_node().outcome, rollout.clients["w1"].calls.count("resume_change")) == (outcome, 1)


def test_a_refused_job_fails_without_a_revert(plan_rollout, api_server):
    rollout = plan_rollout()
    rollout.clients["w1"].script["apply_change"] = [{"state": "refused", "error": "the file was edited."}]
    state = rollout.update_node()
    assert (state.outcome, get_codes(state), api_server.cordoned_nodes) == ("failed", ["node-changed"], set())
    assert "revert_change" not in rollout.clients["w1"].calls


@pytest.mark.parametrize(
    ("method", "result", "cause"),
    [
        ("apply_change", KUBELET_EXIT, "invalid configuration"),
        ("apply_change", {"state": "reverted", "error": "containerd did not start"}, "containerd did not start"),
        ("apply_change", NodeOperationError("the transaction ended early"), "the transaction ended early"),
        ("prove_change", {"state": "started", "error": "", **KUBELET_EXIT}, "invalid configuration"),
    ],
)
def test_a_failed_change_is_reverted_and_proved(plan_rollout, api_server, hosts, method, result, cause):
    rollout = plan_rollout()
    rollout.clients["w1"].script[method] = [result]
    state = rollout.update_node()
    assert (state.outcome, get_codes(state), api_server.cordoned_nodes) == ("reverted", ["node-reverted"], set())
    assert cause in state.detail
    assert state.observed_allocatable == hosts[0].node.allocatable


def test_a_journal_that_can_not_be_closed_is_reverted(plan_rollout):
    rollout = plan_rollout()
    rollout.clients["w1"].script["prove_change"] = [UNREACHABLE] * 3
    state = rollout.update_node()
    assert state.outcome == "reverted"
    assert "could not be closed" in state.detail


@pytest.mark.parametrize(
    ("revert_result", "cause"),
    [
        (KUBELET_EXIT, "invalid configuration"),
        ({"state": "stranded", "error": "first error", "revert_error": "second error"}, "second error"),
    ],
)
def test_a_failed_revert_leaves_the_node_cordoned(plan_rollout, api_server, revert_result, cause):
    rollout = plan_rollout()
    rollout.clients["w1"].script |= {"apply_change": [KUBELET_EXIT], "revert_change": [revert_result]}
    state = rollout.update_node()
    assert (state.outcome, get_codes(state), api_server.cordoned_nodes) == ("stranded", ["node-stranded"], {"w1"})
    assert state.detail.endswith(f"{cause}. Node w1 stays cordoned.")


def test_a_revert_of_a_job_that_never_ran_is_a_failure_without_a_change(plan_rollout, api_server):
    rollout = plan_rollout()
    refused = {"state": "refused", "error": "the job never started."}
    rollout.clients["w1"].script |= {"apply_change": [NodeOperationError("killed")], "revert_change": [refused]}
    assert (rollout.update_node().outcome, api_server.cordoned_nodes) == ("failed", set())


def test_a_lost_lock_stops_all_changes_including_the_uncordon(plan_rollout, api_server):
    rollout = plan_rollout()
    rollout.clients["w1"].script["apply_change"] = [lambda: setattr(api_server, "holder", "another run")]
    assert (rollout.update_node().outcome, api_server.cordoned_nodes) == ("stranded", {"w1"})
    assert rollout.clients["w1"].calls[-1] == "apply_change"


def test_a_worker_of_a_killed_playbook_changes_nothing(plan_rollout):
    rollout = plan_rollout()
    rollout.admit_wave()
    run_state.RUN_INFO.put(replace(run_state.RUN_INFO.get(), playbook_pid=2**22 + 1))
    assert (rollout.run_steps("w1").state.outcome, rollout.clients["w1"].calls) == ("stranded", [])


def test_an_api_error_at_the_uncordon_is_reported_as_stranded(plan_rollout, api_server):
    rollout = plan_rollout()
    rollout.clients["w1"].script["prove_change"] = [lambda: api_server.errors.update({("PATCH", "/w1"): 403})]
    assert (rollout.update_node().outcome, api_server.cordoned_nodes) == ("stranded", {"w1"})


def test_a_canary_soaks_in_service_before_its_journal_is_closed(plan_rollout, api_server, clock):
    rollout, start_time = plan_rollout(soak=60, max_unavailable=2), clock.now
    rollout.clients["w1"].script["get_job_status"] = [lambda: rollout.log.append(api_server.cordoned_nodes)]
    assert rollout.update_node().outcome == "done"
    assert (set() in rollout.log, clock.now - start_time) == (True, 60)
    assert rollout.clients["w1"].calls[-1] == "prove_change"


@pytest.mark.parametrize(("failure", "drain_count"), [(KUBELET_EXIT, 1), ({"metrics_before": {"oom": -1}}, 2)])
def test_a_canary_that_fails_while_it_soaks_is_reverted(plan_rollout, api_server, failure, drain_count):
    rollout = plan_rollout(soak=60, max_unavailable=2)
    rollout.clients["w1"].script |= {
        "get_job_status": [{}, failure],
        "revert_change": [lambda: rollout.log.append(api_server.cordoned_nodes)],
    }
    assert (rollout.update_node().outcome, api_server.cordoned_nodes) == ("reverted", set())
    assert {"w1"} in rollout.log
    assert api_server.event_reasons["w1"].count("Drained") == drain_count


@pytest.mark.parametrize(
    ("steps", "hook", "outcome", "cordoned_nodes"),
    [
        ([UpdateSession.check_lock], "before_drain", "failed", set()),
        ([prepare_node], "while_drained", "stranded", {"w1"}),
        ([prepare_node, change_node], "after_uncordon", "done", set()),
    ],
)
def test_each_phase_has_its_hook_and_its_outcome_on_failure(
    plan_rollout, api_server, steps, hook, outcome, cordoned_nodes
):
    rollout = plan_rollout(before_drain="before_drain", while_drained="while_drained", after_uncordon="after_uncordon")
    rollout.admit_wave()
    assert get_next_hook(rollout.run_steps("w1", *steps)) == hook
    session = rollout.run_steps("w1", lambda session: record_hook_failure(session, "exit status 1"))
    assert (session.state.outcome, api_server.cordoned_nodes, get_next_hook(session)) == (outcome, cordoned_nodes, "")
    assert f"The {hook} tasks failed: exit status 1" in session.state.detail
    assert rollout.admit_wave() == ["end_waves.yml"]
