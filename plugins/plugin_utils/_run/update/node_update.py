"""The phases of one node's update. An update records an outcome and never raises."""

from collections.abc import Callable

from ....module_utils._node.protocol import LiveMetricsReply
from ..._cluster.queries import read_node_pods
from ..._model.kubelet.verification import NodeSnapshot
from ..._model.planning.node_plan import check_thresholds, find_admission_failure, find_drain_reason
from ..._model.primitives.formatting import format_list
from ..._model.primitives.problem import Problem, ProblemError
from ..._model.primitives.problem_codes import ProblemCode
from ..._model.rollout.node_requests import build_journal_record
from .. import run_state
from ..lock_check import LockLostError
from ..run_state import Phase
from .kubelet_restart import KubeletRestart
from .update_session import RESUME_REMEDY, UpdateSession
from .verifier import read_node_snapshot

type UpdateStep = Callable[[UpdateSession], None]

DRAIN_FAILURES = (ProblemCode.DRAIN_BLOCKED, ProblemCode.DRAIN_TIMEOUT)
_HOOK_AFTER_PHASE = {Phase.ADMITTED: "before_drain", Phase.PREPARED: "while_drained", Phase.CHANGED: "after_uncordon"}


def run_steps(session: UpdateSession, *steps: UpdateStep) -> None:
    """Run `steps` until one of them finishes the update, and store its state."""
    try:
        for step in steps:
            step(session)
            if session.is_finished:
                break
    except LockLostError as error:
        session.record_stranded(f"{error} The node update was interrupted.", "Run the same command again.")
    except ProblemError as error:
        session.record_stranded(f"The node update was interrupted: {error}", f"Fix the cause. {RESUME_REMEDY}")
    run_state.UPDATES.put(session.state, session.context.host)


def prepare_node(session: UpdateSession) -> None:
    """Stage the files and drain the node. On failure, uncordon it with its config unchanged.

    A change that needs no restart is written here.
    """
    plan = session.plan
    record = build_journal_record(plan, session.run.change_id, session.run_info.playbook)
    try:
        session.check_lock()
        if plan.needs_restart:
            session.state.metrics = metrics = session.client.prepare_change(record, session.context.kubelet)
            _check_thresholds(session, metrics)
            # A kubelet that is down can't terminate pods, so its drain would only time out.
            if _is_drain_required(session, metrics) and session.context.kubelet.running:
                session.drain_node()
        elif plan.edits:
            session.client.commit_change(record, session.context.kubelet)
        else:
            session.client.abandon_change()
    except LockLostError:
        raise
    except ProblemError as error:
        _abort_update(session, error)
    else:
        session.state.phase = Phase.PREPARED


def _abort_update(session: UpdateSession, error: ProblemError) -> None:
    can_defer = session.run.options.max_deferred and any(problem.code in DRAIN_FAILURES for problem in error.problems)
    session.abort_update("deferred" if can_defer else "failed", *error.problems)


def _check_thresholds(session: UpdateSession, metrics: LiveMetricsReply, *, is_final: bool = False) -> None:
    problems = check_thresholds(session.plan, metrics["live_metrics"], is_final=is_final)
    # The recovery of a broken node must not be refused.
    if problems and not session.context.is_broken:
        raise ProblemError(*problems)


def _check_before_stop(session: UpdateSession, metrics: LiveMetricsReply) -> NodeSnapshot:
    """Return the node's snapshot if the new kubelet will admit and keep its pods. Raises ProblemError otherwise.

    A pod may have been bound since the drain. One that was only late is drained now. One that tolerates the cordon
    can come back, and then the change is refused.
    """
    _check_thresholds(session, metrics, is_final=True)
    for is_last_attempt in (False, True):
        snapshot = read_node_snapshot(session.api, session.node_name, metrics["live_metrics"], cached=False)
        if not session.context.kubelet.running or not (failure := find_admission_failure(session.plan, snapshot.pods)):
            return snapshot
        if not is_last_attempt:
            session.log_progress(f"draining before the restart, because {failure}")
            session.drain_node()
    remaining = [pod.key for pod in snapshot.pods if not (pod.is_finished or pod.is_daemon_set_pod or pod.mirror)]
    message = f"The new kubelet would reject a pod, because {failure}."
    if remaining:
        message += f" Pods that returned after the drain: {format_list(remaining)}."
    remedy = "Move the pods that tolerate the cordon to other nodes, or reserve less."
    raise ProblemError(Problem(ProblemCode.POD_DOES_NOT_FIT, message, remedy))


def _restart_kubelet(session: UpdateSession, metrics: LiveMetricsReply) -> None:
    try:
        # A drain takes time, and frees memory and pinned CPUs.
        metrics = session.client.read_live_metrics(session.context.kubelet) if session.state.drained else metrics
        session.state.snapshot_before_restart = before = _check_before_stop(session, metrics)
    except LockLostError:
        raise
    except ProblemError as error:
        _abort_update(session, error)
    else:
        KubeletRestart(session, before).apply_change(metrics["checkpoints"])


def _is_drain_required(session: UpdateSession, metrics: LiveMetricsReply) -> bool:
    """Decide again, on the current pods and metrics, whether a restart that was planned without a drain is safe."""
    if session.plan.action == "drain":
        return True
    state, pods = session.state, read_node_pods(session.api, session.node_name)
    if reason := find_drain_reason(session.plan, pods, metrics["live_metrics"], metrics["checkpoints"]):
        state.detail = f"Drained although the plan had no drain: {reason}."
        session.log_progress(state.detail)
    return bool(reason)


def change_node(session: UpdateSession) -> None:
    """Restart and verify the kubelet if its files were staged, and uncordon the node."""
    if metrics := session.state.metrics:
        _restart_kubelet(session, metrics)
    else:
        session.uncordon_node()
    if not session.is_finished:
        session.state.phase, session.state.outcome = Phase.CHANGED, "done"


def finish_update(session: UpdateSession) -> None:
    """Record success."""
    if session.plan.needs_restart and (session.state.is_canary or not run_state.CANARY_HOST.find()):
        run_state.CANARY_HOST.put(session.context.host)
    session.record_outcome("done")


def record_hook_failure(session: UpdateSession, error: str) -> None:
    """Finish an update in which the user's tasks failed with `error`."""
    phase = session.state.phase
    problem = Problem(ProblemCode.TASKS_FAILED, f"The {_HOOK_AFTER_PHASE[phase]} tasks failed: {error}")
    if phase is Phase.ADMITTED:
        session.abort_update("failed", problem)
    elif phase is Phase.PREPARED:
        session.record_stranded(f"{problem} The node's state is unknown.", f"Check the node. {RESUME_REMEDY}")
    else:
        session.record_outcome("done", problem)


def get_next_hook(session: UpdateSession) -> str:
    """Return the path of the user's task file that follows the current phase, or an empty string."""
    phase = session.state.phase
    resumes_uncordon = phase is Phase.CHANGED and session.context.node.has_own_cordon
    if session.is_finished or not (session.plan.needs_restart or resumes_uncordon):
        return ""
    return str(getattr(session.context.options, _HOOK_AFTER_PHASE[phase]))
