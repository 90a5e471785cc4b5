"""The handlers of the operations that the controller can request. `protocol` defines their requests and replies."""

from __future__ import annotations

import base64
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import files, jobs, journal, kubelet, monitoring, staging, systemd, transaction, unloaded
from .host import collect_live_metrics, read_host
from .protocol import (
    ApplyRequest,
    ChangeRequest,
    CheckKubeletReply,
    CheckKubeletRequest,
    Empty,
    JobSpec,
    JobStatus,
    JobStatusRequest,
    JournalRecord,
    KubeletInstallation,
    KubeletRecord,
    LiveMetricsReply,
    LiveMetricsRequest,
    ModuleResult,
    ObserveReply,
    ObserveRequest,
    Operation,
    ProveReply,
    ReadFileReply,
    ReadFileRequest,
    ResumeRequest,
    RevertRequest,
    WriteFileRequest,
)

_PENDING_STATES = ("to-apply", "to-revert")
_POLL_INTERVAL = 0.05
_POLLS_PER_UNIT_CHECK = 40
"""Querying a unit starts a process, so it is done less often than reading the job file."""

_package_sources: dict[str, str] = {}


def _check_fingerprint(expected_fingerprint: str) -> None:
    installation = kubelet.find_kubelet()
    if not installation or installation["fingerprint"] != expected_fingerprint:
        raise files.NodeError("the kubelet's config, flags or binary were edited after the plan read them.")


def _generate_token() -> str:
    return os.urandom(6).hex()


def _is_job_pending() -> bool:
    job = jobs.load_job()
    return job is not None and job["state"] in _PENDING_STATES


def _run_transaction(token: str) -> None:
    """Start the transaction's unit, and wait until the job is no longer pending.

    Raises NodeError if the unit exits first.
    """
    unit = f"headroom-{token}"
    # This package is imported from memory, and the unit outlives this process.
    package_directory = journal.RUN_DIR / "headroom_node"
    package_directory.mkdir(exist_ok=True)
    for module_name, source in _package_sources.items():
        (package_directory / f"{module_name.partition('.')[2] or '__init__'}.py").write_text(source, "utf-8")
    program = f"import sys; sys.path[:0] = ['{journal.RUN_DIR}']; from headroom_node.transaction import main; main()"
    start_time = time.time()
    systemd.run_command(
        "systemd-run", "--quiet", "--collect", f"--unit={unit}", sys.executable, "-IBSc", program, token
    )
    poll_count = 0
    while _is_job_pending():
        time.sleep(_POLL_INTERVAL)
        poll_count += 1
        is_check_poll = poll_count % _POLLS_PER_UNIT_CHECK == 0
        has_exited = is_check_poll and systemd.show_units([unit], "MainPID")[unit]["MainPID"] == "0"
        if has_exited and _is_job_pending():
            cause = systemd.read_last_error(f"{unit}.service", start_time)
            raise files.NodeError(f"the transaction ended early: {cause}")


def _describe_kubelet(installation: KubeletInstallation) -> KubeletRecord:
    """Return `installation` with the details that only a plan needs."""
    unit_name = installation["unit"]
    unit = systemd.show_units([unit_name], *kubelet.UNIT_PROPERTIES.split(), *monitoring.RESTART_PROPERTIES.split())[
        unit_name
    ]
    binary, version = unloaded.read_next_version(installation, unit)
    crashes = monitoring.read_crash_history(installation, kubelet.get_layout(installation), unit)
    if crashes["uptime"] is None:
        installation = {**installation, "pid": 0}
    load_time = unloaded.get_load_time(installation)
    has_failed = crashes["crash_ages"] or not installation["pid"]
    return {
        **installation,
        "binary": binary,
        "version": version,
        "runtimes": {
            name: {**runtime, "edited": unloaded.list_edited_runtime_files(name, runtime["pids"].values())}
            for name, runtime in installation["runtimes"].items()
        },
        "edited": [path for path in installation["files"] if unloaded.is_modified_since(path, load_time)],
        "unloaded": unloaded.find_unloaded_changes(installation, unit),
        "crashes": crashes,
        "error": systemd.read_last_error(unit_name, time.time() - 600) if has_failed else "",
        "checkpoints": kubelet.read_checkpoints(installation["root_dir"]),
    }


def observe_node(request: ObserveRequest) -> ObserveReply:
    """Return the host, the kubelet and the journal. Nothing is created on the node."""
    if request["after_monitoring"]:
        monitoring.wait_for_earlier_run()
    with journal.hold_lock_if_present():
        installation, records = kubelet.find_kubelet(), journal.load_records()
    if not request["history"]:
        records = [record if record["state"] in journal.OPEN_STATES else {**record, "files": []} for record in records]
    if not installation:
        return {"host": read_host(Path("/"), "/", 0, [], pods=request["pods"]), "kubelet": None, "journal": records}
    kubelet_record = _describe_kubelet(installation)
    if request["versions"]:
        for runtime in kubelet_record["runtimes"].values():
            runtime["version"] = kubelet.read_runtime_version(runtime["pids"])
    runtime_pids = kubelet.list_runtime_pids(installation)
    host = read_host(Path("/"), installation["root_dir"], installation["pid"], runtime_pids, pods=request["pods"])
    return {"host": host, "kubelet": kubelet_record, "journal": records}


