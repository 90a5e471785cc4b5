"""The detection of a crash loop, and its effect on plans and audits."""

from dataclasses import replace

import pytest

from plugins.plugin_utils._model.audit.fleet import audit_fleet
from plugins.plugin_utils._model.kubelet.crash_loop import is_crash_looping
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.planning.fleet import build_fleet
from plugins.plugin_utils._model.primitives.problem import filter_errors
from tests.unit.nodes import Host, Run

KUBE = {"kube": {"memory": "1Gi"}}
LOOP = {"uptime": 20.0, "crash_ages": [30.0, 100.0, 170.0]}


@pytest.mark.parametrize(
    ("uptime", "crash_ages", "expected"),
    [
        pytest.param(3600, [], False, id="no-crash"),
        pytest.param(20, [30], False, id="one-crash"),
        pytest.param(20, [30, 2000], False, id="unrelated-crashes"),
        pytest.param(None, [], False, id="stopped"),
        pytest.param(None, [0, 7], True, id="down-between-runs"),
        pytest.param(None, [86400, 86401], True, id="start-limit-reached-long-ago"),
        pytest.param(20, [30, 100], True, id="up-between-crashes"),
        pytest.param(200, [210, 520], True, id="five-minute-runs"),
        pytest.param(15, [25, 35.2, 45.4], False, id="recovered-after-boot"),
        pytest.param(121, [131, 201], False, id="recovered-from-one-minute-runs"),
    ],
)
def test_crash_history_is_classified(uptime, crash_ages, expected):
    assert is_crash_looping({"uptime": uptime, "crash_ages": crash_ages}) == expected


@pytest.mark.parametrize("variables", [KUBE, {}])
@pytest.mark.parametrize("ready", [True, False])
def test_crash_loop_fails_the_plan_and_the_audit(tmp_path, variables, ready):
    host = Host(tmp_path)
    Run(host, **KUBE).apply()
    host.crashes, host.node = LOOP, replace(host.node, ready=ready)
    (problem,) = filter_errors(Run(host, **variables).report.problems)
    assert (problem.code, problem.host) == ("kubelet-crash-loop", "w1")
    assert "exited 30s ago, and also about 1m10s before that" in problem.message
    observations = [host.observe(**variables)]
    fleet = build_fleet(observations, ClusterSnapshot({host.name: host.node}), "the cluster")
    assert problem in audit_fleet(fleet, observations, [])[1]


@pytest.mark.parametrize(
    ("state", "variables"), [("proved", {"undo": ""}), ("applied", {"undo": ""}), ("applied", KUBE)]
)
def test_rollback_and_recovery_reach_a_crash_looping_kubelet(tmp_path, state, variables):
    host = Host(tmp_path)
    Run(host, **KUBE).apply(state=state)
    host.crashes, host.node = LOOP, replace(host.node, ready=False, allocatable={})
    run = Run(host, **variables)
    assert (run.actions, run.fleet_plan.can_proceed, run.plan.context.is_broken) == (["drain"], True, True)
    assert run.problems["kubelet-crash-loop"].severity == "warning"


def test_crash_loop_is_an_error_if_the_run_does_not_recover_the_unverified_change(tmp_path):
    host = Host(tmp_path)
    Run(host, **KUBE).apply(state="applied")
    host.crashes = LOOP
    assert Run(host).problems["kubelet-crash-loop"].severity == "error"
