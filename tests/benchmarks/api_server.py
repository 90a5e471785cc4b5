"""A real kube-apiserver and etcd on loopback. No controller runs, so nothing modifies the simulated objects."""

import base64
import itertools
import json
import secrets
import ssl
import subprocess
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.lab.harness.conda import TOOLS_ARTIFACT
from tests.lab.harness.controller import JsonObject
from tests.lab.harness.etcd import ETCD_ARTIFACT
from tests.lab.harness.layout import DEFAULT_MINOR
from tests.lab.harness.process import LabError, wait_until

ETCD_URL = "http://127.0.0.1:12379"
ETCD_PEER_URL = "http://127.0.0.1:12380"
SERVER_URL = "https://127.0.0.1:16443"
BATCH_SIZE = 100


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


class ApiServer:
    """A client of the API server and its etcd. It writes a kubeconfig to `directory`."""

    def __init__(self, directory: Path) -> None:
        self.token = secrets.token_hex()
        self.kubeconfig, self.certificate = directory / "kubeconfig", directory / "apiserver.crt"
        cluster = {"server": SERVER_URL, "certificate-authority": str(self.certificate)}
        config = {
            "current-context": "simulated",
            "clusters": [{"name": "simulated", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "simulated", "context": {"cluster": "simulated", "user": "admin"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))

    def send_request(self, method: str, path: str, body: JsonObject | None = None) -> bytes:
        """Send an API request and return the response body. Raise `LabError` if it fails."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(SERVER_URL + path, body and json.dumps(body).encode(), headers, method=method)
        try:
            with urllib.request.urlopen(
                request, context=ssl.create_default_context(cafile=self.certificate)
            ) as response:
                return response.read()
        except OSError as error:
            detail = error.read().decode() if isinstance(error, urllib.request.HTTPError) else error
            raise LabError(f"{method} {path}: {detail}") from error

    @staticmethod
    def _call_etcd(method: str, body: JsonObject) -> JsonObject:
        with urllib.request.urlopen(f"{ETCD_URL}/v3/kv/{method}", json.dumps(body).encode()) as response:
            return json.load(response)

    def pop_object(self, key: str) -> bytes:
        """Delete the object at `key` from etcd, and return its stored bytes."""
        response = self._call_etcd("deleterange", {"key": _encode_base64(f"/registry/{key}".encode()), "prev_kv": True})
        return base64.b64decode(response["prev_kvs"][0]["value"])

    def store_objects(self, objects: Iterable[tuple[str, bytes]]) -> None:
        """Write (key, bytes) pairs directly to etcd. Through the API, each pod would take two slow requests."""
        puts = (
            {"request_put": {"key": _encode_base64(f"/registry/{key}".encode()), "value": _encode_base64(value)}}
            for key, value in objects
        )
        for batch in itertools.batched(puts, BATCH_SIZE, strict=False):
            self._call_etcd("txn", {"success": batch})


@contextmanager
def _run_in_background(program: Path, directory: Path, *flags: str) -> Iterator[None]:
    with (directory / f"{program.name}.log").open("w") as log:
        process = subprocess.Popen([program, *flags], cwd=directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        process.wait()


@contextmanager
def run_api_server(scratch_directory: Path) -> Iterator[ApiServer]:
    """Run etcd and kube-apiserver until the context exits, with their data below `scratch_directory`."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(dir=scratch_directory)))
        server = ApiServer(directory)
        (directory / "tokens.csv").write_text(f"{server.token},admin,admin,system:masters\n")
        (directory / "accounts.key").write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
            )
        )
        etcd_flags = (
            f"--listen-client-urls={ETCD_URL}",
            f"--advertise-client-urls={ETCD_URL}",
            f"--listen-peer-urls={ETCD_PEER_URL}",
            *("--unsafe-no-fsync", f"--quota-backend-bytes={8 * 2**30}", "--snapshot-count=100"),
        )
        server_flags = (
            *(
                f"--etcd-servers={ETCD_URL}",
                "--bind-address=127.0.0.1",
                f"--secure-port={SERVER_URL.rpartition(':')[2]}",
            ),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--cert-dir=."),
            *("--token-auth-file=tokens.csv", "--service-cluster-ip-range=10.96.0.0/24"),
            *("--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"),
            "--service-account-issuer=https://simulated.invalid",
            # These plugins need Namespace objects, or controllers that are not running.
            "--disable-admission-plugins=NamespaceLifecycle,PodSecurity,ServiceAccount,TaintNodesByCondition",
        )
        stack.enter_context(_run_in_background(ETCD_ARTIFACT.require_directory() / "etcd", directory, *etcd_flags))
        server_binary = TOOLS_ARTIFACT.require_directory() / "kubernetes" / DEFAULT_MINOR / "kube-apiserver"
        stack.enter_context(_run_in_background(server_binary, directory, *server_flags))
        wait_until(lambda: server.send_request("GET", "/readyz"), 120, "the simulated cluster's API server")
        yield server
