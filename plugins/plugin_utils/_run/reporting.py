"""Combine the planned report with the outcome of each node update, and write it."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from .._model.planning.report import NodeReport, Report, RunStatus
from .._model.primitives.problem import PREFIX, Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from .._report.document import write_reports
from . import run_state

DEFAULT_REPORT_DIR = "headroom-reports"


def has_report(playbook: str, directory: str) -> bool:
    """Return whether `directory` holds a report of `playbook`."""
    return os.path.isfile(os.path.expanduser(os.path.join(directory, f"{playbook}.json")))


def save_report(report: Report, directory: str) -> list[Path]:
    """Write `report` in each format to `directory`, and return the paths. Raises ProblemError."""
    try:
        return write_reports(report, Path(directory or DEFAULT_REPORT_DIR).expanduser())
    except OSError as error:
        message, variable = f"The report can't be written to {directory}: {error.strerror}.", f"{PREFIX}report_dir"
        problem = Problem(
            ProblemCode.REPORT_DIR, message, f"Set {variable} to a writable directory.", variable, directory
        )
        raise ProblemError(problem) from error


def _add_outcome(node: NodeReport, status: RunStatus, problems: list[Problem]) -> NodeReport:
    """Return `node` with the outcome of its update, and append that update's problems to `problems`."""
    state = run_state.UPDATES.find(node.host) if node.wave else None
    if state is None:
        return node
    problems += state.problems
    if state.phase is not run_state.Phase.FINISHED:
        if status == "in-progress":
            return replace(node, detail="The update is in progress.")
        message = "The host left the play during its update, and its Node may still be cordoned."
        problems.append(Problem(ProblemCode.NODE_STRANDED, message, "Run the same command again.", host=node.host))
        return replace(node, outcome="stranded", detail=message)
    return replace(
        node,
        action="drain" if state.drained else node.action,
        outcome=state.outcome,
        detail=state.detail,
        seconds=state.duration,
        observed=state.observed_allocatable,
    )


def build_report(planned_report: Report, status: RunStatus) -> Report:
    """Return `planned_report` with `status`, the current time, and the results of the waves so far."""
    report = replace(planned_report, status=status, finished=datetime.now(UTC).isoformat(timespec="seconds"))
    if (progress := run_state.PROGRESS.find()) is None:
        return report
    problems = [*report.problems, *progress.problems]
    nodes = tuple(_add_outcome(node, status, problems) for node in report.nodes)
    if status == "finished" and not progress.stop_reason:
        problems += (
            Problem(ProblemCode.NO_TURN, "The host left the play before its update.", "Run this again.", host=node.host)
            for node in nodes
            if node.wave and not node.outcome
        )
    stop_reason = progress.stop_reason or ("The playbook ended early." if status == "interrupted" else "")
    return replace(report, applied=True, nodes=nodes, problems=tuple(problems), stopped=stop_reason)
