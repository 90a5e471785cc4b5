import pytest

from plugins.plugin_utils._model.planning.admission import admit_nodes

COUNTED_NODES = {"w1": (), "w2": (), "w3": (), "db1": ("db",), "db2": ("db",)}


@pytest.mark.parametrize(
    ("wave", "unavailable", "max_unavailable", "expected"),
    [
        ("w1 w2 w3", "", 2, "w1 w2"),
        ("w1 w2", "w3", 2, "w1"),
        ("w1", "w3", 1, ""),
        ("w1", "cordoned-beforehand", 1, "w1"),
        ("w1 w2", "w2", 1, "w2"),
        ("db1 db2 w1", "", 3, "db1 w1"),
        ("db1 w1", "db2", 3, "w1"),
    ],
)
def test_wave_is_admitted_up_to_the_remaining_limits(wave, unavailable, max_unavailable, expected):
    assert (
        admit_nodes(wave.split(), set(unavailable.split()), COUNTED_NODES, {"db": 1}, max_unavailable)
        == expected.split()
    )
