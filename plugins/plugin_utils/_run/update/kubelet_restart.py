"""The part of a node update that changes the kubelet: apply, verify, soak, and revert on failure."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from ....module_utils._node.protocol import JobSpec, JobStatus
from ..._cluster.api import ApiClient
from ..._cluster.cordon import cordon_node
from ..._cluster.transport import ApiError
from ..._model.config.comparison import format_changes
from ..._model.kubelet.verification import NodeSnapshot
from ..._model.primitives.formatting import format_duration
from ..._model.primitives.problem import Problem, ProblemError
from ..._model.primitives.problem_codes import ProblemCode
from ..._model.primitives.quantity import format_quantity
from ..._model.rollout.node_requests import build_job
from ..crash_check import start_monitor
from ..lock_check import LockLostError, check_lock
from ..run_state import Phase
from .update_session import RESUME_REMEDY, UpdateSession
from .verifier import VerificationResult, Verifier, request_status

VERIFICATION_REQUEST_TIMEOUT = 10
SOAK_POLL_INTERVAL = 5
PROVE_ATTEMPTS = 3


class KubeletRestart:
    """The restart of a prepared node. `before` is its snapshot from just before the restart."""

    def __init__(self, session: UpdateSession, before: NodeSnapshot) -> None:
        self._session, self._client, self._plan, self._before = session, session.client, session.plan, before
        self._settle = session.context.options.settle
        api = ApiClient(session.run.access, timeout=VERIFICATION_REQUEST_TIMEOUT)
        self._verifier = Verifier(api, self._client, session.plan, self._before, session.log_progress)

    def apply_change(self, checkpoints: Mapping[str, str]) -> None:
        """Restart the kubelet on the planned files. On success uncordon the node; otherwise record the outcome."""
        session = self._session
        result = self._verify_change(self._start_job(checkpoints), self._before)
        in_service = bool(session.state.is_canary and session.run.options.soak and not result.failure)
        if in_service:
            result = self._soak_canary(result)
        if not result.failure:
            result = self._close_journal(result)
        if result.status["state"] == "refused":
            self._abort_refused_job(result.failure)
        elif result.failure:
            is_running = result.status["state"] == "started" and not result.status["exit_reason"]
            self._revert_change(result.failure, cordon=in_service, drain=in_service and is_running)
        else:
            start_monitor(session.context, self._client)
            self._record_allocatable(result, "Proved", "proved")
            session.uncordon_node()

    def revert_after_crash(self, exit_reason: str) -> None:
        """Verify the revert of a kubelet that crashed in its monitor period. The node has usually done it by now."""
        self._revert_change(f"in the monitor period, {exit_reason}")

    def _build_job(self, checkpoints: Mapping[str, str]) -> JobSpec:
        return build_job(self._plan, self._before.node, checkpoints, drained=self._session.state.drained)

    def _start_job(self, checkpoints: Mapping[str, str]) -> JobStatus:
        session, kubelet, job = self._session, self._plan.context.kubelet, self._build_job(checkpoints)
        session.check_lock()
        units, changes = ", ".join((job["unit"], *job["runtime_units"])), format_changes(self._plan.changes)
        session.record_event("Restarting", f"restarting {units} with {changes or 'its files as planned'}")
        return request_status(lambda: self._client.apply_change(job, kubelet, self._settle))

    def _verify_change(self, status: JobStatus, baseline: NodeSnapshot) -> VerificationResult:
        config = self._plan.proposal.config
        result = self._verifier.verify_job(status, "started", config, baseline)
        if result.status["state"] == "lost":
            result = self._verifier.verify_job(self._resume_after_reboot(""), "started", config, baseline)
        return result

    def _resume_after_reboot(self, error: str) -> JobStatus:
        """Run the transaction again: forward, or as the revert for `error`."""
        self._session.check_lock()
        direction = "revert" if error else "change"
        self._session.record_event("Rebooted", f"the node rebooted; resuming the {direction}", warning=True)

        def resume_change() -> JobStatus:
            job = self._build_job(self._client.read_live_metrics(self._plan.context.kubelet)["checkpoints"])
            return self._client.resume_change(job, error, self._settle)

        return request_status(resume_change)

    def _soak_canary(self, result: VerificationResult) -> VerificationResult:
        """Let the canary run pods for `soak` seconds. Its journal record stays open, so it can still be reverted."""
        session, baseline = self._session, self._before
        session.uncordon_node()
        session.log_progress(f"soaking for {format_duration(session.run.options.soak)}")
        deadline = time.monotonic() + session.run.options.soak
        while not result.failure and (remaining := deadline - time.monotonic()) > 0:
            time.sleep(min(remaining, SOAK_POLL_INTERVAL))
            session.check_lock()
            result = self._verify_change(request_status(self._client.get_job_status), baseline)
            baseline = result.snapshot or baseline
        return result

    def _close_journal(self, result: VerificationResult) -> VerificationResult:
        """Close the record as proved. The heartbeat counts only if the job's kubelet is still running after it."""
        for _attempt in range(PROVE_ATTEMPTS):
            self._session.check_lock()
            if (status := request_status(self._client.prove_change)) is None:
                return result
            result = self._verify_change(status, self._before)
            if result.failure:
                return result
        return replace(result, failure=f"the journal record could not be closed in {PROVE_ATTEMPTS} attempts")

    def _abort_refused_job(self, error: str) -> None:
        problem = Problem(ProblemCode.NODE_CHANGED, f"Nothing was changed, because {error}", "Run this again.")
        self._session.abort_update("failed", problem)

    def _record_allocatable(self, result: VerificationResult, reason: str, summary: str) -> None:
        allocatable = result.snapshot.node.allocatable if result.snapshot else {}
        self._session.state.observed_allocatable = allocatable
        amounts = ", ".join(
            f"{name} {format_quantity(name, allocatable[name])}" for name in ("cpu", "memory") if name in allocatable
        )
        self._session.record_event(reason, f"{summary}: Allocatable is {amounts}")

    def _cordon_and_drain(self, *, drain: bool) -> None:
        """Take the node out of service as far as possible: a failed config is reverted even if the drain fails."""
        session = self._session
        try:
            cordon_node(session.api, session.node_name, session.run_info.holder)
            if drain:
                session.drain_node()
        except LockLostError:
            raise
        except ProblemError as error:
            session.log_progress(f"reverting without a drain: {error}")

    def _revert_change(self, failure: str, *, cordon: bool = False, drain: bool = False) -> None:
        session, failure, config = self._session, failure.rstrip("."), self._plan.context.base.config
        session.record_event("Reverting", f"reverting, because {failure}", warning=True)
        # The change itself may have made the API server unavailable.
        with suppress(ApiError):
            check_lock(self._verifier.api, session.run_info)
        if cordon:
            self._cordon_and_drain(drain=drain)
        status = request_status(lambda: self._client.revert_change(failure, self._settle))
        result = self._verifier.verify_job(status, "reverted", config, None)
        if result.status["state"] == "lost":
            result = self._verifier.verify_job(self._resume_after_reboot(failure), "reverted", config, None)
        if not result.failure:
            self._record_allocatable(result, "Restored", "restored the previous config, and proved it")
            session.uncordon_node()
            message = f"The change failed and was reverted: {failure}."
            session.record_outcome("reverted", Problem(ProblemCode.NODE_REVERTED, message))
        elif result.status["state"] == "refused":
            self._abort_refused_job(result.failure)
        else:
            if session.is_finished:  # The node is back in service.
                self._cordon_and_drain(drain=False)
                session.state.phase = Phase.PREPARED
            revert_error = (result.status.get("revert_error") or result.failure).rstrip(".")
            session.record_stranded(
                f"The change failed: {failure}. The revert failed too: {revert_error}.",
                f"On the node, read `journalctl -u {session.context.kubelet.unit}`, and start the container runtime and"
                f" the kubelet. {RESUME_REMEDY}",
            )
