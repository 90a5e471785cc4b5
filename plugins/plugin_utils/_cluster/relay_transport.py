"""The transport that sends requests through the relay's Unix socket."""

import json
from dataclasses import asdict
from multiprocessing.connection import Client, Connection
from queue import Empty, SimpleQueue

from ...module_utils._relay.api_requests import ApiResponse
from .transport import ApiError, Request, Response

MAX_RELAY_LATENCY = 30.0
"""Seconds added to a request's timeout, for the preceding batch and for a new SSH connection."""


class RelayTransport:
    """A pool of connections to the relay.

    Connections stay open, so the lease renewer can release the lock after the socket's directory has been deleted.
    """

    def __init__(self, socket_path: str) -> None:
        self._socket_path = socket_path
        self._idle_connections: SimpleQueue[Connection] = SimpleQueue()
        try:
            self._idle_connections.put(self._open_connection())
        except (OSError, EOFError) as error:
            message = f"The relay to the API server is not running: {error}."
            raise ApiError(0, message, remedy="Run the playbook again.") from error

    def _open_connection(self) -> Connection:
        connection = Client(self._socket_path, "AF_UNIX")
        self.server = connection.recv_bytes().decode()
        return connection

    def _acquire_connection(self) -> Connection:
        try:
            return self._idle_connections.get_nowait()
        except Empty:
            return self._open_connection()

    def send(self, request: Request) -> Response:
        """Send `request` once. Raises ConnectionError if the relay or the API server does not respond."""
        try:
            connection = self._acquire_connection()
            connection.send_bytes(json.dumps(asdict(request)).encode())
            if not connection.poll(request.timeout + MAX_RELAY_LATENCY):
                raise TimeoutError("timed out")
            response: ApiResponse = json.loads(connection.recv_bytes())
        except (OSError, EOFError) as error:
            raise ConnectionError(f"the relay did not respond ({str(error) or 'it has stopped'})") from error
        self._idle_connections.put(connection)
        if "error" in response:
            raise ConnectionError(response["error"])
        return Response(response["status"], response["date"], response["body"].encode())
