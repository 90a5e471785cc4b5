"""Table rows of each node's audit data (see `_model/audit/node.py`), for the terminal and HTML reports."""

from collections.abc import Iterable, Sequence

from .._model.primitives.formatting import format_approximate
from .grouping import PRIMARY_RESOURCES, JsonObject

USAGE_TITLE = "Daemon usage and recommended reservations"
USAGE_HEADINGS = ("Host", "Resource", "Used", "Reserved", "At maxPods", "Status", "Set kube", "Set system")
USAGE_LEGEND = (
    "At maxPods: the estimated requirement of a full node, including a margin. "
    "Set kube and Set system: the recommended kubeReserved and systemReserved."
)
CGROUP_HEADINGS = ("Cgroup", "Working set", "Memory limit", "CPU weight", "CPU quota", "PID limit")
POD_HEADINGS = ("Eviction order", "Pod", "QoS class", "Priority", "Memory request", "Working set", "oom_score_adj")

_VERDICT_LABELS = {
    "none": "not reserved",
    "low": "too low",
    "tight": "low at maxPods",
    "high": "too high",
    "ok": "ok",
}
"""Most severe first."""


def select_audited_nodes(document: JsonObject) -> list[JsonObject]:
    """Return the nodes that have audit data: those with errors first, then by their most severe usage verdict."""
    failed_hosts = {problem["host"] for problem in document["problems"] if problem["severity"] == "error"}

    def get_sort_key(node: JsonObject) -> tuple[bool, int]:
        verdicts = (node["audit"]["use"][resource]["verdict"] for resource in PRIMARY_RESOURCES)
        return node["host"] not in failed_hosts, min(map(list(_VERDICT_LABELS).index, verdicts))

    return sorted((node for node in document["nodes"] if "use" in node["audit"]), key=get_sort_key)


def build_usage_rows(nodes: Iterable[JsonObject]) -> list[tuple[str, ...]]:
    """Return a CPU row and a memory row for each node, with the columns of USAGE_HEADINGS."""
    return [
        (
            node["host"] if resource == "cpu" else "",
            resource,
            *(format_approximate(resource, usage[resource][key]) for key in ("used", "reserved", "needed")),
            _VERDICT_LABELS[usage[resource]["verdict"]],
            *(usage["recommended"][kind][resource] for kind in ("kube", "system")),
        )
        for node in nodes
        for usage in [node["audit"]["use"]]
        for resource in PRIMARY_RESOURCES
    ]


def format_cgroup_setup(node: JsonObject) -> str:
    """Return the node's cgroup version and driver, and the runtime's driver if it differs."""
    cgroups = node["audit"]["cgroups"]
    parts = [f"cgroup v{cgroups['version']}", f"{cgroups['driver']} driver"]
    if cgroups["runtime_driver"] not in ("", cgroups["driver"]):
        parts.append(f"container runtime uses {cgroups['runtime_driver']}")
    if not cgroups["per_qos"]:
        parts.append("no QoS cgroups")
    return ", ".join(parts)


def format_qos_counts(nodes: Sequence[JsonObject]) -> str:
    """Return the total pod count of each QoS class on `nodes`, which must not be empty."""
    return ", ".join(
        f"{sum(node['audit']['qos'][qos_class] for node in nodes):,} {qos_class}"
        for qos_class in nodes[0]["audit"]["qos"]
    )


def _format_actual_value(values: JsonObject, key: str) -> str:
    """Return `values[key]`, and the expected value if it differs. Both are exact: a limit may be off by one page."""
    actual, expected = ("none" if value is None else str(value) for value in (values[key], values[f"expected_{key}"]))
    return actual if actual == expected else f"{actual}, expected {expected}"


def build_cgroup_rows(node: JsonObject) -> list[tuple[str, ...]]:
    """Return a row for each audited cgroup of `node`, with the columns of CGROUP_HEADINGS."""
    return [
        (
            cgroup["name"],
            format_approximate("memory", cgroup["working_set"] or 0),
            *(_format_actual_value(cgroup, key) for key in ("memory_limit", "cpu_weight", "cpu_quota", "pid_limit")),
        )
        for cgroup in node["audit"]["cgroups"]["groups"]
    ]


def build_pod_rows(pods: Iterable[JsonObject]) -> list[tuple[str, ...]]:
    """Return a row for each pod, with the columns of POD_HEADINGS."""
    return [
        (
            str(pod["eviction_rank"] or "never"),
            pod["pod"],
            pod["qos_class"],
            str(pod["priority"]),
            *(format_approximate("memory", pod[key] or 0) for key in ("memory_request", "working_set")),
            "; ".join(
                dict.fromkeys(_format_actual_value(container, "oom_score_adj") for container in pod["containers"])
            ),
        )
        for pod in pods
    ]
