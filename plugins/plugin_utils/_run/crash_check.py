"""Monitor each kubelet after its proof. A Node continues to read Ready while its kubelet crash-loops."""

import time
from contextlib import suppress
from dataclasses import replace

from .._cluster.polling import Poller
from .._cluster.process import start_daemon
from .._model.kubelet.state import Kubelet
from .._model.planning.node_plan import NodeContext
from .._model.primitives.problem import Problem
from .._model.primitives.problem_codes import ProblemCode
from . import run_state
from .node_client import NodeClient, NodeOperationError


def wait_for_monitor_result(context: NodeContext, client: NodeClient) -> str:
    """Wait until the node's monitor period ends, and return why its kubelet crashed in it, or an empty string.

    A lost connection is retried for `proof_timeout`, and then raises NodeOperationError.
    """
    poller = None
    while (exit_reason := run_state.MONITOR_RESULTS.find(context.host)) is None:
        try:
            exit_reason = client.monitor_kubelet(context.kubelet)
        except NodeOperationError:
            poller = poller or Poller(time.monotonic() + context.options.proof_timeout, lambda _message: None)
            if poller.is_expired:
                raise
            poller.wait_for_next_poll("")
        else:
            run_state.MONITOR_RESULTS.put(exit_reason, context.host)
            if exit_reason:
                run_state.CRASHED_HOST.put(context.host)
    return exit_reason


def start_monitor(context: NodeContext, client: NodeClient) -> None:
    """Wait for the monitor period in a daemon, so that a crash stops the run without delaying the next nodes."""

    def monitor_node() -> None:
        # The end of the run asks again if there is no result.
        with suppress(NodeOperationError), client.use_own_temporary_directory():
            wait_for_monitor_result(context, client)

    if context.options.monitor_period:
        start_daemon(monitor_node)


def find_late_crash(kubelet: Kubelet, client: NodeClient) -> Problem | None:
    """Return an error if the kubelet has crashed or stopped since its proof. Raises NodeOperationError."""
    if exit_reason := client.check_kubelet(kubelet):
        message = f"The kubelet crashed after its proof: {exit_reason}"
        return Problem(ProblemCode.CRASHED_LATER, message, "Run headroom.kubelet.rollback, or fix the cause.")
    return None


def check_canary(host: str, client: NodeClient) -> None:
    """Record a crash of the kubelet on `host`, also after its monitor period, as the reason to stop the run."""
    # The end of the run reports a host that stays unreachable.
    with suppress(NodeOperationError):
        if problem := find_late_crash(run_state.PLANS.get(host).context.kubelet, client):
            run_state.LATE_CRASHES.put(replace(problem, host=host), host)
            run_state.CRASHED_HOST.put(host)
