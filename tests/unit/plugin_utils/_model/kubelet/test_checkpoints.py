"""The prediction of which checkpoints a kubelet rejects."""

import json

import pytest

from plugins.plugin_utils._model.host.machine import Cpu, Machine
from plugins.plugin_utils._model.kubelet.checkpoints import find_pinned_pods, find_rejected_checkpoints
from plugins.plugin_utils._model.primitives.quantity import GI, parse_resources

# CPUs 0 and 2 are siblings, and so are 1 and 3.
MACHINE = Machine(parse_resources({"cpu": 4, "memory": "8Gi"}), topology=tuple(Cpu(cpu, cpu % 2) for cpu in range(4)))
STATIC = {"cpuManagerPolicy": "static"}
STRICT = STATIC | {"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}


def make_cpu_checkpoint(shared_cpus, pinned_cpus=None, policy="static"):
    entries = {"uid": {"app": pinned_cpus}} if pinned_cpus else {}
    return {"cpu_manager_state": json.dumps({"policyName": policy, "defaultCpuSet": shared_cpus, "entries": entries})}


@pytest.mark.parametrize(
    ("config", "checkpoints", "is_rejected"),
    [
        ({}, {}, False),
        ({}, {"cpu_manager_state": "{"}, True),
        ({"reservedSystemCPUs": "0"}, make_cpu_checkpoint("", policy="none"), False),
        (STATIC | {"reservedSystemCPUs": "0"}, make_cpu_checkpoint("", policy="none"), True),
        (STATIC | {"reservedSystemCPUs": "0,2"}, make_cpu_checkpoint("0,2-3", "1"), False),
        (STATIC | {"reservedSystemCPUs": "0-1"}, make_cpu_checkpoint("0,2-3", "1"), True),
        (STATIC | {"kubeReserved": {"cpu": "2"}}, make_cpu_checkpoint("0,2-3", "1"), False),
        (STATIC | {"kubeReserved": {"cpu": "2001m"}}, make_cpu_checkpoint("0,2-3", "1"), True),
        (STATIC | {"reservedSystemCPUs": "0"}, make_cpu_checkpoint("1-3"), True),
        (STRICT | {"reservedSystemCPUs": "0"}, make_cpu_checkpoint("1-3"), False),
        (STRICT | {"reservedSystemCPUs": "0-1"}, make_cpu_checkpoint("1-3"), True),
        (STRICT | {"reservedSystemCPUs": "0"}, make_cpu_checkpoint("2-3"), True),
    ],
)
def test_cpu_checkpoint_is_rejected_if_it_conflicts_with_config(config, checkpoints, is_rejected):
    assert find_rejected_checkpoints(MACHINE, config, checkpoints) == (("cpu_manager_state",) if is_rejected else ())


@pytest.mark.parametrize(
    ("policy", "amount", "is_rejected"),
    [("Static", "1024Mi", False), ("Static", "1025Mi", True), ("None", "1Gi", True)],
)
def test_memory_checkpoint_is_rejected_if_policy_or_amount_differs(policy, amount, is_rejected):
    tables = {"memory": {"systemReserved": GI}, "hugepages-2Mi": {"systemReserved": 0}}
    checkpoints = {
        "memory_manager_state": json.dumps({"policyName": "Static", "machineState": {"0": {"memoryMap": tables}}})
    }
    config = {"memoryManagerPolicy": policy, "reservedMemory": [{"numaNode": 0, "limits": {"memory": amount}}]}
    assert find_rejected_checkpoints(MACHINE, config, checkpoints) == (("memory_manager_state",) if is_rejected else ())


def test_only_pods_with_exclusive_cpus_are_pinned():
    assert find_pinned_pods(make_cpu_checkpoint("0,2-3", "1")) == {"uid"}
    assert find_pinned_pods(make_cpu_checkpoint("0-3")) == find_pinned_pods({}) == frozenset()
