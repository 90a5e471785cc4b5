"""The Nodes that the inventory lacks."""

from dataclasses import replace

import pytest

from plugins.plugin_utils._model.objects.node import Node
from plugins.plugin_utils._model.planning.observation import Observation, check_inventory
from tests.unit.nodes import Host

NODES = [Node("w2.example.test", addresses=("10.0.0.2", "192.0.2.1")), Node("w3", addresses=("10.0.0.3", "192.0.2.1"))]


@pytest.mark.parametrize(
    ("other_hosts", "expected"),
    [
        ({}, [("warning", "w2.example.test,w3")]),
        ({"a": "10.0.0.2"}, [("warning", "w3")]),
        ({"a": "10.0.0.2", "b": "10.0.0.3"}, []),
        ({"W2": "W2", "w3.example.test": "w3.example.test"}, []),
        ({"a": "10.0.0.2", "alias": "alias"}, [("note", "w3")]),
        ({"a": "10.0.0.9"}, [("warning", "w2.example.test,w3")]),
        ({"a": "192.0.2.1", "b": "192.0.2.1"}, [("note", "w2.example.test,w3")]),
    ],
)
def test_hosts_outside_the_run_are_matched_by_name_and_address(tmp_path, other_hosts, expected):
    host = Host(tmp_path)
    problems = check_inventory([host.node, *NODES], [host.observe()], other_hosts)
    assert [(problem.severity, problem.value) for problem in problems] == expected


def test_hosts_of_the_run_are_matched_by_machine_or_if_unreachable_by_address(tmp_path):
    host = Host(tmp_path)
    observations = [
        host.observe(),
        Observation("lost", "10.0.0.2", read_error="No route.", unreachable=True),
        Observation("bastion", "10.0.0.9", read_error="No Python.", bare=True),
    ]
    (problem,) = check_inventory([replace(host.node, name="ip-10-0-0-1"), *NODES], observations, {})
    assert (problem.code, problem.severity) == ("node-not-in-inventory", "warning")
    assert problem.message == "No inventory host matches 1 Node of the cluster, which this run does not cover: w3."


def test_value_lists_the_nodes_that_the_message_omits():
    nodes = [Node(f"n{index}", addresses=("192.0.2.1",)) for index in range(5000)]
    (problem,) = check_inventory(nodes, [], {f"n{index}": "192.0.2.1" for index in range(4900)})
    assert problem.value.split(",") == [f"n{index}" for index in range(4900, 5000)]
    assert problem.message.endswith("n4919 and 80 more.")
