"""Daemon processes that outlive the task that starts them, and the liveness check by which they follow the playbook."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def is_process_alive(pid: int) -> bool:
    """Return whether `pid` exists and is not a zombie. A killed playbook is a zombie until its parent reaps it."""
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    with suppress(OSError):  # macOS has no /proc.
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] not in (b"Z", b"X")
    return True


def _close_inherited_files(keep_descriptor: int | None) -> None:
    """Release inherited files, so that a reader of the playbook's output gets EOF without waiting for this process.

    Descriptors are redirected to /dev/null instead of closed, because inherited objects still use their numbers.
    """
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in {0, 1, 2, *map(int, os.listdir("/dev/fd"))} - {null_descriptor, keep_descriptor}:
        os.dup2(null_descriptor, descriptor, inheritable=descriptor <= 2)


def start_daemon(target: Callable[[], None], *, keep_descriptor: int | None = None) -> None:
    """Run `target` in a double-forked process in a new session, which inherits no file except `keep_descriptor`."""
    if child_pid := os.fork():
        os.waitpid(child_pid, 0)
        return
    try:
        os.setsid()
        _close_inherited_files(keep_descriptor)
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
            signal.signal(signal_number, signal.SIG_DFL)
        if not os.fork():
            target()
    finally:
        os._exit(0)
