"""Eviction thresholds and kubepods limits against live usage, through a node's plan."""

from fractions import Fraction

import pytest

from plugins.plugin_utils._model.host.machine import Machine
from plugins.plugin_utils._model.kubelet.eviction import find_crossed_thresholds
from plugins.plugin_utils._model.planning.node_plan import check_thresholds
from plugins.plugin_utils._model.primitives.quantity import GI, MI
from tests.unit.nodes import CONFIG, KUBEADM, MAIN, Host, Run

SIGNALS = {
    "memory.available": [GI, 8 * GI],
    "pid.available": [1000, 8000],
    **{f"{name}.available": [20 * GI, 100 * GI] for name in ("nodefs", "imagefs")},
    **{f"{name}.inodesFree": [200, 1000] for name in ("nodefs", "imagefs")},
}
METRICS = {"signals": SIGNALS}


def build_host(root, config="", **metrics):
    host = Host(root, KUBEADM | {MAIN: CONFIG + config})
    host.machine["live_metrics"] = host.machine["live_metrics"] | METRICS | metrics
    return host


@pytest.mark.parametrize("strategy", ["auto", "drain"])
@pytest.mark.parametrize("variable", ["eviction_hard", "eviction_soft"])
@pytest.mark.parametrize("signal", SIGNALS)
def test_crossed_threshold_blocks_the_plan(tmp_path, signal, variable, strategy):
    grace_periods = {signal: "1m"} if variable == "eviction_soft" else None
    variables = {variable: {signal: "21%"}, "eviction_soft_grace_period": grace_periods, "strategy": strategy}
    problem = Run(build_host(tmp_path), **variables).problems["threshold-crossed"]
    assert (problem.severity, problem.variable) == ("error", f"kubelet_reservation_{variable}.{signal}")


def test_message_includes_the_minimum_reclaim(tmp_path):
    host = build_host(tmp_path, "evictionMinimumReclaim: {nodefs.available: 10Gi}\n")
    assert not Run(host, eviction_hard={"nodefs.available": "15Gi"}).problems
    assert Run(host, eviction_hard={"nodefs.available": "25Gi"}).problems["threshold-crossed"].message == (
        "nodefs.available is at 20Gi, under the new evictionHard threshold of 25Gi. "
        "The kubelet would report pressure at once, and reclaim or evict until 35Gi is available."
    )


@pytest.mark.parametrize(
    "variables",
    [
        {"kube": {"cpu": "100m"}},
        {"eviction_hard": {"nodefs.available": "25%"}},
        {
            "eviction_hard": {"nodefs.available": "5%"},
            "eviction_soft": {"nodefs.available": "30%"},
            "eviction_soft_grace_period": {"nodefs.available": "1m"},
        },
    ],
)
def test_threshold_that_is_crossed_and_not_raised_does_not_block(tmp_path, variables):
    run = Run(build_host(tmp_path, "evictionHard: {nodefs.available: 30%}\n"), **variables)
    assert (run.actions, run.fleet_plan.can_proceed) == (["drain"], True)


def test_threshold_in_an_unloaded_edit_counts_as_raised(tmp_path):
    host = build_host(tmp_path)
    host.write({MAIN: f"{CONFIG}evictionHard: {{nodefs.available: 30%}}\n"})
    assert "threshold-crossed" in Run(host, kube={"cpu": "100m"}, allow_unloaded_changes=True).problems


def test_threshold_is_checked_against_later_metrics(tmp_path):
    run = Run(build_host(tmp_path), eviction_hard={"nodefs.available": "15Gi"})
    problems = check_thresholds(run.plan, {"signals": SIGNALS | {"nodefs.available": [14 * GI, 100 * GI]}})
    assert (run.problems, [problem.code for problem in problems]) == ({}, ["threshold-crossed"])


@pytest.mark.parametrize(("resource", "metric"), [("pid", "pids"), ("memory", "working_set")])
def test_pod_usage_over_the_new_limit_needs_a_drain_and_blocks_if_it_remains(tmp_path, resource, metric):
    host = build_host(tmp_path, working_set=0, pids=0)
    capacity, metrics = host.machine[resource], host.machine["live_metrics"]
    variables = {"system": {resource: "1Gi" if resource == "memory" else 1000}, "strategy": "auto"}
    assert Run(host, **variables).actions == ["restart"]
    metrics[metric] = capacity - 500
    run = Run(host, **variables)
    assert (run.actions, run.problems, run.plan.action_reason[:8]) == (["drain"], {}, "pods use")
    assert [problem.code for problem in check_thresholds(run.plan, metrics, is_final=True)] == ["threshold-crossed"]
    assert check_thresholds(run.plan, metrics | {metric: 100}, is_final=True) == []


@pytest.mark.parametrize(
    ("version", "gates", "expected_count"),
    [((1, 36, 0), {}, 0), ((1, 37, 0), {}, 1), ((1, 37, 0), {"HugepageAwareEviction": False}, 0)],
)
def test_huge_pages_are_subtracted_from_available_memory_by_version(version, gates, expected_count):
    machine = Machine({"memory": Fraction(8 * GI), "hugepages-2Mi": Fraction(800 * MI)}, version)
    config = {"evictionHard": {"memory.available": "500Mi"}, "featureGates": gates}
    assert len(find_crossed_thresholds(METRICS, machine, {}, config)) == expected_count
