"""Prevent the hangs of `ansible-playbook` after Ctrl-C, by deferring Ansible's signal handlers in two functions."""

import os
import signal
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from multiprocessing.queues import SimpleQueue
from types import CodeType, FrameType

RETRY_DELAY = 0.01


@dataclass(frozen=True)
class _DeferredHandler:
    """A signal handler that calls `handler` only while the process `pid` is not executing `critical_code`."""

    handler: Callable[[int, FrameType | None], object]
    critical_code: CodeType
    pid: int

    def __call__(self, number: int, frame: FrameType | None) -> None:
        callers = (caller.f_code for caller, _line in traceback.walk_stack(frame))
        if os.getpid() == self.pid and self.critical_code in callers:
            threading.Timer(RETRY_DELAY, os.kill, (self.pid, number)).start()
        else:
            self.handler(number, frame)


def _defer_signals(critical_code: CodeType) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if callable(handler := signal.getsignal(number)) and not isinstance(handler, _DeferredHandler):
            signal.signal(number, _DeferredHandler(handler, critical_code, os.getpid()))


def defer_signals_during_queue_writes() -> None:
    """Make this worker handle a signal only between its writes to Ansible's result queue.

    The handler ends the worker at once. If that holds the queue's lock, the playbook's own last write never returns.
    """
    _defer_signals(SimpleQueue.put.__code__)


def defer_signals_during_forks() -> None:
    """Make this process, the playbook's, handle a signal only while it is not starting a worker.

    Python discards a KeyboardInterrupt that is raised in an at-fork callback. The run would continue, or its next fork
    would block on the lock that the callback did not release.
    """
    playbook_pid = os.getpid()

    def wrap_handlers() -> None:
        if os.getpid() == playbook_pid and threading.current_thread() is threading.main_thread():
            _defer_signals(BaseProcess.start.__code__)

    # Before each fork, because Ansible installs its handlers again for each play.
    os.register_at_fork(before=wrap_handlers)
