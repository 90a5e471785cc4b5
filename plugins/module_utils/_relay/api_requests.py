# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Send requests to the API server with this host's credentials, which never leave it.

The relay sends this file to the host as a standalone program, so it imports only the standard library.
"""

from __future__ import annotations

import base64
import http.client
import json
import os
import re
import ssl
import sys
import tempfile
import threading
import zlib
from typing import TypedDict
from urllib.parse import urlsplit

KUBECONFIG_PATHS = (
    "/etc/kubernetes/admin.conf",
    "/etc/rancher/k3s/k3s.yaml",
    "/etc/rancher/rke2/rke2.yaml",
    "/var/lib/k0s/pki/admin.conf",
)
OUTPUT_MARKER = "headroom-responses:"
"""The prefix of this program's one line of output. A login shell may print other lines."""
_MIN_CREDENTIAL_LENGTH = 8


class ApiRequest(TypedDict):
    """An HTTP request. `target` is its path and query."""

    method: str
    target: str
    headers: dict[str, str]
    body: str | None
    timeout: float


class ApiResponse(TypedDict, total=False):
    """An HTTP response's `status`, `date` and `body`, or the `error` that prevented it."""

    status: int
    date: str
    body: str
    error: str


class BatchReply(TypedDict, total=False):
    """The `server` URL and one response for each request, or the `error` that prevented all of them."""

    server: str
    responses: list[ApiResponse]
    error: str


class SettingError(ValueError):
    """An unusable access setting. The message quotes no value that may be a credential."""


def is_path(text: str) -> bool:
    """Return whether `text` can be printed as a list of paths, as opposed to being a kubeconfig's content."""
    return text.isprintable() and not text.startswith("{") and all(len(path) < 256 for path in text.split(":"))


def remove_user_info(url: str, setting: str) -> str:
    """Return `url` without its user name and password. Raises SettingError if they can't be told from the rest."""
    match = re.fullmatch(r"(\w+://)?(?:[^/?#\s]*@)?((?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?(?:/[^@?#\s]*)?)", url)
    if not match:
        raise SettingError(f"the {setting} is not a valid URL; percent-encode any special character of a password")
    return (match[1] or "") + match[2]


def validate_authorization(header: str) -> str:
    """Return the Authorization `header`. Raises SettingError where an HTTP library would, with the value quoted."""
    if not re.fullmatch(r"[ -~]*", header):
        raise SettingError("the token contains a line break or another character that is not printable ASCII")
    return header


def redact_authorization(text: str, header: str) -> str:
    """Return `text` without the credential in the Authorization `header`, which a gateway's error page may quote."""
    credential = header.partition(" ")[2]
    # A very short credential also occurs in unrelated words.
    secret = credential if len(credential) >= _MIN_CREDENTIAL_LENGTH else header
    return text.replace(secret, "(redacted)") if secret else text


class Kubeconfig:
    """A kubeconfig with one cluster and one user, and each value on its key's line. Nodes may lack PyYAML."""

    def __init__(self, path: str) -> None:
        self.path = path or next(filter(os.path.exists, KUBECONFIG_PATHS), "")
        if not self.path:
            raise ValueError(f"no kubeconfig exists at any of {', '.join(KUBECONFIG_PATHS)}")
        if not is_path(self.path):
            raise SettingError("the kubeconfig option is not a path")
        with open(self.path, encoding="utf-8") as file:
            self._text = file.read()

    def get_value(self, key: str) -> str:
        """Return the value of `key`, or an empty string. Raises ValueError if it has several distinct values."""
        values = set(re.findall(rf"""(?:^|[{{,])[ \t-]*"?{key}"?:[ \t]*["']?([^\s"',}}]+)""", self._text, re.M))
        if len(values) > 1:
            raise ValueError(f"{self.path} has several values of `{key}`; it must hold one cluster and one user")
        return str(values.pop()) if values else ""

    def read_pem(self, key: str) -> bytes:
        """Return the content of the file that `key` names, or else the decoded value of `key`-data."""
        if name := self.get_value(key):
            try:
                with open(os.path.join(os.path.dirname(self.path), name), "rb") as file:
                    return file.read()
            except OSError as error:
                # The name may be a key that belongs under `key`-data.
                raise SettingError(f"the `{key}` file of {self.path} can't be read: {error.strerror}") from None
        return base64.b64decode(self.get_value(f"{key}-data"))


class ApiClient:
    """An HTTPS client for the server of a kubeconfig."""

    def __init__(self, config: Kubeconfig) -> None:
        self.url = config.get_value("server")
        token, certificate = config.get_value("token"), config.read_pem("client-certificate")
        if not self.url.startswith("https://") or not (token or certificate):
            raise ValueError(f"{config.path} has no https server with a client certificate or a token")
        self.url = remove_user_info(self.url, f"`server` of {config.path}")
        self._authorization = validate_authorization(token and f"Bearer {token}")
        self._headers = {"Authorization": self._authorization} if token else {}
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if config.get_value("insecure-skip-tls-verify") == "true":
            self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE
        elif authority := config.read_pem("certificate-authority"):
            self._tls.load_verify_locations(cadata=authority.decode())
        else:
            self._tls.load_default_certs()
        if certificate:
            # `ssl` reads a key only from a file; this one is anonymous, so it can't outlive the process.
            with tempfile.TemporaryFile(buffering=0) as file:
                file.write(certificate + b"\n" + config.read_pem("client-key"))
                self._tls.load_cert_chain(f"/proc/self/fd/{file.fileno()}")

    def send_request(self, request: ApiRequest) -> ApiResponse:
        """Send `request` on a new connection. A connection failure is returned as `error`."""
        url = urlsplit(self.url)
        connection = http.client.HTTPSConnection(url.netloc, timeout=request["timeout"], context=self._tls)
        try:
            target = url.path.rstrip("/") + request["target"]
            connection.request(request["method"], target, request["body"], {**request["headers"], **self._headers})
            response = connection.getresponse()
            body = response.read().decode(errors="replace")
            if response.status >= 300:
                body = redact_authorization(body, self._authorization)
            return {"status": response.status, "date": response.getheader("Date", ""), "body": body}
        except (OSError, http.client.HTTPException) as error:
            return {"error": redact_authorization(str(error), self._authorization) or type(error).__name__}
        finally:
            connection.close()


def send_requests(kubeconfig: str, requests: list[ApiRequest]) -> BatchReply:
    """Send `requests` concurrently. An empty `kubeconfig` selects the first of KUBECONFIG_PATHS that exists."""
    try:
        client = ApiClient(Kubeconfig(kubeconfig))
    except (OSError, ValueError) as error:
        return {"error": str(error)}
    responses: list[ApiResponse] = [{"error": "the request was not sent"}] * len(requests)

    def send_request(index: int) -> None:
        responses[index] = client.send_request(requests[index])

    # Importing concurrent.futures would add its load time to every batch.
    threads = [threading.Thread(target=send_request, args=(index,)) for index in range(len(requests))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return {"server": client.url, "responses": responses}


def main(arguments: str) -> None:
    """Call `send_requests` with the JSON list `arguments`, and print its reply compressed and in base64."""
    compressed_reply = zlib.compress(json.dumps(send_requests(*json.loads(arguments))).encode(), 1)
    sys.stdout.write(f"\n{OUTPUT_MARKER}{base64.b64encode(compressed_reply).decode()}\n")
