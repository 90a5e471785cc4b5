"""The checks that need the plans of all nodes together."""

from collections.abc import Sequence
from dataclasses import replace

from ..inputs.options import RunOptions
from ..objects.snapshot import ClusterSnapshot
from ..primitives.formatting import format_list
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from ..scheduling.downtime import find_downtime_problems
from ..scheduling.evictions import find_drain_problems
from ..scheduling.fit import simulate_fit
from .node_plan import Plans
from .pacing import Wave


def check_fleet(plans: Plans, waves: Sequence[Wave], snapshot: ClusterSnapshot, options: RunOptions) -> list[Problem]:
    """Return the problems with draining the nodes, with rescheduling their pods, and with the control plane."""
    return [*_check_workloads(plans, waves, snapshot, options), *_check_control_plane(plans, snapshot)]


def _check_workloads(
    plans: Plans, waves: Sequence[Wave], snapshot: ClusterSnapshot, options: RunOptions
) -> list[Problem]:
    node_names = {host: plan.context.node.name for host, plan in plans.items()}
    drain_options = {
        node_names[host]: plan.context.options.drain for host, plan in plans.items() if plan.action == "drain"
    }
    problems = [*find_drain_problems(snapshot, drain_options)]
    allocatable = {
        node_names[host]: plan.full_allocatable for host, plan in plans.items() if plan.needs_restart or plan.changes
    }
    if allocatable:
        drained = ([node_names[host] for host in wave.hosts if plans[host].action == "drain"] for wave in waves)
        fit = simulate_fit(snapshot, allocatable, list(filter(None, drained)), allow_pending=options.allow_pending)
        problems += (*fit.problems, *find_downtime_problems(snapshot, drain_options, fit))
    if options.max_deferred:
        # A node that a disruption budget blocks is deferred, so it need not block the run.
        problems = [
            replace(problem, severity="warning") if problem.code.startswith("budget-") else problem
            for problem in problems
        ]
    # The scheduling checks name Nodes, and reports name inventory hosts.
    hosts = {node_name: host for host, node_name in node_names.items()}
    return [replace(problem, host=hosts.get(problem.host, problem.host)) for problem in problems]


def _check_control_plane(plans: Plans, snapshot: ClusterSnapshot) -> list[Problem]:
    not_ready = [node.name for node in snapshot.nodes.values() if node.is_control_plane and not node.ready]
    problems = []
    for host, plan in plans.items():
        node = plan.context.node
        if not (plan.needs_restart and node.is_control_plane):
            continue
        if others := [name for name in not_ready if name != node.name]:
            message = f"Control-plane Node {node.name} can't be restarted while {format_list(others)} is not Ready."
            remedy = "Restore the control plane first, or exclude this host with --limit."
            problems.append(Problem(ProblemCode.CONTROL_PLANE_DOWN, message, remedy, host=host))
    return problems


def check_forks(max_unavailable: int, forks: int) -> list[Problem]:
    """Return a warning if Ansible's `forks`, and not `max_unavailable`, limits the size of a wave."""
    if max_unavailable <= forks:
        return []
    message = (
        f"{PREFIX}max_unavailable allows {max_unavailable} nodes at once, "
        f"but Ansible has {forks} forks, which limits the size of a wave."
    )
    return [Problem(ProblemCode.FORKS, message, f"Pass --forks {max_unavailable}.", severity="warning")]
