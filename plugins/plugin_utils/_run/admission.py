"""Admit the nodes of a wave. This is the only code that takes a healthy node out of service."""

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from .._cluster.api import ApiClient, map_concurrently
from .._cluster.cordon import annotate_change, cordon_node, record_event, uncordon_node
from .._cluster.polling import Poller
from .._cluster.queries import describe_control_plane_errors, read_node, read_unavailable_nodes
from .._model.inputs.options import RunOptions
from .._model.inputs.window import check_window
from .._model.planning.admission import admit_nodes
from .._model.planning.node_plan import NodePlan
from .._model.primitives.formatting import format_list
from .._model.primitives.problem import PREFIX, Problem, ProblemError, filter_errors
from .._model.primitives.problem_codes import ProblemCode
from . import run_state
from .crash_check import check_canary
from .lock_check import API_RETRY_TIMEOUT, LockLostError, check_lock
from .node_client import NodeClient
from .run_state import ApprovedRun, Phase, Progress, ProgressLogger, UpdateState
from .workload_recovery import check_recovery, track_workloads

DURATION_SAMPLE_COUNT = 50
"""How many of the latest node updates predict whether the next one fits the maintenance window."""


def _collect_outcomes(progress: Progress, options: RunOptions) -> None:
    """Add the outcomes and evicted workloads of the last admitted hosts to `progress`.

    A host that recorded no outcome counts as failed.
    """
    max_deferred = options.max_deferred
    for host in progress.admitted_hosts:
        state = run_state.UPDATES.get(host)
        end_time = state.start_time + (state.duration or 0)
        track_workloads(progress, state.evicted_workloads, end_time + options.recovery_timeout)
        if state.outcome == "deferred":
            progress.deferred_count += 1
            if progress.deferred_count > max_deferred:
                progress.stop_reason = f"More than {max_deferred} nodes ({PREFIX}max_deferred) could not be drained."
        elif state.phase is not Phase.FINISHED or state.outcome != "done" or filter_errors(state.problems):
            progress.stop_reason = f"No further node was started after {host} failed."
        elif state.duration and run_state.PLANS.get(host).needs_restart:
            progress.update_durations = [*progress.update_durations, state.duration][-DURATION_SAMPLE_COUNT:]
    progress.admitted_hosts = ()


def _wait_for_admissible_hosts(
    api: ApiClient, plans: Mapping[str, NodePlan], run: ApprovedRun, log_progress: ProgressLogger
) -> tuple[list[str], list[str]]:
    """Return the hosts that may start, and the hosts whose Node has become NotReady since the plan.

    Waits for up to `recovery_timeout` until at least one may start, and then raises ProblemError.
    """
    poller = Poller(time.monotonic() + run.options.recovery_timeout, log_progress)
    node_names = {host: plan.context.node.name for host, plan in plans.items() if plan.needs_restart}
    healthy_hosts = [host for host in node_names if not plans[host].context.is_broken]
    has_control_plane = any(plans[host].context.node.is_control_plane for host in healthy_hosts)
    while True:
        unavailable = read_unavailable_nodes(api) if node_names else frozenset()
        down_hosts = [
            host
            for host in healthy_hosts
            if node_names[host] in unavailable and not read_node(api, node_names[host]).ready
        ]
        node_pools = {
            name: pools
            for name in (*unavailable, *node_names.values())
            if (pools := run_state.COUNTED_NODE_POOLS.find(name)) is not None
        }
        candidates = [name for host, name in node_names.items() if host not in down_hosts]
        admitted = admit_nodes(candidates, unavailable, node_pools, run.pool_limits, run.max_unavailable)
        hosts = [host for host in plans if host not in node_names or node_names[host] in admitted]
        counted_nodes = format_list(sorted(unavailable & node_pools.keys()))
        reason = f"{PREFIX}max_unavailable is used up by unavailable nodes: {counted_nodes}"
        if has_control_plane and (errors := describe_control_plane_errors(api)):
            hosts, down_hosts, reason = [], [], f"the control plane is degraded: {errors.rstrip('.')}"
        if hosts or (poller.is_expired and len(down_hosts) == len(plans)):
            return hosts, down_hosts
        if poller.is_expired:
            message = f"No further node could start: {reason}."
            raise ProblemError(Problem(ProblemCode.NO_ROOM, message, "Restore those nodes, and run this again."))
        poller.wait_for_next_poll(reason)


