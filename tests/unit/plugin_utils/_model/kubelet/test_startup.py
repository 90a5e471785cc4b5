"""The startup checks and the resolution of enforced cgroups."""

from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.plugin_utils._model.config.merge import compute_effective_config
from plugins.plugin_utils._model.host.machine import Cpu, Machine
from plugins.plugin_utils._model.inputs.request import parse_request
from plugins.plugin_utils._model.kubelet.enforcement import CgroupLimits, can_create_slice, get_enforced_limits
from plugins.plugin_utils._model.kubelet.startup import check_startup
from plugins.plugin_utils._model.primitives.config_fields import CONFIG_FIELDS
from plugins.plugin_utils._model.primitives.quantity import GI, parse_resources
from plugins.plugin_utils._model.sizing.reservation import compute_reservation

MACHINE = Machine(
    parse_resources({"cpu": 4, "memory": "8Gi", "ephemeral-storage": "10Gi", "pid": 1000, "hugepages-2Mi": "1Gi"}),
    version=(1, 34, 0),
    topology=tuple(Cpu(cpu, cpu) for cpu in range(4)),
)
ENFORCED = {"systemReserved": {"cpu": "1", "memory": "1Gi"}, "systemReservedCgroup": "/system.slice"}
COMPRESSIBLE = ENFORCED | {"enforceNodeAllocatable": ["system-reserved-compressible"]}

STARTUP_FAILURE_CODES = frozenset(
    {
        "malformed-config",
        "bad-enforcement",
        "cgroup-missing",
        "cgroup-lacks-controllers",
        "cpus-beside-cgroup",
        "cpus-offline",
        "grace-period-missing",
        "exceeds-capacity",
        "cpu-policy",
        "reserved-memory",
        "host-unsupported",
    }
)
"""The codes that predict a startup failure, as opposed to an implausible or unsafe value."""


def make_static_memory_config(*amounts, node=0):
    entries = [{"numaNode": node, "limits": {"memory": amount}} for amount in amounts]
    return {"memoryManagerPolicy": "Static", "kubeReserved": {"memory": "1Gi"}, "reservedMemory": entries}


@pytest.mark.parametrize(
    ("config", "machine_fields", "expected_code"),
    [
        ({"kubeReserved": {"cpu": 1}}, {}, "malformed-config"),
        ({"kubeReserved": {"cpu": "-1"}}, {}, "malformed-config"),
        ({"kubeReserved": {"hugepages-2Mi": "2Mi"}}, {}, "malformed-config"),
        ({"reservedSystemCPUs": 0}, {}, "malformed-config"),
        ({"reservedSystemCPUs": "0, 1"}, {}, "malformed-config"),
        ({"evictionHard": {"memory.available": "0"}}, {}, "malformed-config"),
        ({"evictionHard": {"memory.free": "1Gi"}}, {}, "malformed-config"),
        ({"systemCgroups": "/system.slice"}, {}, "malformed-config"),
        ({"kubeReserved": {"cpu": "4"}}, {}, None),
        ({"kubeReserved": {"cpu": "4001m"}}, {}, "exceeds-capacity"),
        ({"kubeReserved": {"cpu": "9"}, "reservedSystemCPUs": "0"}, {}, None),
        ({"kubeReserved": {"memory": "8Gi", "pid": "9999"}}, {}, None),
        ({"kubeReserved": {"memory": "8Gi"}, "evictionHard": {"memory.available": "1"}}, {}, "exceeds-capacity"),
        ({"reservedSystemCPUs": "4"}, {}, "cpus-offline"),
        ({"reservedSystemCPUs": "0", "kubeReservedCgroup": "/a"}, {}, "cpus-beside-cgroup"),
        ({"evictionSoft": {"memory.available": "1Gi"}}, {}, "grace-period-missing"),
        ({"evictionSoft": {"memory.available": "0%"}}, {}, None),
        (COMPRESSIBLE, {}, None),
        (COMPRESSIBLE, {"version": (1, 31, 0)}, "bad-enforcement"),
        (COMPRESSIBLE | {"cgroupDriver": "systemd"}, {"cgroups": {}}, "cgroup-missing"),
        ({"enforceNodeAllocatable": ["pods", "pods"]}, {}, "bad-enforcement"),
        ({"enforceNodeAllocatable": ["pods", "pods"]}, {"version": (1, 30, 0)}, None),
        ({"enforceNodeAllocatable": ["pods", "none"]}, {}, "bad-enforcement"),
        ({"cgroupsPerQOS": False}, {}, "bad-enforcement"),
        ({"cgroupsPerQOS": False, "enforceNodeAllocatable": ["none"]}, {}, None),
        ({"cpuManagerPolicy": "static"}, {}, "cpu-policy"),
        (make_static_memory_config("1024Mi"), {}, None),
        (make_static_memory_config("1.0Gi"), {}, "reserved-memory"),
        ({"kubeReserved": {"cpu": "lots"}, "reservedSystemCPUs": "0"}, {}, None),
        (make_static_memory_config("1025Mi"), {}, "reserved-memory"),
        (make_static_memory_config("1Gi", "1Gi"), {}, "reserved-memory"),
        (make_static_memory_config("1Gi", node=1), {}, "reserved-memory"),
        ({}, {"swap": True}, "host-unsupported"),
        ({"failSwapOn": False}, {"swap": True}, None),
        ({}, {"cgroup_version": 1}, None),
        ({}, {"cgroup_version": 1, "version": (1, 35, 0)}, "host-unsupported"),
        ({"memorySwap": {"swapBehavior": "LimitedSwap"}}, {"cgroup_version": 1}, "host-unsupported"),
    ],
)
def test_check_startup_returns_expected_problem_code(config, machine_fields, expected_code):
    assert [problem.code for problem in check_startup(replace(MACHINE, **machine_fields), config)] == (
        [expected_code] if expected_code else []
    )


