"""The hashes are stable. Release 0.2.0 computed the change ids and entries here; its digests covered no options."""

import pytest

from tests.unit.nodes import Host, Run

CUSTOM_PROFILE = {
    "kube": {
        "cpu": [
            {"if_pods_over": 200, "base": "1%", "min": "10m", "max": ["2", "50%"], "step": "10m", "round": "up"},
            {"tiers": {"percent": 2.5}},
        ]
    },
    "system": {"memory": {"of": "nominal", "per_pod": "1Mi", "size_step": "1Gi"}},
}
VARIABLES = {
    "one-value": {"kube": {"memory": "1Gi"}},
    "main-file-only": {"kube": {"memory": "1Gi"}, "survive_upgrades": False, "strategy": "auto"},
    "percentage-and-removal": {"kube": "none", "system": {"cpu": 0.25, "memory": "5%", "pid": 1000}},
    "allocatable": {"allocatable": {"memory": "80%"}, "cpu_count": 1},
    "thresholds": {
        "eviction_hard": {"memory.available": "50Mi", "nodefs.available": "7.5%"},
        "eviction_soft": {"memory.available": "1Gi"},
        "eviction_soft_grace_period": {"memory.available": "1m30s"},
    },
    "limits": {"inherit_limits": True, "limits": {"memory": "4Gi", "cpu": 1.5, "cpuset": "0-1"}},
    "cgroups": {"cpus": "0", "enforce": "pods", "kube_cgroup": "/kube.slice", "system_cgroup": "none"},
    "gke": {"profile": "gke"},
    "eks": {"profile": "eks"},
    "aks": {"profile": "aks"},
    "openshift": {"profile": "openshift"},
    "custom-profile": {"profile": CUSTOM_PROFILE},
}
EXPECTED = {
    "one-value": ("b46bc1", "sha256:179d7ad96ad693f75ba5", "f35b421bd27f472f"),
    "main-file-only": ("b46bc1", "sha256:6431156abca28c30d6fc", "fb324a489878213c"),
    "percentage-and-removal": ("8611fb", "sha256:2494b62216c11d141177", "c662698f7da02433"),
    "allocatable": ("a53395", "sha256:97f5e798f2e17529e422", "33e63b677bddd277"),
    "thresholds": ("ce9f51", "sha256:ea1268d9d22de6e231c4", "0dc7e80460255b28"),
    "limits": ("e6dfa0", "sha256:46716ebb6e21897a7824", "c71df784e87c5da7"),
    "cgroups": ("a5ceeb", "", ""),
    "gke": ("62789a", "sha256:6f5693142e603db8138e", "5d719ffb8e665fe3"),
    "eks": ("c40eb5", "sha256:5c762d0a542d27dc45b6", "643031109d9252c3"),
    "aks": ("fb3911", "sha256:503c9c2625f948ab5248", "d291b90849ee05cf"),
    "openshift": ("ff847f", "sha256:d509ae54f66d79e33cd4", "71ba0898a59becdd"),
    "custom-profile": ("c1b798", "sha256:f0d7cde9f6556815a5ee", "3a2dd6215a9b1d64"),
}
"""For each case: the suffix of the change id, the plan's digest, and the start of the first node's entry."""


@pytest.mark.parametrize("case", VARIABLES)
def test_hashes_equal_the_recorded_values(tmp_path, case):
    run = Run(Host(tmp_path, name="w1"), Host(tmp_path, name="w\u00e9'2"), **VARIABLES[case])
    assert (run.id.rpartition("-")[2], run.digest, run.plan.entry[:16]) == EXPECTED[case]
