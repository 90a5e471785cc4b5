"""The plan of a whole run: each node's change, the waves, and the report of both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from ..config.editor import Renderer
from ..inputs.options import RunOptions
from ..inputs.window import check_window
from ..objects.snapshot import ClusterSnapshot
from ..primitives.problem import Problem, filter_errors
from ..primitives.problem_codes import ProblemCode
from .admission import find_counted_nodes
from .change_identity import check_approved_digest, compute_change_id, compute_digest
from .fleet import build_fleet
from .fleet_checks import check_fleet, check_forks
from .node_plan import Plans
from .node_planner import plan_nodes, select_rollback_change
from .node_report import build_node_report
from .observation import Observation, check_inventory
from .order import Pools, order_waves, resolve_pools
from .pacing import Wave
from .report import Report


@dataclass(frozen=True)
class RunContext:
    """The inputs of a plan that come from neither the hosts nor the cluster's objects."""

    changing: bool
    """False for the plan playbook and for check mode."""
    forks: int
    now: datetime
    server_now: datetime
    """The API server's time, so that change ids from different controllers sort correctly."""
    other_hosts: Mapping[str, str] = field(default_factory=dict)
    """The address of each inventory host that is outside this run."""


@dataclass(frozen=True)
class FleetPlan:
    """The result of planning, with everything that the later steps of the run need."""

    report: Report
    plans: Plans
    waves: Sequence[Wave]
    pools: Pools
    width: int
    """`max_unavailable` as a number of nodes."""
    change_id: str
    counted_nodes: Mapping[str, tuple[str, ...]]
    """The pools of each Node that counts against `max_unavailable`."""
    run: RunContext

    @property
    def can_proceed(self) -> bool:
        """Whether there is a node to update and no error."""
        return bool(self.waves) and not filter_errors(self.report.problems)

    @property
    def is_approved(self) -> bool:
        """Whether this run applies the plan."""
        return self.run.changing and self.can_proceed

    @property
    def check_mode_hosts(self) -> list[str]:
        """The hosts that a rollout or a rollback in check mode reports as changed. Empty in any other run."""
        if self.run.changing or self.report.playbook == "plan" or not self.can_proceed:
            return []
        return [host for wave in self.waves for host in wave.hosts]


def plan_fleet(
    report: Report,
    observations: Mapping[str, Observation],
    snapshot: ClusterSnapshot,
    options: RunOptions,
    render: Renderer,
    run: RunContext,
) -> FleetPlan:
    """Plan a rollout or a rollback for the hosts in `observations`.

    `report` is the initial report: it has the playbook, the start time, the cluster and the problems found so far.
    """
    requested_id = options.change_id if report.playbook == "rollback" else None
    fleet = build_fleet(list(observations.values()), snapshot, report.cluster, requested_id)
    rollback_id = None if requested_id is None else select_rollback_change(fleet, requested_id)
    is_rollback = rollback_id is not None
    plans = plan_nodes(fleet, observations, snapshot, render, rollback_id)

    pools = resolve_pools(options, {host: observations[host].groups for host in plans})
    max_unavailable = options.max_unavailable.resolve(len(plans))
    waves = order_waves(plans, pools, max_unavailable, run.forks, snapshot)
    change_id = compute_change_id(plans, fleet.latest_change_id, run.server_now) if rollback_id is None else rollback_id
    digest = compute_digest(plans, "rollback" if is_rollback else "rollout", change_id, options, len(observations))

    problems = [
        *report.problems,
        *fleet.problems,
        *check_inventory(snapshot.nodes.values(), observations.values(), run.other_hosts),
        *check_fleet(plans, waves, snapshot, options),
        *(check_forks(max_unavailable, run.forks) if waves else ()),
        *check_approved_digest(options.digest, digest, plans),
    ]
    if not run.changing:
        # The plan of a node that only its own tooling can change is still useful: it prints the settings.
        problems = [
            replace(problem, severity="warning") if problem.code == ProblemCode.NOT_BY_FILE else problem
            for problem in problems
        ]
        if waves and (reason := check_window(options.window, datetime.fromisoformat(report.started), run.now, ())):
            problems.append(Problem(ProblemCode.WINDOW_CLOSED, reason, severity="note"))

    wave_numbers = {host: number for number, wave in enumerate(waves, 1) for host in wave.hosts}
    compare_profiles = not is_rollback and all(plan.context.options.request.is_empty for plan in plans.values())
    nodes = (
        fleet.excluded.get(host)
        or build_node_report(plans[host], wave_numbers.get(host), compare_profiles=compare_profiles)
        for host in observations
    )
    report = replace(
        report,
        nodes=tuple(nodes),
        problems=tuple(problems),
        change_id=change_id if is_rollback or (waves and run.changing) else "",
        # A plan that is empty or blocked can't be approved.
        digest=digest if waves and not filter_errors(problems) else "",
    )
    counted_nodes = find_counted_nodes(snapshot, plans, pools)
    return FleetPlan(report, plans, waves, pools, max_unavailable, change_id, counted_nodes, run)
