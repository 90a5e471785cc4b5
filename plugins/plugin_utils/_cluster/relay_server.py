"""A daemon that forwards API requests through a control-plane host, for controllers that have only SSH access.

Each batch of requests is one command on Ansible's own connection. Bastions and `become` therefore work as for any task,
nothing listens on the host, and the credentials never leave it.
"""

import base64
import json
import os
import shlex
import socket
import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import cast

from ...module_utils._relay import api_requests
from ...module_utils._relay.api_requests import ApiRequest, ApiResponse, BatchReply
from .._model.primitives.problem import Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from .process import is_process_alive, start_daemon

RequestQueue = SimpleQueue[tuple[ApiRequest, Future[ApiResponse]]]

SHUTDOWN_DELAY = 5.0
"""Seconds that the relay keeps serving after the playbook exits, so that the lease renewer can release the lock."""
BATCH_WINDOW = 0.005
"""Seconds to wait for a further request, so that concurrent requests share one command."""
MAX_BATCH_SIZE = 64


class _RemoteHost:
    """The control-plane host, on which `api_requests` runs as a script."""

    def __init__(self, run_command: Callable[[str, bytes], bytes], interpreter: str, kubeconfig: str) -> None:
        self._run_command, self._kubeconfig = run_command, kubeconfig
        self._command = f"{shlex.quote(interpreter)} -I -S -"
        self._source = Path(api_requests.__file__).read_text()

    def send_batch(self, requests: list[ApiRequest]) -> BatchReply:
        """Send `requests` from the host. A failure of the command is returned as the reply's `error`."""
        script = f"{self._source}\nmain({json.dumps([self._kubeconfig, requests])!r})\n"
        try:
            output = self._run_command(self._command, script.encode())
            _banner, marker, payload = output.rpartition(api_requests.OUTPUT_MARKER.encode())
            if not marker:
                return {"error": f"`{self._command}` printed no result"}
            return cast("BatchReply", json.loads(zlib.decompress(base64.b64decode(payload.split()[0]))))
        except Exception as error:  # Connection plugins raise any exception type, and the next command may succeed.
            return {"error": str(error).strip()}


def _handle_connection(connection: Connection, server_url: str, queue: RequestQueue) -> None:
    with connection, suppress(EOFError, OSError):
        connection.send_bytes(server_url.encode())
        while True:
            response: Future[ApiResponse] = Future()
            queue.put((json.loads(connection.recv_bytes()), response))
            connection.send_bytes(json.dumps(response.result()).encode())


def _accept_connections(listener: socket.socket, server_url: str, queue: RequestQueue) -> None:
    while True:
        connection = Connection(listener.accept()[0].detach())
        threading.Thread(target=_handle_connection, args=(connection, server_url, queue), daemon=True).start()


def _forward_requests(host: _RemoteHost, queue: RequestQueue, playbook_pid: int) -> None:
    """Send the queued requests one batch at a time, because connection plugins are not thread-safe."""
    last_alive_at = time.monotonic()
    while time.monotonic() - last_alive_at < SHUTDOWN_DELAY:
        batch = []
        with suppress(Empty):
            batch.append(queue.get(timeout=0.5))
            while len(batch) < MAX_BATCH_SIZE:
                batch.append(queue.get(timeout=BATCH_WINDOW))
        if batch:
            reply = host.send_batch([request for request, _response in batch])
            for index, (_request, response) in enumerate(batch):
                response.set_result({"error": reply["error"]} if "error" in reply else reply["responses"][index])
        if is_process_alive(playbook_pid):
            last_alive_at = time.monotonic()


def start_relay(
    run_command: Callable[[str, bytes], bytes],
    interpreter: str,
    remote_kubeconfig: str,
    socket_path: str | Path,
    playbook_pid: int,
) -> None:
    """Start a daemon that serves `ClusterAccess(relay=socket_path)` until shortly after `playbook_pid` exits.

    `run_command(command, stdin)` runs a shell command on the host, and returns its output or raises. The daemon calls
    it long after the task has ended. An empty `remote_kubeconfig` selects the distribution's default. `socket_path`
    must be in a private directory. Raises `relay-failed` if the host or the socket is unusable.
    """
    host = _RemoteHost(run_command, interpreter, remote_kubeconfig)
    handshake = host.send_batch([])
    if "error" in handshake:
        message = f"The API server can't be reached through this host: {handshake['error'].rstrip('.')}."
        remedy = "Name a control-plane host, and use `become` so that its kubeconfig can be read."
        raise ProblemError(Problem(ProblemCode.RELAY_FAILED, message, remedy))

    def run_relay() -> None:
        queue: RequestQueue = SimpleQueue()
        threading.Thread(target=_accept_connections, args=(listener, handshake["server"], queue), daemon=True).start()
        _forward_requests(host, queue, playbook_pid)
        os.unlink(socket_path)

    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(str(socket_path))
        except OSError as error:
            message = f"The relay can't listen on {socket_path}: {error}."
            remedy = "Use a temporary directory with a shorter path."
            raise ProblemError(Problem(ProblemCode.RELAY_FAILED, message, remedy)) from error
        os.chmod(socket_path, 0o600)
        listener.listen(MAX_BATCH_SIZE)
        start_daemon(run_relay, keep_descriptor=listener.fileno())
