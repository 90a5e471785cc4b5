"""What the parts of one node update share: its plan, its state, its clients, and the steps that both directions use."""

import time
from contextlib import suppress
from dataclasses import replace

from ..._cluster.api import ApiClient
from ..._cluster.cordon import record_event, uncordon_node
from ..._cluster.drain import DrainError, DrainResult, drain_node
from ..._model.planning.report import Outcome
from ..._model.primitives.formatting import format_count, format_duration
from ..._model.primitives.problem import Problem, ProblemError
from ..._model.primitives.problem_codes import ProblemCode
from .. import run_state
from ..lock_check import API_RETRY_TIMEOUT, check_lock
from ..node_client import NodeClient

RESUME_REMEDY = "Then run the same command again: it finishes this node first, and uncordons it."


class UpdateSession:
    """The update of `host`, within one Ansible task."""

    def __init__(self, host: str, client: NodeClient, log_progress: run_state.ProgressLogger) -> None:
        self.run_info, self.run = run_state.RUN_INFO.get(), run_state.APPROVED_RUN.get()
        self.plan, self.state = run_state.PLANS.get(host), run_state.UPDATES.get(host)
        self.context, self.client, self.log_progress = self.plan.context, client, log_progress
        self.node_name = self.context.node.name
        self.api = ApiClient(self.run.access, retry_timeout=API_RETRY_TIMEOUT)

    @property
    def is_finished(self) -> bool:
        return self.state.phase is run_state.Phase.FINISHED

    def check_lock(self) -> None:
        """Raise LockLostError unless the run may still change the cluster."""
        check_lock(self.api, self.run_info)

    def record_event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Log `message`, and record it as an Event of the Node with the reason `Headroom<reason>`."""
        self.log_progress(message)
        record_event(self.api, self.context.node, f"Headroom{reason}", f"{self.run.change_id}: {message}", warning)

    def drain_node(self) -> None:
        """Evict the node's pods. Raises ProblemError if a pod is blocked or the drain times out."""
        try:
            result = drain_node(
                self.api,
                self.node_name,
                self.context.options.drain,
                check_abort=self.check_lock,
                log_progress=self.log_progress,
                lock_directory=run_state.get_state_directory(),
                announced_downtime=run_state.ANNOUNCED_DOWNTIME.get(),
                recovery_timeout=self.run.options.recovery_timeout,
            )
        except DrainError as error:
            self._record_evictions(error.result)
            raise
        self._record_evictions(result)
        self.state.drained = True
        self.record_event("Drained", f"drained, {format_count(len(result.evicted), 'pod')} evicted")

    def _record_evictions(self, result: DrainResult) -> None:
        self.state.evicted_workloads += result.workloads
        self.state.problems += (replace(problem, host=self.context.host) for problem in result.problems)

    def uncordon_node(self) -> None:
        """Remove the cordon, if this collection set it."""
        self.check_lock()
        if uncordon_node(self.api, self.node_name):
            self.record_event("Uncordoned", "uncordoned")

    def add_problem(self, problem: Problem) -> None:
        """Report `problem` for this host, without changing the outcome."""
        self.state.problems.append(replace(problem, host=self.context.host))
        self.record_event("Failed", problem.message, warning=True)

    def record_outcome(self, outcome: Outcome, *problems: Problem) -> None:
        """Finish the update. The first of `problems` becomes its detail."""
        state = self.state
        state.problems += (replace(problem, host=self.context.host) for problem in problems)
        state.phase, state.outcome, state.duration = run_state.Phase.FINISHED, outcome, time.time() - state.start_time
        if problems:
            state.detail = problems[0].message
            reason = "Failed" if outcome == "done" else outcome.capitalize()
            self.record_event(reason, f"{outcome}: {state.detail}", warning=True)
        else:
            self.log_progress(f"done in {format_duration(state.duration)}")

    def record_stranded(self, message: str, remedy: str) -> None:
        """Finish the update without returning the node to service."""
        if self.plan.needs_restart and self.state.phase in (run_state.Phase.ADMITTED, run_state.Phase.PREPARED):
            message += f" Node {self.node_name} stays cordoned."
        self.record_outcome("stranded", Problem(ProblemCode.NODE_STRANDED, message, remedy))

    def abort_update(self, outcome: Outcome, *problems: Problem) -> None:
        """Finish an update that has changed no file, and uncordon the node unless an earlier change is unproved."""
        if self.context.journal.has_unverified_change:
            message = f"An earlier change is still unproved. {ProblemError(*problems)}"
            self.record_stranded(message, f"Fix the cause. {RESUME_REMEDY}")
            return
        self.check_lock()
        with suppress(ProblemError):  # A record that stays `prepared` is harmless, and the next run closes it.
            self.client.abandon_change()
        self.uncordon_node()
        self.record_outcome(outcome, *problems)
