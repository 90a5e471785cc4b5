"""A scripted HTTPS server on loopback, for faults that a real API server does not produce on demand."""

import base64
import json
import os
import ssl
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

from plugins.plugin_utils._cluster.api import ApiClient
from plugins.plugin_utils._cluster.transport import ClusterAccess


@pytest.fixture(autouse=True)
def _isolate_environment(monkeypatch, tmp_path):
    """Hide real credentials and proxies, and redirect temporary files to `tmp_path / "tmp"`."""
    for name in list(os.environ):
        if name.startswith(("K8S_AUTH_", "KUBE")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


@pytest.fixture(scope="session")
def pem_files(tmp_path_factory):
    """The paths of one self-signed certificate and its key, used for the CA, the server and the client."""
    directory = tmp_path_factory.mktemp("pem")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1,DNS:api.test -keyout key -out cert"
    )
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return SimpleNamespace(cert=directory / "cert", key=directory / "key")


class ScriptedHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def send_scripted_response(self):
        url, request_body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(
            method=self.command,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            body=json.loads(request_body or "null"),
            authorization=self.headers.get("Authorization"),
            has_client_certificate=bool(self.connection.getpeercert()),
            client_port=self.client_address[1],
        )
        self.server.requests.append(request)
        status, body = self.server.responses.pop(0) if self.server.responses else self.server.handle_api(request)
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = send_scripted_response

    def date_time_string(self, timestamp=None):
        return "Thu, 01 Jan 1970 01:00:00 GMT"

    def log_message(self, *args):
        pass


@pytest.fixture
def server(pem_files):
    """A server that records `requests`, returns its queued `responses` in order, and then calls `handle_api`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem_files.cert, pem_files.key)
    context.load_verify_locations(pem_files.cert)
    context.verify_mode = ssl.CERT_OPTIONAL
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"https://127.0.0.1:{server.server_port}"
        server.requests, server.responses = [], []
        server.handle_api = lambda request: (200, {"path": request.path})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def write_kubeconfig(server, pem_files, tmp_path):
    """A function that writes a kubeconfig for `server` and returns its path. The default user has an inline key."""

    def encode_file(path):
        return base64.b64encode(path.read_bytes()).decode()

    def write_file(name="default", user=None, serialize=yaml.safe_dump, cluster_fields=None):
        certificate = encode_file(pem_files.cert)
        user = user or {"client-certificate-data": certificate, "client-key-data": encode_file(pem_files.key)}
        cluster = {"server": server.url, "certificate-authority-data": certificate, **(cluster_fields or {})}
        config = {
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        (tmp_path / name).write_text(serialize(config))
        return str(tmp_path / name)

    return write_file


@pytest.fixture
def api(write_kubeconfig):
    return ApiClient(ClusterAccess(write_kubeconfig()))


@pytest.fixture
def playbook_process():
    """A process that represents ansible-playbook to a daemon."""
    with subprocess.Popen(["sleep", "60"]) as process:
        yield process
        process.kill()