def _cordon_nodes(api: ApiClient, plans: Sequence[NodePlan], run_info: run_state.RunInfo, change_id: str) -> None:
    """Annotate and cordon the nodes of `plans`. If one fails, uncordon those that were in service, and raise."""

    def annotate_and_cordon(plan: NodePlan) -> None:
        node = plan.context.node
        if run_info.playbook == "rollout" and plan.entry and not plan.is_repair:
            annotate_change(api, node.name, change_id)
        if plan.needs_restart and cordon_node(api, node.name, run_info.holder):
            record_event(api, node, "HeadroomCordoned", f"For {run_info.playbook} {change_id}, by {run_info.holder}.")

    check_lock(api, run_info)
    try:
        map_concurrently(annotate_and_cordon, plans)
    except ProblemError:
        for plan in plans:
            if not plan.context.is_interrupted:
                uncordon_node(api, plan.context.node.name)
        raise


def _admit_hosts(progress: Progress, run: ApprovedRun, log_progress: ProgressLogger) -> None:
    """Wait for evicted workloads to recover, then cordon the next hosts, or set `progress.stop_reason`."""
    run_info, api = run_state.RUN_INFO.get(), ApiClient(run.access, retry_timeout=API_RETRY_TIMEOUT)
    if not progress.pending_hosts:
        progress.wave_number += 1
        progress.pending_hosts = run_state.WAVES.get(progress.wave_number).hosts
    plans = {host: run_state.PLANS.get(host) for host in progress.pending_hosts}

    def is_stop_required() -> bool:
        if crashed_host := run_state.CRASHED_HOST.find():
            progress.stop_reason = f"No further node was started after the kubelet of {crashed_host} crashed."
        # A node that an earlier run left cordoned is finished at any time.
        elif not all(plan.context.node.has_own_cordon for plan in plans.values()):
            window, now = run.options.window, datetime.now(UTC)
            progress.stop_reason = check_window(window, run_info.started, now, progress.update_durations)
        return bool(progress.stop_reason)

    if is_stop_required():
        return
    check_recovery(api, progress, run.options, log_progress, wait_for_all=False)
    if progress.stop_reason:
        return
    hosts, down_hosts = _wait_for_admissible_hosts(api, plans, run, log_progress)
    if is_stop_required():
        return
    for host in down_hosts:
        message = "The Node became NotReady before its update."
        problem = Problem(ProblemCode.NODE_LOST, message, "Run this again once it is Ready.", host=host)
        state = UpdateState(time.time(), phase=Phase.FINISHED, outcome="deferred", problems=[problem])
        run_state.UPDATES.put(state, host)
    _cordon_nodes(api, [plans[host] for host in hosts], run_info, run.change_id)
    # A run of one node at a time has no canary waves, so its first node soaks.
    soaks_first_node = bool(run.options.soak) and not run_state.CANARY_HOST.find()
    is_canary = run_state.WAVES.get(progress.wave_number).canary or soaks_first_node
    for host in hosts:
        run_state.UPDATES.put(UpdateState(time.time(), is_canary), host)
    progress.admitted_hosts = tuple(hosts)
    progress.pending_hosts = tuple(host for host in plans if host not in hosts and host not in down_hosts)
    suffix = ", a canary" if is_canary else ""
    log_progress(f"Wave {progress.wave_number} of {run.wave_count}{suffix}: {', '.join(hosts)}")


def wait_for_workloads(log_progress: ProgressLogger) -> None:
    """After the last wave, wait for every evicted workload, and record those that do not recover."""
    if not (run := run_state.APPROVED_RUN.find()):
        return
    progress = run_state.PROGRESS.get()
    _collect_outcomes(progress, run.options)
    try:
        api = ApiClient(run.access, retry_timeout=API_RETRY_TIMEOUT)
        check_recovery(api, progress, run.options, log_progress, wait_for_all=True)
    except ProblemError as error:
        progress.problems += error.problems
    run_state.PROGRESS.put(progress)


def admit_wave(canary_client: NodeClient, log_progress: ProgressLogger) -> list[str]:
    """Admit the next hosts unless the run must stop, and return the role's task files to include next.

    `canary_client` is connected to `run_state.CANARY_HOST`.
    """
    run, progress = run_state.APPROVED_RUN.get(), run_state.PROGRESS.get()
    _collect_outcomes(progress, run.options)
    if not progress.stop_reason and (canary_host := run_state.CANARY_HOST.find()):
        check_canary(canary_host, canary_client)
    try:
        if not progress.stop_reason:
            _admit_hosts(progress, run, log_progress)
    except ProblemError as error:
        progress.problems += error.problems
        lock_lost = isinstance(error, LockLostError)
        progress.stop_reason = "The run lost its lock." if lock_lost else "No further node could start."
    run_state.PROGRESS.put(progress)
    if progress.stop_reason:
        return ["end_waves.yml"]
    host_options = (run_state.PLANS.get(host).context.options for host in progress.admitted_hosts)
    has_hooks = any(options.before_drain or options.while_drained or options.after_uncordon for options in host_options)
    update_file = "update_node_with_hooks.yml" if has_hooks else "update_node.yml"
    return [update_file, "run_wave.yml"] if progress.pending_hosts else [update_file]
