"""The check of each restarted node at the end of a run."""

from ..._cluster.queries import read_node_pods
from ..._cluster.transport import ApiError
from ..._model.kubelet.verification import NodeSnapshot
from ..._model.primitives.problem import Problem
from ..._model.primitives.problem_codes import ProblemCode
from ..._model.rollout.pod_rejection import describe_rejected_pod
from .. import run_state
from ..crash_check import find_late_crash, wait_for_monitor_result
from ..node_client import NodeOperationError
from .kubelet_restart import KubeletRestart
from .update_session import UpdateSession


def check_restarted_node(session: UpdateSession, before: NodeSnapshot) -> None:
    """Wait for the monitor period, and revert after a crash in it. Record any other damage as a problem.

    `before` is the node's snapshot from before the restart.
    """
    context, client = session.context, session.client
    try:
        if context.options.monitor_period and (exit_reason := wait_for_monitor_result(context, client)):
            KubeletRestart(session, before).revert_after_crash(exit_reason)
        elif problem := run_state.LATE_CRASHES.find(context.host) or find_late_crash(context.kubelet, client):
            session.add_problem(problem)
        finished_uids = {pod.uid for pod in before.pods if pod.is_finished}
        pods = read_node_pods(session.api, session.node_name, cached=True)
        if rejection := describe_rejected_pod(pods, finished_uids):
            remedy = "Check that its workload has a replacement, or run headroom.kubelet.rollback."
            session.add_problem(Problem(ProblemCode.POD_REJECTED, rejection, remedy))
    except (NodeOperationError, ApiError) as error:
        message = f"The change was proved, but the node could not be checked at the end of the run. {error}"
        session.add_problem(Problem(ProblemCode.UNCONFIRMED, message, "Check the node, and run this again."))
