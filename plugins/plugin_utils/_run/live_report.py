"""Keep the report on disk current while a run is in progress, and mark it when the run is interrupted."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._cluster.process import is_process_alive, start_daemon
from .._model.planning.report import RunStatus
from .._model.primitives.problem import ProblemError
from . import run_state
from .reporting import build_report, save_report

POLL_INTERVAL = 0.1
MIN_WRITE_INTERVAL = 1.0
WRITE_INTERVAL_FACTOR = 20
"""The pause after a write, as a multiple of its duration. It keeps the total cost linear in the size of the fleet."""


@contextmanager
def lock_report() -> Iterator[None]:
    """Exclude the other writers of the report, so that none overwrites the final one."""
    with open(run_state.get_state_directory() / "report.lock", "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


def _write_report(run_info: run_state.RunInfo, status: RunStatus) -> None:
    with lock_report(), suppress(ProblemError):  # The run's own steps report a directory that can't be written.
        if _is_unreported(run_info) and (planned := run_state.PLANNED_REPORT.find()):
            save_report(build_report(planned[0], status), planned[1])
            if status == "interrupted":
                run_state.REPORT_WRITTEN.put(True)


def _is_unreported(run_info: run_state.RunInfo) -> bool:
    # A playbook can hold several runs, one after the other.
    return run_state.RUN_INFO.find() == run_info and not run_state.REPORT_WRITTEN.find()


def _follow_run(run_info: run_state.RunInfo) -> None:
    _write_report(run_info, "in-progress")
    written_version, next_write_time = 0, 0.0
    while _is_unreported(run_info):
        if not is_process_alive(run_info.playbook_pid):
            _write_report(run_info, "interrupted")
            return
        # Each stored value is renamed into this directory.
        version, start_time = run_state.get_state_directory().stat().st_mtime_ns, time.monotonic()
        if version != written_version and start_time >= next_write_time and run_state.PROGRESS.find():
            _write_report(run_info, "in-progress")
            pause = max(MIN_WRITE_INTERVAL, WRITE_INTERVAL_FACTOR * (time.monotonic() - start_time))
            written_version, next_write_time = version, start_time + pause
        time.sleep(POLL_INTERVAL)


def start_report_writer(run_info: run_state.RunInfo) -> None:
    """Start the daemon that writes the report. It outlives a playbook that SIGTERM or SIGKILL ends."""
    start_daemon(lambda: _follow_run(run_info))


def write_interrupted_report() -> None:
    """Write the report at the playbook's exit, if no task did, before Ansible removes the run's state.

    Ansible runs no further task after Ctrl-C, or once all hosts of a wave are unreachable.
    """
    if (run_info := run_state.RUN_INFO.find()) and run_info.playbook_pid == os.getpid():
        _write_report(run_info, "interrupted")
