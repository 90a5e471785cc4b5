import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils._model.primitives.cpuset import format_cpus, parse_cpus


def test_consecutive_cpus_are_formatted_as_ranges():
    assert format_cpus(set(range(32)) - {3, 4}) == "0-2,5-31"


@given(st.frozensets(st.integers(0, 300)))
def test_format_and_parse_round_trip(cpus):
    assert parse_cpus(format_cpus(cpus)) == cpus


@pytest.mark.parametrize("text", ["0, 1", "3-1", "0,", "-1", "a", "0-999999"])
def test_parse_cpus_rejects_invalid_text(text):
    with pytest.raises(ValueError, match="not a CPU list"):
        parse_cpus(text)
