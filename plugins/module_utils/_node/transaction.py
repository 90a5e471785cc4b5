"""The transaction: restart the kubelet with the new files, and revert if it fails.

It runs as a transient systemd unit, so that it ends in a known state even if the SSH connection is lost.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from pathlib import Path

from . import files, jobs, journal, monitoring, staging, startup, systemd
from .cgroups import reset_limits
from .jobs import Job
from .kubelet import CHECKPOINT_FILES
from .protocol import FileVersion, JournalRecord

MONITOR_TIMEOUT = 600
"""Seconds for which a kubelet is monitored if the controller never proves it."""


def _switch_checkpoints(job: Job, version: FileVersion) -> None:
    """Rename the checkpoints that the kubelet would reject with `version`. A revert restores the others."""
    for name in CHECKPOINT_FILES:
        path = f"{job['root_dir']}/{name}"
        if name in job[version]["rejected_checkpoints"]:
            with contextlib.suppress(FileNotFoundError):
                os.replace(path, f"{path}.headroom-old")
        elif version == "before" and job["saved_checkpoints"].get(name, "") not in ("", files.read_text(path)):
            # The failed kubelet wrote a checkpoint for the new config, which may be invalid with the old one.
            if name in job["after"]["rejected_checkpoints"]:
                os.replace(f"{path}.headroom-old", path)
            else:
                Path(path).write_text(job["saved_checkpoints"][name])


def _restart_kubelet(job: Job, record: JournalRecord, version: FileVersion) -> None:
    """Stop the kubelet, install `version` of the files, start it, and set the start times and PID in `job`."""
    unit, restart_spec = job["unit"], job[version]
    systemd.run_command("systemctl", "stop", unit)
    stop_time = time.time()
    if version == "after" and job["runtime_units"]:
        systemd.run_command("systemctl", "stop", *job["runtime_units"])
    try:
        if version == "after":
            job["saved_checkpoints"] = {name: files.read_text(f"{job['root_dir']}/{name}") for name in CHECKPOINT_FILES}
            jobs.save_job(job, job["state"])  # For the revert, if this process is killed.
        staging.install_version(record, version)
        _switch_checkpoints(job, version)
        for path in restart_spec["cgroups_to_reset"]:
            reset_limits(path)
        startup.start_runtime(job, restart_spec["runtime"], stop_time)
        # Heartbeat timestamps are whole seconds. Starting in a later second attributes each to one kubelet.
        if version == "before" or not job.get("status_differs"):
            time.sleep(max(0.0, int(stop_time) + 1 - time.time()))
    except (files.NodeError, OSError):
        if version == "before":
            # No fallback remains. With the unit started, systemd restarts the kubelet once the cause is fixed.
            systemd.run_command("systemctl", "start", "--no-block", unit)
        raise
    job.update({"started": time.time(), "pid": 0})
    job["pid"] = startup.start_kubelet(job, restart_spec["runtime"], stop_time)
    # `settle` counts from here, so that a slow start does not consume it.
    job["running_since"] = time.time()
    job["invocation_id"] = systemd.show_units([unit], "InvocationID")[unit]["InvocationID"]


def _revert_job(job: Job, error: str) -> None:
    """Restart the kubelet with the old files because of `error`. If that fails, the journal record stays open."""
    records = journal.load_records()
    job["error"] = error
    try:
        if records[-1]["state"] not in journal.OPEN_STATES:
            staging.reopen_last_record(records)
        _restart_kubelet(job, records[-1], "before")
    except (files.NodeError, OSError) as revert_error:
        job["revert_error"] = str(revert_error)
        jobs.save_job(job, "stranded")
    else:
        jobs.save_job(job, "reverted")
        staging.close_last_record(records, "reverted")


def read_exit_reason(job: Job) -> str:
    """Return why the kubelet that `job` started has exited."""
    time.sleep(0.2)  # journald may not have received its last line yet.
    return f"the kubelet exited: {systemd.read_last_error(job['unit'], job['started'])}"


def _add_dependent_units(units: list[str]) -> list[str]:
    """Return `units`, preceded by the active units that depend on them, as Docker may on containerd.

    systemd stops such a unit with its dependency, but does not start it again.
    """
    relations = systemd.show_units(units, "RequiredBy", "BoundBy", "ConsistsOf").values() if units else ()
    dependents = sorted({name for unit in relations for names in unit.values() for name in names.split()} - set(units))
    states = systemd.show_units(dependents, "ActiveState") if dependents else {}
    active = [name for name in dependents if states[name]["ActiveState"] == "active" and not name.endswith(".target")]
    return active + units


def _apply_job(job: Job) -> None:
    """Restart the kubelet with the new files. A failure refuses the job before the stop, and reverts it afterwards."""
    records = journal.load_records()
    record = records[-1]
    try:
        if record["state"] not in journal.OPEN_STATES:
            raise files.NodeError(f"change {record['id']} is already {record['state']} in the node's journal.")
        for path, content in job["expected"].items():
            files.check_unchanged(path, content)
        staging.stage_record(record)
        job["runtime_units"] = [unit for unit in _add_dependent_units(job["runtime_units"]) if unit != job["unit"]]
        jobs.save_job(job, job["state"])  # A revert must start the same units, also if this process is killed.
        record["state"] = "applied"
        journal.save_records(records)
    except (files.NodeError, OSError) as error:
        job["error"] = str(error)
        jobs.save_job(job, "refused")
        return
    try:
        _restart_kubelet(job, record, "after")
    except (files.NodeError, OSError) as error:
        _revert_job(job, str(error))
    else:
        jobs.save_job(job, "started")


def _monitor_kubelet(job: Job) -> None:
    """Revert if the kubelet exits before the controller closes or replaces `job`."""
    deadline = time.monotonic() + MONITOR_TIMEOUT
    while jobs.is_kubelet_running(job) and jobs.load_job() == job and time.monotonic() < deadline:
        time.sleep(0.1)
    with journal.hold_lock():
        if jobs.load_job() == job and not jobs.is_kubelet_running(job):
            _revert_job(job, read_exit_reason(job))


def _monitor_proved_kubelet(token: str) -> None:
    """Revert if the kubelet crashes in the monitor period of the job with `token`, even if the controller is gone."""
    job = jobs.load_job()
    if job and (job["token"], job["state"]) == (token, "proved") and monitoring.wait_for_crash(job):
        with journal.hold_lock():
            if jobs.load_job() == job:
                _revert_job(job, read_exit_reason(job))


def run_job(token: str) -> None:
    """Apply or revert the current job, and monitor a kubelet that has the new files.

    Does nothing unless the job has `token`: the controller may have replaced it while this process was starting.
    """
    with journal.hold_lock():
        job = jobs.load_job()
        if not job or job["token"] != token:
            return
        if job["state"] == "to-revert":
            _revert_job(job, job["error"])
        else:
            _apply_job(job)
    if job["state"] == "started":
        _monitor_kubelet(job)
        _monitor_proved_kubelet(token)


def main() -> None:
    """Run the job whose token is the process's argument."""
    run_job(sys.argv[1])
