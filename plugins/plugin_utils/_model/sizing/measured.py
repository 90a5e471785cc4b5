"""The `measured` profile: the daemons' current usage, projected to a node at maxPods, plus a margin."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from fractions import Fraction

from ..config.merge import Config
from ..config.validation import sanitize_config
from ..host.machine import Machine, Usage
from ..primitives.formatting import format_rounded_quantity
from ..primitives.quantity import MI
from .inherited_limits import (
    LIMITABLE_RESOURCES,
    compute_daemon_share,
    get_effective_capacity,
    get_max_pods,
    get_nominal_memory,
)

AmountsByKind = dict[str, dict[str, Fraction]]
"""Amounts by reservation kind (`kube` or `system`), then by resource."""

MARGIN = Fraction(13, 10)


@dataclass(frozen=True)
class _SizingParameters:
    """The constants of the `measured` profile for one resource."""

    per_pod: Fraction
    """The assumed growth of kubelet and runtime usage per additional pod, which a single sample cannot measure."""
    min_shim_usage: Fraction
    """The minimum assumed usage of one pod's shim."""
    step: Fraction
    minimum: Fraction
    tolerance: tuple[Fraction, Fraction]
    """A current value is kept while it is between these multiples of the recommendation."""


_PARAMETERS = {
    # Raise memory only when the margin is exhausted. Usage drops after a restart, so lower it only once it has halved.
    "memory": _SizingParameters(
        Fraction(MI), Fraction(4 * MI), Fraction(32 * MI), Fraction(256 * MI), (1 / MARGIN, Fraction(2))
    ),
    # Average CPU usage over a short uptime is dominated by start-up, and the reservation is only a weight.
    "cpu": _SizingParameters(
        Fraction(1, 1000), Fraction(0), Fraction(1, 20), Fraction(1, 10), (Fraction(1, 4), Fraction(4))
    ),
}


@dataclass(frozen=True)
class _PooledMachine(Machine):
    """A machine with the amounts computed for all `pool_size` nodes of its shape."""

    amounts: AmountsByKind = field(default_factory=dict)
    pool_size: int = 1


def _get_usage(usage: Usage, part: str, resource: str) -> Fraction:
    amount = getattr(getattr(usage, part), resource)
    return Fraction(round(amount * 1000), 1000)


def _project_usage(usage: Usage, kind: str, resource: str, max_pods: int) -> Fraction:
    if kind == "system":
        return _get_usage(usage, "system", resource)
    parameters, pod_count = _PARAMETERS[resource], max(max_pods, usage.pods)
    shim_usage = max(parameters.min_shim_usage, _get_usage(usage, "shims", resource) / max(1, usage.pods))
    daemon_usage = _get_usage(usage, "kubelet", resource) + _get_usage(usage, "runtime", resource)
    return daemon_usage + parameters.per_pod * (pod_count - usage.pods) + shim_usage * pod_count


def _add_margin(resource: str, projected: Fraction) -> Fraction:
    step = _PARAMETERS[resource].step
    return math.ceil(projected * MARGIN / step) * step


def recommend_reservations(machine: Machine, config: Config) -> AmountsByKind:
    """Return the `kube` and `system` amounts for the node's usage, or an empty map if its usage is unknown."""
    if (usage := machine.usage) is None:
        return {}
    max_pods = get_max_pods(machine, sanitize_config(config, machine.version)[0])
    return {
        kind: {
            resource: max(parameters.minimum, _add_margin(resource, _project_usage(usage, kind, resource, max_pods)))
            for resource, parameters in _PARAMETERS.items()
            if resource in machine.capacity
        }
        for kind in ("kube", "system")
    }


def _select_stable_amount(resource: str, recommended: Fraction, current: Iterable[Fraction]) -> Fraction:
    """Return the most common value of `current` that is within tolerance of `recommended`, or else `recommended`."""
    low, high = _PARAMETERS[resource].tolerance
    counts = Counter(amount for amount in current if recommended * low <= amount <= recommended * high)
    return max(counts, key=lambda amount: (counts[amount], amount), default=recommended)


