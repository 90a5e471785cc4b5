"""The run's lock: its check before every change, and its release.

Ansible's workers outlive a killed playbook, and must then change nothing more.
"""

from contextlib import suppress

from .._cluster import lock
from .._cluster.api import ApiClient
from .._cluster.process import is_process_alive
from .._cluster.transport import ApiError
from .._model.primitives.problem import Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from . import run_state

API_RETRY_TIMEOUT = 120
"""Seconds for which a request is retried while the API server is unavailable."""


class LockLostError(ProblemError):
    """The run must not act any more, not even to clean up, because another run may have taken over."""


def check_playbook_alive(playbook_pid: int) -> None:
    """Raise LockLostError if the `ansible-playbook` process has exited."""
    if not is_process_alive(playbook_pid):
        message = f"The ansible-playbook process {playbook_pid} has exited."
        raise LockLostError(Problem(ProblemCode.PLAYBOOK_GONE, message))


def check_lock(api: ApiClient, run_info: run_state.RunInfo) -> None:
    """Raise LockLostError unless the run holds the Lease and its playbook is running, or ApiError if unknown."""
    try:
        lock.check_lock(api, run_info.holder)
    except ApiError:
        raise
    except ProblemError as error:
        raise LockLostError(*error.problems) from error
    finally:
        # Last, because the API request can take minutes.
        check_playbook_alive(run_info.playbook_pid)


def release_lock() -> None:
    """Release the Lease, if this run took it."""
    if access := run_state.LOCK.find():
        with suppress(ProblemError):  # The lease renewer tries again, and a Lease that is not renewed expires.
            lock.release_lock(ApiClient(access), run_state.RUN_INFO.get().holder)
