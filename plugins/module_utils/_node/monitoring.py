"""Detect the crashes of a kubelet: after its proof, and before a run. A restart by hand is not a crash."""

from __future__ import annotations

import time
from collections.abc import Mapping

from . import command, jobs, systemd
from .jobs import Job
from .layouts import Layout
from .protocol import CrashHistory, KubeletInstallation

POLL_INTERVAL = 0.1
RESTART_PROPERTIES = "NRestarts ExecMainStartTimestampMonotonic ExecMainExitTimestampMonotonic"
"""The unit properties that `read_crash_history` needs."""
_STABLE_UPTIME = 15.0
"""A kubelet that was restarted automatically is observed until it has run for this many seconds."""
_HISTORY_PERIOD = 2400.0
"""Seconds of logs that are searched for crashes."""
_MAX_CRASH_COUNT = 4


def has_crashed(unit: str, job: Job | None) -> bool:
    """Return whether a kubelet in `unit` has exited by itself since the unit was last started by hand or by `job`."""
    state = systemd.show_units([unit], "ActiveState", "SubState", "NRestarts", "InvocationID")[unit]
    if state["NRestarts"] not in ("", "0") or "auto-restart" in state["SubState"] or state["ActiveState"] == "failed":
        return True
    # A supervisor restarts its kubelet within one invocation of the unit.
    is_same_invocation = job and state["ActiveState"] == "active" and state["InvocationID"] == job["invocation_id"]
    return bool(job and is_same_invocation and not jobs.is_kubelet_running(job))


def wait_for_crash(job: Job) -> bool:
    """Return True once the kubelet of the proved `job` crashes, or False when its monitor period or `job` ends."""
    while time.monotonic() < job["monitor_until"] and jobs.load_job() == job:
        if not jobs.is_kubelet_running(job) and has_crashed(job["unit"], job):
            return True
        time.sleep(POLL_INTERVAL)
    return False


def wait_for_earlier_run() -> None:
    """Wait for the end of a monitor period that a killed run has left, so that its revert is not missed."""
    # The job of an earlier release has no monitor period.
    while (job := jobs.load_job()) and job["state"] == "proved" and time.monotonic() < job.get("monitor_until", 0):
        time.sleep(POLL_INTERVAL)


def _wait_for_exit(pid: int, deadline: float) -> bool:
    """Return whether the process `pid` has exited by the Unix time `deadline`."""
    while command.read_process_command(pid):
        if time.time() >= deadline:
            return False
        time.sleep(POLL_INTERVAL)
    return True


def _list_supervised_crashes(installation: KubeletInstallation, layout: Layout, supervisor_start: float) -> list[float]:
    """Return the Unix times at which the supervisor's kubelet crashed, newest first."""
    unit, since = installation["unit"], max(supervisor_start, time.time() - _HISTORY_PERIOD)
    if layout.exit_log_pattern and (exit_times := systemd.list_log_times(unit, since, layout.exit_log_pattern)):
        return exit_times
    # A kubelet logs its version once, and every start but the first follows a crash.
    return systemd.list_log_times(unit, since, "Kubelet version")[:-1]


def read_crash_history(installation: KubeletInstallation, layout: Layout, unit: Mapping[str, str]) -> CrashHistory:
    """Return the kubelet's crashes. This waits only if it was restarted automatically within _STABLE_UPTIME."""
    pid, main_pid, restart_count = installation["pid"], installation["main_pid"], int(unit["NRestarts"] or 0)
    if not pid:
        start_age, exit_age = (
            time.monotonic() - int(unit[f"ExecMain{event}TimestampMonotonic"]) / 1e6 for event in ("Start", "Exit")
        )
        # The last run ended in a crash, and was itself started after one. The next may have started meanwhile.
        has_ended = exit_age <= start_age or start_age < _STABLE_UPTIME
        is_failing = restart_count and has_ended and unit["ActiveState"] != "inactive"
        return {"uptime": None, "crash_ages": [min(exit_age, start_age), start_age] if is_failing else []}
    start_time, supervisor_start = command.read_start_time(pid), command.read_start_time(main_pid)
    may_be_respawned = start_time - supervisor_start > 1
    crash_times: list[float] = []
    if (restart_count or may_be_respawned) and time.time() - start_time < _HISTORY_PERIOD:
        if _wait_for_exit(pid, start_time + _STABLE_UPTIME):
            return {"uptime": None, "crash_ages": [0.0, time.time() - start_time]}
        if restart_count:
            crash_times += systemd.list_exit_times(installation["unit"], time.time() - _HISTORY_PERIOD)[:restart_count]
        if may_be_respawned:
            crash_times += _list_supervised_crashes(installation, layout, supervisor_start)
    now = time.time()
    return {"uptime": now - start_time, "crash_ages": sorted(now - crash for crash in crash_times)[:_MAX_CRASH_COUNT]}
