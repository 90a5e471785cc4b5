"""The job file, which holds the progress of one attempt to apply the journal's open record.

It is in /run, so that a full disk can't block an update of it. The transitions of a job's state are:

    to-apply   ->  started | reverted | stranded | refused | to-revert
    started    ->  proved | reverted | stranded | to-revert
    proved     ->  reverted | stranded | to-revert
    to-revert  ->  reverted | stranded
"""

from __future__ import annotations

import json
from pathlib import Path

from . import command, files, journal
from .protocol import JobSpec, JobState, LiveMetrics


class Job(JobSpec):
    """A `JobSpec` with its progress."""

    state: JobState
    token: str  # Identifies the one transaction process that may run the job.
    error: str
    revert_error: str
    saved_checkpoints: dict[str, str]  # Text by file name, as the old kubelet left it.
    metrics_before: LiveMetrics
    started: float  # When the kubelet's unit was started, or 0.
    running_since: float  # When that start completed, or 0.
    pid: int  # The kubelet's PID, or 0 if none was detected.
    invocation_id: str  # systemd's ID of the unit's start.
    monitor_until: float  # The end of the monitor period by the monotonic clock, or 0 before the proof.


def _get_job_path() -> Path:
    return journal.RUN_DIR / "job.json"


def load_job() -> Job | None:
    """Return the current job, or None if there is none."""
    job: Job | None = json.loads(files.read_text(_get_job_path()) or "null")
    return job


def save_job(job: Job, state: JobState) -> None:
    """Set the state of `job`, and write it atomically as the current job."""
    job["state"] = state
    files.replace_file(str(_get_job_path()), json.dumps(job).encode(), 0o600)


def delete_job() -> None:
    """Delete the current job, which also ends the transaction that monitors its kubelet."""
    _get_job_path().unlink(missing_ok=True)


def is_kubelet_running(job: Job) -> bool:
    """Return whether the kubelet process that `job` started is still running."""
    return bool(job["pid"] and command.read_process_command(job["pid"]))
