from dataclasses import replace

import pytest

from plugins.plugin_utils._model.config.comparison import Change
from plugins.plugin_utils._model.planning.report import NodeReport
from plugins.plugin_utils._model.primitives.problem import Problem
from plugins.plugin_utils._model.primitives.problem_codes import ProblemCode
from plugins.plugin_utils._model.primitives.quantity import parse_resources
from plugins.plugin_utils._report.terminal import render_terminal
from tests.reports import (
    add_audit_data,
    make_fleet_report,
    make_hostile_report,
    make_node_report,
    make_report,
    mark_done,
)


def render_lines(report):
    return [" ".join(line.split()) for line in render_terminal(report).splitlines()]


def test_plan_shows_changes_waves_and_special_hosts():
    nodes = [
        make_node_report("a"),
        make_node_report("b", memory_kib=16004808, wave=2, zone="east"),
        make_node_report("c", wave=2, zone="east", cordoned=True),
        make_node_report("cp", cpus=2, wave=3, control_plane=True, advice="kube_reserved: true\n  indented: kept"),
        NodeReport("bastion", "skip", "no kubelet is installed"),
        NodeReport("d", "later", "its Node is NotReady"),
    ]
    assert {
        "3 nodes with 4 CPUs and 15.3Gi memory: a, b and c",
        "Action: drain (the strategy is drain)",
        "kubeReserved.cpu 200m 100m DECREASE",
        "kubeReserved.memory (not set) 1Gi",
        "memory 15902404Ki to 15902408Ki 14329540Ki to 14329544Ki -1.5Gi (-9.9%)",
        "- kubeReserved.memory is 1Gi, as requested.",
        "memory 60.7Gi 54.7Gi -6Gi (-9.9%)",
        "Wave 2, 2 nodes in parallel in zone east: b and c",
        "Wave 3, control plane: cp",
        "kube_reserved: true",
        "bastion: no kubelet is installed",
        "d: its Node is NotReady",
        "c: stays cordoned",
        "Digest: abc",
    } <= set(render_lines(make_report(nodes, digest="abc")))


def test_plan_compares_profiles_for_an_empty_request():
    profiles = {"gke": parse_resources({"cpu": "3920m", "memory": "13Gi"})}
    lines = render_lines(make_report([make_node_report("a", action="none", changes=(), wave=None, profiles=profiles)]))
    assert "gke 3920m +120m (+3.2%) 13Gi -2.17Gi (-14.3%)" in lines


def test_problems_are_merged_across_hosts_with_errors_last():
    problems = [
        *(Problem(ProblemCode.EXCEEDS_CAPACITY, "Too much.", "Lower it.", "the_variable", "9", host) for host in "ab"),
        Problem(ProblemCode.EXCEEDS_CAPACITY, "Far too much.", "Lower it.", host="c"),
        Problem(ProblemCode.UNIT_SLIP, "Odd.", severity="warning"),
    ]
    assert render_lines(make_report([], problems))[2:] == [
        "WARNING unit-slip",
        "Odd.",
        "",
        "ERROR exceeds-capacity",
        "a and b: Too much. (the_variable is 9)",
        "c: Far too much.",
        "Lower it.",
        "",
        "Blocked by 3 problems; nothing was changed.",
    ]


def test_rollout_lists_failures_first_and_omits_the_plan():
    nodes = [
        mark_done(make_node_report("a")),
        make_node_report("b", outcome="reverted", seconds=75, detail="kubelet: bad flag"),
        make_node_report("c"),
    ]
    assert render_lines(make_report(nodes, playbook="rollout", applied=True))[2:10] == [
        "Host Outcome Duration Allocatable Before Predicted Observed",
        "b reverted 1m15s cpu 3800m 3900m -",
        "memory 15902404Ki 14329540Ki -",
        "a done 12s cpu 3800m 3900m 3900m",
        "memory 15902404Ki 14329540Ki 14329540Ki",
        "",
        "b: kubelet: bad flag",
        "Not started: c",
    ]


def test_audit_shows_usage_cgroups_and_eviction_order():
    assert {
        "memory 700Mi 0 1.5Gi not reserved 1Gi 512Mi",
        "a and b: cgroup v2, systemd driver",
        "Pods: 0 Guaranteed, 6 Burstable, 0 BestEffort",
        "a would evict shop/web-0 (Burstable) first under memory pressure",
    } <= set(
        render_lines(
            make_report(
                [add_audit_data(make_node_report("a")), add_audit_data(make_node_report("b"))], playbook="audit"
            )
        )
    )


def test_long_table_cells_are_not_truncated():
    host, cpus = "ip-10-120-130-140.eu-central-1.compute.internal", ",".join(map(str, range(0, 50, 2)))
    node = make_node_report(host, changes=(Change("reservedSystemCPUs", cpus, f"{cpus},51"),))
    for report, expected in ((make_report([node]), f"{cpus},51"), (make_report([mark_done(node)], applied=True), host)):
        text = render_terminal(report)
        assert expected in text
        assert max(map(len, text.splitlines())) <= 100


def test_command_in_a_remedy_is_not_wrapped():
    command = "kubectl patch " + "word " * 40 + "end"
    assert command in render_lines(make_report([], [Problem(ProblemCode.BAD_VALUE, "Burstable.", f"Run:\n{command}")]))


@pytest.mark.parametrize("applied", [False, True])
def test_output_for_a_large_fleet_is_bounded(applied):
    report = make_fleet_report(600, applied=applied)
    lines = render_terminal(replace(report, playbook="rollout")).splitlines()
    assert len(lines) < 300
    assert max(map(len, lines)) <= 100
    assert "  ... and 595 more drain-grace findings (see the JSON report)" in lines


@pytest.mark.parametrize("applied", [False, True])
def test_control_characters_are_escaped(applied):
    text = render_terminal(make_hostile_report(applied=applied))
    assert text.replace("\n", "").isprintable()
    assert r"\x1b[2J\r\u202e" in text
