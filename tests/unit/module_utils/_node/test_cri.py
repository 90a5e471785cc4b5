"""The CRI probe, against a Unix socket that replies with fixed HTTP/2 frames."""

import socket
import threading

import pytest

from plugins.module_utils._node import cri

SETTINGS = bytes.fromhex("000000 04 00 00000000")
SUCCESS = bytes.fromhex("000001 01 04 00000001 88  000005 00 00 00000001 0000000000")
TRAILERS_ONLY = bytes.fromhex("000001 01 05 00000001 88")
GOAWAY = bytes.fromhex("000008 07 00 00000000 0000000000000000")


@pytest.fixture
def listener(tmp_path, monkeypatch):
    """A socket at the relative path `cri.sock`. An absolute path could exceed the length limit of a socket address."""
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("cri.sock")
        server.listen()
        server.settimeout(5)
        yield server


@pytest.mark.parametrize(
    ("responses", "expected"),
    [
        pytest.param({"v1": SUCCESS}, True, id="v1"),
        pytest.param({"v1": TRAILERS_ONLY, "v1alpha2": SUCCESS}, True, id="only v1alpha2"),
        pytest.param({"v1": TRAILERS_ONLY, "v1alpha2": TRAILERS_ONLY}, False, id="gRPC error"),
        pytest.param({"v1": GOAWAY, "v1alpha2": GOAWAY}, False, id="shutdown"),
        pytest.param({"v1": SUCCESS[:4]}, False, id="truncated frame"),
    ],
)
def test_a_runtime_is_serving_only_if_it_returns_a_message(listener, responses, expected):
    requests = {}

    def serve_responses():
        for api_version, response in responses.items():
            with listener.accept()[0] as connection, connection.makefile("rb") as stream:
                connection.sendall(SETTINGS + response)
                connection.shutdown(socket.SHUT_WR)
                requests[api_version] = stream.read()

    server_thread = threading.Thread(target=serve_responses)
    server_thread.start()
    assert cri.is_serving("cri.sock") is expected
    server_thread.join()
    for api_version in responses:
        assert f"/runtime.{api_version}.RuntimeService/Version".encode() in requests[api_version]


def test_a_missing_or_unresponsive_socket_is_not_serving(listener, monkeypatch):
    monkeypatch.setattr(cri, "PROBE_TIMEOUT", 0.01)
    assert (cri.is_serving("missing.sock"), cri.is_serving("cri.sock")) == (False, False)
