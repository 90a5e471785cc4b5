from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils._model.planning.pacing import Candidate, Wave, plan_waves


def format_waves(waves):
    return [" ".join(wave.hosts) for wave in waves]


def test_serial_rollout_keeps_the_inventory_order_and_has_no_canary():
    fleet = [Candidate("cp", is_control_plane=True), *(Candidate(name, zone=name[0]) for name in ("a1", "b1", "a2"))]
    assert plan_waves(fleet, 1, 5) == (Wave(("a1",)), Wave(("b1",)), Wave(("a2",)), Wave(("cp",)))


def test_waves_are_ordered_by_category_and_zone():
    fleet = [
        Candidate("cp1", is_control_plane=True),
        Candidate("cp2", is_control_plane=True),
        *(Candidate(name, zone=name[0]) for name in ("a1", "b1", "a2", "b2", "a3", "a4")),
        Candidate("big", zone="b", canary_group="big"),
        *(Candidate(name, is_disruptive=False) for name in ("w1", "w2", "w3")),
        Candidate("out", is_unavailable=True),
    ]
    waves = plan_waves(fleet, 2, 5)
    assert format_waves(waves) == ["out", "a1", "big", "w1 w2 w3", "b1 b2", "a2 a3", "a4", "cp1", "cp2"]
    assert format_waves(wave for wave in waves if wave.canary) == ["a1", "big"]


def test_limited_pool_shares_waves_with_other_hosts():
    databases = [Candidate(f"db{index}", pools=(("all", 3), ("db", 1))) for index in range(3)]
    workers = [Candidate(f"w{index}", pools=(("all", 3),)) for index in range(4)]
    assert format_waves(plan_waves(databases + workers, 4, 5)) == ["db0", "db1 w0 w1", "db2 w2 w3"]


POOL_LIMITS = {"db": 1, "gpu": 2, "web": 3}
CANDIDATE_FIELDS = st.fixed_dictionaries(
    {
        "is_control_plane": st.sampled_from([False, False, False, True]),
        "zone": st.sampled_from("ab"),
        "canary_group": st.integers(0, 2),
        "pools": st.lists(st.sampled_from(list(POOL_LIMITS.items())), unique=True).map(tuple),
        "is_unavailable": st.sampled_from([False, False, False, True]),
        "is_disruptive": st.sampled_from([True, True, True, False]),
    }
)


@given(st.lists(CANDIDATE_FIELDS, min_size=10, max_size=40), st.integers(1, 6), st.integers(1, 6))
def test_no_wave_exceeds_a_limit(rows, max_unavailable, forks):
    fleet = {str(number): Candidate(str(number), **row) for number, row in enumerate(rows)}
    waves = [[fleet[host] for host in wave.hosts] for wave in plan_waves(fleet.values(), max_unavailable, forks)]
    in_order = [candidate for wave in waves for candidate in wave]
    assert Counter(in_order) == Counter(fleet.values())
    assert in_order == sorted(
        in_order,
        key=lambda candidate: (
            not candidate.is_unavailable,
            candidate.is_control_plane and not candidate.is_unavailable,
        ),
    )
    for wave in waves:
        restarted = [candidate for candidate in wave if candidate.is_disruptive]
        assert 1 <= len(wave) <= (1 if any(candidate.is_control_plane for candidate in wave) else forks)
        assert len(restarted) <= max_unavailable
        assert len({candidate.zone for candidate in restarted}) <= 1
        assert all(
            number <= limit
            for (_, limit), number in Counter(pool for candidate in restarted for pool in candidate.pools).items()
        )
