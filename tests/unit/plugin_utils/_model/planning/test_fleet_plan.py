"""Resumed runs, change ids, the order of nodes, and the matching of hosts to Nodes."""

from dataclasses import replace

import pytest

from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.planning.fleet import build_fleet
from plugins.plugin_utils._model.planning.observation import Observation
from tests.unit.nodes import CONFIG, DROP_IN, ENV, KUBEADM, MAIN, Host, Run

KUBE = {"kube": {"memory": "1Gi"}}


@pytest.fixture
def hosts(tmp_path):
    return [Host(tmp_path, name=name) for name in ("w1", "w2", "w3")]


def test_empty_request_changes_nothing(hosts):
    run = Run(*hosts)
    assert (run.actions, run.problems, run.plan.edits) == (["none"] * 3, {}, ())


@pytest.mark.parametrize("state", ["prepared", "applied", "reverted"])
def test_resumed_run_has_the_same_id_digest_and_edits(hosts, state):
    first = Run(*hosts, **KUBE).apply(hosts[0]).apply(hosts[1], state=state)
    resumed = Run(*hosts, **KUBE)
    assert (resumed.actions, resumed.id, resumed.digest) == (["none", "drain", "drain"], first.id, first.digest)
    assert resumed.plans["w2"].edits == first.plans["w2"].edits


@pytest.mark.parametrize("unwritten", [[ENV], [ENV, MAIN], [ENV, MAIN, DROP_IN]])
def test_partially_written_change_is_completed(hosts, unwritten):
    first = Run(hosts[0], **KUBE).apply(state="applied")
    hosts[0].write({path: KUBEADM.get(path) for path in unwritten})
    resumed = Run(hosts[0], **KUBE)
    assert (resumed.actions, resumed.plan.edits) == (["drain"], first.plan.edits)


def test_new_request_replaces_an_unverified_change_completely(hosts):
    host = hosts[0]
    Run(host, **KUBE).apply(state="applied")
    assert list(Run(host).problems) == ["unfinished"]
    Run(host, system={"cpu": "100m"}, survive_upgrades=False).apply()
    assert (host.texts[MAIN], host.texts[ENV]) == (f'{CONFIG}systemReserved:\n  cpu: "100m"\n', KUBEADM[ENV])
    assert DROP_IN not in host.texts


def test_file_edited_to_the_requested_value_still_needs_a_restart(hosts):
    hosts[0].write({MAIN: f"{CONFIG}kubeReserved: {{memory: 1Gi}}\n"})
    assert Run(hosts[0], **KUBE, survive_upgrades=False).actions == ["drain"]


def test_node_with_own_cordon_is_first_and_the_control_plane_is_last(hosts):
    hosts[0].node = replace(hosts[0].node, labels={"node-role.kubernetes.io/control-plane": ""})
    Run(hosts[2], **KUBE).apply()
    hosts[2].node = replace(hosts[2].node, unschedulable=True, has_own_cordon=True)
    run = Run(*hosts, **KUBE)
    assert run.actions == ["drain", "drain", "write"]
    assert [node.wave for node in run.report.nodes] == [3, 2, 1]


def test_other_values_and_a_repeat_after_a_rollback_get_new_ids(hosts):
    first = Run(*hosts, **KUBE).apply(hosts[0])
    other = Run(*hosts, kube={"memory": "2Gi"})
    assert (other.id > first.id, other.digest != first.digest) == (True, True)
    Run(*hosts, undo="").apply()
    repeat = Run(*hosts, **KUBE).apply()
    assert (repeat.id > first.id, repeat.digest) == (True, first.digest)
    assert Run(*hosts, undo="").actions == ["drain"] * 3


def test_unsupported_signal_is_attributed_to_its_variable(tmp_path):
    run = Run(Host(tmp_path, version="v1.28.0"), eviction_hard={"containerfs.available": "5%"})
    (problem,) = run.report.problems
    assert problem.message.startswith("kubelet_reservation_eviction_hard.containerfs.available is 5%")