def read_file(request: ReadFileRequest) -> ReadFileReply:
    """Return the content of one file."""
    return {"content": files.read_base64(request["path"])}


def write_file(request: WriteFileRequest) -> Empty:
    """Replace one file, without a journal record. Raises NodeError if its content is not the expected one."""
    files.check_unchanged(request["path"], request["expected"])
    files.replace_file(request["path"], base64.b64decode(request["content"]))
    return {}


def read_live_metrics(request: LiveMetricsRequest) -> LiveMetricsReply:
    """Return the live metrics and the kubelet's checkpoints."""
    root_dir = request["root_dir"]
    return {
        "live_metrics": collect_live_metrics(Path("/"), root_dir),
        "checkpoints": kubelet.read_checkpoints(root_dir),
    }


def prepare_change(request: ChangeRequest) -> LiveMetricsReply:
    """Open a journal record and stage its files, so that a full disk is detected before any pod is evicted.

    An open record of an earlier run is replaced, and the new record inherits its state and its directories.
    """
    change = request["record"]
    with journal.hold_lock():
        _check_fingerprint(request["fingerprint"])
        jobs.delete_job()
        records = journal.load_records()
        previous = records.pop() if records and records[-1]["state"] in journal.OPEN_STATES else None
        if previous:
            staging.unstage_record(previous, [])
        directories = {os.path.dirname(edit["path"]) for edit in change["files"] if edit["after"] is not None}
        missing_directories = {directory for directory in directories if not os.path.isdir(directory)}
        record: JournalRecord = {
            **change,
            "state": previous["state"] if previous else "prepared",
            "made": sorted(missing_directories.union(previous["made"] if previous else ())),
        }
        try:
            staging.stage_record(record)
            journal.save_records([*records, record])
        except (files.NodeError, OSError):
            staging.unstage_record(record, [] if previous else record["made"])
            raise
    return read_live_metrics(request)


def abandon_change(_request: Empty) -> Empty:
    """Close the last record as `reverted` if it is `prepared`, in which case no file was changed."""
    with journal.hold_lock():
        records = journal.load_records()
        if records and records[-1]["state"] == "prepared":
            staging.close_last_record(records, "reverted")
    return {}


def commit_change(request: ChangeRequest) -> Empty:
    """Install a change and close its record without a restart, for a kubelet that already runs with its values."""
    prepare_change(request)
    with journal.hold_lock():
        records = journal.load_records()
        records[-1]["state"] = "applied"
        journal.save_records(records)
        unloaded.save_loaded_files()
        staging.install_version(records[-1], "after")
        staging.close_last_record(records, "proved")
    return {}


def _create_job(spec: JobSpec) -> jobs.Job:
    return {
        **spec,
        "state": "to-apply",
        "token": _generate_token(),
        "error": "",
        "revert_error": "",
        "saved_checkpoints": {},
        "metrics_before": collect_live_metrics(Path("/"), spec["root_dir"]),
        "started": 0.0,
        "running_since": 0.0,
        "pid": 0,
        "invocation_id": "",
        "monitor_until": 0.0,
    }


def apply_change(request: ApplyRequest) -> JobStatus:
    """Run the transaction for the prepared change, and return the job's status."""
    with journal.hold_lock():
        try:
            _check_fingerprint(request["fingerprint"])
        except files.NodeError as error:
            return {"state": "refused", "error": str(error)}
        job = _create_job(request["job"])
        jobs.save_job(job, "to-apply")
    _run_transaction(job["token"])
    return get_job_status(request)


def resume_change(request: ResumeRequest) -> JobStatus:
    """Run the transaction again after a reboot, which may have left any mixture of the old and the new files."""
    with journal.hold_lock():
        staging.reopen_last_record(journal.load_records())
        job = _create_job({**request["job"], "expected": {}, "status_differs": False})
        job["error"] = request["error"]
        jobs.save_job(job, "to-revert" if request["error"] else "to-apply")
    _run_transaction(job["token"])
    return get_job_status(request)


def revert_change(request: RevertRequest) -> JobStatus:
    """Revert the current job, also if it was proved or its transaction was killed, and return its status.

    A job that the transaction has already reverted is only reported. One that has changed no file is refused.
    """
    with journal.hold_lock():
        job = jobs.load_job()
        if job and job["state"] in ("started", "proved", *_PENDING_STATES):
            job.update({"error": request["error"], "token": _generate_token()})
            is_applied = journal.load_records()[-1]["state"] in ("applied", "proved")
            jobs.save_job(job, "to-revert" if is_applied else "refused")
    if job and job["state"] == "to-revert":
        _run_transaction(job["token"])
    return get_job_status(request)