def _compute_pool_amounts(nodes: list[tuple[Machine, Config]]) -> AmountsByKind:
    """Return one set of amounts for all `nodes`, sized for the highest usage among them."""
    recommendations = [amounts for machine, config in nodes if (amounts := recommend_reservations(machine, config))]
    return {
        kind: {
            resource: _select_stable_amount(
                resource,
                max(amounts[kind][resource] for amounts in recommendations),
                (compute_daemon_share(machine, config, kind, resource) for machine, config in nodes),
            )
            for resource in resources
        }
        for kind, resources in (recommendations[0] if recommendations else {}).items()
    }


def pool_usage_by_shape(machines: Mapping[str, Machine], configs: Mapping[str, Config]) -> Mapping[str, Machine]:
    """Return copies of `machines` for which `measured` gives equal amounts if CPUs, RAM and maxPods are equal."""
    shapes: dict[object, dict[str, tuple[Machine, Config]]] = defaultdict(dict)
    for host, machine in machines.items():
        config, _malformed = sanitize_config(configs[host], machine.version)
        cpus = get_effective_capacity(machine, "cpu") if "cpu" in machine.capacity else None
        memory = get_nominal_memory(machine)[0] if "memory" in machine.capacity else None
        shapes[cpus, memory, get_max_pods(machine, config)][host] = machine, config
    pooled = {}
    for nodes in shapes.values():
        amounts = _compute_pool_amounts(list(nodes.values()))
        for host, (machine, _config) in nodes.items():
            facts = {fact.name: getattr(machine, fact.name) for fact in fields(Machine)}
            pooled[host] = _PooledMachine(**facts, amounts=amounts, pool_size=len(nodes))
    return {host: pooled[host] for host in machines}


def compute_measured_amounts(machine: Machine, config: Config) -> dict[tuple[str, str], tuple[Fraction, str]]:
    """Return the amount and its calculation as text, by reservation kind and resource. `config` must be well-formed."""
    amounts, pool_size = (
        (machine.amounts, machine.pool_size)
        if isinstance(machine, _PooledMachine)
        else (_compute_pool_amounts([(machine, config)]), 1)
    )
    recommendation, max_pods = recommend_reservations(machine, config), get_max_pods(machine, config)

    def format_calculation(kind: str, resource: str) -> str:
        pool_text = f"the value for all {pool_size} nodes of this shape"
        if (usage := machine.usage) is None:
            return pool_text
        projected_usage = _project_usage(usage, kind, resource, max_pods)
        projected = format_rounded_quantity(resource, Fraction(math.ceil(projected_usage * 1000), 1000))
        usage_text = f"other system processes use {projected}"
        if kind == "kube":
            kubelet, runtime, shims = (
                format_rounded_quantity(resource, _get_usage(usage, part, resource))
                for part in ("kubelet", "runtime", "shims")
            )
            usage_text = f"kubelet {kubelet}, runtime {runtime} and shims {shims} at {usage.pods} pods"
            usage_text += f" project to {projected} at {max_pods} pods"
        recommended, with_margin = recommendation[kind][resource], _add_margin(resource, projected_usage)
        text = (
            f"{usage_text}; with a {float(MARGIN - 1):.0%} margin, rounded up, "
            f"that is {format_rounded_quantity(resource, with_margin)}"
        )
        if with_margin < recommended:
            text += f", which is raised to the minimum of {format_rounded_quantity(resource, recommended)}"
        if amounts[kind][resource] == recommended:
            return text
        if pool_size > 1:
            return f"{text}; {pool_text} is used"
        return f"{text}; the current value is within tolerance and is kept"

    return {
        (kind, resource): (amounts[kind][resource], format_calculation(kind, resource))
        for kind in amounts
        for resource in LIMITABLE_RESOURCES
        if resource in amounts[kind]
    }
