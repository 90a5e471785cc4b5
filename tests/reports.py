"""Builders of synthetic reports, for the tests of every report format."""

from dataclasses import replace

from plugins.plugin_utils._model.config.comparison import Change
from plugins.plugin_utils._model.host.machine import ResourceUsage, Usage
from plugins.plugin_utils._model.kubelet.allocatable import compute_allocatable, split_capacity
from plugins.plugin_utils._model.planning.report import NodeReport, Report
from plugins.plugin_utils._model.primitives.problem import Problem
from plugins.plugin_utils._model.primitives.problem_codes import ProblemCode
from plugins.plugin_utils._model.primitives.quantity import MI, parse_resources

OLD_CONFIG = {"kubeReserved": {"cpu": "200m"}, "evictionHard": {"memory.available": "100Mi"}}
NEW_CONFIG = {**OLD_CONFIG, "kubeReserved": {"cpu": "100m", "memory": "1Gi"}, "systemReserved": {"memory": "512Mi"}}
HOSTILE_TEXT = '<script>document.title="run"</script><img src=x>{{ 7*7 }}\x1b[2J\r\u202e\udcff"\\'


def make_node_report(host, cpus=4, memory_kib=16004804, **fields):
    """Return the report of a node that is planned to change from OLD_CONFIG to NEW_CONFIG, with `fields` overridden."""
    capacity = parse_resources({"cpu": cpus, "memory": f"{memory_kib}Ki", "ephemeral-storage": "100Gi", "pid": 4194304})
    report = NodeReport(
        host,
        "drain",
        why="the strategy is drain",
        node=host,
        before=split_capacity(capacity, OLD_CONFIG),
        after=split_capacity(capacity, NEW_CONFIG),
        reported=compute_allocatable(capacity, OLD_CONFIG),
        changes=(
            Change("kubeReserved.cpu", "200m", "100m", decrease=True),
            Change("kubeReserved.memory", None, "1Gi"),
            Change("systemReserved.memory", None, "512Mi"),
        ),
        reasons=("kubeReserved.memory is 1Gi, as requested.",),
        files=("/var/lib/kubelet/config.yaml",),
        usage=Usage(
            ResourceUsage(90 * MI, 0.04),
            ResourceUsage(60 * MI, 0.02),
            ResourceUsage(150 * MI, 0.01),
            ResourceUsage(400 * MI, 0.05),
            12,
        ),
        wave=1,
    )
    return replace(report, **fields)


def mark_done(node):
    """Return `node` with the outcome `done` and its predicted Allocatable observed."""
    return replace(
        node,
        outcome="done",
        seconds=12.0,
        observed={resource: split.allocatable for resource, split in node.after.items()},
    )


def add_audit_data(node, pod_count=3, pod_name_prefix="shop/web"):
    """Return `node` with audit data: no memory reserved, and `pod_count` pods with an unexpected oom_score_adj."""
    container = {"name": "app", "working_set": 40 * MI, "oom_score_adj": 1000, "expected_oom_score_adj": 997}
    pod = {"qos_class": "Burstable", "priority": 0, "memory_request": 32 * MI, "working_set": 40 * MI}
    limits = {"memory_limit": 16388919296, "cpu_weight": 149, "cpu_quota": None, "pid_limit": 4194304}
    group = {
        "name": "kubepods",
        "working_set": 900 * MI,
        **limits,
        **{f"expected_{key}": limit for key, limit in limits.items()},
    }
    audit = {
        "use": {
            "cpu": {"used": 0.12, "reserved": 0.2, "needed": 0.3, "verdict": "ok"},
            "memory": {"used": 700 * MI, "reserved": 0, "needed": 1536 * MI, "verdict": "none"},
            "recommended": {"kube": {"cpu": "200m", "memory": "1Gi"}, "system": {"cpu": "100m", "memory": "512Mi"}},
        },
        "distress": {"system_oom_kills": 2, "pod_oom_kills": None, "pressure": 12.5, "pod_pressure": None},
        "cgroups": {"version": 2, "driver": "systemd", "runtime_driver": "", "per_qos": True, "groups": [group]},
        "qos": {"Guaranteed": 0, "Burstable": pod_count, "BestEffort": 0},
        "pods": [
            {"pod": f"{pod_name_prefix}-{index}", "eviction_rank": index + 1, "containers": [container], **pod}
            for index in range(pod_count)
        ],
    }
    return replace(node, audit=audit, wave=None)


def make_report(nodes, problems=(), playbook="plan", applied=False, **fields):
    """Return the report of a ten-minute run on the cluster `production`."""
    times = ("2030-01-05T22:00:00+00:00", "2030-01-05T22:10:00+00:00")
    return Report(playbook, applied, *times, "production", tuple(nodes), tuple(problems), **fields)


def make_fleet_report(node_count, **fields):
    """Return a report with 40 node shapes, memory that differs by a few pages, and a distinct warning per node."""
    nodes = [
        make_node_report(f"worker{index}", 2 + index % 40, 16004804 + index % 97 * 4, wave=1 + index // 3)
        for index in range(node_count)
    ]
    problems = [
        Problem(ProblemCode.DRAIN_GRACE, f"Pod {node.host} is slow.", "Wait.", host=node.host, severity="warning")
        for node in nodes
    ]
    if fields.get("playbook") == "audit":
        nodes = [add_audit_data(node, pod_count=30) for node in nodes]
    return make_report(map(mark_done, nodes) if fields.get("applied") else nodes, problems, **fields)


def make_hostile_report(**fields):
    """Return a report with HOSTILE_TEXT in every string that a cluster or a user could supply."""
    texts = dict.fromkeys(("why", "node", "zone", "advice", "detail", "version", "layout"), HOSTILE_TEXT)
    node = make_node_report(
        HOSTILE_TEXT,
        reasons=(HOSTILE_TEXT,),
        files=(HOSTILE_TEXT,),
        changes=(Change(HOSTILE_TEXT, HOSTILE_TEXT, HOSTILE_TEXT),),
        **texts,
    )
    nodes = [replace(node, outcome="failed", cordoned=True), NodeReport(f"{HOSTILE_TEXT}2", "skip", HOSTILE_TEXT)]
    if fields.get("playbook") == "audit":
        nodes[0] = add_audit_data(nodes[0], pod_name_prefix=HOSTILE_TEXT)
    problems = [Problem(ProblemCode.BAD_VALUE, HOSTILE_TEXT, HOSTILE_TEXT, "variable", HOSTILE_TEXT, HOSTILE_TEXT)]
    return replace(
        make_report(nodes, problems, stopped=HOSTILE_TEXT, digest=HOSTILE_TEXT, **fields), cluster=HOSTILE_TEXT
    )
