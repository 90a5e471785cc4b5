"""Whether a workload has recovered from the eviction of its pods."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ..objects.controller import Controller
from ..objects.pod import Pod
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from .fit import ALLOW_PENDING_VARIABLE
from .last_ready_pod import describe_unready_pods


@dataclass(frozen=True)
class EvictedWorkload:
    """The pods of one controller, of which a drain evicted some. A Deployment has one for each ReplicaSet."""

    pod: Pod
    """One of the evicted pods, which identifies the controller."""
    revision: tuple[str, str]
    """`Controller.revision` before the eviction."""
    ready_count: int
    """The number of ready pods before the eviction."""
    has_budget: bool

    @property
    def key(self) -> Hashable:
        """Equal for all evictions from the same revision of the same controller."""
        return self.pod.namespace, self.pod.owner, self.revision


def count_required_pods(workload: EvictedWorkload, controller: Controller | None) -> int:
    """Return how many ready pods `workload` needs. `controller` is None if its kind can't be read."""
    if controller is None:
        return workload.ready_count
    # The pods of a controller that was deleted or updated are not ready for reasons other than the eviction.
    return min(workload.ready_count, controller.desired_count) if controller.revision == workload.revision else 0


def check_recovery(workload: EvictedWorkload, controller: Controller | None, pods: Sequence[Pod]) -> Problem | None:
    """Return an error if `pods`, which are the controller's unfinished pods, include too few ready ones."""
    unready_pods = [pod for pod in pods if not pod.is_healthy]
    ready_count, required_count = len(pods) - len(unready_pods), count_required_pods(workload, controller)
    # Without the desired count, a workload whose pods are all ready counts as scaled down.
    if ready_count >= required_count or (controller is None and not unready_pods):
        return None
    name = workload.pod.workload
    return Problem(
        ProblemCode.SLOW_RECOVERY,
        f"{name} has not recovered from the eviction of its pods, with {ready_count} of {required_count} ready: "
        f"{describe_unready_pods(unready_pods, controller or Controller())}.",
        f"Fix that cause, or raise {PREFIX}recovery_timeout if its pods start slowly. "
        f"To continue regardless, set {ALLOW_PENDING_VARIABLE} to true.",
        value=name,
    )
