"""The audit of a fleet."""

from dataclasses import replace

import pytest

from plugins.plugin_utils._model.audit.fleet import audit_fleet
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.planning.fleet import build_fleet
from plugins.plugin_utils._model.planning.observation import Observation
from plugins.plugin_utils._model.primitives.problem import filter_errors
from tests.unit.nodes import CONFIG, KUBEADM, MAIN, Host, Run


@pytest.mark.parametrize(
    ("names", "expected_errors"),
    [
        *(([name], ["no-host-audited"]) for name in ("lost", "unreadable", "bastion", "down")),
        (["lost", "unreadable", "bastion", "down", "up"], []),
    ],
)
def test_audit_fails_unless_a_host_was_audited(tmp_path, names, expected_errors):
    up, down = Host(tmp_path, name="up"), Host(tmp_path, name="down")
    up.machine["pods"] = {}
    candidates = [
        Observation("lost", read_error="No route.", unreachable=True),
        Observation("unreadable", read_error="No sudo."),
        Observation("bastion", read_error="No Python.", bare=True),
        down.observe(),
        up.observe(),
    ]
    observations = [observation for observation in candidates if observation.host in names]
    snapshot = ClusterSnapshot({"up": up.node, "down": replace(down.node, ready=False)})
    _nodes, problems = audit_fleet(build_fleet(observations, snapshot, "the cluster"), observations, [])
    assert [problem.code for problem in filter_errors(problems)] == expected_errors


def test_audit_and_plan_without_variables_name_an_ignored_key(tmp_path):
    host = Host(tmp_path, KUBEADM | {MAIN: f"{CONFIG}evictionHard:\nmemory.available: 500Mi\n"})
    host.machine["pods"] = {}
    observations = [host.observe()]
    fleet = build_fleet(observations, ClusterSnapshot({host.name: host.node}), "the cluster")
    (problem,) = (problem for problem in audit_fleet(fleet, observations, [])[1] if problem.code == "ignored-key")
    assert "memory.available at the top level" in problem.message
    assert Run(host).problems["ignored-key"] == problem
