"""The audit of one node: daemon usage against the reservation, the cgroup tree and the pods. No finding is an error.

`audit_node` returns plain JSON data. Memory is in bytes, `cpu` in cores and a CPU quota in microseconds per period.
A limit of null means unlimited. Each `expected_` key has the value that the config implies for the key of that name.

    use:
      cpu, memory: {used, reserved, needed, verdict}
                        For all daemons, and kubeReserved and systemReserved together. `needed` is for a full node.
                        `verdict` is none, low, tight, ok or high.
      recommended: {kube: {cpu, memory}, system: {cpu, memory}}
                        The values to set, as quantities.
    distress:
      system_oom_kills  Processes killed outside pods.
      pod_oom_kills     Processes killed in pods. Null on cgroup v1.
      kubepods_ooms     The number of OOM events at the limit of kubepods itself. 0 on cgroup v1.
      pressure, pod_pressure
                        The percentage of the last five minutes in which a task waited for memory, or null.
    cgroups:
      version, driver, runtime_driver ("" when unknown), per_qos
      groups: [{name, path, working_set, memory_limit, cpu_weight, cpu_quota, pid_limit, and expected_ of those four}]
                        `name` is kubepods, burstable or besteffort. On v1, `cpu_weight` is in shares.
    qos: {Guaranteed, Burstable, BestEffort}
                        The number of pods in each QoS class.
    pods: [{pod, workload, qos_class, cgroup, priority, memory_request, working_set, eviction_rank, containers}]
                        In the order of eviction under memory pressure. The rank runs from 1, and is null for static
                        and critical pods, which the kubelet does not evict.
      containers: [{name, working_set, cpu, oom_killed, cpu_period,
                    memory_limit, cpu_quota, oom_score_adj, and expected_ of those three}]
                        Only the running containers.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....module_utils._node.protocol import HostRecord
from ..config.merge import Config
from ..config.validation import sanitize_config
from ..host.machine import Machine, ResourceUsage
from ..primitives.problem import Problem
from ..primitives.problem_codes import ProblemCode
from ..qos.classification import BEST_EFFORT, BURSTABLE, GUARANTEED, ClassifiedPod
from ..qos.guaranteed_patch import build_workload_advice
from .cgroup_tree import audit_cgroup_tree, check_cgroup_tree
from .pods import audit_pods, check_pods
from .usage import audit_usage, check_pressure_indicators, check_usage


def audit_node(
    raw: HostRecord,
    machine: Machine,
    config: Config,
    pods: Sequence[ClassifiedPod],
    *,
    host: str = "",
    runtime_driver: str = "",
) -> tuple[dict[str, Any], list[Problem]]:
    """Return the audit data of one node and its findings, which are attributed to `host`.

    `raw` must include pod cgroups, `config` is the effective config, and `pods` are the pods of this node.
    `runtime_driver` comes from the runtime's config, and is used only if no container's cgroup shows the driver.
    """
    config, _problems = sanitize_config(config, machine.version)
    pod_audits = audit_pods(raw, machine, config, pods)
    audit: dict[str, Any] = {
        "use": audit_usage(raw, machine, config),
        "distress": {**raw["memory_pressure"], "kubepods_ooms": raw["live_metrics"]["oom"]},
        "cgroups": audit_cgroup_tree(raw, machine, config, pods, runtime_driver),
        "qos": {
            qos: sum(pod["qos_class"] == qos for pod in pod_audits) for qos in (GUARANTEED, BURSTABLE, BEST_EFFORT)
        },
        "pods": pod_audits,
    }
    problems = (
        *check_usage(audit["use"], machine, config),
        *check_pressure_indicators(audit["distress"]),
        *check_cgroup_tree(audit["cgroups"], raw, machine, config),
        *check_pods(pod_audits),
    )
    return audit, [replace(problem, host=host) for problem in problems]


def audit_workloads(pods: Iterable[ClassifiedPod], audits: Iterable[Mapping[str, Any]]) -> list[Problem]:
    """Return a note for each workload that is not Guaranteed. `audits`, from `audit_node`, supply the peak usage."""
    peak_usage: defaultdict[str, dict[str, ResourceUsage]] = defaultdict(dict)
    for pod in (pod for audit in audits for pod in audit["pods"] if pod["qos_class"] != GUARANTEED):
        usage_by_container = peak_usage[pod["workload"]]
        for container in pod["containers"]:
            peak = usage_by_container.get(container["name"], ResourceUsage())
            usage_by_container[container["name"]] = ResourceUsage(
                max(peak.memory, container["working_set"]), max(peak.cpu, container["cpu"])
            )
    return [
        Problem(
            ProblemCode.NOT_GUARANTEED,
            f"{advice.workload} is {advice.qos_class}: {'; '.join(advice.reasons)}.",
            advice.remedy,
            severity="note",
        )
        for advice in build_workload_advice(pods, peak_usage)
    ]