def test_decreases_are_flagged(hosts):
    Run(hosts[0], **KUBE, cpus="0").apply()
    run = Run(hosts[0], kube={"memory": "512Mi"}, system={"pid": 100}, eviction_hard={"nodefs.available": "5%"})
    assert {change.key: change.decrease for change in run.plan.changes} == {
        "kubeReserved.memory": True,
        "systemReserved.pid": False,
        "evictionHard.nodefs.available": True,
    }


def classify_hosts(observations, *nodes):
    fleet = build_fleet(observations, ClusterSnapshot({node.name: node for node in nodes}), "the cluster")
    results = {host: context.node.name for host, context in fleet.contexts.items()}
    results |= {host: report.action for host, report in fleet.excluded.items()}
    return results | {problem.host: problem.code for problem in fleet.problems}


@pytest.mark.parametrize(
    ("node", "certificate", "expected"),
    [
        ({}, "pem", "w1"),
        ({"name": "ip-10-0-0-1"}, "", "ip-10-0-0-1"),
        ({"name": "ip-10-0-0-1"}, "pem", "unmatched-node"),
        ({"machine_id": "another"}, "pem", "wrong-cluster"),
        ({"boot_id": "a clone's"}, "pem", "wrong-cluster"),
        ({"boot_id": "the last", "ready": False}, "pem", "later"),
    ],
)
def test_host_is_matched_by_node_name_and_machine_ids(hosts, node, certificate, expected):
    observation = replace(hosts[0].observe(), host="w2")
    observation.raw["kubelet"]["certificate"] = certificate
    assert classify_hosts([observation], replace(hosts[0].node, **node), hosts[1].node) == {"w2": expected}


def test_hosts_that_cannot_be_planned_are_classified(hosts):
    observation, stopped = hosts[0].observe(), hosts[1].observe()
    stopped.raw["kubelet"]["pid"] = 0
    observations = [
        observation,
        replace(observation, host="alias"),
        stopped,
        Observation("bastion", raw={"kubelet": None, "host": {"machine_id": "b", "boot_id": "b"}, "journal": []}),
        Observation("lost", "10.0.0.3", read_error="No route.", unreachable=True),
        Observation("firewalled", "w1", read_error="No route.", unreachable=True),
    ]
    down = replace(hosts[2].node, ready=False, addresses=("10.0.0.3",))
    assert classify_hosts(observations, hosts[0].node, hosts[1].node, down) == {
        "w1": "w1",
        "alias": "duplicate-host",
        "w2": "kubelet-down",
        "bastion": "skip",
        "lost": "later",
        "firewalled": "unreachable",
    }


@pytest.mark.parametrize(
    ("variables", "changing", "is_approved", "check_mode_hosts"),
    [
        (KUBE, True, True, []),
        (KUBE, False, False, ["w1", "w2", "w3"]),
        ({}, True, False, []),
        (KUBE | {"digest": f"sha256:{'0' * 20}"}, True, False, []),
        (KUBE | {"digest": f"sha256:{'0' * 20}"}, False, False, []),
    ],
)
def test_only_a_changing_run_with_work_and_no_error_is_approved(
    hosts, variables, changing, is_approved, check_mode_hosts
):
    fleet_plan = Run(*hosts, changing=changing, **variables).fleet_plan
    assert (fleet_plan.is_approved, fleet_plan.check_mode_hosts) == (is_approved, check_mode_hosts)


def test_plan_playbook_reports_no_host_as_changed(hosts):
    fleet_plan = Run(*hosts, changing=False, **KUBE).fleet_plan
    assert replace(fleet_plan, report=replace(fleet_plan.report, playbook="plan")).check_mode_hosts == []


def test_node_with_a_foreign_cordon_does_not_count_against_max_unavailable(hosts):
    hosts[0].node = replace(hosts[0].node, unschedulable=True)
    hosts[1].node = replace(hosts[1].node, unschedulable=True, has_own_cordon=True)
    assert Run(*hosts, **KUBE, pools={"all": 1}).fleet_plan.counted_nodes == {"w2": ("all",), "w3": ("all",)}
