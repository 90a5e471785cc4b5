"""`reservedMemory`, which the static memory manager requires to equal the total memory reservation."""

import re
from collections import defaultdict
from fractions import Fraction
from typing import Any

from ..config.merge import Config
from ..primitives.quantity import MI, format_quantity, parse_resources


def has_static_memory_policy(config: Config) -> bool:
    """Return whether `memoryManagerPolicy` is `Static`."""
    return config.get("memoryManagerPolicy") == "Static"


def get_reserved_by_numa_node(config: Config) -> dict[str, dict[int, Fraction]]:
    """Return the amounts in `reservedMemory` by memory type, then by NUMA node. `config` must be sanitized."""
    amounts: dict[str, dict[int, Fraction]] = defaultdict(dict)
    for entry in config.get("reservedMemory", ()):
        for name, amount in parse_resources(entry.get("limits")).items():
            amounts[name][entry.get("numaNode", 0)] = amount
    return dict(amounts)


def find_fractional_quantities(config: Config) -> list[str]:
    """Return the quantities in `reservedMemory` that are written with a fraction.

    The memory manager requires an int64, and Go stores a quantity such as 1.5Gi as a decimal although it is whole.
    """
    texts = (str(text) for entry in config.get("reservedMemory", ()) for text in (entry.get("limits") or {}).values())
    return [text for text in texts if re.search(r"\.\d+(.i)?$|[num]$", text)]


def rebalance_reserved_memory(config: Config, total: Fraction) -> list[dict[str, Any]]:
    """Return a `reservedMemory` that sums to `total` and keeps the proportions of the NUMA nodes in `config`.

    Amounts are rounded down to whole Mi, and the NUMA node with the largest amount gets the remainder.
    """
    old_amounts = {
        node: abs(amount) for node, amount in get_reserved_by_numa_node(config).get("memory", {0: Fraction(1)}).items()
    }
    new_amounts = {
        node: Fraction(total * amount / sum(old_amounts.values()) // MI * MI) for node, amount in old_amounts.items()
    }
    new_amounts[max(old_amounts, key=old_amounts.__getitem__)] += total - sum(new_amounts.values())
    # The kubelet rejects an amount of zero.
    return [
        {"numaNode": node, "limits": {"memory": format_quantity("memory", new_amounts[node])}}
        for node in new_amounts
        if new_amounts[node]
    ]
