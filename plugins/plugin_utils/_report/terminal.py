"""The terminal report. Its length is bounded; the JSON report is complete."""

from collections.abc import Iterator, Mapping, Sequence

from .._model.config.schema import STATUS_RESOURCES
from .._model.planning.report import Report
from .._model.primitives.formatting import format_duration, format_list
from .._model.primitives.problem import PREFIX
from . import audit
from .document import to_document
from .grouping import (
    CHANGING_ACTIONS,
    PRIMARY_RESOURCES,
    JsonObject,
    NodeGroup,
    ProblemGroup,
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
from .text import render_omitted_count, render_paragraph, render_table, render_verbatim

_MAX_NODE_GROUPS = 12
_MAX_WAVES = 12
_MAX_TABLE_NODES = 30
_MAX_LIST_ENTRIES = 5
_MAX_FINDINGS = {"error": 10, "warning": 5, "note": 5}


def render_terminal(report: Report) -> str:
    """Return `report` as plain text: each node's outcome if it was applied, otherwise the plan or the audit."""
    document = to_document(report)
    nodes = document["nodes"]
    sections = [render_paragraph(f"{get_report_title(document).capitalize()} for {report.cluster or 'the cluster'}")]
    problem_groups = group_problems(document["problems"])
    if report.applied:
        sections.append(_render_outcomes(nodes, document["problems"]))
        # The notes were already printed with the plan.
        problem_groups = [group for group in problem_groups if group.severity != "note"]
    else:
        node_groups = group_by_shape(nodes)
        sections += (_render_node_group(group, report.playbook == "audit") for group in node_groups[:_MAX_NODE_GROUPS])
        sections.append(render_omitted_count(len(node_groups) - _MAX_NODE_GROUPS, "node group"))
        sections += (_render_audit(document), _render_fleet(document), _render_waves(nodes), _render_advice(nodes))
    sections += (_render_special_hosts(nodes), _render_identifiers(document))
    # Errors are printed last, so that they are still on screen when the run ends.
    problem_groups.sort(key=lambda group: (group.severity == "error", group.severity == "warning"))
    sections += map(_render_problem_group, problem_groups)
    sections.append(render_paragraph(format_summary(document), hanging_indent=0))
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _render_host_texts(hosts_by_text: Mapping[str, Sequence[str]], indent: int) -> Iterator[str]:
    for text, hosts in list(hosts_by_text.items())[:_MAX_LIST_ENTRIES]:
        yield from render_paragraph(f"{format_list(hosts)}: {text}", indent)
    yield from render_omitted_count(sum(map(len, list(hosts_by_text.values())[_MAX_LIST_ENTRIES:])), "host", indent)


def _render_node_group(group: NodeGroup, is_audit: bool) -> Iterator[str]:
    first_node, hosts_by_reason = group.nodes[0], group.hosts_by_action_reason
    yield from render_paragraph(f"{group.title}: {format_list(group.hosts)}", hanging_indent=4)
    if is_audit:
        yield from _render_host_texts(hosts_by_reason, 2)
    elif list(hosts_by_reason.values()) == [group.hosts]:
        yield from render_paragraph(f"Action: {group.action} ({first_node['why'].rstrip('.')})", 2)
    else:
        yield from render_paragraph(f"Action: {group.action}", 2)
        yield from _render_host_texts(hosts_by_reason, 4)
    if group.files and not is_audit:
        yield from render_paragraph(f"Files to change: {format_list(group.files)}", 2)
    yield from _render_changes(first_node["changes"], is_audit)
    yield from _render_allocatable(group)
    if first_node["reasons"]:
        yield ""
        heading = f"Reasons (for {first_node['host']}):" if group.has_differing_reasons else "Reasons:"
        yield from render_paragraph(heading, 2)
        for reason in first_node["reasons"]:
            yield from render_paragraph(f"- {reason}", 4)
    if profile_rows := group.build_profile_rows():
        heading = f"No reservation is requested. Allocatable on {first_node['host']} with each {PREFIX}profile:"
        yield from render_paragraph(heading, 2)
        yield from render_table([("Profile", "CPU", "Change", "Memory", "Change"), *profile_rows], 4)


def _render_changes(changes: Sequence[JsonObject], is_audit: bool) -> Iterator[str]:
    rows = [
        (
            change["key"],
            _format_setting(change["old"]),
            _format_setting(change["new"]),
            "DECREASE" if change["decrease"] else "",
        )
        for change in changes
    ]
    if rows:
        yield ""
        yield from render_table([("Setting", "Current", "Expected" if is_audit else "New", ""), *rows])


def _format_setting(value: str | None) -> str:
    return "(not set)" if value is None else value or '""'


def _render_allocatable(group: NodeGroup) -> Iterator[str]:
    if not (rows := group.build_allocatable_rows()):
        return
    if group.action == "none" and all(predicted in ("", before) for _, before, predicted, _ in rows):
        amounts = ", ".join(f"{resource} {before}" for resource, before, _, _ in rows)
        yield from render_paragraph(f"Allocatable: {amounts}", 2)
    else:
        yield ""
        yield from render_table([("Allocatable", "Current", "Predicted", "Change"), *rows])


def _render_fleet(document: JsonObject) -> Iterator[str]:
    if rows := [(f"  {resource}", *cells) for resource, *cells in build_fleet_rows(document)]:
        yield from render_table([("Total Allocatable", "Current", "Predicted", "Change"), *rows], 0)


def _render_audit(document: JsonObject) -> Iterator[str]:
    if not (nodes := audit.select_audited_nodes(document)):
        return
    yield audit.USAGE_TITLE
    yield from render_table([audit.USAGE_HEADINGS, *audit.build_usage_rows(nodes[:_MAX_TABLE_NODES])])
    yield from render_omitted_count(len(nodes) - _MAX_TABLE_NODES, "node", 2)
    yield from render_paragraph(audit.USAGE_LEGEND, 2, hanging_indent=0)
    yield from ("", "Cgroups and pods")
    yield from _render_host_texts(group_hosts_by_text(nodes, audit.format_cgroup_setup), 2)
    yield from render_paragraph(f"Pods: {audit.format_qos_counts(nodes)}", 2)
    for node in nodes[:_MAX_LIST_ENTRIES]:
        for pod in node["audit"]["pods"][:1]:
            if pod["eviction_rank"]:
                text = f"{node['host']} would evict {pod['pod']} ({pod['qos_class']}) first under memory pressure"
                yield from render_paragraph(text, 2)


def _render_waves(nodes: Sequence[JsonObject]) -> Iterator[str]:
    if not (entries := summarize_waves(nodes)):
        return
    yield "Update order"
    # The ellipsis takes a line itself, so it would be pointless for a single extra entry.
    if len(entries) > _MAX_WAVES + 1:
        entries[_MAX_WAVES - 2 : -2] = [("...", "")]
    for label, hosts in entries:
        yield from render_paragraph(f"{label}: {hosts}" if hosts else label, 2)


def _render_advice(nodes: Sequence[JsonObject]) -> Iterator[str]:
    hosts_by_advice = group_hosts_by_text(nodes, lambda node: node["advice"])
    for advice, hosts in list(hosts_by_advice.items())[:_MAX_LIST_ENTRIES]:
        yield from render_paragraph(f"Advice for {format_list(hosts)}")
        yield from render_verbatim(advice, 2)
    yield from render_omitted_count(len(hosts_by_advice) - _MAX_LIST_ENTRIES, "advice section")


def _render_special_hosts(nodes: Sequence[JsonObject]) -> Iterator[str]:
    for heading, hosts_by_reason in group_special_hosts(nodes):
        yield heading
        yield from _render_host_texts(hosts_by_reason, 2)


def _render_identifiers(document: JsonObject) -> Iterator[str]:
    if document["change_id"]:
        yield from render_paragraph(f"Change ID: {document['change_id']}")
    if document["digest"] and not document["applied"]:
        yield from render_paragraph(f"Digest: {document['digest']}")


def _render_outcomes(nodes: Sequence[JsonObject], problems: Sequence[JsonObject]) -> Iterator[str]:
    planned_nodes = sort_by_outcome(node for node in nodes if node["action"] in CHANGING_ACTIONS)
    started_nodes = [node for node in planned_nodes if node["outcome"]]
    rows = [("Host", "Outcome", "Duration", "Allocatable", "Before", "Predicted", "Observed")]
    for node in started_nodes[:_MAX_TABLE_NODES]:
        duration = "" if node["seconds"] is None else format_duration(node["seconds"])
        host_cells = (node["host"], node["outcome"], duration)
        for resource in STATUS_RESOURCES:
            before, predicted, observed = (values.get(resource, "-") for values in node["allocatable"].values())
            if resource in PRIMARY_RESOURCES or len({before, predicted, observed} - {"-"}) > 1:
                rows.append((*host_cells, resource, before, predicted, observed))
                host_cells = ("", "", "")
    if started_nodes:
        yield from render_table(rows, 0)
        yield from render_omitted_count(len(started_nodes) - _MAX_TABLE_NODES, "node")
    messages = {problem["message"] for problem in problems}
    if details := group_hosts_by_text(started_nodes, lambda node: "" if node["detail"] in messages else node["detail"]):
        yield ""
        yield from _render_host_texts(details, 0)
    if pending_hosts := [node["host"] for node in planned_nodes if not node["outcome"]]:
        yield from render_paragraph(f"Not started: {format_list(pending_hosts)}")


def _render_problem_group(group: ProblemGroup) -> Iterator[str]:
    yield from render_paragraph(f"{group.severity.upper()} {group.code}")
    findings = group.findings[: _MAX_FINDINGS[group.severity]]
    for finding, next_finding in zip(findings, [*findings[1:], None], strict=True):
        prefix = f"{format_list(finding.hosts)}: " if finding.hosts else ""
        suffix = finding.variable_note and f" ({finding.variable_note})"
        yield from render_paragraph(f"{prefix}{finding.message}{suffix}", 2, hanging_indent=4)
        # A remedy that consecutive findings share is printed once, after the last of them.
        if not next_finding or next_finding.remedy != finding.remedy:
            yield from render_paragraph(finding.remedy, 4, hanging_indent=0)
    yield from render_omitted_count(len(group.findings) - len(findings), f"{group.code} finding", 2)
