"""Seeded mixes of workloads, a fault and rollout options."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from tests.lab.harness.watcher.workloads import SAFE_TO_EVICT_ANNOTATION
from tests.lab.helpers.manifests import build_disruption_budget, build_job, build_pod, build_workload

HOSTS = ("worker1", "worker3", "worker5")
NODES = ("w1", "w3", "w5")
"""The Nodes of HOSTS, and the only ones on which the workloads can run. They share a zone, and so can share a wave."""
HOSTNAME_LABEL = "kubernetes.io/hostname"
PRIORITY_CLASS = "removed-after-start"


class Fault(StrEnum):
    NONE = "no fault"
    IMMEDIATE_CRASH = "kubelet exits at once"
    DELAYED_CRASH = "kubelet exits after its proof"
    CROSSED_THRESHOLD = "crossed threshold"
    UNLOADED_EDIT = "unloaded edit"
    LATE_POD = "late pod"
    INFEASIBLE_WORKLOAD = "infeasible workload"


FAULT_CYCLE = (
    *(Fault.NONE, Fault.DELAYED_CRASH, Fault.NONE, Fault.LATE_POD, Fault.INFEASIBLE_WORKLOAD, Fault.NONE),
    *(Fault.IMMEDIATE_CRASH, Fault.NONE, Fault.CROSSED_THRESHOLD, Fault.INFEASIBLE_WORKLOAD, Fault.NONE),
    Fault.UNLOADED_EDIT,
)
"""Indexed by the seed, so that consecutive seeds cover every fault."""


def _build_template(name, preferred_node=None, cpu="20m", readiness_delay=0, script="", **spec):
    """Return a probed pod that can run on NODES, and returns to `preferred_node` whenever that admits it."""

    def select_nodes(*names):
        return {"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": list(names)}]}

    node_affinity = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [select_nodes(*NODES)]}}
    if preferred_node:
        preference = {"weight": 100, "preference": select_nodes(preferred_node)}
        node_affinity["preferredDuringSchedulingIgnoredDuringExecution"] = [preference]
    pod = build_pod(name, None, script, {"requests": {"cpu": cpu}}, affinity={"nodeAffinity": node_affinity}, **spec)
    # A TCP probe would need a server, and an exec probe starts a process, so the period is not the minimum.
    probe = {"exec": {"command": ["true"]}, "initialDelaySeconds": readiness_delay, "periodSeconds": 2}
    pod["spec"]["containers"][0]["readinessProbe"] = probe
    return pod


def _build_replicas(name, _node, rng):
    return [build_workload(_build_template(name), replicas=rng.choice((2, 3)))]


def _build_budgeted_replicas(name, node, rng):
    template = _build_template(name, rng.choice((node, None)))
    return [build_workload(template, replicas=2), build_disruption_budget(name)]


def _build_colocated_replicas(name, node, _rng):
    return [build_workload(_build_template(name, node), replicas=2)]


def _build_large_replicas(name, node, _rng):
    """Return two replicas that no longer fit on one node, so that `strategy: auto` drains too."""
    return [build_workload(_build_template(name, node, cpu="550m"), replicas=2)]


def _build_single_replica(name, node, _rng):
    return [build_workload(_build_template(name, node), replicas=1)]


def _build_pinned_replicas(name, node, _rng):
    return [build_workload(_build_template(name, nodeSelector={HOSTNAME_LABEL: node}), replicas=2)]


def _build_anti_affine_replicas(name, _node, rng):
    template = _build_template(name)
    term = {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": HOSTNAME_LABEL}
    template["spec"]["affinity"]["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return [build_workload(template, replicas=rng.choice((2, len(NODES))))]


def _build_stateful_set(name, node, rng):
    policy = rng.choice(("OrderedReady", "Parallel"))
    return [build_workload(_build_template(name, node), "StatefulSet", replicas=2, podManagementPolicy=policy)]


def _build_tolerating_replicas(name, node, _rng):
    return [build_workload(_build_template(name, node, tolerations=[{"operator": "Exists"}]), replicas=2)]


def _build_slow_replicas(name, node, _rng):
    return [build_workload(_build_template(name, node, readiness_delay=2), replicas=2)]


def _build_batch_pod(name, node, seconds):
    """Return a pod that succeeds after `seconds`, and fails if it is evicted before."""
    return build_pod(name, node, f"trap 'exit 1' TERM; sleep {seconds} & wait; exit 0")


def _build_short_job(name, node, _rng):
    return [build_job(_build_batch_pod(name, node, 8))]


def _build_evictable_job(name, node, _rng):
    pod = _build_batch_pod(name, node, 9999)
    pod["metadata"]["annotations"] = {SAFE_TO_EVICT_ANNOTATION: "true"}
    return [build_job(pod)]


def _build_endless_job(name, node, _rng):
    return [build_job(_build_batch_pod(name, node, 9999))]


def _build_oversized_tolerating_replica(name, node, _rng):
    """Return a replica that no changed node can hold, and that returns to `node` after each eviction."""
    return [build_workload(_build_template(name, node, cpu="1200m", tolerations=[{"operator": "Exists"}]), replicas=1)]


def _build_irreplaceable_replicas(name, node, rng):
    """Return replicas whose replacements the API server refuses once PRIORITY_CLASS is deleted."""
    priority_class = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 0}
    template = _build_template(name, node, priorityClassName=PRIORITY_CLASS)
    return [
        priority_class | {"metadata": {"name": PRIORITY_CLASS}},
        build_workload(template, replicas=rng.choice((1, 2))),
    ]


type WorkloadBuilder = Callable[[str, str, random.Random], list[dict]]
"""Returns the manifests for a workload's name, the Node that it prefers or is pinned to, and the mix's generator."""

FEASIBLE_WORKLOADS: dict[str, WorkloadBuilder] = {
    "replicas": _build_replicas,
    "budgeted": _build_budgeted_replicas,
    "colocated": _build_colocated_replicas,
    "large": _build_large_replicas,
    "single": _build_single_replica,
    "pinned": _build_pinned_replicas,
    "anti-affine": _build_anti_affine_replicas,
    "stateful": _build_stateful_set,
    "tolerating": _build_tolerating_replicas,
    "slow": _build_slow_replicas,
    "short-job": _build_short_job,
    "evictable-job": _build_evictable_job,
}
INFEASIBLE_WORKLOADS: dict[str, WorkloadBuilder] = {
    "endless-job": _build_endless_job,
    "oversized": _build_oversized_tolerating_replica,
    "irreplaceable": _build_irreplaceable_replicas,
}


@dataclass(frozen=True)
class Mix:
    """A rollout to `hosts`, with `fault` on `faulty_host`."""

    hosts: tuple[str, ...]
    strategy: str
    max_unavailable: int
    workload_names: tuple[str, ...]
    manifests: list[dict]
    fault: Fault
    faulty_host: str

    def __str__(self) -> str:
        return (
            f"{self.strategy}, max_unavailable {self.max_unavailable}, on {', '.join(self.hosts)}; "
            f"workloads {', '.join(self.workload_names)}; {self.fault} on {self.faulty_host}"
        )


def generate_mix(seed: int) -> Mix:
    """Return the mix of `seed`."""
    rng, fault = random.Random(seed), FAULT_CYCLE[seed % len(FAULT_CYCLE)]
    # The first wave is a canary, so only three hosts can have two in one wave.
    host_count, max_unavailable = rng.choice(((2, 1), (2, 1), (3, 2)))
    strategy = "drain" if fault is Fault.INFEASIBLE_WORKLOAD else rng.choice(("drain", "drain", "auto"))
    names = rng.sample(list(FEASIBLE_WORKLOADS), 3)
    if fault in (Fault.INFEASIBLE_WORKLOAD, Fault.LATE_POD):
        # The fault's pod needs that CPU before the change.
        names = [name for name in names if name != "large"]
    if fault is Fault.INFEASIBLE_WORKLOAD:
        names[0] = rng.choice(list(INFEASIBLE_WORKLOADS))
    builders = FEASIBLE_WORKLOADS | INFEASIBLE_WORKLOADS
    manifests = [manifest for name in names for manifest in builders[name](name, rng.choice(NODES[:host_count]), rng)]
    hosts = HOSTS[:host_count]
    return Mix(hosts, strategy, max_unavailable, tuple(names), manifests, fault, rng.choice(hosts))
