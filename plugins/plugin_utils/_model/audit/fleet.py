"""The audit of a fleet. Drift, invalid variables and an empty audit are errors; other findings are not."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..config.ignored_keys import check_ignored_keys
from ..config.merge import apply_settings
from ..kubelet.crash_loop import build_crash_loop_problem
from ..planning.config_files import Proposal
from ..planning.fleet import Fleet
from ..planning.node_plan import NodePlan
from ..planning.node_report import build_node_report
from ..planning.observation import Observation
from ..planning.report import NodeReport
from ..primitives.formatting import format_count
from ..primitives.problem import Problem, filter_errors
from ..primitives.problem_codes import ProblemCode
from ..qos.classification import ClassifiedPod
from ..sizing.reservation import compute_reservation
from .drift import detect_drift
from .node import audit_node, audit_workloads

_UNREADABLE_HOST_CODES = (ProblemCode.UNREACHABLE, ProblemCode.UNREADABLE_HOST)


def audit_fleet(
    fleet: Fleet, observations: Sequence[Observation], pods: Sequence[ClassifiedPod]
) -> tuple[tuple[NodeReport, ...], list[Problem]]:
    """Return the report of each host in `observations`, and all problems. `pods` are those of the whole cluster."""
    pods_by_node: dict[str, list[ClassifiedPod]] = defaultdict(list)
    for pod in pods:
        pods_by_node[pod.pod.node].append(pod)
    problems = [
        replace(problem, severity="warning") if problem.code in _UNREADABLE_HOST_CODES else problem
        for problem in fleet.problems
    ]
    node_reports = []
    for observation in observations:
        if (context := fleet.contexts.get(observation.host)) is None:
            node_reports.append(excluded := fleet.excluded[observation.host])
            if excluded.action == "later":
                problems.append(
                    Problem(
                        ProblemCode.NODE_DOWN,
                        f"Not audited: {excluded.why}.",
                        host=observation.host,
                        severity="warning",
                    )
                )
            continue
        config, request = context.kubelet.config, context.options.request
        reservation = compute_reservation(request, context.machine, config)
        request_errors = filter_errors(reservation.problems)
        # Without a valid request, the expected settings are those of the earlier rollouts.
        settings = context.journal.settings if request.is_empty or request_errors else reservation.settings
        enforcement_warnings = [
            problem
            for problem in reservation.problems
            if problem.code == ProblemCode.CGROUP_WITHOUT_DAEMONS and problem.severity == "warning"
        ]
        audit, findings = audit_node(
            observation.host_record,
            context.machine,
            config,
            pods_by_node[context.node.name],
            runtime_driver=context.kubelet.runtime_driver,
        )
        findings += check_ignored_keys(config)
        # `build_fleet` keeps a crash-looping kubelet whose change is unverified, so that a rollout can recover it.
        if context.kubelet.is_crash_looping:
            findings.append(build_crash_loop_problem(context.kubelet.raw))
        problems += (
            replace(problem, host=observation.host)
            for problem in (*request_errors, *detect_drift(context, settings), *enforcement_warnings, *findings)
        )
        plan = NodePlan(context, Proposal(apply_settings(config, settings)))
        node_reports.append(replace(build_node_report(plan), audit=audit))
    problems += audit_workloads(
        (pod for pod in pods if pod.pod.node), (node.audit for node in node_reports if node.audit)
    )
    if not (fleet.contexts or filter_errors(problems)):
        message = (
            f"No host was audited: of {format_count(len(observations), 'host')}, none has a readable, Ready kubelet."
        )
        remedy = "Check the inventory, --limit and each host's reason in this report."
        problems.append(Problem(ProblemCode.NO_HOST_AUDITED, message, remedy))
    return tuple(node_reports), problems
