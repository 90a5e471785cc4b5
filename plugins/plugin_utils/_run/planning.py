"""The step that sees the whole fleet: it takes the lock, reads the cluster, and stores the model's plan."""

import gc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from .._cluster import lock
from .._cluster.api import ApiClient
from .._cluster.permissions import find_permission_problems
from .._cluster.queries import read_cluster_snapshot
from .._cluster.transport import ClusterAccess
from .._model.audit.fleet import audit_fleet
from .._model.inputs.options import RunOptions
from .._model.objects.pod import Pod
from .._model.planning.fleet import build_fleet
from .._model.planning.fleet_plan import FleetPlan, RunContext, plan_fleet
from .._model.planning.node_plan import NodePlan
from .._model.planning.observation import Observation, check_inventory
from .._model.planning.report import Report
from .._model.planning.run_setup import (
    build_failed_report,
    build_initial_report,
    build_missing_observation,
    check_api_host,
    select_report_directory,
    select_run_options,
)
from .._model.primitives.problem import ProblemError
from .._model.qos.classification import ClassifiedPod
from .._model.scheduling.downtime import get_announced_workloads
from .._template import render_settings
from . import run_state
from .reporting import save_report
from .run_state import ProgressLogger


@dataclass(frozen=True)
class PlanResult:
    """`approved` is true if the waves will run."""

    report: Report
    plans: Mapping[str, NodePlan]
    approved: bool = False


def _connect_to_cluster(run_info: run_state.RunInfo, options: RunOptions, log_progress: ProgressLogger) -> ApiClient:
    """Check the permissions and, for a run that changes nodes, take the lock. Raises ProblemError."""
    if problems := run_info.problems or check_api_host(options, has_relay=bool(run_info.relay_socket)):
        raise ProblemError(*problems)
    relay_socket = run_info.relay_socket
    access = ClusterAccess(relay=relay_socket) if relay_socket else ClusterAccess(options.kubeconfig, options.context)
    api = ApiClient(access)
    if problems := find_permission_problems(api, needs_write=run_info.changes_nodes):
        raise ProblemError(*problems)
    if run_info.changes_nodes:
        lock.acquire_lock(api, run_info.holder, log_progress)
        lock.start_lease_renewer(access, run_info.holder, run_info.playbook_pid)
        run_state.LOCK.put(access)
    return api


def _audit_hosts(
    report: Report, observations: Sequence[Observation], api: ApiClient, other_hosts: Mapping[str, str]
) -> Report:
    classified_pods: list[ClassifiedPod] = []

    def parse_pod(manifest: dict[str, Any]) -> Pod:
        classified_pods.append(ClassifiedPod.from_api(manifest))
        return classified_pods[-1].pod

    snapshot = read_cluster_snapshot(api, parse_pod)
    fleet = build_fleet(observations, snapshot, api.server)
    nodes, problems = audit_fleet(fleet, observations, classified_pods)
    return replace(
        report,
        nodes=nodes,
        problems=(*report.problems, *problems, *check_inventory(snapshot.nodes.values(), observations, other_hosts)),
    )


def _save_plan(fleet: FleetPlan, options: RunOptions, access: ClusterAccess) -> None:
    """Store what admission and the node updates need."""
    for number, wave in enumerate(fleet.waves, 1):
        run_state.WAVES.put(wave, number)
        for host in wave.hosts:
            run_state.PLANS.put(fleet.plans[host], host)
            run_state.WAVE_NUMBERS.put(number, host)
    for node_name, pools in fleet.counted_nodes.items():
        run_state.COUNTED_NODE_POOLS.put(pools, node_name)
    run_state.ANNOUNCED_DOWNTIME.put(get_announced_workloads(fleet.report.problems))
    run_state.WAVE_ORDER.put(tuple(fleet.waves))
    run_state.PROGRESS.put(run_state.Progress())
    run_state.APPROVED_RUN.put(
        run_state.ApprovedRun(access, options, fleet.change_id, fleet.width, fleet.pools.caps, len(fleet.waves))
    )


def _plan_changes(
    report: Report,
    observations: Sequence[Observation],
    options: RunOptions,
    api: ApiClient,
    forks: int,
    other_hosts: Mapping[str, str],
) -> PlanResult:
    snapshot = read_cluster_snapshot(api)
    server_time = datetime.fromtimestamp(api.get_server_time(), UTC)
    context = RunContext(
        run_state.RUN_INFO.get().changes_nodes, forks, datetime.now(UTC), server_time, other_hosts=other_hosts
    )
    observations_by_host = {observation.host: observation for observation in observations}
    fleet = plan_fleet(report, observations_by_host, snapshot, options, render_settings, context)
    if fleet.is_approved:
        # A directory that can't be written stops the run here.
        save_report(replace(fleet.report, status="in-progress"), options.report_dir)
        _save_plan(fleet, options, api.access)
    for host in fleet.check_mode_hosts:
        run_state.WOULD_CHANGE.put(True, host)
    return PlanResult(fleet.report, fleet.plans, fleet.is_approved)


def plan_run(
    hosts: Sequence[str], forks: int, log_progress: ProgressLogger, other_hosts: Mapping[str, str] = frozendict()
) -> PlanResult:
    """Plan or audit `hosts`, and store the result. An error becomes a problem in the report.

    `other_hosts` has the address of each inventory host that is not part of the run.
    """
    # This process builds millions of objects without cycles, and each page of pods would trigger a full collection.
    gc.disable()
    run_info, options = run_state.RUN_INFO.get(), None
    observations = [run_state.OBSERVATIONS.find(host) or build_missing_observation(host) for host in hosts]
    report = build_initial_report(run_info.playbook, run_info.started, observations)
    try:
        options = select_run_options(observations)
        api = _connect_to_cluster(run_info, options, log_progress)
        report = replace(report, cluster=api.server)
        if run_info.playbook == "audit":
            result = PlanResult(_audit_hosts(report, observations, api, other_hosts), {})
        else:
            result = _plan_changes(report, observations, options, api, forks, other_hosts)
    except ProblemError as error:
        result = PlanResult(build_failed_report(report, observations, error), {})
    run_state.PLANNED_REPORT.put((result.report, select_report_directory(observations, options)))
    return result
