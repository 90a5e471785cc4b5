"""Poll a node until its new kubelet is verified, or has failed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from ....module_utils._node.protocol import JobState, JobStatus, LiveMetrics
from ..._cluster.api import ApiClient
from ..._cluster.polling import Poller
from ..._cluster.queries import read_node, read_node_pods
from ..._cluster.transport import ApiError
from ..._model.config.merge import Config
from ..._model.kubelet.verification import NodeSnapshot, find_regression, find_unmet_conditions
from ..._model.planning.node_plan import NodePlan, find_admission_failure
from ..node_client import NodeClient, NodeOperationError
from ..run_state import ProgressLogger

PENDING_STATES = ("unknown", "to-apply", "to-revert")


@dataclass(frozen=True)
class VerificationResult:
    """The last status and snapshot of a verification. `failure` is empty if it passed."""

    status: JobStatus
    failure: str = ""
    snapshot: NodeSnapshot | None = None


def read_node_snapshot(api: ApiClient, name: str, metrics: LiveMetrics, *, cached: bool = True) -> NodeSnapshot:
    """Read Node `name` and its pods. A `cached` pod list may be a moment old."""
    return NodeSnapshot(read_node(api, name), read_node_pods(api, name, cached=cached), metrics)


def request_status[T](operation: Callable[[], T]) -> T | JobStatus:
    """Call `operation`, and turn its error into a status.

    The transaction continues without the controller, so a lost connection only means that the state is `unknown`.
    """
    try:
        return operation()
    except NodeOperationError as error:
        return JobStatus(state="unknown" if error.is_transient else "broken", error=str(error))


@dataclass(frozen=True)
class Verifier:
    """Verifies one node against the snapshot from before its restart."""

    api: ApiClient
    """Without retries: an unavailable API server is one more unmet condition."""
    client: NodeClient
    plan: NodePlan
    before: NodeSnapshot
    log_progress: ProgressLogger

    def verify_job(
        self, status: JobStatus, expected_state: JobState, config: Config, baseline: NodeSnapshot | None
    ) -> VerificationResult:
        """Wait for up to `proof_timeout` until the job is in `expected_state` and the node reflects `config`.

        `status` is the job's latest status. A regression of the pods since `baseline`, if that is given, fails at once.
        """
        options, snapshot = self.plan.context.options, None
        poller = Poller(time.monotonic() + options.proof_timeout, self.log_progress)
        start_observed = status["state"] not in PENDING_STATES
        while True:
            if status["state"] in PENDING_STATES:
                unmet = [status["error"] or "the transaction on the node is still running"]
            elif status["state"] not in (expected_state, "proved"):
                return VerificationResult(status, status["error"] or f"the job's state is {status['state']}", snapshot)
            elif status["exit_reason"]:
                return VerificationResult(status, status["exit_reason"], snapshot)
            else:
                try:
                    snapshot = read_node_snapshot(self.api, self.plan.context.node.name, status["live_metrics"])
                except ApiError as error:
                    unmet = [str(error)]
                else:
                    if baseline and (
                        regression := find_regression(replace(baseline, metrics=status["metrics_before"]), snapshot)
                    ):
                        return VerificationResult(status, regression, snapshot)
                    machine, started, age = self.plan.context.machine, status["started"], status["age"]
                    unmet = list(find_unmet_conditions(self.before, snapshot, machine, config, started, age))
                    # The kubelet posts a pod's rejection later than its own status, so it must be waited for.
                    if baseline and (failure := find_admission_failure(self.plan, snapshot.pods)):
                        unmet.append(failure)
            if not unmet:
                return VerificationResult(status, "", snapshot)
            if poller.is_expired:
                return VerificationResult(status, f"after {options.proof_timeout:g} s, {'; '.join(unmet)}", snapshot)
            poller.wait_for_next_poll(unmet[0])
            status = request_status(lambda: self.client.get_job_status(options.settle))
            if not start_observed and (start_observed := status["state"] not in PENDING_STATES):
                # The node bounds the start itself, so a slow start must not consume the time for verification.
                poller = Poller(time.monotonic() + options.proof_timeout, self.log_progress)
