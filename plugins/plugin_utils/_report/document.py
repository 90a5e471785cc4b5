"""The JSON report document, from which every other format is rendered. See docs/reports.md."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any

from .._model.config.comparison import Change
from .._model.config.schema import STATUS_RESOURCES
from .._model.host.machine import ResourceUsage, Usage
from .._model.kubelet.allocatable import CapacitySplit
from .._model.planning.report import NodeReport, Report
from .._model.primitives.formatting import format_count, format_list
from .._model.primitives.problem import filter_errors
from .._model.primitives.quantity import Resources, format_quantity
from .grouping import CHANGING_ACTIONS, SEVERITIES, UNSUCCESSFUL_OUTCOMES
from .page import render_page
from .prometheus import render_prometheus

SCHEMA_VERSION = 1


def format_verdict(report: Report) -> str:
    """Return a sentence that summarises the result of the run."""
    if report.status == "finished":
        return _format_result(report)
    prefix = "In progress" if report.status == "in-progress" else "Interrupted"
    return f"{prefix}: {_format_result(report)}" if report.applied else f"{prefix}; no node has been changed."


def _format_result(report: Report) -> str:
    error_count = len(filter_errors(report.problems))
    if report.playbook == "audit":
        severities: Counter[str] = Counter(problem.severity for problem in report.problems)
        counts = [format_count(severities[severity], severity) for severity in SEVERITIES if severities[severity]]
        audited_count = sum(node.action != "skip" for node in report.nodes)
        return f"The audit of {format_count(audited_count, 'node')} has {format_list(counts) or 'no findings'}."
    if error_count and not report.applied:
        return f"Blocked by {format_count(error_count, 'problem')}; nothing was changed."
    planned_nodes = [node for node in report.nodes if node.action in CHANGING_ACTIONS]
    outcomes: Counter[str] = Counter(node.outcome for node in planned_nodes)
    postponed_count = sum(node.action == "later" for node in report.nodes)
    if not planned_nodes:
        parts = ["Nothing to change"]
    elif not report.applied and not report.stopped:
        wave_count = len({node.wave for node in planned_nodes})
        parts = [f"{format_count(len(planned_nodes), 'node')} would change, in {format_count(wave_count, 'wave')}"]
    elif (
        outcomes["done"] == len(planned_nodes) and not (error_count or postponed_count) and report.status == "finished"
    ):
        parts = [f"All done: {format_count(len(planned_nodes), 'node')} changed"]
    else:
        parts = [f"{outcomes['done']:,} of {format_count(len(planned_nodes), 'node')} done"]
        parts += (f"{outcomes[outcome]:,} {outcome}" for outcome in UNSUCCESSFUL_OUTCOMES if outcomes[outcome])
    if error_count and not any(outcomes[outcome] for outcome in UNSUCCESSFUL_OUTCOMES):
        parts.append(f"with {format_count(error_count, 'problem')}")
    if postponed_count:
        parts.append(f"{format_count(postponed_count, 'node')} down and postponed")
    if outcomes[""] and (report.applied or report.stopped):
        return f"{', '.join(parts)}; {format_count(outcomes[''], 'node')} not started. {report.stopped}".strip()
    return f"{', '.join(parts)}."


@lru_cache(maxsize=4096)
def _format_ratio(resource: str, numerator: int, denominator: int) -> str:
    return format_quantity(resource, Fraction(numerator, denominator))


def _serialize_resources(resources: Resources) -> dict[str, str]:
    # A fleet repeats a few values many times, and integers hash much faster than fractions.
    return {name: _format_ratio(name, *value.as_integer_ratio()) for name, value in resources.items()}


def _get_allocatable(splits: Mapping[str, CapacitySplit]) -> Resources:
    return {name: split.allocatable for name, split in splits.items() if name != "pid"}


def _serialize_split(resource: str, split: CapacitySplit) -> dict[str, str]:
    parts = {
        "capacity": split.capacity,
        "system": split.system,
        "kube": split.kube,
        "eviction": split.eviction,
        "hugepages": split.hugepages,
    }
    return {part: _format_ratio(resource, *value.as_integer_ratio()) for part, value in parts.items()}


def _serialize_splits(splits: Mapping[str, CapacitySplit]) -> dict[str, dict[str, str]]:
    return {name: _serialize_split(name, split) for name, split in splits.items() if name in (*STATUS_RESOURCES, "pid")}


def _serialize_change(change: Change) -> dict[str, Any]:
    return {"key": change.key, "old": change.old, "new": change.new, "decrease": change.decrease}


def _serialize_resource_usage(usage: ResourceUsage) -> dict[str, float]:
    return {"memory": usage.memory, "cpu": usage.cpu}


def _serialize_usage(usage: Usage) -> dict[str, Any]:
    return {
        "kubelet": _serialize_resource_usage(usage.kubelet),
        "runtime": _serialize_resource_usage(usage.runtime),
        "shims": _serialize_resource_usage(usage.shims),
        "system": _serialize_resource_usage(usage.system),
        "pods": usage.pods,
    }


def _serialize_node(node: NodeReport, before: Resources, predicted: Resources) -> dict[str, Any]:
    return {
        "host": node.host,
        "node": node.node,
        "action": node.action,
        "why": node.why,
        "outcome": node.outcome,
        "detail": node.detail,
        "wave": node.wave,
        "seconds": node.seconds,
        "version": node.version,
        "layout": node.layout,
        "control_plane": node.control_plane,
        "zone": node.zone,
        "cordoned": node.cordoned,
        "changes": [_serialize_change(change) for change in node.changes],
        "reasons": list(node.reasons),
        "files": list(node.files),
        "advice": node.advice,
        "allocatable": {
            "before": _serialize_resources(before),
            "predicted": _serialize_resources(predicted),
            "observed": _serialize_resources(node.observed),
        },
        "split": {"before": _serialize_splits(node.before), "after": _serialize_splits(node.after)},
        "profiles": {name: _serialize_resources(allocatable) for name, allocatable in node.profiles.items()},
        "usage": _serialize_usage(node.usage) if node.usage else None,
        "audit": dict(node.audit),
    }


def to_document(report: Report) -> dict[str, Any]:
    """Convert `report` to JSON-serialisable data. Its keys are public, and versioned by SCHEMA_VERSION."""
    nodes = []
    totals: dict[str, dict[str, Fraction]] = {"before": defaultdict(Fraction), "predicted": defaultdict(Fraction)}
    for node in report.nodes:
        before, predicted = node.reported or _get_allocatable(node.before), _get_allocatable(node.after)
        nodes.append(_serialize_node(node, before, predicted))
        for resource in STATUS_RESOURCES:
            if resource in before:
                totals["before"][resource] += before[resource]
                totals["predicted"][resource] += predicted.get(resource, before[resource])
    return {
        "schema_version": SCHEMA_VERSION,
        "playbook": report.playbook,
        "status": report.status,
        "applied": report.applied,
        "verdict": format_verdict(report),
        "stopped": report.stopped,
        "started": report.started,
        "finished": report.finished,
        "cluster": report.cluster,
        "change_id": report.change_id,
        "digest": report.digest,
        "allocatable": {stage: _serialize_resources(total) for stage, total in totals.items()},
        "problems": [
            problem.to_dict()
            for problem in sorted(report.problems, key=lambda problem: SEVERITIES.index(problem.severity))
        ],
        "nodes": nodes,
    }


def write_reports(report: Report, directory: Path) -> list[Path]:
    """Write the JSON, HTML and, for an audit, Prometheus reports to `directory`, and return their paths.

    Each file is replaced atomically, because a collector or a browser may be reading the previous one.
    """
    document = to_document(report)
    formats = {"json": json.dumps(document) + "\n", "html": render_page(document)}
    # The gauges of an unfinished audit would read as a fleet without nodes.
    if report.playbook == "audit" and report.status == "finished":
        formats["prom"] = render_prometheus(document)
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for suffix, text in formats.items():
        path = directory / f"{report.playbook}.{suffix}"
        temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            # A node's log may contain invalid UTF-8, which Ansible passes on as lone surrogates.
            temporary_path.write_text(text, encoding="utf-8", errors="replace")
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
        paths.append(path)
    return paths