def _get_status_without_job() -> JobStatus:
    # A reboot clears /run, possibly after the files were replaced.
    if any(record["state"] != "prepared" for record in journal.load_records()[-1:]):
        return {"state": "lost", "error": "the node rebooted during the change"}
    return {"state": "refused", "error": "the node rebooted before the change, or the request did not reach it."}


def _is_shutting_down() -> bool:
    """Return whether systemd is stopping all units, in which case a kubelet's exit says nothing about its config."""
    return systemd.run_command("systemctl", "show", "--property=SystemState").strip() == "SystemState=stopping"


def get_job_status(request: JobStatusRequest) -> JobStatus:
    """Return the job's status once its kubelet has run for `settle` seconds, or as soon as it is not running."""
    while True:
        with journal.hold_lock():
            job = jobs.load_job()
            is_running = job is not None and jobs.is_kubelet_running(job)
        if not job:
            return _get_status_without_job()
        if not is_running or (remaining := job["running_since"] + request["settle"] - time.time()) <= 0:
            break
        time.sleep(min(remaining, _POLL_INTERVAL))
    if not is_running and _is_shutting_down():
        return {"state": "unknown", "error": "the node is shutting down"}
    has_exited = job["state"] in ("started", "proved", "reverted") and not is_running
    return {
        "state": job["state"],
        "error": job["error"],
        "revert_error": job["revert_error"],
        "started": job["started"],
        "metrics_before": job["metrics_before"],
        **read_live_metrics(job),
        "exit_reason": transaction.read_exit_reason(job) if has_exited else "",
        "age": time.time() - job["running_since"] if job["running_since"] else 0.0,
    }


def prove_change(_request: Empty) -> ProveReply:
    """Close the record as `proved` if the kubelet that the job started is still running. Repeating it is safe."""
    with journal.hold_lock():
        job = jobs.load_job()
        if job and job["state"] in ("started", "proved") and jobs.is_kubelet_running(job):
            if job["state"] == "started":
                staging.close_last_record(journal.load_records(), "proved")
                job["monitor_until"] = time.monotonic() + job["monitor_period"]
                jobs.save_job(job, "proved")
            return {"proved": True}
    return {"proved": False, **get_job_status({"settle": 0})}


def monitor_kubelet(request: CheckKubeletRequest) -> CheckKubeletReply:
    """Wait for the end of the monitor period, and report a crash in it as soon as it is detected."""
    job = jobs.load_job()
    if job and job["state"] == "proved" and monitoring.wait_for_crash(job):
        return {"exit_reason": transaction.read_exit_reason(job)}
    with journal.hold_lock():  # The transaction may have detected the crash first.
        job = jobs.load_job()
    return {"exit_reason": job["error"] if job and job["unit"] == request["unit"] else ""}


def check_kubelet(request: CheckKubeletRequest) -> CheckKubeletReply:
    """Report whether a proved kubelet has crashed or was stopped. A manual restart or a reboot is neither."""
    unit, job = request["unit"], jobs.load_job()
    is_active = systemd.show_units([unit], "ActiveState")[unit]["ActiveState"] == "active"
    if is_active and not monitoring.has_crashed(unit, job):
        return {"exit_reason": ""}
    return {"exit_reason": systemd.read_last_error(unit, job["started"] if job else 0)}


_HANDLERS: dict[Operation, Callable[[Any], object]] = {
    Operation.OBSERVE_NODE: observe_node,
    Operation.READ_FILE: read_file,
    Operation.WRITE_FILE: write_file,
    Operation.READ_LIVE_METRICS: read_live_metrics,
    Operation.PREPARE_CHANGE: prepare_change,
    Operation.ABANDON_CHANGE: abandon_change,
    Operation.COMMIT_CHANGE: commit_change,
    Operation.APPLY_CHANGE: apply_change,
    Operation.REVERT_CHANGE: revert_change,
    Operation.GET_JOB_STATUS: get_job_status,
    Operation.PROVE_CHANGE: prove_change,
    Operation.RESUME_CHANGE: resume_change,
    Operation.MONITOR_KUBELET: monitor_kubelet,
    Operation.CHECK_KUBELET: check_kubelet,
}


def handle_request(operation: str, request: Mapping[str, object], sources: Mapping[str, str]) -> ModuleResult:
    """Run the handler of `operation`, and return its reply or its failure as an Ansible module's result.

    `sources` holds the source of this package by module name, for the transaction's unit.
    """
    _package_sources.update(sources)
    try:
        return {"reply": _HANDLERS[Operation(operation)](request)}
    except PermissionError as error:
        return {"failed": True, "msg": f"{error.filename} needs root: use `become`."}
    except (files.NodeError, OSError) as error:
        return {"failed": True, "msg": str(error)}
