import pytest

from plugins.plugin_utils._model.inputs.node_count import parse_node_count
from plugins.plugin_utils._model.primitives.problem import ProblemError


@pytest.mark.parametrize(
    ("value", "expected"), [(3, 3), ("3", 3), (3.0, 3), ("10%", 2), (" 10 % ", 2), ("0.5%", 1), ("100%", 25), (40, 40)]
)
def test_node_count_is_resolved_against_the_fleet_size(value, expected):
    assert parse_node_count("v", value).resolve(25) == expected


def test_node_counts_compare_by_value():
    assert parse_node_count("v", "2") == parse_node_count("v", 2) != parse_node_count("v", "2%")


@pytest.mark.parametrize("value", [0, "0%", -1, 0.5, "101%", True, None, "", "many", [1], "1e3"])
def test_invalid_node_count_is_rejected(value):
    with pytest.raises(ProblemError) as exc_info:
        parse_node_count("the_variable", value)
    assert [(problem.variable, problem.value) for problem in exc_info.value.problems] == [("the_variable", str(value))]
