"""The comparison of the modelled capacity and Allocatable with the Node's."""

from dataclasses import replace
from fractions import Fraction

import pytest

from plugins.plugin_utils._model.kubelet.capacity import adopt_reported_storage
from plugins.plugin_utils._model.objects.node import Node
from plugins.plugin_utils._model.primitives.quantity import GI
from tests.unit.nodes import CONFIG, MAIN, Host, Run

KUBE = {"kube": {"memory": "1Gi"}}


@pytest.mark.parametrize(
    ("machine", "expected_text"),
    [
        ({"memory": 64 * GI}, "not the modelled 64Gi"),
        ({"cpus": "0-3"}, "capacity cpu is 2, not the modelled 4"),
        ({"hugepages": {"2048": 512}}, "capacity hugepages-2Mi is 0, not the modelled 1Gi"),
        ({"storage": 90 * GI, "storage_type": "ext4"}, "capacity ephemeral-storage is 100Gi, not the modelled 90Gi"),
        ({"storage": 200 * GI, "storage_type": "overlay"}, "not the modelled 200Gi"),
    ],
)
def test_unexplained_capacity_blocks_only_a_restart(tmp_path, machine, expected_text):
    host = Host(tmp_path)
    host.machine |= machine
    run = Run(host, **KUBE)
    assert (list(run.problems), run.fleet_plan.can_proceed) == (["capacity-mismatch"], False)
    assert expected_text in run.problems["capacity-mismatch"].message
    assert Run(host).problems == {}


def test_unexplained_allocatable_blocks(tmp_path):
    host = Host(tmp_path)
    host.node = replace(host.node, allocatable=host.node.allocatable | {"cpu": Fraction(1)})
    assert "Allocatable cpu is 1, not the modelled 2" in Run(host, **KUBE).problems["capacity-mismatch"].message


@pytest.mark.parametrize("has_journal", [True, False])
def test_difference_from_an_unloaded_edit_is_no_mismatch(tmp_path, has_journal):
    host = Host(tmp_path)
    if has_journal:
        Run(host, kube={"cpu": "100m"}).apply()
    host.write({MAIN: f"{CONFIG.replace('110', '50')}systemReserved: {{cpu: 500m}}\n"})
    assert list(Run(host, **KUBE).problems) == ["unloaded-change"]


def test_grown_file_system_is_predicted_at_its_new_size(tmp_path):
    host = Host(tmp_path)
    host.machine |= {"storage": 200 * GI, "storage_type": "xfs"}
    run = Run(host, **KUBE).apply()
    assert (run.problems["capacity-mismatch"].severity, host.node.capacity["ephemeral-storage"]) == (
        "warning",
        200 * GI,
    )


def test_zfs_is_predicted_at_the_reported_size(tmp_path):
    host = Host(tmp_path)
    host.machine |= {"storage": 93 * GI, "storage_type": "zfs"}
    run = Run(host, **KUBE)
    assert (run.problems, run.plan.predicted["ephemeral-storage"]) == ({}, host.node.allocatable["ephemeral-storage"])


@pytest.mark.parametrize(
    ("reported", "expected"), [({"ephemeral-storage": 7}, 7), ({"ephemeral-storage": 0}, 5), ({}, 5)]
)
def test_only_a_reported_storage_capacity_is_adopted(reported, expected):
    capacity = adopt_reported_storage({"cpu": 2, "ephemeral-storage": 5}, Node("w1", capacity={"cpu": 4} | reported))
    assert capacity == {"cpu": 2, "ephemeral-storage": expected}
