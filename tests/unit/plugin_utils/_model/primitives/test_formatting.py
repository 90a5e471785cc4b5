import pytest

from plugins.plugin_utils._model.primitives.formatting import format_approximate, format_duration, format_list


def test_format_list_truncates_after_max_items():
    assert [format_list(list(names), 3) for names in ("", "a", "abc", "abcde")] == [
        "",
        "a",
        "a, b and c",
        "a, b, c and 2 more",
    ]


@pytest.mark.parametrize(("seconds", "expected"), [(3.14, "3.1s"), (9.99, "10s"), (59.7, "1m00s"), (3720, "1h02m")])
def test_format_duration_selects_units_by_magnitude(seconds, expected):
    assert format_duration(seconds) == expected


def test_format_approximate_rounds_and_selects_the_unit():
    assert format_approximate("cpu", -0.25) == "-250m"
    assert format_approximate("cpu", 20000, "+") == "+20000"
    assert format_approximate("memory", 16004804 * 1024) == "15.3Gi"
