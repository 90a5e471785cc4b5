"""Rollouts over seeded mixes of workloads and faults. The harness's watcher checks each one that exits 0."""

import random
import time

import pytest

from tests.lab.harness.objects import find_ready_condition
from tests.lab.helpers.assertions import assert_hosts_healthy
from tests.lab.helpers.faults import FAULT_TRIGGER_MEMORY, inject_delayed_kubelet_crash, inject_kubelet_crash
from tests.lab.helpers.hosts import CONFIG_PATH
from tests.lab.helpers.manifests import build_pod
from tests.lab.helpers.nodes import get_capacity, get_reserved_memory_mib
from tests.lab.helpers.playbooks import wait_for_output
from tests.lab.helpers.reports import get_errors, get_outcomes
from tests.lab.helpers.variables import build_variables
from tests.lab.mixes import PRIORITY_CLASS, Fault, generate_mix

CI_SEEDS = (60,)
EXHAUSTIVE_SEEDS = range(50)
CRASH_DELAY = 3
EXPECTED_ERRORS = {
    Fault.IMMEDIATE_CRASH: "node-reverted",
    Fault.DELAYED_CRASH: "node-reverted",
    Fault.CROSSED_THRESHOLD: "threshold-crossed",
    Fault.UNLOADED_EDIT: "unloaded-change",
}


def start_workloads(lab, mix):
    """Apply the manifests of `mix`, and wait until each of their pods is Ready or has succeeded."""
    lab.apply_manifests(mix.manifests)
    workloads = [manifest for manifest in mix.manifests if "template" in manifest.get("spec", {})]
    pod_count = sum(workload["spec"].get("replicas", 1) for workload in workloads)

    def count_started_pods():
        pods = lab.get_resource("pods")["items"]
        return sum(bool(find_ready_condition(pod)) or pod["status"]["phase"] == "Succeeded" for pod in pods)

    lab.wait_until(lambda: count_started_pods() == pod_count, description=f"{pod_count} ready pods")
    if "irreplaceable" in mix.workload_names:
        lab.run_kubectl("delete", "priorityclass", PRIORITY_CLASS)


def inject_fault(lab, mix, rng):
    """Inject the fault of `mix` if it precedes the run, and return the variables that it needs."""
    match mix.fault:
        case Fault.IMMEDIATE_CRASH:
            inject_kubelet_crash(lab, mix.faulty_host)
        case Fault.DELAYED_CRASH:
            inject_delayed_kubelet_crash(lab, mix.faulty_host, CRASH_DELAY)
            return build_variables(monitor_period=CRASH_DELAY)
        case Fault.UNLOADED_EDIT:
            lab.run_script(mix.faulty_host, f"echo 'maxPods: 1' >>{CONFIG_PATH}")
        case Fault.CROSSED_THRESHOLD:
            # Not a disk signal, on which a kubelet would delete the lab's only copy of an image.
            threshold, grace_period = {"pid.available": "99.999%"}, {"pid.available": "1s"}
            soft_variables = build_variables(eviction_soft=threshold, eviction_soft_grace_period=grace_period)
            return rng.choice((build_variables(eviction_hard=threshold), soft_variables))
        case Fault.INFEASIBLE_WORKLOAD:
            return build_variables(drain_timeout=6, recovery_timeout=6)
    return {}


def bind_late_pod(lab, process, host, rng):
    """Bind a pod that the new Allocatable can't hold to `host`, soon after the plan or the kubelet's stop."""
    wait_for_output(lab, process, rng.choice((": Check the fleet", f"{host}: restarting")))
    time.sleep(rng.uniform(0, 1))
    node_name = lab.get_host(host).hostname
    lab.apply_manifests(build_pod("late", resources={"requests": {"cpu": "1200m"}}, nodeName=node_name))


@pytest.mark.parametrize(
    "seed", [*CI_SEEDS, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in EXHAUSTIVE_SEEDS)]
)
def test_a_rollout_succeeds_without_damage_or_fails_with_healthy_kubelets(lab, seed, record_property):
    mix, rng = generate_mix(seed), random.Random(seed)
    print(mix)
    variables = build_variables(
        # Leaves 1 CPU to pods.
        system={"cpu": str(get_capacity(lab, mix.hosts[0])["cpu"] - 1), "memory": FAULT_TRIGGER_MEMORY},
        strategy=mix.strategy,
        max_unavailable=mix.max_unavailable,
        settle=1,
        monitor_period=1,
        proof_timeout=20,
        drain_timeout=40,
        recovery_timeout=40,
    )
    variables |= inject_fault(lab, mix, rng)
    start_workloads(lab, mix)

    process = lab.start_playbook("rollout", limit=",".join(mix.hosts), variables=variables)
    if mix.fault is Fault.LATE_POD:
        bind_late_pod(lab, process, mix.faulty_host, rng)
    result = process.wait_for_result()
    print(result.output)

    error_codes = sorted({code for _host, code in get_errors(result)})
    if mix.fault is Fault.NONE:
        assert (result.rc, get_outcomes(result)) == (0, dict.fromkeys(mix.hosts, "done"))
    elif mix.fault in EXPECTED_ERRORS:
        assert (mix.faulty_host, EXPECTED_ERRORS[mix.fault]) in get_errors(result)
        assert get_reserved_memory_mib(lab, mix.faulty_host) == 0
    assert result.rc == (2 if error_codes else 0)
    if result.rc:
        assert_hosts_healthy(lab, mix.hosts)
    record_property("mix_result", f"{mix.fault}: exit {result.rc} ({', '.join(error_codes) or 'no damage'})")
