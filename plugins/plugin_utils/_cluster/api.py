"""A JSON client for the Kubernetes API, with retries and pagination."""

import json
import math
import os
import re
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode

from .direct_transport import MAX_CONNECTIONS, DirectTransport
from .relay_transport import RelayTransport
from .transport import ApiError, ClusterAccess, Request, Response, Transport

ObjectHook = Callable[[dict[str, Any]], object]

JSON_MEDIA_TYPE = "application/json"
FIRST_PAGE_SIZE, NEXT_PAGE_SIZE = 500, 2000
"""The server counts the remaining items for each page, so small pages make its cost quadratic in the list's length."""
UNAVAILABLE_STATUSES = (0, 500, 502, 503, 504)
THROTTLED_RETRY_TIMEOUT = 30.0
"""Minimum seconds for which a request that gets status 429 is retried."""
WARM_UP_PERIOD = 10.0
"""Seconds after an outage in which an API server may return 401 or 403 only because its caches are still empty."""
CREDENTIALS_MIN_AGE = 10.0
"""Seconds. Rejected credentials that were loaded more recently are invalid, not expired, and are not reloaded."""

_MANAGED_FIELDS = re.compile(rb',"managedFields":\[[^\]]*+\](?=\},"spec":)')
"""Matches the server's own serialization only. It cannot match inside a JSON string, where quotes are escaped."""


