"""The audit of a node's cgroup tree against its kubelet's config."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from ....module_utils._node.protocol import HostRecord
from ..config.merge import Config, get_cgroup_driver
from ..host.machine import Machine
from ..kubelet.live_metrics import (
    compute_cpu_shares,
    compute_cpu_weights,
    compute_kubepods_limits,
    find_kubepods_mismatch,
    has_kubepods,
    round_down_to_pages,
)
from ..primitives.problem import Problem
from ..primitives.problem_codes import ProblemCode
from ..qos.classification import BURSTABLE, GUARANTEED, ClassifiedPod


def audit_cgroup_tree(
    raw: HostRecord, machine: Machine, config: Config, pods: Sequence[ClassifiedPod], runtime_driver: str
) -> dict[str, Any]:
    """Return the `cgroups` section of a node's audit. `runtime_driver` is the fallback if no container runs."""
    kubepods = raw["live_metrics"]["kubepods"]
    # Cgroup names are more reliable than the config: since 1.31 the kubelet may use the runtime's driver.
    live_driver = kubepods and ("systemd" if kubepods.endswith(".slice") else "cgroupfs")
    return {
        "version": raw["cgroup_version"],
        "driver": live_driver or get_cgroup_driver(config),
        "runtime_driver": _detect_runtime_driver(raw) or runtime_driver,
        "per_qos": has_kubepods(config),
        "groups": list(_audit_qos_cgroups(raw, machine, config, pods)) if has_kubepods(config) else [],
    }


def _detect_runtime_driver(raw: HostRecord) -> str:
    """Infer the runtime's cgroup driver from the containers' cgroup paths. Empty if no container runs."""
    # A cgroupfs runtime treats systemd's `slice:prefix:id` as a directory name, and creates it outside kubepods.
    if any(".slice:" in path for path in raw["cgroups"]):
        return "cgroupfs"
    scopes = (container["scope"] for pod in raw["pods"].values() for container in pod["containers"].values())
    return next(("systemd" if scope else "cgroupfs" for scope in scopes), "")


def _audit_qos_cgroups(
    raw: HostRecord, machine: Machine, config: Config, pods: Sequence[ClassifiedPod]
) -> Iterator[dict[str, Any]]:
    limits = compute_kubepods_limits(machine.capacity, config)

    def sum_requests(resource: str, qos: str) -> Fraction:
        active_pods = (
            classified.pod for classified in pods if classified.qos == qos and not classified.pod.is_finished
        )
        return Fraction(sum(pod.milli_requests.get(resource, 0) for pod in active_pods), 1000)

    expected: dict[str, tuple[Fraction | None, Fraction]] = {
        "kubepods": (limits["memory"], limits["cpu"]),
        "burstable": (None, sum_requests("cpu", BURSTABLE)),
        "besteffort": (None, Fraction(0)),
    }
    if reserved_percent := (config.get("qosReserved") or {}).get("memory"):
        # The limit of each QoS cgroup excludes this percentage of the requests of the higher classes.
        remaining_memory = limits["memory"]
        for cgroup_name, higher_class in (("burstable", GUARANTEED), ("besteffort", BURSTABLE)):
            remaining_memory -= (
                sum_requests("memory", higher_class) * Fraction(str(reserved_percent).rstrip("%")) // 100
            )
            expected[cgroup_name] = (remaining_memory, expected[cgroup_name][1])
    for name, (memory, cpu) in expected.items():
        if live := raw["tree"].get(name):
            weight = live.get("cpu_weight", live.get("cpu_shares"))
            weights = (
                compute_cpu_weights(compute_cpu_shares(cpu)) if "cpu_weight" in live else (compute_cpu_shares(cpu),)
            )
            yield {
                "name": name,
                "path": live["path"],
                "working_set": live["working_set"],
                "memory_limit": live["limit"],
                "expected_memory_limit": round_down_to_pages(memory, raw["live_metrics"]["page"]) if memory else None,
                "cpu_weight": weight,
                "expected_cpu_weight": weight if weight in weights else weights[0],
                "cpu_quota": live["quota"] and live["quota"][0],
                "expected_cpu_quota": None,
                "pid_limit": live["pids"],
                "expected_pid_limit": (int(limits["pid"]) or live["pids"]) if name == "kubepods" else None,
            }


def check_cgroup_tree(tree: Mapping[str, Any], raw: HostRecord, machine: Machine, config: Config) -> Iterator[Problem]:
    """Yield the findings for `tree`, which is the result of `audit_cgroup_tree`."""
    if tree["runtime_driver"] not in ("", tree["driver"]):
        yield Problem(
            ProblemCode.CGROUP_DRIVER,
            f"The kubelet uses the {tree['driver']} cgroup driver and the runtime {tree['runtime_driver']}, "
            "so containers may run outside the limits of kubepods.",
            "Drain the node and give both the same driver: systemd, on a host that runs it.",
            severity="warning",
        )
    if not tree["per_qos"]:
        yield Problem(
            ProblemCode.NO_QOS_CGROUPS,
            "cgroupsPerQOS is false, so Allocatable is not enforced on pods.",
            "Drain the node and set it to true.",
            severity="warning",
        )
    if mismatch := find_kubepods_mismatch(raw["live_metrics"], machine.capacity, config):
        yield Problem(
            ProblemCode.KUBEPODS_LIMIT,
            f"The reservation is not enforced as configured: {mismatch}.",
            "Look for FailedNodeAllocatableEnforcement among the Node's events. A kubelet restart sets it again.",
            severity="warning",
        )
    for group in tree["groups"]:
        # The memory and weight of kubepods itself are checked above.
        keys = ("cpu_quota", "pid_limit") + (() if group["name"] == "kubepods" else ("memory_limit", "cpu_weight"))
        differences = [
            f"{key.replace('_', ' ')} {group[key] or 'none'}, not {group[f'expected_{key}'] or 'none'}"
            for key in keys
            if group[key] != group[f"expected_{key}"]
        ]
        if differences:
            yield Problem(
                ProblemCode.QOS_CGROUP,
                f"{group['path']} has {' and '.join(differences)}.",
                "A weight may lag for a minute after pods start or stop. Otherwise, another process writes to it.",
                severity="note",
            )
