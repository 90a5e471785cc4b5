"""Track the workloads that a run has evicted, until they have recovered."""

import time
from collections.abc import Iterable
from dataclasses import replace

from .._cluster.api import ApiClient
from .._cluster.recovery import EvictedWorkload, wait_for_recovery
from .._model.inputs.options import RunOptions
from .._model.primitives.problem import PREFIX
from .run_state import Progress, ProgressLogger


def track_workloads(progress: Progress, workloads: Iterable[EvictedWorkload], deadline: float) -> None:
    """Expect `workloads` to recover by `deadline`, a Unix time. One that was evicted before keeps its higher count."""
    for workload in workloads:
        earlier = progress.recovering_workloads.get(workload.key, (workload, deadline))[0]
        progress.recovering_workloads[workload.key] = max(workload, earlier, key=lambda w: w.ready_count), deadline


def check_recovery(
    api: ApiClient, progress: Progress, options: RunOptions, log_progress: ProgressLogger, *, wait_for_all: bool
) -> None:
    """Wait for the workloads that are due, and stop the run if one has not recovered, unless `allow_pending` is set.

    A workload with a disruption budget is due only at its deadline or with `wait_for_all`, because until then its
    budget paces the drains.
    """
    now, tracked = time.time(), progress.recovering_workloads
    due = [
        tracked.pop(key)
        for key, (workload, deadline) in list(tracked.items())
        if wait_for_all or not workload.has_budget or deadline <= now
    ]
    if not due:
        return
    timeout = max(0.0, max(deadline for _workload, deadline in due) - now)
    problems = wait_for_recovery(api, [workload for workload, _deadline in due], timeout, log_progress)
    if options.allow_pending:
        progress.problems += (replace(problem, severity="warning") for problem in problems)
    elif problems:
        progress.problems += problems
        progress.stop_reason = f"An evicted workload did not recover within {PREFIX}recovery_timeout."
