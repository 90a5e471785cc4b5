"""The order of a rollout on three control-plane nodes and two zones."""

import pytest

from tests.lab.helpers.node_watcher import NodeWatcher
from tests.lab.helpers.nodes import wait_for_node_readiness
from tests.lab.helpers.reports import get_errors, get_node_reports
from tests.lab.helpers.variables import build_memory_variables

pytestmark = pytest.mark.exhaustive


def test_the_order_is_canary_then_each_zone_then_one_control_plane_node_at_a_time(lab, control_planes):
    with NodeWatcher(lab, budget=3) as watcher:
        lab.run_playbook("rollout", limit="all,!worker6", variables=build_memory_variables("1Gi", max_unavailable=3))
    assert watcher.cordon_order[0] == "w1"
    assert watcher.concurrent_cordons == [{"w2", "w4"}, {"w3", "w5"}]
    assert watcher.cordoned_sets[-3:] == [{"cp1"}, {"cp2"}, {"cp3"}]


def test_no_control_plane_node_changes_while_another_is_down(lab, control_planes):
    lab.run_script("control3", "systemctl stop kubelet")
    wait_for_node_readiness(lab, "control3", ready=False)
    result = lab.run_playbook("rollout", limit="control_plane", variables=build_memory_variables("1Gi"), check=False)
    assert get_errors(result) == {("control1", "control-plane-down"), ("control2", "control-plane-down")}
    assert get_node_reports(result)["control3"]["action"] == "later"
