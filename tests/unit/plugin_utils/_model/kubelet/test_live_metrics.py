"""Checks of live metrics against a config."""

from fractions import Fraction

import pytest

from plugins.plugin_utils._model.host.machine import Machine
from plugins.plugin_utils._model.kubelet.eviction import find_restart_risk
from plugins.plugin_utils._model.kubelet.live_metrics import (
    compute_cpu_shares,
    compute_cpu_weights,
    find_kubepods_mismatch,
)
from plugins.plugin_utils._model.primitives.quantity import GI, MI, parse_resources

CAPACITY = parse_resources({"cpu": 4, "memory": "2026540Ki"})
RESERVED = {"kubeReserved": {"cpu": "500m", "memory": "200Mi"}, "systemReserved": {"memory": "100M"}}
METRICS = {
    "kubepods": "/kubepods.slice",
    "page": 4096,
    "limit": 1765457920,
    "cpu_weight": 137,
    "working_set": GI,
    "signals": {"memory.available": [700 * MI, 2026540 * 1024], "nodefs.available": [12 * GI, 100 * GI]},
}


@pytest.mark.parametrize(("millicores", "weight"), [(4000, 157), (3000, 118), (2500, 98), (500, 20), (0, 1)])
def test_cpu_weight_equals_value_from_real_kubelet(millicores, weight):
    assert compute_cpu_weights(compute_cpu_shares(Fraction(millicores, 1000)))[0] == weight


def test_kubepods_limit_ignores_eviction_threshold_and_rounds_to_pages():
    assert find_kubepods_mismatch(METRICS, CAPACITY, RESERVED | {"evictionHard": {"memory.available": "100Mi"}}) == ""


def test_kubepods_limit_equals_capacity_without_enforcement():
    assert find_kubepods_mismatch(METRICS, CAPACITY, RESERVED | {"enforceNodeAllocatable": []}) == (
        "the kubepods cgroup has a memory limit of 1765457920 where the config implies 2075176960 "
        "and a CPU weight of 137 where the config implies 157"
    )


def test_kubepods_must_exist_unless_qos_cgroups_are_disabled():
    assert find_kubepods_mismatch(METRICS | {"kubepods": ""}, CAPACITY, {}) == "there is no kubepods cgroup"
    assert find_kubepods_mismatch(METRICS | {"kubepods": ""}, CAPACITY, {"cgroupsPerQOS": False}) == ""


@pytest.mark.parametrize(
    ("after", "expected_risk"),
    [
        ({"kubeReserved": {"memory": "800Mi"}}, ""),
        ({"kubeReserved": {"memory": "900Mi"}}, "pods use 1024Mi of memory, too near the 1079Mi"),
        ({"kubeReserved": {"memory": "800Mi"}, "evictionSoft": {"memory.available": "100Mi"}}, "pods use 1024Mi"),
        ({"evictionHard": {"memory.available": "750Mi"}}, "memory.available is at"),
        ({"evictionHard": {"nodefs.available": "10%"}}, ""),
        ({"evictionSoft": {"nodefs.available": "15%"}}, "new evictionSoft threshold of 15%"),
        ({"evictionHard": {"imagefs.available": "5%"}}, "could not be measured"),
        ({"evictionHard": {"imagefs.available": "0%"}}, ""),
    ],
)
def test_restart_risk_is_reported_near_a_stricter_limit(after, expected_risk):
    actual_risk = find_restart_risk(METRICS, Machine(CAPACITY), {}, after)
    assert expected_risk in actual_risk
    assert bool(actual_risk) == bool(expected_risk)


def test_unchanged_limits_are_no_restart_risk():
    strict_config = {"kubeReserved": {"memory": "900Mi"}, "evictionHard": {"nodefs.available": "50%"}}
    assert (
        find_restart_risk(METRICS, Machine(CAPACITY), strict_config, strict_config | {"systemReserved": {"cpu": "1"}})
        == ""
    )
