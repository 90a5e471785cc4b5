"""The planning of each node's rollout or rollback."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....module_utils._node.protocol import LiveMetrics
from ..config.editor import Renderer
from ..config.ignored_keys import check_ignored_keys
from ..config.merge import apply_settings
from ..kubelet.capacity import check_capacity
from ..kubelet.crash_loop import build_crash_loop_problem
from ..kubelet.enforcement import add_planned_slices
from ..kubelet.startup import check_startup
from ..kubelet.unloaded import list_changed_keys
from ..objects.pod import Pod
from ..objects.snapshot import ClusterSnapshot
from ..primitives.problem import PREFIX, Problem, ProblemError, Severity, filter_errors
from ..primitives.problem_codes import ProblemCode
from ..sizing.reservation import compute_reservation
from .config_files import Proposal, propose_files, propose_slices_drop_in
from .fleet import PLANNING_FAILED, Fleet
from .node_plan import NodeContext, NodePlan, check_node_supported, check_restart, check_thresholds, choose_action
from .observation import Observation
from .rollback import propose_rollback


def _add_slices_drop_in(context: NodeContext, proposal: Proposal) -> Proposal:
    drop_in = propose_slices_drop_in(context.base, proposal.config, context.machine.cgroup_version or 2)
    return replace(proposal, files={**proposal.files, **drop_in})


def propose_change(context: NodeContext, render: Renderer) -> NodePlan:
    """Return the plan for the host's request, with no action chosen yet.

    Raises ProblemError if the config files can't be edited.
    """
    base, options = context.base, context.options
    reservation = compute_reservation(options.request, context.machine, base.config)
    try:
        proposal = propose_files(
            base, reservation.settings, context.journal.settings, render, survive_upgrades=options.survive_upgrades
        )
    except ProblemError as error:
        # Invalid values may be the cause, and their own problems name the variable.
        raise ProblemError(*filter_errors(reservation.problems) or error.problems) from error
    if proposal.files and not filter_errors(reservation.problems):
        proposal = _add_slices_drop_in(context, proposal)
    proposal = replace(proposal, problems=(*reservation.problems, *proposal.problems))
    return NodePlan(context, proposal, settings=reservation.settings, gap=reservation.gap, reasons=reservation.reasons)


def _plan_rollout(context: NodeContext, render: Renderer) -> NodePlan | None:
    """Return None if the host requests nothing."""
    if context.options.request.is_empty:
        return None
    if problems := check_node_supported(context):
        raise ProblemError(*problems)
    return propose_change(context, render)


def _plan_rollback(context: NodeContext, change_id: str, render: Renderer) -> NodePlan | None:
    """Return None if the change is not in effect on this node."""
    journal = context.journal
    record = next((record for record in journal.active_rollouts if record.id == change_id), None)
    if record is None:
        is_open = journal.open_record is not None and journal.open_record.id == change_id
        return NodePlan.from_base(context) if is_open and journal.has_unverified_change else None
    proposal = _add_slices_drop_in(context, propose_rollback(context.base, record, render))
    problems = check_startup(add_planned_slices(context.machine, proposal.config), proposal.config)
    return NodePlan(context, replace(proposal, problems=tuple(problems)), reasons=(f"Undoes change {change_id}.",))


def select_rollback_change(fleet: Fleet, requested_id: str) -> str:
    """Return `requested_id`, or the cluster's latest change id if that is empty.

    Adds a problem to `fleet` if no host of the run has that change in its journal.
    """
    records = (record for context in fleet.contexts.values() for record in context.journal.records)
    known_ids = sorted({record.id for record in records if record.kind != "edit"})
    remedy = (
        f"Set {PREFIX}change_id to one of: {', '.join(known_ids[-5:])}."
        if known_ids
        else "Their journals hold no rollout."
    )
    if requested_id and requested_id not in known_ids:
        message = f"{PREFIX}change_id is {requested_id}, which none of these hosts has in its journal."
        fleet.problems.append(Problem(ProblemCode.UNKNOWN_CHANGE, message, remedy, f"{PREFIX}change_id", requested_id))
    elif not requested_id and fleet.latest_change_id and fleet.latest_change_id not in known_ids:
        message = f"The cluster's latest change, {fleet.latest_change_id}, reached none of these hosts."
        fleet.problems.append(Problem(ProblemCode.CHANGE_ELSEWHERE, message, remedy, severity="warning"))
    return requested_id or fleet.latest_change_id


def _list_planned_keys(plan: NodePlan) -> set[str]:
    """Return the edited config keys whose value after the restart is the plan's choice, not that of the edit."""
    context, running_config = plan.context, plan.context.unloaded.running_config
    edited_keys = set(context.unloaded.list_edited_keys())
    if edited_keys and running_config is not None:
        # The config that the same request would give without the edit.
        request = context.options.request
        settings = compute_reservation(request, context.machine, running_config).settings if plan.settings else {}
        edited_keys -= set(list_changed_keys(apply_settings(running_config, settings), plan.proposal.config))
        return edited_keys | {change.key for change in plan.changes}
    return {change.key for change in plan.changes}


