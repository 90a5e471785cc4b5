"""The HTML report: a single page that needs no JavaScript and no network access."""

from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from .._model.primitives.formatting import format_approximate, format_count, format_duration, format_list
from .._model.primitives.quantity import parse_quantity
from . import audit
from .grouping import (
    UNSUCCESSFUL_OUTCOMES,
    JsonObject,
    NodeGroup,
    build_fleet_rows,
    format_summary,
    get_report_title,
    group_by_shape,
    group_hosts_by_text,
    group_problems,
    group_special_hosts,
    sort_by_outcome,
    summarize_waves,
)
from .text import escape_unprintable

_RESERVED_PARTS = ("system", "kube", "eviction", "hugepages")


@dataclass(frozen=True)
class CapacityBar:
    """A stacked bar of one resource's capacity."""

    label: str
    segments: list[tuple[str, float, str]]
    """The name, percentage of capacity and formatted amount of each segment."""
    usage_marker: tuple[float, str] | None
    """The usage outside pods, as a percentage of capacity and a formatted amount."""


def _sum_daemon_usage(node: JsonObject, resource: str) -> float:
    return float(sum(part.get(resource, 0) for part in node["usage"].values() if isinstance(part, dict)))


def _build_bars(group: NodeGroup, resource: str) -> list[CapacityBar]:
    """Return the bars of the group's first node, marked with the highest usage outside pods on any of its nodes."""
    splits = {label: split[resource] for label, split in group.nodes[0]["split"].items() if resource in split}
    if "before" in splits and splits.get("after") in (None, splits["before"]):
        splits = {"current": splits["before"]}
    usage = max((_sum_daemon_usage(node, resource) for node in group.nodes if node["usage"]), default=0)
    bars = []
    for label, split in splits.items():
        if capacity := parse_quantity(split["capacity"]):
            amounts = {part: parse_quantity(split[part]) for part in _RESERVED_PARTS}
            amounts["allocatable"] = capacity - sum(amounts.values())
            segments = [
                (part, round(float(100 * amount / capacity), 3), format_approximate(resource, amount))
                for part, amount in amounts.items()
                if amount > 0
            ]
            usage_percent = round(min(100.0, 100 * usage / float(capacity)), 3)
            marker = (usage_percent, format_approximate(resource, usage)) if usage else None
            bars.append(CapacityBar(label, segments, marker))
    return bars


def _escape_control_characters(value: object) -> object:
    """Escape characters that could hide or reorder adjacent text. HTML escaping alone passes them through."""
    if isinstance(value, str) and not hasattr(value, "__html__") and not value.isprintable():
        return "\n".join(map(escape_unprintable, value.expandtabs(2).split("\n")))
    return value


def render_page(document: JsonObject) -> str:
    """Return the HTML page for `document`, which is a result of `to_document`."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_control_characters,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_duration=format_duration, format_list=format_list, format_count=format_count, build_bars=_build_bars
    )
    nodes = document["nodes"]
    problem_groups = group_problems(document["problems"])
    has_errors = any(group.severity == "error" for group in problem_groups)
    return environment.get_template("page.html.j2").render(
        report=document,
        title=get_report_title(document),
        summary=format_summary(document),
        has_failed=has_errors or any(node["outcome"] in UNSUCCESSFUL_OUTCOMES for node in nodes),
        problem_groups=problem_groups,
        node_groups=group_by_shape(nodes),
        audit=audit,
        audited_nodes=audit.select_audited_nodes(document),
        fleet_rows=build_fleet_rows(document),
        waves=summarize_waves(nodes),
        hosts_by_advice=group_hosts_by_text(nodes, lambda node: node["advice"]),
        special_hosts=group_special_hosts(nodes),
        nodes=sort_by_outcome(node for node in nodes if node["action"] != "skip"),
    )
