"""The steps that the role's task files name. Each returns its task's result."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._conversion import to_plain
from .._failure import build_failure_result
from .._model.planning.diffs import render_diff
from .._model.planning.node_plan import NodePlan
from .._model.planning.report import Playbook, Report
from .._model.primitives.formatting import format_list
from .._model.primitives.problem import ProblemError, filter_errors
from .._report.document import format_verdict
from .._report.terminal import render_terminal
from .._report.text import escape_unprintable
from . import admission, observation, planning, provisioning, reporting, run_state
from .ansible_adapter import TaskContext
from .live_report import lock_report
from .lock_check import release_lock
from .node_client import NodeClient
from .output import log_progress, print_text
from .update import node_update
from .update.final_check import check_restarted_node
from .update.update_session import UpdateSession

type TaskResult = dict[str, Any]


def _build_diffs(plans: Mapping[str, NodePlan]) -> list[dict[str, str]]:
    """Return one diff for each group of hosts with identical edits."""
    hosts_by_diff: dict[str, list[str]] = defaultdict(list)
    for host, plan in plans.items():
        if plan.edits:
            hosts_by_diff["".join(map(render_diff, plan.edits))].append(host)
    return [
        {"prepared": "\n".join(map(escape_unprintable, [f"On {format_list(hosts)}:", *diff.split("\n")]))}
        for diff, hosts in hosts_by_diff.items()
    ]


def _build_summary(report: Report, paths: list[str]) -> dict[str, Any]:
    """Return the value that `set_stats` publishes."""
    node_states = (node.outcome or ("left" if report.applied and node.wave else node.action) for node in report.nodes)
    return {
        "succeeded": not filter_errors(report.problems),
        "verdict": format_verdict(report),
        "change_id": report.change_id,
        "digest": report.digest,
        "nodes": dict(Counter(node_states)),
        "reports": paths,
    }


def _select_failed_hosts(report: Report, active_hosts: list[str]) -> list[str]:
    """Return the hosts to mark as failed: those with an error, or the first if no error belongs to an active host."""
    hosts_with_errors = {problem.host for problem in filter_errors(report.problems)}
    return [host for host in active_hosts if host in hosts_with_errors] or active_hosts[: bool(hosts_with_errors)]


@dataclass(frozen=True)
class RoleSteps:
    """The `step` argument of the `_step` action names a method, and its other arguments are the method's."""

    task: TaskContext
    client: NodeClient

    def begin_run(self, playbook: Playbook, api_host: str | None) -> TaskResult:
        if self.task.strategy not in ("linear", "debug"):
            message = f"The role needs the linear strategy: under {self.task.strategy}, nodes would not go in order."
            return {"failed": True, "msg": message}
        observation.begin_run(self.task, playbook, api_host or "")
        return {}

    def observe_host(self) -> TaskResult:
        observation.observe_host(self.task, self.client)
        return {}

    def plan_run(self) -> TaskResult:
        all_hosts, active_hosts, batch = (
            to_plain(self.task.variables[f"ansible_play_{name}"]) for name in ("hosts_all", "hosts", "batch")
        )
        # A host that failed before the role is part of the plan, so that its absence is reported.
        other_batches = set(active_hosts) - set(batch)
        hosts = [host for host in all_hosts if host not in other_batches]
        result = planning.plan_run(
            hosts,
            int(self.task.variables["ansible_forks"]),
            log_progress,
            observation.read_other_hosts(self.task, hosts),
        )
        if result.approved:
            print_text(render_terminal(result.report))
        diffs = _build_diffs(result.plans) if self.task.diff_mode else []
        return {"changed": bool(diffs), "diff": diffs}

    def admit_wave(self) -> TaskResult:
        return {"task_files": admission.admit_wave(self.client, log_progress)}

    def _create_session(self) -> UpdateSession:
        host = self.task.host
        return UpdateSession(host, self.client, lambda message: log_progress(f"{host}: {message}"))

    def _run_update_steps(self, *steps: node_update.UpdateStep) -> TaskResult:
        """Run `steps` if this host's update is in progress. `hook_files` are the user's task files that follow."""
        host = self.task.host
        state = run_state.UPDATES.find(host)
        if state is None or state.phase is run_state.Phase.FINISHED:
            return {"hook_files": []}
        session = self._create_session()
        node_update.run_steps(session, *steps)
        hook_file = node_update.get_next_hook(session)
        return {
            "changed": session.state.outcome in ("done", "reverted", "stranded") and not state.outcome,
            "hook_files": [hook_file] if hook_file else [],
        }

    def update_node(self) -> TaskResult:
        return self._run_update_steps(node_update.prepare_node, node_update.change_node, node_update.finish_update)

    def begin_update(self) -> TaskResult:
        return self._run_update_steps(UpdateSession.check_lock)

    def prepare_node(self) -> TaskResult:
        return self._run_update_steps(node_update.prepare_node)

    def change_node(self) -> TaskResult:
        return self._run_update_steps(node_update.change_node)

    def finish_update(self) -> TaskResult:
        return self._run_update_steps(node_update.finish_update)

    def record_hook_failure(self, error: str) -> TaskResult:
        return self._run_update_steps(lambda session: node_update.record_hook_failure(session, error))

    def check_kubelet(self) -> TaskResult:
        host = self.task.host
        state = run_state.UPDATES.find(host)
        if state and state.outcome == "done" and (before := state.snapshot_before_restart):
            node_update.run_steps(self._create_session(), lambda session: check_restarted_node(session, before))
        return {"changed": run_state.WOULD_CHANGE.find(host) is not None}

    def write_report(self) -> TaskResult:
        admission.wait_for_workloads(log_progress)
        release_lock()
        planned_report, directory = run_state.PLANNED_REPORT.get()
        report, paths = reporting.build_report(planned_report, "finished"), []
        with lock_report():
            try:
                # The first host has named the earlier report's directory, and may have another than the run.
                if (earlier := run_state.RUN_INFO.get().earlier_report_directory) and earlier != directory:
                    reporting.save_report(report, earlier)
                paths = [str(path.resolve()) for path in reporting.save_report(report, directory)]
            except ProblemError as error:
                report = replace(report, problems=tuple(dict.fromkeys((*report.problems, *error.problems))))
            run_state.REPORT_WRITTEN.put(True)
        print_text(render_terminal(report) + (f"\nReports: {', '.join(paths)}" if paths else ""))
        batch = to_plain(self.task.variables["ansible_play_batch"])
        return {"summary": _build_summary(report, paths), "failed_hosts": _select_failed_hosts(report, batch)}

    def provision_node(self) -> TaskResult:
        try:
            plan = provisioning.provision_node(self.task, self.client)
        except ProblemError as error:
            return build_failure_result(error)
        diffs = _build_diffs({self.task.host: plan}) if self.task.diff_mode else []
        return {"changed": bool(plan.edits), "diff": diffs}
