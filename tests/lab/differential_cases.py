"""Seeded kubelet configs, valid and invalid, for test_differential.py."""

import random
from dataclasses import dataclass, field

from plugins.plugin_utils._model.config.merge import apply_settings, compute_effective_config
from plugins.plugin_utils._model.host.machine import Machine
from plugins.plugin_utils._model.inputs.profiles import PROFILES
from plugins.plugin_utils._model.inputs.request import parse_request
from plugins.plugin_utils._model.primitives.quantity import format_quantity
from plugins.plugin_utils._model.sizing.reservation import compute_reservation

# These slices have no processes, so that no enforced limit affects the node's daemons.
SYSTEM_SLICE = "/test.slice"
KUBE_SLICE = "/testkube.slice"
NESTED_SLICE = "/test.slice/test-nested.slice"
PARTIAL_SLICE = "/testpartial.slice"
"""A slice that is missing from some cgroup v1 hierarchies."""

AMOUNTS = {
    "cpu": ["100m", "0.25", "0", "333m", "1e-1", "1500u"],
    "memory": ["200Mi", "1Gi", "1.5Gi", "1.1Gi", "100M", "129e6", "123456789", "0"],
    "ephemeral-storage": ["1Gi", "500M", "1.7Gi", "0"],
    "pid": ["100", "1k", "99999999"],
}
# Disk thresholds stay at or below the defaults: under pressure the kubelet would delete the lab's images.
THRESHOLDS = {
    "memory.available": ["100Mi", "0.3Gi", "250M", "0.7%", "1.3%", "2.6%", "7.5%", "0%", "100%", "0.0%"],
    "nodefs.available": ["1Gi", "0.7%", "1.4%", "3.33%", "9.9%", "0%", "100%"],
    "nodefs.inodesFree": ["1%", "1000"],
    "imagefs.available": ["2%", "1Gi"],
    "pid.available": ["1%", "10"],
}
REMOVALS = [
    {"kubeReserved": {"memory": None}, "evictionHard": {"memory.available": None}},
    {"kubeReserved": None, "evictionHard": None},
    {"reservedSystemCPUs": ""},
]


@dataclass
class DifferentialCase:
    """The main config file, drop-in files and command-line flags of one kubelet start."""

    main: dict
    drop_ins: list = field(default_factory=list)
    flags: dict = field(default_factory=dict)
    description: str = ""
    keep_rejected_checkpoints: bool = False
    """Whether to keep the checkpoints that the model expects the kubelet to reject."""

    def compute_config(self, machine: Machine) -> dict:
        """Return the effective config that the model predicts for the kubelet version of `machine`."""
        return compute_effective_config(machine.version, self.main, self.drop_ins, self.flags)


def _choose_entries(rng, choices):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.6}


def _generate_layer(rng):
    choices_by_field = {"kubeReserved": AMOUNTS, "systemReserved": AMOUNTS, "evictionHard": THRESHOLDS}
    return {name: _choose_entries(rng, choices) for name, choices in choices_by_field.items() if rng.random() < 0.6}


def _generate_layered_case(rng):
    case = DifferentialCase(
        _generate_layer(rng), [_generate_layer(rng) for _ in range(rng.choice([0, 1, 2]))], description="layers"
    )
    if rng.random() < 0.3:
        case.main["mergeDefaultEvictionSettings"] = True
    if rng.random() < 0.2:
        case.main["reservedSystemCPUs"] = "0"
    if case.drop_ins and rng.random() < 0.5:
        case.drop_ins[-1] |= rng.choice(REMOVALS)
    for flag, choices, separator in (
        ("kube-reserved", AMOUNTS, "="),
        ("system-reserved", AMOUNTS, "="),
        ("eviction-hard", THRESHOLDS, "<"),
    ):
        if rng.random() < 0.2:
            case.flags[flag] = [f"{key}{separator}{value}" for key, value in _choose_entries(rng, choices).items()] or [
                ""
            ]
    if rng.random() < 0.1:
        case.flags["reserved-cpus"] = ["1"]
    if rng.random() < 0.1:
        case.flags["experimental-allocatable-ignore-eviction"] = ["true"]
    return case


