import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from plugins.plugin_utils._cluster import relay_server
from plugins.plugin_utils._cluster.api import ApiClient, map_concurrently
from plugins.plugin_utils._cluster.transport import ApiError, ClusterAccess
from plugins.plugin_utils._model.primitives.problem import ProblemError


@pytest.fixture
def start_relay(playbook_process, tmp_path, monkeypatch):
    """A function that starts a relay through a local shell and returns its client.

    The shell prints a banner, and fails while the file `down` exists.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(relay_server, "SHUTDOWN_DELAY", 1.0)

    def run_command(command, stdin):
        if Path("down").exists():
            raise RuntimeError("ssh: connection lost")
        return subprocess.run(f"echo Welcome; {command}; echo Bye", shell=True, input=stdin, capture_output=True).stdout

    def start_relay(kubeconfig):
        relay_server.start_relay(run_command, sys.executable, kubeconfig, "socket", playbook_process.pid)
        return ApiClient(ClusterAccess(relay="socket"))

    return start_relay


@pytest.mark.parametrize("serialize", [yaml.safe_dump, json.dumps])
def test_each_request_gets_its_own_response(server, write_kubeconfig, start_relay, serialize):
    api = start_relay(write_kubeconfig(serialize=serialize))
    paths = [f"/{index}" for index in range(5)]
    assert map_concurrently(lambda path: api.get(path)["path"], paths) == paths
    server.responses += [(409, {"message": "größer 'x' \\"})]
    with pytest.raises(ApiError, match="409: größer 'x'"):
        api.post("/x", {"text": "\"'\n\\ü"})
    assert server.requests[-1].body == {"text": "\"'\n\\ü"}
    assert all(request.has_client_certificate for request in server.requests)
    assert api.server == server.url


def test_the_relay_survives_a_disconnect_and_exits_after_the_playbook(write_kubeconfig, start_relay, playbook_process):
    api = start_relay(write_kubeconfig())
    Path("down").touch()
    with pytest.raises(ApiError, match="connection lost"):
        api.get("/x")
    Path("down").unlink()
    assert api.get("/x") == {"path": "/x"}
    playbook_process.kill()
    deadline = time.monotonic() + 30
    while Path("socket").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    with pytest.raises(ApiError, match="relay"):
        ApiClient(api.access)


def test_a_missing_or_ambiguous_kubeconfig_is_rejected(write_kubeconfig, start_relay, tmp_path):
    with pytest.raises(ProblemError, match="No such file"):
        start_relay(str(tmp_path / "absent"))
    path = write_kubeconfig(serialize=lambda config: yaml.safe_dump(config) + "- server: https://127.0.0.1:1\n")
    with pytest.raises(ProblemError, match="several values of `server`"):
        start_relay(path)
