"""The benchmark's measurement of the time at which each Node is back in service."""

import pytest

from tests.benchmarks.rollout import find_return_times
from tests.lab.harness.process import LabError
from tests.lab.harness.watcher.recorder import Event


def build_event(time, name, *, cordoned=False, ready=True):
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    return Event(time, {"metadata": {"name": name}, "spec": {"unschedulable": cordoned}, "status": status})


def test_a_node_is_back_in_service_once_it_is_both_uncordoned_and_ready():
    events = [
        build_event(1, "w1", cordoned=True),
        build_event(2, "w1"),
        build_event(3, "w2", cordoned=True),
        build_event(4, "w2", ready=False),
        build_event(5, "w2"),
        build_event(6, "w1"),
        build_event(7, "cp1"),
    ]
    assert find_return_times(events) == {"w1": 2, "w2": 5}
    with pytest.raises(LabError, match="out of service: w2"):
        find_return_times(events[:4])