def _build_static_memory_config(*limits, reserved="924Mi", numa_node=0):
    return {
        "memoryManagerPolicy": "Static",
        "kubeReserved": {"memory": reserved},
        "reservedMemory": [{"numaNode": numa_node, "limits": entry} for entry in limits],
    }


def _build_enforcement_config(*items, cgroup=SYSTEM_SLICE, amounts=(("cpu", "100m"), ("memory", "300Mi"))):
    return {"enforceNodeAllocatable": list(items), "systemReservedCgroup": cgroup, "systemReserved": dict(amounts)}


def _build_soft_eviction_config(threshold, grace_period=None):
    periods = {"evictionSoftGracePeriod": {"memory.available": grace_period}} if grace_period else {}
    return {"evictionSoft": {"memory.available": threshold}} | periods


def build_boundary_configs(machine):
    """Return configs on both sides of each startup rule. The model and the kubelet each decide which are valid."""

    def reserve_capacity(resource, excess):
        amount = format_quantity(resource, machine.capacity[resource] + excess)
        return {"kubeReserved": {resource: amount}, "evictionHard": {"pid.available": "1%"}}

    static = {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "100m"}}
    strict = {"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}
    return [
        *(
            reserve_capacity(resource, excess)
            for resource in ("cpu", "memory", "ephemeral-storage")
            for excess in (0, 1)
        ),
        *({"kubeReserved": {"cpu": value}} for value in (1, "-200m", "10%", "", None)),
        *({"systemReserved": {key: value}} for key, value in (("memory", "aGi"), ("hugepages-2Mi", "2Mi"))),
        *({"reservedSystemCPUs": value} for value in (0, "0, 1", "1-0", "4000", "0-1")),
        {"reservedSystemCPUs": "0", "kubeReserved": {"cpu": "4000"}},
        {"reservedSystemCPUs": "0", "kubeReserved": {"cpu": "lots"}},
        {"reservedSystemCPUs": "0", "kubeReservedCgroup": KUBE_SLICE},
        *({"evictionHard": {"memory.available": value}} for value in ("0", "-1%", "101%", "100.0%", "1GB", 100)),
        {"evictionHard": {"memory.free": "1Gi"}},
        {"evictionHard": {"containerfs.available": "1%"}},
        {"evictionHard": {"allocatableMemory.available": "1Gi"}},
        *(
            _build_soft_eviction_config(*pair)
            for pair in [("1Gi",), ("0%",), ("1Gi", "1m30s"), ("1Gi", "90"), ("1Gi", "-1s")]
        ),
        {"evictionSoftGracePeriod": {"memory.free": "1m"}},
        *({"evictionMinimumReclaim": {"memory.available": value}} for value in ("0", "0%")),
        *(
            _build_enforcement_config(*items)
            for items in [("pods", "system-reserved"), ("system-reserved-compressible",), ()]
        ),
        *(
            _build_enforcement_config(*items)
            for items in [("pods", "pods"), ("none",), ("none", "pods"), ("all",), ("kube-reserved",)]
        ),
        _build_enforcement_config("system-reserved", "system-reserved-compressible"),
        *(
            _build_enforcement_config("system-reserved", cgroup=name)
            for name in ("/test", "/test-nested.slice", PARTIAL_SLICE, "/absent")
        ),
        _build_enforcement_config("system-reserved", cgroup="/system.slice/containerd.service"),
        _build_enforcement_config("system-reserved", amounts=()),
        _build_enforcement_config("system-reserved", amounts=[("ephemeral-storage", "1Gi")]),
        _build_enforcement_config("system-reserved-compressible", amounts=[("memory", "1Gi")]),
        _build_enforcement_config("pods", cgroup="/absent"),
        {"cgroupsPerQOS": False},
        {"systemCgroups": "/system.slice"},
        {"failCgroupV1": True},
        {"memorySwap": {"swapBehavior": "LimitedSwap"}},
        {"memorySwap": {"swapBehavior": "UnlimitedSwap"}},
        {"cpuManagerPolicy": "static"},
        {"cpuManagerPolicy": "Static"},
        static,
        static | {"reservedSystemCPUs": "1"},
        static | strict,
        static | strict | {"reservedSystemCPUs": "1"},
        static | strict | {"featureGates": {"CPUManagerPolicyAlphaOptions": True}},
        strict,
        {"memoryManagerPolicy": "Static"},
        *(_build_static_memory_config({"memory": value}) for value in ("1Gi", "1025Mi", "0")),
        _build_static_memory_config({"memory": "1.5Gi"}, reserved="1436Mi"),
        _build_static_memory_config({"memory": "1636Mi"}, reserved="1.5Gi"),
        _build_static_memory_config({"memory": "1Gi"}, numa_node=7),
        _build_static_memory_config({"memory": "512Mi"}, {"memory": "512Mi"}),
        _build_static_memory_config({"memory": "1Gi", "hugepages-2Mi": "2Mi"}),
        {"reservedMemory": [{"numaNode": 0, "limits": {"cpu": "1"}}]},
    ]


def build_removal_cases():
    """Return cases whose last drop-in removes keys that the main file, an earlier drop-in, or both set."""
    main, drop_in = (
        {"kubeReserved": {"memory": size}, "evictionHard": {"memory.available": size}, "reservedSystemCPUs": "0"}
        for size in ("200Mi", "500Mi")
    )
    return [
        DifferentialCase(main_config, [*earlier_drop_ins, removal], description="removal")
        for removal in REMOVALS
        for main_config, earlier_drop_ins in ((main, []), ({}, [drop_in]), (main, [drop_in]))
    ]


def _generate_request_case(rng, machine):
    """Return the config that the collection computes for a random request, even if a plan would refuse it."""
    main = _generate_layer(rng) | rng.choice(
        [
            {},
            {"kubeReservedCgroup": KUBE_SLICE},
            {"cpuManagerPolicy": "static"},
            {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"},
            _build_static_memory_config({"memory": "1Gi"}),
            _build_static_memory_config({"memory": "1Gi"}),
        ]
    )
    values = rng.choice(
        [
            {"profile": rng.choice(list(PROFILES))},
            {"kube": {"cpu": "7%", "memory": "3.3%", "pid": 500}, "system": _choose_entries(rng, AMOUNTS)},
            {"allocatable": {"cpu": 1, "memory": "1Gi", "ephemeral-storage": "50%"}},
            {"cpu_count": 1, "kube": {"memory": None}},
            {"cpus": 1, "eviction_hard": _choose_entries(rng, THRESHOLDS) | {"imagefs.available": None}},
            {"eviction_hard": {"memory.available": rng.choice(THRESHOLDS["memory.available"])}},
            {"inherit_limits": True, "limits": {"memory": "3Gi", "cpu": 0.7}, "kube": {"memory": "1.5Gi"}},
            {"profile": "eks", "enforce": ["pods", "kube-reserved"], "kube_cgroup": KUBE_SLICE},
        ]
    )
    result = compute_reservation(parse_request(values), machine, compute_effective_config(machine.version, main))
    return DifferentialCase(apply_settings(main, result.settings), description=f"request {values}")


def generate_cases(seed: str, machine: Machine, count: int) -> list[DifferentialCase]:
    """Return `count` cases: up to half are boundary and removal cases, and the rest are random layers and requests."""
    rng = random.Random(seed)
    fixed_cases = build_removal_cases() + [
        DifferentialCase({}, [config], description="boundary")
        if rng.random() < 0.3
        else DifferentialCase(config, description="boundary")
        for config in build_boundary_configs(machine)
    ]
    cases = rng.sample(fixed_cases, min(len(fixed_cases), count // 2))
    while len(cases) < count:
        cases.append(_generate_layered_case(rng) if len(cases) % 2 else _generate_request_case(rng, machine))
    rng.shuffle(cases)
    for case in cases:
        case.keep_rejected_checkpoints = rng.random() < 0.2
    return cases
