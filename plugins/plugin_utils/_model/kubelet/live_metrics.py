"""Checks of the live kubepods cgroup against a config."""

import math
from fractions import Fraction

from ....module_utils._node.protocol import LiveMetrics
from ..config.merge import Config
from ..primitives.quantity import Resources
from .allocatable import split_capacity


def has_kubepods(config: Config) -> bool:
    """Return whether the kubelet creates the kubepods cgroup under `config`."""
    return config.get("cgroupsPerQOS") is not False


def is_enforced_on_pods(config: Config) -> bool:
    """Return whether the kubelet enforces Allocatable on the kubepods cgroup under `config`."""
    enforced = config.get("enforceNodeAllocatable")
    return has_kubepods(config) and (enforced is None or "pods" in enforced)


def compute_kubepods_limits(capacity: Resources, config: Config) -> dict[str, Fraction]:
    """Return the limits of the kubepods cgroup by resource. Without enforcement they equal `capacity`."""
    enforced = is_enforced_on_pods(config)
    return {
        name: split.pod_limit if enforced else split.capacity
        for name, split in split_capacity(capacity, config).items()
    }


def compute_cpu_shares(cores: Fraction) -> int:
    """Convert `cores` to cgroup v1 CPU shares, clamped to the kernel's range."""
    return min(max(2, math.ceil(cores * 1000) * 1024 // 1000), 262144)


def compute_cpu_weights(shares: int) -> tuple[int, int]:
    """Convert `shares` to a cgroup v2 weight: by the kubelet's linear formula, and by newer libraries' curve."""
    log_shares = math.log2(shares)
    linear_weight = 1 + (shares - 2) * 9999 // 262142
    quadratic_weight = math.ceil(10 ** ((log_shares * log_shares + 125 * log_shares) / 612 - 7 / 34))
    return linear_weight, quadratic_weight


def round_down_to_pages(amount: Fraction | int, page_size: int) -> int:
    """Round `amount` down to a multiple of `page_size`, as the kernel does with a memory limit."""
    return math.ceil(amount) // page_size * page_size


def find_kubepods_mismatch(metrics: LiveMetrics, capacity: Resources, config: Config) -> str:
    """Describe how the live memory limit and CPU weight of kubepods differ from `config`. Empty if they match."""
    if not has_kubepods(config):
        return ""
    if not metrics["kubepods"]:
        return "there is no kubepods cgroup"
    limits = compute_kubepods_limits(capacity, config)
    memory, shares = round_down_to_pages(limits["memory"], metrics["page"]), compute_cpu_shares(limits["cpu"])
    mismatches = []
    # The kubelet does not write a limit of zero.
    if memory and metrics["limit"] != memory:
        mismatches.append(f"a memory limit of {metrics['limit'] or 'max'} where the config implies {memory}")
    if "cpu_shares" in metrics and metrics["cpu_shares"] != shares:
        mismatches.append(f"{metrics['cpu_shares']} CPU shares where the config implies {shares}")
    if "cpu_weight" in metrics and metrics["cpu_weight"] not in (weights := compute_cpu_weights(shares)):
        mismatches.append(f"a CPU weight of {metrics['cpu_weight']} where the config implies {weights[0]}")
    return f"the kubepods cgroup has {' and '.join(mismatches)}" if mismatches else ""