def map_concurrently[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Call `function` on each item in a thread pool, and return the results in the order of `items`.

    The first exception is raised after all calls have finished.
    """
    with ThreadPoolExecutor(MAX_CONNECTIONS) as executor:
        futures = [executor.submit(function, item) for item in items]
    return [future.result() for future in futures]


def _build_api_error(server: str, request: Request, response: Response) -> ApiError:
    try:
        body = json.loads(response.body)
        detail = str(body["message"])
    except ValueError, KeyError, TypeError:
        # Health endpoints return plain text, with a `[+]` line for each check that passes.
        lines = response.body.decode(errors="replace").splitlines()
        body, detail = {}, "; ".join(line for line in lines if line and not line.startswith("[+]"))[:300]
    path, detail = request.target.partition("?")[0], detail.rstrip(".")
    message = f"{request.method} {path} on {server} failed with status {response.status}: {detail}."
    return ApiError(response.status, message, body)


class ApiClient:
    """A Kubernetes API client that is thread-safe and reconnects after a fork.

    `retry_timeout` is the number of seconds for which a request is retried while the server is unavailable.
    `timeout` is the number of seconds to wait for one response. Failed requests raise `ApiError`.
    """

    def __init__(self, access: ClusterAccess, retry_timeout: float = 0, timeout: float = 30) -> None:
        self.access, self._retry_timeout, self._timeout = access, retry_timeout, timeout
        self._last_unavailable_at = -math.inf
        self._last_date_header: tuple[str, float] | None = None
        self._reconnect_lock = threading.Lock()
        self._open_transport()

    def _open_transport(self) -> None:
        access = self.access
        self._transport: Transport = RelayTransport(access.relay) if access.relay else DirectTransport(access)
        self._pid, self._connected_at = os.getpid(), time.monotonic()

    @property
    def server(self) -> str:
        """The API server's URL."""
        return self._transport.server

    def _send_authenticated(self, request: Request) -> Response:
        if self._pid != os.getpid():
            # A forked process must not use its parent's connections.
            self._reconnect_lock = threading.Lock()
            self._open_transport()
        transport = self._transport
        response = transport.send(request)
        if response.status == 401:
            # Tokens expire during a long run. A new transport reloads the credentials.
            with self._reconnect_lock:
                if time.monotonic() - self._connected_at > CREDENTIALS_MIN_AGE:
                    self._open_transport()
            if self._transport is not transport:
                response = self._transport.send(request)
        if response.date:
            self._last_date_header = response.date, time.monotonic()
        return response

    def _select_retry_timeout(self, status: int) -> float:
        """Return the retry timeout for a failure with `status`, and record the time if it indicates an outage."""
        if status in UNAVAILABLE_STATUSES:
            self._last_unavailable_at = time.monotonic()
            return self._retry_timeout
        if status in (401, 403) and time.monotonic() - self._last_unavailable_at < WARM_UP_PERIOD:
            return self._retry_timeout
        return max(self._retry_timeout, THROTTLED_RETRY_TIMEOUT) if status == 429 else 0

    def send_request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        accept: str = JSON_MEDIA_TYPE,
        content_type: str = JSON_MEDIA_TYPE,
        no_retry: Container[int] = (),
        **query: str | int,
    ) -> bytes:
        """Send a request and return the body of its 2xx response. Statuses in `no_retry` are raised immediately."""
        request = Request(
            method,
            f"{path}?{urlencode(query)}" if query else path,
            {"Accept": accept, "Content-Type": content_type, "User-Agent": "headroom.kubelet"},
            None if body is None else json.dumps(body),
            self._timeout,
        )
        started_at, delay = time.monotonic(), 0.1
        while True:
            try:
                response = self._send_authenticated(request)
            except ConnectionError as cause:
                error = ApiError(0, f"The API server {self.server} can't be reached: {str(cause).rstrip('.')}.")
            else:
                if 200 <= response.status < 300:
                    return response.body
                error = _build_api_error(self.server, request, response)
            if error.status in no_retry or time.monotonic() - started_at >= self._select_retry_timeout(error.status):
                raise error
            time.sleep(delay)
            delay = min(2 * delay, 2.0)

    def _request_json(
        self, method: str, path: str, body: object = None, object_hook: ObjectHook | None = None, /, **options: Any
    ) -> dict[str, Any]:
        content = self.send_request(method, path, body, **options)
        # managedFields take half of the time to parse a pod list, and only those of a Node are used.
        if path.endswith("/pods"):
            content = _MANAGED_FIELDS.sub(b"", content)
        with suppress(json.JSONDecodeError, UnicodeDecodeError):
            if isinstance(document := json.loads(content, object_hook=object_hook), dict):
                return document
        raise ApiError(0, f"{self.server} is not a Kubernetes API server: {path} is not a JSON object.")

    def get(self, path: str, **query: str | int) -> dict[str, Any]:
        """Send a GET request and return the parsed response."""
        return self._request_json("GET", path, **query)

    def post(self, path: str, body: object, *, no_retry: Container[int] = ()) -> dict[str, Any]:
        """Send a POST request and return the parsed response. Statuses in `no_retry` are raised immediately."""
        return self._request_json("POST", path, body, no_retry=no_retry)

    def patch(self, path: str, body: object, **query: str | int) -> dict[str, Any]:
        """Send `body` as a JSON patch if it is a list, or else as a merge patch, and return the patched object."""
        patch_type = "json" if isinstance(body, list) else "merge"
        return self._request_json("PATCH", path, body, content_type=f"application/{patch_type}-patch+json", **query)

    def list_pages(
        self, path: str, object_hook: ObjectHook | None = None, /, **query: str | int
    ) -> Iterator[dict[str, Any]]:
        """Yield each page of a list. `object_hook` is passed to `json.loads`."""
        query = {"limit": FIRST_PAGE_SIZE, **query}
        while True:
            try:
                page = self._request_json("GET", path, None, object_hook, **query)
            except ApiError as error:
                # The response to an expired continue token has a new token for the same offset in the current state.
                token = (error.body.get("metadata") or {}).get("continue")
                if error.status != 410 or not token:
                    raise
            else:
                yield page
                if not (token := page["metadata"].get("continue")):
                    return
            query.pop("resourceVersion", None)
            query |= {"continue": token, "limit": max(NEXT_PAGE_SIZE, int(query["limit"]))}

    def list_items(self, path: str, object_hook: ObjectHook | None = None, /, **query: str | int) -> Iterator[Any]:
        """Yield the items of all pages of a list. `object_hook` is passed to `json.loads`."""
        for page in self.list_pages(path, object_hook, **query):
            yield from page.get("items") or ()

    def get_server_time(self) -> float:
        """Return the server's time in epoch seconds. It comes from the Date header, so it lags by up to a second."""
        if self._last_date_header is None:
            self.get("/version")
        if self._last_date_header is None:
            raise ApiError(502, f"{self.server} sends no Date header, so its clock can't be read.")
        date, received_at = self._last_date_header
        return parsedate_to_datetime(date).timestamp() + time.monotonic() - received_at
