"""A minimal client of the lab's API server. Unlike kubectl it starts no process, so a list takes milliseconds."""

import base64
import contextlib
import http.client
import json
import random
import socket
import ssl
import tempfile
from collections.abc import Iterator
from functools import cache
from urllib.parse import urlsplit

import yaml

from ..controller import JsonObject
from ..layout import KUBECONFIG
from ..process import LabError

SOURCE_PORTS = range(20000, 30000)
"""Below the kernel's ephemeral ports, so that a test can block every API client except this one."""
REQUEST_TIMEOUT = 10


@cache
def _load_access() -> tuple[tuple[str, int], ssl.SSLContext]:
    """Return the API server's address, and a TLS context with the administrator's certificate."""
    config = yaml.safe_load(KUBECONFIG.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    context = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(base64.b64decode(user["client-certificate-data"]) + base64.b64decode(user["client-key-data"]))
        context.load_cert_chain(file.name)
    server = urlsplit(cluster["server"])
    return (server.hostname, server.port), context


class ApiConnection:
    """One connection to the API server. Every failure raises `LabError`, and a retry needs a new connection."""

    def __init__(self) -> None:
        address, context = _load_access()
        with self._convert_errors():
            plain_socket = socket.create_connection(address, REQUEST_TIMEOUT, ("", random.choice(SOURCE_PORTS)))
            self._socket = context.wrap_socket(plain_socket, server_hostname=address[0])
        self._connection = http.client.HTTPConnection(*address)
        self._connection.sock = self._socket

    @staticmethod
    @contextlib.contextmanager
    def _convert_errors() -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise LabError(f"The API request failed: {error!r}") from error

    def _send_request(self, path: str) -> http.client.HTTPResponse:
        self._connection.request("GET", path)
        response = self._connection.getresponse()
        if response.status != 200:
            raise LabError(f"GET {path} returned the status {response.status}.")
        return response

    def list_objects(self, path: str) -> JsonObject:
        """Return the current list of the collection at `path`."""
        with self._convert_errors():
            return json.load(self._send_request(path))

    def watch_objects(self, path: str, resource_version: str) -> Iterator[JsonObject]:
        """Yield each watch event of the collection at `path` after `resource_version`, until the connection ends."""
        with self._convert_errors():
            response = self._send_request(f"{path}?watch=true&resourceVersion={resource_version}")
            self._socket.settimeout(None)
            yield from map(json.loads, response)

    def interrupt_watch(self) -> None:
        """End a `watch_objects` that another thread is reading."""
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()


def list_collections(*paths: str) -> list[list[JsonObject]]:
    """Return the current objects of each collection in `paths`."""
    with contextlib.closing(ApiConnection()) as connection:
        return [connection.list_objects(path)["items"] for path in paths]
