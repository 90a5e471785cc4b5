"""The cluster-wide lock that allows one run at a time: a Lease, and the process that renews it.

Timestamps in the Lease come from the API server and waits use a monotonic clock, so clock skew between controllers has
no effect.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from .._model.primitives.problem import Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from .api import ApiClient
from .process import is_process_alive, start_daemon
from .transport import ApiError, ClusterAccess

LEASE_NAMESPACE, LEASE_NAME = "kube-system", "headroom-kubelet"
LEASES_PATH = f"/apis/coordination.k8s.io/v1/namespaces/{LEASE_NAMESPACE}/leases"
LEASE_PATH = f"{LEASES_PATH}/{LEASE_NAME}"

LEASE_DURATION = 45
"""Seconds. The Lease survives a 30 s API server outage, and an abandoned one expires within a minute."""
RENEW_INTERVAL = 2.0
MIN_WATCH_DURATION = 3 * RENEW_INTERVAL
"""Seconds for which even an expired Lease is watched, because its renewer may be recovering from an outage."""
POLL_INTERVAL = 0.2
RENEW_REQUEST_TIMEOUT = 5.0


def _format_micro_time(api: ApiClient) -> str:
    """Return the server's time in the MicroTime format of a Lease."""
    return datetime.fromtimestamp(api.get_server_time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _get_seconds_since_renewal(api: ApiClient, spec: dict[str, Any]) -> float:
    renew_time = spec.get("renewTime")
    return max(0.0, api.get_server_time() - datetime.fromisoformat(renew_time).timestamp()) if renew_time else 0.0


def _read_lease(api: ApiClient) -> tuple[dict[str, Any], str]:
    """Return the Lease's spec and resourceVersion. Both are empty if the Lease does not exist."""
    try:
        lease = api.get(LEASE_PATH)
    except ApiError as error:
        if error.status != 404:
            raise
        return {}, ""
    return lease.get("spec") or {}, lease["metadata"]["resourceVersion"]


def _try_acquire_lease(api: ApiClient, holder: str, resource_version: str) -> bool:
    """Write `holder` to the Lease. Return False if the Lease has changed since `resource_version`."""
    now = _format_micro_time(api)
    spec = {"holderIdentity": holder, "leaseDurationSeconds": LEASE_DURATION, "acquireTime": now, "renewTime": now}
    try:
        if resource_version:
            api.patch(LEASE_PATH, {"metadata": {"resourceVersion": resource_version}, "spec": spec})
        else:
            api.post(LEASES_PATH, {"metadata": {"name": LEASE_NAME}, "spec": spec})
    except ApiError as error:
        if error.status != 409:
            raise
        return False
    return True


def _patch_lease_if_held(api: ApiClient, holder: str, operation: dict[str, str]) -> bool:
    """Atomically apply a JSON patch `operation` if `holder` holds the Lease, and return whether it does."""
    try:
        api.patch(LEASE_PATH, [{"op": "test", "path": "/spec/holderIdentity", "value": holder}, operation])
    except ApiError as error:
        if error.status not in (404, 422):
            raise
        return False
    return True


def _renew_lease(api: ApiClient, holder: str) -> bool:
    return _patch_lease_if_held(api, holder, {"op": "add", "path": "/spec/renewTime", "value": _format_micro_time(api)})


def acquire_lock(api: ApiClient, holder: str, log_progress: Callable[[str], None]) -> None:
    """Acquire the Lease for `holder`, which must be unique to the run.

    If another holder has it, wait until it expires. Raises `locked` as soon as that holder renews it.
    """
    initial_spec: dict[str, Any] | None = None
    watch_started_at = time.monotonic()
    watch_duration, has_logged = 0.0, False
    while True:
        spec, resource_version = _read_lease(api)
        current_holder = spec.get("holderIdentity")
        if current_holder and current_holder != holder:
            if initial_spec is None:
                initial_spec, watch_started_at = spec, time.monotonic()
                watch_duration = max(MIN_WATCH_DURATION, LEASE_DURATION - _get_seconds_since_renewal(api, spec))
            if spec != initial_spec:
                since = f" since {spec['acquireTime'][:19]}Z" if spec.get("acquireTime") else ""
                message = f"Another run holds the Lease {LEASE_NAMESPACE}/{LEASE_NAME}{since}: {current_holder}."
                remedy = "Wait for it to end, or stop it, and run again."
                raise ProblemError(Problem(ProblemCode.LOCKED, message, remedy))
            elapsed = time.monotonic() - watch_started_at
            if elapsed < watch_duration:
                if elapsed > MIN_WATCH_DURATION and not has_logged:
                    remaining = watch_duration - elapsed
                    log_progress(f"{current_holder} has stopped renewing its lock, which expires in {remaining:.0f} s")
                    has_logged = True
                time.sleep(POLL_INTERVAL)
                continue
        if _try_acquire_lease(api, holder, resource_version):
            return


def check_lock(api: ApiClient, holder: str) -> None:
    """Raise `lock-lost` unless `holder` still holds the Lease."""
    spec, _resource_version = _read_lease(api)
    current_holder = spec.get("holderIdentity")
    # If the renewer is late, renew here. Otherwise another run could acquire the Lease just after this check.
    if current_holder == holder and (
        _get_seconds_since_renewal(api, spec) <= LEASE_DURATION / 2 or _renew_lease(api, holder)
    ):
        return
    new_holder = f" to {current_holder}" if current_holder and current_holder != holder else ""
    message = f"This run has lost the Lease {LEASE_NAMESPACE}/{LEASE_NAME}{new_holder}, so it makes no further change."
    raise ProblemError(Problem(ProblemCode.LOCK_LOST, message, "Run again once no other run is active."))


def release_lock(api: ApiClient, holder: str) -> None:
    """Release the Lease if `holder` holds it."""
    _patch_lease_if_held(api, holder, {"op": "remove", "path": "/spec/holderIdentity"})


def run_lease_renewer(access: ClusterAccess, holder: str, playbook_pid: int) -> None:
    """Renew the Lease until `playbook_pid` exits, then release it.

    API errors during renewal are ignored. Returns early if `holder` loses the Lease.
    """
    api, next_renewal_at = ApiClient(access, timeout=RENEW_REQUEST_TIMEOUT), 0.0
    while is_process_alive(playbook_pid):
        if time.monotonic() >= next_renewal_at:
            next_renewal_at = time.monotonic() + RENEW_INTERVAL
            with suppress(ProblemError):
                if not _renew_lease(api, holder):
                    return
        time.sleep(POLL_INTERVAL)
    # If the server is unavailable now, the Lease expires instead.
    release_lock(api, holder)


def start_lease_renewer(access: ClusterAccess, holder: str, playbook_pid: int) -> None:
    """Start `run_lease_renewer` in a daemon process."""
    start_daemon(lambda: run_lease_renewer(access, holder, playbook_pid))
