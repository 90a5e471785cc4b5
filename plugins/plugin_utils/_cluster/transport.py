"""The types that the direct and the relay transport share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from .._model.primitives.problem import Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode

_CODE_AND_REMEDY_BY_STATUS = {
    0: (
        ProblemCode.API_UNREACHABLE,
        "Check the kubeconfig and its context, and that the controller can reach the API server.",
    ),
    401: (ProblemCode.API_UNAUTHORIZED, "Log in again, or renew the credentials."),
    403: (ProblemCode.API_FORBIDDEN, "Grant the roles in the collection's docs/examples/rbac.yml."),
    404: (ProblemCode.API_NOT_FOUND, ""),
}

ACCESS_ARGUMENTS = {"kubeconfig": {"type": "path"}, "context": {"type": "str"}}
"""The argument spec that all modules that use the API server share."""


@dataclass(frozen=True)
class ClusterAccess:
    """The settings that locate a cluster, without credentials. Empty fields are resolved as kubectl resolves them."""

    kubeconfig: str = ""
    context: str = ""
    relay: str = ""
    """The path of a relay's Unix socket. If it is set, all requests go through the relay."""


class ApiError(ProblemError):
    """A failed request. `status` is 0 if there was no response, and `body` is the server's Status object, if any."""

    def __init__(
        self, status: int, message: str, body: Mapping[str, Any] | None = None, *, remedy: str | None = None
    ) -> None:
        code, default_remedy = _CODE_AND_REMEDY_BY_STATUS.get(status, (ProblemCode.API_ERROR, ""))
        super().__init__(Problem(code, message, default_remedy if remedy is None else remedy))
        self.status, self.message, self.body = status, message, body or {}


@dataclass(frozen=True)
class Request:
    """An HTTP request to the API server."""

    method: str
    target: str
    """The path and the query string."""
    headers: Mapping[str, str]
    body: str | None
    timeout: float


@dataclass(frozen=True)
class Response:
    """An HTTP response from the API server."""

    status: int
    date: str
    """The Date header, or empty."""
    body: bytes


class Transport(Protocol):
    """An authenticated, thread-safe channel to the API server."""

    @property
    def server(self) -> str:
        """The API server's URL."""

    def send(self, request: Request) -> Response:
        """Send `request` once. Raises ConnectionError if there is no response."""
