"""Checks for the reservation-related settings that stop a kubelet from starting."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from ..config.merge import Config, is_true
from ..config.thresholds import DISABLED_THRESHOLDS
from ..config.validation import make_startup_problem, sanitize_config
from ..host.cpu_topology import get_online_cpus
from ..host.machine import Machine
from ..primitives.config_fields import ENFORCEMENT_OPTIONS
from ..primitives.cpuset import format_cpus, parse_cpus
from ..primitives.formatting import format_rounded_quantity
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import ROUNDING_STEPS, format_quantity, parse_quantity
from ..primitives.version import FirstVersion, Version, format_version
from .allocatable import SIGNAL_BY_RESOURCE, ZERO, CapacitySplit, split_capacity
from .enforcement import RESERVATION_KINDS, get_enforced_paths, is_cgroup_missing, is_enforced
from .memory_manager import find_fractional_quantities, get_reserved_by_numa_node, has_static_memory_policy

_CHOICES = {
    "cgroupDriver": ("cgroupfs", "systemd"),
    "cpuManagerPolicy": ("none", "static"),
    "memoryManagerPolicy": ("None", "Static"),
}


def check_startup(machine: Machine, config: Config) -> list[Problem]:
    """Return the reasons why a kubelet would not start on `machine` with the effective `config`. Never raises."""
    config, problems = sanitize_config(config, machine.version)
    splits = split_capacity(machine.capacity, config)
    return [
        *problems,
        *_check_choices(config),
        *_check_enforcement_list(machine.version, config),
        *_check_reserved_cgroups(machine, config),
        *_check_reserved_cpus(machine, config),
        *_check_grace_periods(config),
        *_check_capacity(config, splits),
        *_check_cpu_policy(machine.version, config, splits.get("cpu")),
        *_check_reserved_memory(machine, config, splits.get("memory")),
        *_check_host_support(machine, config),
    ]


def _check_choices(config: Config) -> Iterator[Problem]:
    for field, choices in _CHOICES.items():
        if (value := config.get(field)) and value not in choices:
            yield make_startup_problem(
                ProblemCode.MALFORMED_CONFIG,
                f"{field} is {value!r}",
                f"Set it to {' or '.join(choices)}.",
                field,
                value,
            )
    if config.get("systemCgroups") and not config.get("cgroupRoot"):
        yield make_startup_problem(
            ProblemCode.MALFORMED_CONFIG, "systemCgroups is set without cgroupRoot", "Set cgroupRoot, usually to /."
        )


def _check_enforcement_list(version: Version, config: Config) -> Iterator[Problem]:
    items: list[str] = config.get("enforceNodeAllocatable", ["pods"])

    def make_problem(cause: str, remedy: str) -> Problem:
        field = "enforceNodeAllocatable"
        return make_startup_problem(ProblemCode.BAD_ENFORCEMENT, f"{field} {cause}", remedy, field, ",".join(items))

    for item, count in Counter(items).items():
        base_option = item.removesuffix("-compressible")
        if item not in ENFORCEMENT_OPTIONS:
            yield make_problem(f"contains the unknown value {item!r}", f"Use only {', '.join(ENFORCEMENT_OPTIONS)}.")
        elif base_option != item and version < FirstVersion.COMPRESSIBLE_ENFORCEMENT:
            cause = f"contains {item}, which kubelet {format_version(version)} does not support"
            yield make_problem(cause, "Upgrade to 1.32 or later, or leave it out.")
        elif base_option != item and base_option in items:
            yield make_problem(f"contains both {base_option} and {item}", "Keep one of them.")
        elif count > 1 and version >= FirstVersion.DUPLICATE_ENFORCEMENT_REJECTED:
            yield make_problem(f"contains {item} twice", "List it once.")
    if "none" in items and len(items) > 1:
        yield make_problem("contains none together with other values", "List only none, or remove it.")
    if (
        config.get("cgroupsPerQOS") is False
        and items
        and (items != ["none"] or version < FirstVersion.ENFORCE_NONE_WITHOUT_QOS_CGROUPS)
    ):
        yield make_problem("is not empty while cgroupsPerQOS is false", "Turn cgroupsPerQOS on, or enforce nothing.")


def _check_reserved_cgroups(machine: Machine, config: Config) -> Iterator[Problem]:
    paths = get_enforced_paths(config)
    for kind in RESERVATION_KINDS:
        if not is_enforced(config, kind):
            continue
        field, variable = f"{kind}ReservedCgroup", f"{PREFIX}{kind}_cgroup"
        if not config.get(f"{kind}Reserved"):
            cause, remedy = f"{kind}Reserved is enforced but empty", f"Set {PREFIX}{kind}, or do not enforce it."
            yield make_startup_problem(
                ProblemCode.BAD_ENFORCEMENT, cause, remedy, "enforceNodeAllocatable", f"{kind}-reserved"
            )
        if kind not in paths:
            cause = f"{kind}Reserved is enforced without {field}"
            remedy = f"Set {variable} to the cgroup that those daemons run in."
            yield make_startup_problem(
                ProblemCode.BAD_ENFORCEMENT, cause, remedy, "enforceNodeAllocatable", f"{kind}-reserved"
            )
        elif is_cgroup_missing(machine, path := paths[kind]):
            remedy = f"Create it at boot, or set {variable} to a cgroup that exists."
            yield make_startup_problem(
                ProblemCode.CGROUP_MISSING, f"The enforced cgroup {path} does not exist", remedy, field, config[field]
            )
        elif (cgroup := (machine.cgroups or {}).get(path)) and cgroup.missing_controllers:
            cause = f"The enforced cgroup {path} lacks the controllers {', '.join(cgroup.missing_controllers)}"
            remedy = f"Create it under those controllers at boot, or set {variable} to another cgroup."
            yield make_startup_problem(ProblemCode.CGROUP_LACKS_CONTROLLERS, cause, remedy, field, config[field])


def _check_reserved_cpus(machine: Machine, config: Config) -> Iterator[Problem]:
    field = "reservedSystemCPUs"
    if not (text := config.get(field)):
        return
    for kind in RESERVATION_KINDS:
        if cgroup := config.get(f"{kind}ReservedCgroup"):
            cause = f"{field} {text} is set together with {kind}ReservedCgroup {cgroup}"
            remedy = f"Reserve CPU as an amount, or stop enforcing {kind}-reserved and set {PREFIX}{kind}_cgroup: none."
            yield make_startup_problem(ProblemCode.CPUS_BESIDE_CGROUP, cause, remedy, field, text)
    online_cpus = get_online_cpus(machine)
    if online_cpus and (offline_cpus := parse_cpus(text) - online_cpus):
        cause = f"{field} {text} names CPUs that are not online ({format_cpus(offline_cpus)})"
        yield make_startup_problem(
            ProblemCode.CPUS_OFFLINE, cause, f"Choose among CPUs {format_cpus(online_cpus)}.", field, text
        )


def _check_grace_periods(config: Config) -> Iterator[Problem]:
    for signal, text in config.get("evictionSoft", {}).items():
        if text not in DISABLED_THRESHOLDS and signal not in config.get("evictionSoftGracePeriod", {}):
            cause = f"The soft threshold {signal} has no grace period"
            remedy = f"Add {signal} to {PREFIX}eviction_soft_grace_period, for example with 1m30s."
            yield make_startup_problem(ProblemCode.GRACE_PERIOD_MISSING, cause, remedy, f"evictionSoft.{signal}", text)


def list_reservation_terms(config: Config, resource: str, split: CapacitySplit) -> list[tuple[str, str]]:
    """Return `(field_path, value)` for each non-zero term of `split.total_reserved`, largest first."""
    if resource == "cpu" and config.get("reservedSystemCPUs"):
        return [("reservedSystemCPUs", config["reservedSystemCPUs"])]
    terms = [
        (split.system, "systemReserved", resource),
        (split.kube, "kubeReserved", resource),
        (split.eviction, "evictionHard", SIGNAL_BY_RESOURCE.get(resource, "")),
    ]
    return [(f"{field}.{key}", config[field][key]) for amount, field, key in sorted(terms, reverse=True) if amount]


def _check_capacity(config: Config, splits: Mapping[str, CapacitySplit]) -> Iterator[Problem]:
    for resource, split in splits.items():
        # The kubelet does not check pids against capacity, and `_check_reserved_cpus` validates a CPU list.
        is_exempt = resource == "pid" or (resource == "cpu" and config.get("reservedSystemCPUs"))
        if is_exempt or split.total_reserved <= split.capacity:
            continue
        terms = list_reservation_terms(config, resource, split)
        field_path, largest = terms[0]
        if resource == "cpu":
            capacity = f"{split.capacity} CPUs"
        else:
            capacity = f"{format_rounded_quantity(resource, split.capacity)} of {resource}"
        cause = f"{' + '.join(map(' '.join, terms))} is more than the node's {capacity}"
        step = ROUNDING_STEPS[resource]
        excess = math.ceil((split.total_reserved - split.capacity) / step) * step
        remedy = f"Lower the total by more than {format_quantity(resource, excess)}, and leave capacity for pods."
        if resource == "cpu" and largest.isdigit() and parse_quantity(largest) >= 50:
            remedy = f"Did you mean {largest}m? A bare number counts whole CPUs."
        yield make_startup_problem(ProblemCode.EXCEEDS_CAPACITY, cause, remedy, field_path, largest)


def _check_cpu_policy(version: Version, config: Config, cpu: CapacitySplit | None) -> Iterator[Problem]:
    options = config.get("cpuManagerPolicyOptions", {})
    if config.get("cpuManagerPolicy") != "static":
        if options:
            cause = "cpuManagerPolicyOptions is set without the static CPU policy"
            yield make_startup_problem(
                ProblemCode.CPU_POLICY, cause, "Remove the options, or set cpuManagerPolicy to static."
            )
        return
    if cpu and not cpu.total_reserved:
        remedy = f"Reserve some with {PREFIX}kube.cpu, {PREFIX}cpus or {PREFIX}cpu_count."
        yield make_startup_problem(ProblemCode.CPU_POLICY, "The static CPU policy is on and no CPU is reserved", remedy)
    gates = {**config.get("featureGates", {}), **config.get("featureGatesByFlag", {})}
    has_alpha_gate = is_true(gates.get("CPUManagerPolicyAlphaOptions", gates.get("AllAlpha")))
    if "strict-cpu-reservation" in options and version < (
        FirstVersion.STRICT_CPU_RESERVATION_ALPHA if has_alpha_gate else FirstVersion.STRICT_CPU_RESERVATION
    ):
        cause = f"Kubelet {format_version(version)} does not support the option strict-cpu-reservation"
        yield make_startup_problem(
            ProblemCode.CPU_POLICY, cause, "It needs 1.33, or 1.32 with the feature gate CPUManagerPolicyAlphaOptions."
        )
    for option, value in options.items():
        if not isinstance(value, str):
            cause = f"cpuManagerPolicyOptions.{option} is not quoted text"
            yield make_startup_problem(
                ProblemCode.MALFORMED_CONFIG, cause, 'Write it as "true" or "false", with the quotes.'
            )


def _check_reserved_memory(machine: Machine, config: Config, memory: CapacitySplit | None) -> Iterator[Problem]:
    def make_problem(cause: str, remedy: str) -> Problem:
        return make_startup_problem(ProblemCode.RESERVED_MEMORY, cause, remedy)

    entries = config.get("reservedMemory", ())
    entry_counts = Counter((entry.get("numaNode", 0), name) for entry in entries for name in entry.get("limits") or ())
    for node, name in (pair for pair, count in entry_counts.items() if count > 1):
        yield make_problem(f"reservedMemory lists {name} twice for NUMA node {node}", "List it once.")
    if not has_static_memory_policy(config) or memory is None:
        return
    numa_nodes = {cpu.numa for cpu in machine.topology}
    # A NUMA node may have memory and no CPU, so only an index outside the known range is certainly invalid.
    for node in sorted({node for node, _name in entry_counts if numa_nodes and not 0 <= node <= max(numa_nodes)}):
        yield make_problem(f"reservedMemory names NUMA node {node}, which the machine lacks", "Remove that entry.")
    totals = {name: sum(amounts.values(), ZERO) for name, amounts in get_reserved_by_numa_node(config).items()}
    total, reserved_text = totals.pop("memory", ZERO), format_quantity("memory", memory.total_reserved)
    if totals:
        yield make_problem(
            f"reservedMemory contains {', '.join(totals)}, which no reservation can match", "List only memory."
        )
    if not memory.total_reserved:
        yield make_problem("The static memory manager is on and no memory is reserved", f"Set {PREFIX}kube.memory.")
    elif memory.total_reserved.denominator != 1:
        yield make_problem(
            f"The static memory manager counts whole bytes, and {reserved_text} is reserved", "Reserve whole Mi."
        )
    elif fractional := find_fractional_quantities(config):
        yield make_problem(
            f"reservedMemory contains {fractional[0]}, which has a fraction", "Write a whole number: 1536Mi, not 1.5Gi."
        )
    elif total != memory.total_reserved:
        cause = f"reservedMemory adds up to {format_quantity('memory', total)} while {reserved_text} is reserved"
        yield make_problem(cause, "Make it equal kubeReserved + systemReserved + the hard memory.available threshold.")


def _check_host_support(machine: Machine, config: Config) -> Iterator[Problem]:
    behavior = config.get("memorySwap", {}).get("swapBehavior")
    # Before 1.30 the field takes effect only with a feature gate.
    if behavior and machine.version >= FirstVersion.SWAP_BEHAVIOR_VALIDATION:
        if behavior not in ("NoSwap", "LimitedSwap"):
            yield make_startup_problem(
                ProblemCode.MALFORMED_CONFIG, "memorySwap.swapBehavior is unknown", "Set it to NoSwap or LimitedSwap."
            )
        elif behavior == "LimitedSwap" and machine.cgroup_version == 1:
            yield make_startup_problem(
                ProblemCode.HOST_UNSUPPORTED, "LimitedSwap is set on a cgroup v1 host", "Use NoSwap, or cgroup v2."
            )
    if machine.swap and config.get("failSwapOn", True):
        yield make_startup_problem(
            ProblemCode.HOST_UNSUPPORTED,
            "Swap is on and failSwapOn is true",
            "Turn swap off, or set failSwapOn: false.",
        )
    if machine.cgroup_version == 1 and config.get(
        "failCgroupV1", machine.version >= FirstVersion.FAIL_CGROUP_V1_BY_DEFAULT
    ):
        cause = "The host has cgroup v1 and failCgroupV1 is true"
        yield make_startup_problem(
            ProblemCode.HOST_UNSUPPORTED, cause, "Move the host to cgroup v2, or set failCgroupV1: false."
        )
