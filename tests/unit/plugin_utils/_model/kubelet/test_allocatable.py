"""The Allocatable computation."""

import json
from pathlib import Path

import pytest

from plugins.plugin_utils._model.kubelet.allocatable import split_capacity
from plugins.plugin_utils._model.primitives.problem import ProblemError
from plugins.plugin_utils._model.primitives.quantity import GI, parse_resources
from plugins.plugin_utils._model.sizing.standalone import compute_allocatable_from_arguments

CASES = json.loads((Path(__file__).parents[3] / "cases/allocatable.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["source"])
def test_allocatable_equals_published_values(case):
    result = parse_resources(compute_allocatable_from_arguments(case["capacity"], case["config"]))
    assert result.items() >= parse_resources(case["allocatable"]).items()


def test_pod_limit_does_not_subtract_threshold_or_huge_pages():
    capacity = parse_resources({"memory": "8Gi", "hugepages-2Mi": "1Gi"})
    config = {"kubeReserved": {"memory": "1Gi"}, "evictionHard": {"memory.available": "1Gi"}}
    split = split_capacity(capacity, config)["memory"]
    assert (split.allocatable, split.pod_limit) == (5 * GI, 7 * GI)


def test_malformed_config_raises_problem_error():
    with pytest.raises(ProblemError, match=r"kubeReserved\.memory"):
        compute_allocatable_from_arguments({"memory": "1Gi"}, {"kubeReserved": {"memory": "10%"}})
