"""The providers' reservation formulas, in the same format as a custom tier table.

The values of a named profile must never change, because that would cause an unrequested rollout.
docs/sizing.md lists the sources.
"""

from collections.abc import Mapping
from typing import Any

_CPU_TIERS = [{"up_to": 1, "percent": 6}, {"up_to": 2, "percent": 1}, {"up_to": 4, "percent": 0.5}, {"percent": 0.25}]
_EVICTION = {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"}
_WHOLE_GI = {"size_step": "1Gi", "step": "1Gi", "round": "nearest"}

PROFILES: Mapping[str, Mapping[str, Any]] = {
    "gke": {
        "kube": {
            "cpu": [{"if_pods_over": 110, "base": "400m", "tiers": _CPU_TIERS}, {"tiers": _CPU_TIERS}],
            "memory": [
                {"of": "nominal", "if_size_up_to": "1000Mi", "base": "255Mi"},
                {
                    "of": "nominal",
                    # Real nodes show that GKE's "GB" is 1000 MiB.
                    "tiers": [
                        {"up_to": "4000Mi", "percent": 25},
                        {"up_to": "8000Mi", "percent": 20},
                        {"up_to": "16000Mi", "percent": 10},
                        {"up_to": "128000Mi", "percent": 6},
                        {"percent": 2},
                    ],
                },
            ],
            "ephemeral-storage": {"base": "6Gi", "tiers": [{"percent": 35}], "max": ["50%", "100Gi"]},
        },
        "eviction_hard": _EVICTION,
    },
    "eks": {
        "kube": {
            "cpu": {"tiers": _CPU_TIERS},
            "memory": {"base": "255Mi", "per_pod": "11Mi"},
            "ephemeral-storage": "1Gi",
        },
        "eviction_hard": _EVICTION,
    },
    "aks": {
        "kube": {
            "cpu": {
                "tiers": [
                    {"up_to": 1, "percent": 6},
                    {"up_to": 2, "percent": 4},
                    {"up_to": 4, "percent": 2},
                    {"percent": 1},
                ]
            },
            "memory": {"of": "nominal", "base": "50Mi", "per_pod": "20Mi", "max": "25%"},
        },
        "eviction_hard": {"memory.available": "100Mi"},
    },
    "openshift": {
        "system": {
            "cpu": {
                "tiers": [{"up_to": 1, "percent": 6}, {"percent": 1.2}],
                "min": "500m",
                "step": "10m",
                "round": "nearest",
            },
            "memory": [
                {"if_size_up_to": "128Gi", "base": "1Gi", "tiers": [{"up_to": "8Gi", "percent": 0}, {"percent": 6}]}
                | _WHOLE_GI,
                {"base": "7.72Gi", "tiers": [{"up_to": "120Gi", "percent": 0}, {"percent": 2}]} | _WHOLE_GI,
            ],
            "ephemeral-storage": "1Gi",
        },
    },
}

PROFILE_NAMES = (*PROFILES, "measured")
