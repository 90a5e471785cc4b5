"""The algorithm that groups hosts into waves."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Candidate:
    """A host that has a change to apply."""

    host: str
    is_control_plane: bool = False
    zone: str = ""
    canary_group: Hashable = None
    """Equal for hosts with the same machine shape and change. Each group gets one canary."""
    pools: tuple[tuple[str, int], ...] = ()
    """Each pool that the host is in, with the number of that pool's nodes that may be unavailable at once."""
    is_unavailable: bool = False
    """Whether an interrupted run has left the node out of service."""
    is_disruptive: bool = True
    """False for a file write with no restart."""


@dataclass(frozen=True)
class Wave:
    """Hosts that are updated concurrently."""

    hosts: tuple[str, ...]
    canary: bool = False


def plan_waves(candidates: Iterable[Candidate], max_unavailable: int, forks: int) -> tuple[Wave, ...]:
    """Return the waves in order: unavailable nodes, canaries, file writes, workers by zone, then the control plane.

    No wave is larger than `forks`, because the surplus nodes would stay cordoned while they wait for a fork.
    """
    unavailable: list[Candidate] = []
    canaries: dict[Hashable, Candidate] = {}
    write_only: list[str] = []
    workers: list[Candidate] = []
    control_plane: list[Candidate] = []
    for candidate in candidates:
        if candidate.is_unavailable:
            unavailable.append(candidate)
        elif candidate.is_control_plane:
            control_plane.append(candidate)
        elif not candidate.is_disruptive:
            write_only.append(candidate.host)
        elif max_unavailable > 1 and candidate.canary_group not in canaries:
            canaries[candidate.canary_group] = candidate
        else:
            workers.append(candidate)
    wave_size = min(max_unavailable, forks)
    return (
        *(Wave((candidate.host,)) for candidate in unavailable if candidate.is_control_plane),
        *_pack_by_zone([candidate for candidate in unavailable if not candidate.is_control_plane], wave_size),
        *(Wave((candidate.host,), canary=True) for candidate in canaries.values()),
        *(Wave(tuple(write_only[start : start + forks])) for start in range(0, len(write_only), forks)),
        *_pack_by_zone(workers, wave_size),
        *(Wave((candidate.host,)) for candidate in control_plane),
    )


def _pack_by_zone(candidates: Sequence[Candidate], wave_size: int) -> list[Wave]:
    zones: dict[str, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        # A wave of one node can't span zones, so such waves keep the inventory's order.
        zones[candidate.zone if wave_size > 1 else ""].append(candidate)
    return [wave for members in zones.values() for wave in _pack_first_fit(members, wave_size)]


def _pack_first_fit(candidates: Sequence[Candidate], wave_size: int) -> list[Wave]:
    """Put each host in the first wave that admits it, so that a pool with a low limit shares waves with others."""
    waves: dict[int, list[str]] = defaultdict(list)
    pool_counts: Counter[tuple[int, str]] = Counter()
    pool_limits: dict[str, int] = {}
    for candidate in candidates:
        for pool, limit in candidate.pools:
            pool_limits[pool] = max(1, min(limit, pool_limits.get(pool, limit)))
    # Waves only grow, so the search resumes at the index of the last host with the same pools.
    last_index: dict[frozenset[str], int] = {}
    first_open_index = 0
    for candidate in candidates:
        pools = frozenset(pool for pool, _limit in candidate.pools)
        while len(waves.get(first_open_index, ())) >= wave_size:
            first_open_index += 1
        index = max(first_open_index, last_index.get(pools, 0))
        while len(waves[index]) >= wave_size or any(pool_counts[index, pool] >= pool_limits[pool] for pool in pools):
            index += 1
        last_index[pools] = index
        waves[index].append(candidate.host)
        pool_counts.update((index, pool) for pool in pools)
    return [Wave(tuple(hosts)) for hosts in waves.values()]
