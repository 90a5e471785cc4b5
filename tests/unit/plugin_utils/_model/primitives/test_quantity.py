import json
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils._model.primitives.quantity import format_quantity, parse_quantity

UPSTREAM_CASES = json.loads((Path(__file__).parents[3] / "cases/upstream-quantities.json").read_text())["cases"]


@pytest.mark.parametrize("case", UPSTREAM_CASES, ids=lambda case: f"{case['test']}:{case['text']}")
def test_parse_quantity_matches_the_upstream_table(case):
    if case["expected"] is None or "difference" in case:
        with pytest.raises(ValueError, match="not a quantity"):
            parse_quantity(case["text"])
        return
    expected = Fraction(case["expected"])
    assert parse_quantity(case["text"]) == expected
    assert parse_quantity(format_quantity("memory", expected)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("500m", Fraction(1, 2)),
        (".5", Fraction(1, 2)),
        ("1.5Gi", 3 * 2**29),
        ("129e6", 129_000_000),
        ("1E", 10**18),
        ("1k", 1000),
        ("-200m", Fraction(-1, 5)),
        ("0.1n", Fraction(1, 10**9)),
    ],
)
def test_parse_quantity_returns_the_exact_value(text, expected):
    assert parse_quantity(text) == expected


@pytest.mark.parametrize("text", ["", "aGi", "1K", "1GB", "1 Gi", "10%", "1e", "1Gi\n", "\u0661", "1e999"])
def test_parse_quantity_rejects_invalid_text(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


@given(st.sampled_from(["cpu", "memory", "pid"]), st.integers(0, 2**60), st.sampled_from([1, 1000, 10**6, 10**9]))
def test_format_and_parse_round_trip(resource, count, denominator):
    assert parse_quantity(format_quantity(resource, Fraction(count, denominator))) == Fraction(count, denominator)


@given(st.integers(0, 2**30))
def test_equivalent_units_parse_to_equal_values(count):
    assert parse_quantity(f"{count}Gi") == parse_quantity(f"{count * 1024}Mi") == parse_quantity(str(count * 2**30))