KEYS = st.sampled_from(["cpu", "memory", "memory.available", "numaNode", "limits", "swapBehavior", 1])
STRINGS = st.sampled_from(["1", "1Gi", "-1", "5%", "", "static", "Static", "systemd", "kube-reserved", "/a--b", "0-1"])
ARBITRARY_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | STRINGS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)
OTHER_FIELDS = [
    "reservedMemory",
    "memoryManagerPolicy",
    "cpuManagerPolicy",
    "cpuManagerPolicyOptions",
    "memorySwap",
    "maxPods",
]


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from([*CONFIG_FIELDS.values(), *OTHER_FIELDS]), ARBITRARY_VALUES, max_size=5))
def test_arbitrary_config_raises_no_exception(config):
    assert {problem.code for problem in check_startup(MACHINE, config)} <= STARTUP_FAILURE_CODES
    request = parse_request({"profile": "eks", "cpu_count": 1, "allocatable": {"memory": "1Gi"}, "enforce": "pods"})
    assert compute_reservation(request, MACHINE, config).allocatable["cpu"] == 3


@pytest.mark.parametrize(
    ("driver", "name", "expected_path", "can_create"),
    [
        ("systemd", "/system", "/system.slice", True),
        ("systemd", "/kube-reserved.slice", "/kube.slice/kube-reserved.slice", True),
        ("systemd", "/system.slice/containerd.service", "/containerd.service.slice", False),
        ("cgroupfs", "system.slice", "/system.slice", False),
    ],
)
def test_cgroup_name_resolves_according_to_driver(driver, name, expected_path, can_create):
    config = ENFORCED | {"cgroupDriver": driver, "systemReservedCgroup": name}
    assert get_enforced_limits(config) == {}
    config["enforceNodeAllocatable"] = ["system-reserved"]
    assert get_enforced_limits(config) == {expected_path: CgroupLimits(Fraction(GI), Fraction(1))}
    assert can_create_slice(config, expected_path) is can_create


def test_compressible_enforcement_sets_no_memory_limit():
    assert get_enforced_limits(COMPRESSIBLE) == {"/system.slice": CgroupLimits(cpu=Fraction(1))}


@pytest.mark.parametrize(("gate", "can_start"), [("true", True), ("false", False)])
def test_alpha_option_requires_its_feature_gate(gate, can_start):
    main = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
    main["cpuManagerPolicyOptions"] = {"strict-cpu-reservation": "true"}
    config = compute_effective_config(
        (1, 32, 0), main, flags={"feature-gates": [f"CPUManagerPolicyAlphaOptions={gate}"]}
    )
    assert (not check_startup(replace(MACHINE, version=(1, 32, 0)), config)) is can_start
