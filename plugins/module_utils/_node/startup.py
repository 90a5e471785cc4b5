"""Start the container runtime and the kubelet. Every wait is bounded by the job's `timeout`, and by nothing shorter."""

from __future__ import annotations

import contextlib
import time

from . import command, cri, files, systemd
from .protocol import JobSpec, RuntimeEndpoint

POLL_INTERVAL = 0.02


def _reset_start_limit(unit: str) -> None:
    # An earlier crash loop may have reached the unit's StartLimitBurst.
    with contextlib.suppress(files.NodeError):
        systemd.run_command("systemctl", "reset-failed", unit)


def _build_start_error(unit: str, since: float) -> files.NodeError:
    return files.NodeError(f"{unit} did not start: {systemd.read_last_error(unit, since)}")


def _build_timeout_error(job: JobSpec, event: str) -> files.NodeError:
    return files.NodeError(f"{event} within {job['timeout']:g} s ({job['timeout_option']})")


def _build_cri_error(job: JobSpec, runtime: RuntimeEndpoint) -> files.NodeError:
    return _build_timeout_error(
        job, f"the container runtime {runtime['name']} did not answer CRI calls at {runtime['socket']}"
    )


def start_runtime(job: JobSpec, runtime: RuntimeEndpoint, since: float) -> None:
    """Start the job's runtime units, and wait until a runtime outside the kubelet's unit answers CRI calls.

    containerd notifies systemd before its CRI plugin has loaded its images, and a kubelet that starts then exits.
    Raises NodeError on a failure or a timeout. `since` is the Unix time from which logs are searched for the cause.
    """
    deadline = time.monotonic() + job["timeout"]
    for unit in job["runtime_units"][::-1]:
        _reset_start_limit(unit)
        try:
            systemd.run_command("systemctl", "start", unit, timeout=deadline - time.monotonic())
        except files.NodeError as error:
            if time.monotonic() >= deadline:
                raise _build_timeout_error(job, f"the container runtime's unit {unit} did not start") from error
            raise _build_start_error(unit, since) from error
    while runtime["socket"] and not runtime["built_in"] and not cri.is_serving(runtime["socket"]):
        if time.monotonic() >= deadline:
            raise _build_cri_error(job, runtime)
        time.sleep(POLL_INTERVAL)


def start_kubelet(job: JobSpec, runtime: RuntimeEndpoint, since: float) -> int:
    """Start the kubelet's unit, and return the kubelet's PID once the unit is active or that kubelet has exited.

    The PID is 0 if the unit's main process exited first. The start does not block, because a supervisor's unit can stay
    `activating` indefinitely around a kubelet that rejects its config. Raises NodeError as `start_runtime` does.
    """
    unit, start_time = job["unit"], time.monotonic()
    _reset_start_limit(unit)
    systemd.run_command("systemctl", "start", "--no-block", unit)
    # A supervisor may start its kubelet before its own runtime serves CRI. That kubelet's exit is not a failure.
    runtime_ready = job["embedded"] or not (runtime["built_in"] and runtime["socket"])
    pid = 0
    while True:
        state = systemd.show_units([unit], "Job", "ActiveState", "MainPID", "ExecMainStartTimestampMonotonic")[unit]
        if not state["Job"] and state["ActiveState"] != "active":
            if int(state["ExecMainStartTimestampMonotonic"]) < start_time * 1e6:
                raise _build_start_error(unit, since)
            return 0
        runtime_ready = runtime_ready or cri.is_serving(runtime["socket"])
        if runtime_ready and not pid:
            main_pid = int(state["MainPID"])
            pid = main_pid if job["embedded"] else command.find_descendant(main_pid, "kubelet")
        if pid and (not state["Job"] or not command.read_process_command(pid)):
            return pid
        if time.monotonic() >= start_time + job["timeout"]:
            if not runtime_ready:
                raise _build_cri_error(job, runtime)
            raise _build_timeout_error(job, f"{unit} did not {'become active' if pid else 'start a kubelet'}")
        time.sleep(POLL_INTERVAL)
