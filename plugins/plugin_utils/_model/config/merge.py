"""The effective config of a kubelet: defaults, overridden by the main file, then drop-ins, then flags."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from ..primitives.version import FirstVersion, Version

Config = Mapping[str, Any]
"""A KubeletConfiguration, keyed by its field names."""

Flags = Mapping[str, Sequence[str]]
"""The values of each flag in command-line order, keyed by flag name without the leading dashes."""


DEFAULT_MAX_PODS = 110


def get_default_thresholds(version: Version) -> dict[str, str]:
    """Return the default `evictionHard` of a kubelet of `version`."""
    thresholds = {
        "memory.available": "100Mi",
        "nodefs.available": "10%",
        "nodefs.inodesFree": "5%",
        "imagefs.available": "15%",
    }
    return thresholds | (
        {"imagefs.inodesFree": "5%"} if version >= FirstVersion.DEFAULT_IMAGEFS_INODES_THRESHOLD else {}
    )


def _parse_list(values: Sequence[str]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def _make_map_parser(separator: str) -> Callable[[Sequence[str]], dict[str, str]]:
    def parse_values(values: Sequence[str]) -> dict[str, str]:
        pairs = (item.partition(separator) for item in _parse_list(values))
        return {key.strip(): value.strip() for key, _separator, value in pairs}

    return parse_values


def _parse_string(values: Sequence[str]) -> str:
    return values[-1]


def _parse_int(values: Sequence[str]) -> int:
    return int(values[-1])


def is_true(value: object) -> bool:
    """Return whether `value` is a string form of true, as in Go's `strconv.ParseBool`."""
    return str(value).lower() in ("1", "t", "true")


def _parse_bool(values: Sequence[str]) -> bool:
    return is_true(values[-1])


def _parse_reserved_memory(values: Sequence[str]) -> list[dict[str, Any]]:
    nodes = (node.partition(":") for value in values for node in value.split(";") if node)
    return [{"numaNode": int(node), "limits": _make_map_parser("=")([limits])} for node, _colon, limits in nodes]


CONFIG_FLAGS: Mapping[str, tuple[str, Callable[[Sequence[str]], object]]] = {
    "kube-reserved": ("kubeReserved", _make_map_parser("=")),
    "system-reserved": ("systemReserved", _make_map_parser("=")),
    "reserved-cpus": ("reservedSystemCPUs", _parse_string),
    "reserved-memory": ("reservedMemory", _parse_reserved_memory),
    "eviction-hard": ("evictionHard", _make_map_parser("<")),
    "eviction-soft": ("evictionSoft", _make_map_parser("<")),
    "eviction-soft-grace-period": ("evictionSoftGracePeriod", _make_map_parser("=")),
    "eviction-max-pod-grace-period": ("evictionMaxPodGracePeriod", _parse_int),
    "enforce-node-allocatable": ("enforceNodeAllocatable", _parse_list),
    "kube-reserved-cgroup": ("kubeReservedCgroup", _parse_string),
    "system-reserved-cgroup": ("systemReservedCgroup", _parse_string),
    "cgroup-driver": ("cgroupDriver", _parse_string),
    "cgroup-root": ("cgroupRoot", _parse_string),
    "cgroups-per-qos": ("cgroupsPerQOS", _parse_bool),
    "system-cgroups": ("systemCgroups", _parse_string),
    "cpu-manager-policy": ("cpuManagerPolicy", _parse_string),
    "cpu-manager-policy-options": ("cpuManagerPolicyOptions", _make_map_parser("=")),
    "cpu-cfs-quota": ("cpuCFSQuota", _parse_bool),
    "memory-manager-policy": ("memoryManagerPolicy", _parse_string),
    "max-pods": ("maxPods", _parse_int),
    "pods-per-core": ("podsPerCore", _parse_int),
    "fail-swap-on": ("failSwapOn", _parse_bool),
    "fail-cgroupv1": ("failCgroupV1", _parse_bool),
    "local-storage-capacity-isolation": ("localStorageCapacityIsolation", _parse_bool),
    "container-runtime-endpoint": ("containerRuntimeEndpoint", _parse_string),
    # These flags replace no KubeletConfiguration field, so they map to internal field names.
    "feature-gates": ("featureGatesByFlag", _make_map_parser("=")),
    "experimental-allocatable-ignore-eviction": ("allocatableIgnoresEviction", _parse_bool),
}
"""For each flag that affects a reservation: the field that it replaces entirely, and the parser of its values."""


def merge_drop_in(base: Config, patch: Config, *, null_removes: bool = True) -> dict[str, Any]:
    """Merge `patch` into a copy of `base`: maps merge recursively, and other values are replaced.

    A null in `patch` removes the key if `null_removes` is true, and is ignored otherwise.
    """
    merged = dict(base)
    for key, value in patch.items():
        if isinstance(value, Mapping):
            base_value = merged.get(key)
            merged[key] = merge_drop_in(
                base_value if isinstance(base_value, Mapping) else {}, value, null_removes=null_removes
            )
        elif value is not None:
            merged[key] = value
        elif null_removes:
            merged.pop(key, None)
    return merged


def compute_effective_config(
    version: Version, main: Config | None, drop_ins: Sequence[Config] = (), flags: Flags | None = None
) -> dict[str, Any]:
    """Return the config that a kubelet runs with. `evictionHard` is always present; no other default is filled in.

    `main` is None for a kubelet without `--config`, which gets no default thresholds.
    Raises ValueError if a numeric value in `flags` is malformed.
    """
    config = {key: value for key, value in (main or {}).items() if value is not None}
    thresholds = config.get("evictionHard")
    if main is not None and thresholds is None:
        config["evictionHard"] = get_default_thresholds(version)
    elif (
        isinstance(thresholds, Mapping)
        and config.get("mergeDefaultEvictionSettings")
        and version >= FirstVersion.MERGE_DEFAULT_EVICTION_SETTINGS
    ):
        config["evictionHard"] = get_default_thresholds(version) | dict(thresholds)
    if drop_ins and version < FirstVersion.DROP_INS_AS_MERGE_PATCHES:
        # These kubelets merge the drop-ins first, so a null cancels an earlier drop-in but not the main file.
        drop_ins = [reduce(merge_drop_in, drop_ins)]
    for drop_in in drop_ins:
        config = merge_drop_in(config, drop_in, null_removes=version >= FirstVersion.DROP_INS_AS_MERGE_PATCHES)
    for flag, values in (flags or {}).items():
        if flag in CONFIG_FLAGS:
            field, parse_values = CONFIG_FLAGS[flag]
            config[field] = parse_values(values)
    config.setdefault("evictionHard", {})
    return config


def get_cgroup_driver(config: Config) -> str:
    """Return `cgroupDriver`, or the kubelet's default."""
    return str(config.get("cgroupDriver") or "cgroupfs")


def apply_settings(config: Config, settings: Config) -> dict[str, Any]:
    """Return a copy of `config` with the top-level values in `settings` replaced. None removes a key."""
    return {key: value for key, value in {**config, **settings}.items() if value is not None}
