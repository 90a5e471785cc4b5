"""An audit in Prometheus's text format, for node_exporter's textfile collector or a Pushgateway."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime

from .._model.config.schema import STATUS_RESOURCES
from .._model.host.machine import USAGE_PARTS
from .._model.primitives.quantity import parse_quantity
from .grouping import PRIMARY_RESOURCES, SEVERITIES, JsonObject

type Sample = tuple[str, dict[str, str], float]
"""A metric name without its prefix, the labels and the value."""

_HELP = {
    "audit_timestamp_seconds": "When the audit finished.",
    "audit_problems": "Findings of the audit, by severity.",
    "audit_findings": "Findings of the audit, by host and cause.",
    "node_audited": "Whether the node could be read.",
    "node_capacity": "Capacity, in cores or bytes.",
    "node_reserved": "Held back from pods by the running kubelet, in cores or bytes.",
    "node_allocatable": "Allocatable in Node status, in cores or bytes.",
    "node_allocatable_wanted": "Allocatable that the requested values would give, in cores or bytes.",
    "node_use": "Use outside pods, in cores or bytes of working set.",
    "node_needed": "What the daemons would need on a node full of pods, in cores or bytes.",
    "node_oom_kills": "Processes killed for memory, as far back as the kernel counts.",
    "node_memory_pressure_ratio": "The share of the last five minutes in which a task waited for memory.",
    "node_pods": "Pods, by QoS class.",
}
_LABEL_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": " "})


def _collect_node_samples(node: JsonObject) -> Iterator[Sample]:
    yield "node_audited", {}, bool(node["split"]["before"])
    for resource in STATUS_RESOURCES:
        if split := node["split"]["before"].get(resource):
            yield "node_capacity", {"resource": resource}, float(parse_quantity(split["capacity"]))
            for part in ("system", "kube", "eviction"):
                yield "node_reserved", {"resource": resource, "part": part}, float(parse_quantity(split[part]))
        for name, stage in (("node_allocatable", "before"), ("node_allocatable_wanted", "predicted")):
            if text := node["allocatable"][stage].get(resource):
                yield name, {"resource": resource}, float(parse_quantity(text))
    if node["usage"]:
        for part in USAGE_PARTS:
            for resource, used in node["usage"][part].items():
                yield "node_use", {"resource": resource, "part": part}, used
    if "use" in node["audit"]:
        yield from _collect_audit_samples(node["audit"])


def _collect_audit_samples(audit: JsonObject) -> Iterator[Sample]:
    for resource in PRIMARY_RESOURCES:
        yield "node_needed", {"resource": resource}, audit["use"][resource]["needed"]
    for name, scope, key, divisor in (
        ("node_oom_kills", "system", "system_oom_kills", 1),
        ("node_oom_kills", "pods", "pod_oom_kills", 1),
        ("node_memory_pressure_ratio", "node", "pressure", 100),
        ("node_memory_pressure_ratio", "pods", "pod_pressure", 100),
    ):
        if (value := audit["distress"][key]) is not None:
            yield name, {"scope": scope}, value / divisor
    for qos_class, pod_count in audit["qos"].items():
        yield "node_pods", {"qos_class": qos_class}, pod_count


def _collect_samples(document: JsonObject) -> Iterator[Sample]:
    problems = document["problems"]
    yield "audit_timestamp_seconds", {}, datetime.fromisoformat(document["finished"]).timestamp()
    for severity in SEVERITIES:
        yield "audit_problems", {"severity": severity}, sum(problem["severity"] == severity for problem in problems)
    for (host, severity, code), count in Counter(
        (problem["host"], problem["severity"], problem["code"]) for problem in problems
    ).items():
        yield "audit_findings", {"host": host, "severity": severity, "code": code}, count
    for node in document["nodes"]:
        if node["action"] != "skip":
            for name, labels, value in _collect_node_samples(node):
                yield name, {"host": node["host"], "node": node["node"], **labels}, value


def render_prometheus(document: JsonObject) -> str:
    """Return the gauges of the audit report `document` in the Prometheus text exposition format."""
    families = defaultdict(list)
    for name, labels, value in _collect_samples(document):
        label_text = ",".join(
            f'{key}="{text.translate(_LABEL_ESCAPES)}"'
            for key, text in {"cluster": document["cluster"], **labels}.items()
        )
        families[name].append(f"headroom_{name}{{{label_text}}} {repr(float(value)).removesuffix('.0')}\n")
    return "".join(
        f"# HELP headroom_{name} {_HELP[name]}\n# TYPE headroom_{name} gauge\n{''.join(lines)}"
        for name, lines in families.items()
    )