def _check_unloaded_changes(plan: NodePlan) -> list[Problem]:
    """Return a problem that names what the restart would load apart from the plan's own changes."""
    unloaded, options = plan.context.unloaded, plan.context.options
    changes = list(unloaded.describe_changes(_list_planned_keys(plan)))
    remedy = f"Undo that change, load it with a restart of your own, or set {PREFIX}allow_unloaded_changes to true."
    if plan.action == "drain" and options.restart_runtime and (runtime_changes := unloaded.describe_runtime_changes()):
        changes += runtime_changes
        remedy += f" With {PREFIX}restart_runtime set to false, the runtime is not restarted."
    if not changes:
        return []
    message = f"The restart would also load changes that are not part of this plan: {'; '.join(changes)}."
    if options.allow_unloaded_changes:
        return [Problem(ProblemCode.UNLOADED_CHANGE, message, severity="warning")]
    return [Problem(ProblemCode.UNLOADED_CHANGE, message, remedy)]


def _plan_node(
    context: NodeContext, pods: Sequence[Pod], metrics: LiveMetrics, render: Renderer, rollback_id: str | None
) -> tuple[NodePlan, Sequence[Problem]]:
    try:
        plan = _plan_rollout(context, render) if rollback_id is None else _plan_rollback(context, rollback_id, render)
    except ProblemError as error:
        return NodePlan.from_base(context, PLANNING_FAILED), error.problems
    if plan is None and (record := context.journal.open_record) and context.journal.has_unverified_change:
        message = f"Change {record.id} was applied to this node and never verified."
        problem = Problem(ProblemCode.UNFINISHED, message, "Run it again, or roll it back.", severity="warning")
        return NodePlan.from_base(context, "its last change is unfinished"), [problem]
    is_requested = plan is not None
    plan = plan or NodePlan.from_base(context)
    problems = plan.proposal.problems if is_requested else tuple(check_ignored_keys(context.base.config))
    if any(problem.code != ProblemCode.NOT_BY_FILE for problem in filter_errors(problems)):
        return replace(plan, proposal=Proposal(context.base.config), action_reason="its values are refused"), problems
    plan = choose_action(plan, pods, metrics, is_requested=is_requested)
    if not plan.needs_restart:
        return plan, problems
    problems = (*problems, *check_restart(plan, pods), *check_thresholds(plan, metrics))
    if context.kubelet.is_stable:  # Otherwise the Node's status is outdated, and each start loads what is on disk.
        problems = (*problems, *_check_unloaded_changes(plan))
    if not context.is_broken:
        problems = (*problems, *check_capacity(context.machine, context.node, context.unloaded.running_config))
    return plan, problems


def plan_nodes(
    fleet: Fleet,
    observations: Mapping[str, Observation],
    snapshot: ClusterSnapshot,
    render: Renderer,
    rollback_id: str | None,
) -> dict[str, NodePlan]:
    """Return a plan for each host in `fleet.contexts`, and add their problems to `fleet`.

    `rollback_id` is the change to roll back, or None for a rollout.
    """
    plans = {}
    for host, context in fleet.contexts.items():
        pods = snapshot.pods_by_node.get(context.node.name, ())
        metrics = observations[host].host_record["live_metrics"]
        plans[host], problems = _plan_node(context, pods, metrics, render, rollback_id)
        if context.kubelet.is_crash_looping:
            severity: Severity = "warning" if plans[host].needs_restart else "error"
            problems = (*problems, build_crash_loop_problem(context.kubelet.raw, severity))
        fleet.add_problems(host, problems)
    return plans
