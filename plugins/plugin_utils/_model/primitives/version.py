"""Kubernetes versions, and the table of the rules that depend on them."""

import re
from typing import Final

Version = tuple[int, int, int]

OLDEST_VERSION: Version = (1, 24, 0)
NEWEST_VERSION: Version = (1, 35, 0)
"""The newest version for which all rules were checked. `FirstVersion` may have single rules of later versions."""


class FirstVersion:
    """The first version that has each rule, with default feature gates. Use as `version >= FirstVersion.RULE`.

    It is not an enum, because members with equal values would be aliases.
    """

    # Config loading
    CONFIG_DROP_INS: Final[Version] = (1, 30, 0)
    DROP_INS_AS_MERGE_PATCHES: Final[Version] = (1, 32, 0)
    RUNTIME_CGROUP_DRIVER: Final[Version] = (1, 31, 0)

    # Node status
    STALE_STATUS_AFTER_RESTART: Final[Version] = (1, 32, 0)
    STALE_STATUS_FIXED: Final[Version] = (1, 32, 3)

    # Start-up validation
    SWAP_BEHAVIOR_VALIDATION: Final[Version] = (1, 30, 0)
    DUPLICATE_ENFORCEMENT_REJECTED: Final[Version] = (1, 31, 0)
    ENFORCE_NONE_WITHOUT_QOS_CGROUPS: Final[Version] = (1, 31, 0)
    COMPRESSIBLE_ENFORCEMENT: Final[Version] = (1, 32, 0)
    FAIL_CGROUP_V1_FIELD: Final[Version] = (1, 31, 0)
    FAIL_CGROUP_V1_BY_DEFAULT: Final[Version] = (1, 35, 0)
    STRICT_CPU_RESERVATION_ALPHA: Final[Version] = (1, 32, 0)
    STRICT_CPU_RESERVATION: Final[Version] = (1, 33, 0)

    # Eviction
    CONTAINERFS_SIGNALS: Final[Version] = (1, 29, 0)
    DEFAULT_IMAGEFS_INODES_THRESHOLD: Final[Version] = (1, 30, 0)
    MERGE_DEFAULT_EVICTION_SETTINGS: Final[Version] = (1, 33, 0)
    HUGEPAGE_AWARE_EVICTION: Final[Version] = (1, 37, 0)

    # Pods
    SIDECAR_OOM_SCORE_CAP: Final[Version] = (1, 32, 0)
    NO_QUOTA_WITH_EXCLUSIVE_CPUS: Final[Version] = (1, 33, 0)
    POD_LEVEL_RESOURCES: Final[Version] = (1, 34, 0)
    EMPTY_POD_LEVEL_RESOURCES_IGNORED: Final[Version] = (1, 37, 0)  # Gate PodLevelResourcesFixKubeletQOSClass
    POD_LEVEL_LIMIT_DEFAULTING: Final[Version] = (1, 37, 0)  # Gate PodLevelResourcesFixDefaulting


def parse_version(text: str) -> Version:
    """Parse `1.34`, `v1.34.3+k3s1` or `Kubernetes v1.34.3`. Raises ValueError if `text` contains no version."""
    match = re.search(r"(?<![\d.])(\d+)\.(\d+)(?:\.(\d+))?", text)
    if not match:
        raise ValueError(f"{text!r} is not a Kubernetes version")
    return int(match[1]), int(match[2]), int(match[3] or 0)


def format_version(version: Version) -> str:
    """Format `version` as `major.minor.patch`."""
    return ".".join(map(str, version))
