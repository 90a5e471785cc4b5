"""No error, traceback or log record contains a credential."""

import json
import shlex
import traceback

import pytest
import yaml

from plugins.module_utils._relay.api_requests import send_requests
from plugins.plugin_utils._cluster.api import ApiClient
from plugins.plugin_utils._cluster.transport import ClusterAccess
from plugins.plugin_utils._model.primitives.problem import ProblemError

SECRET = "swordfish"
REQUEST = {"method": "GET", "target": "/x", "headers": {}, "body": None, "timeout": 5}
ILLEGAL_TOKENS = [f"{SECRET}\nx", f"\n{SECRET}", f"{SECRET}\rx", f"{SECRET}\0", f"{SECRET}\u2026"]


def build_exec_user(script):
    return {"exec": {"apiVersion": "v1", "command": "sh", "args": ["-c", script]}}


def build_response_user(api_version="v1", **status):
    return build_exec_user(
        shlex.join(["printf", "%s", json.dumps({"apiVersion": api_version, "kind": "", "status": status})])
    )


@pytest.fixture
def get_error(caplog, capfd):
    """A function that returns the error of a request, and asserts that no output has the secret."""

    def get_error(kubeconfig=""):
        with pytest.raises(ProblemError) as raised:
            ApiClient(ClusterAccess(kubeconfig)).get("/x")
        assert SECRET not in "".join([*traceback.format_exception(raised.value), caplog.text, *capfd.readouterr()])
        return str(raised.value)

    return get_error


@pytest.mark.parametrize("token", ILLEGAL_TOKENS)
@pytest.mark.parametrize("source", ["token", "tokenFile", "exec"])
def test_illegal_token_is_described(write_kubeconfig, get_error, tmp_path, source, token):
    (tmp_path / "token").write_text(token)
    users = {"token": {"token": token}, "tokenFile": {"tokenFile": "token"}, "exec": build_response_user(token=token)}
    assert "the token contains a line break" in get_error(write_kubeconfig(user=users[source]))


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        (build_exec_user(f"echo {SECRET}: token has expired >&2; exit 3"), "process returned 3; token has expired."),
        (build_exec_user(f"echo {SECRET}"), "failed to decode process output."),
        (build_response_user(SECRET), "plugin api version."),
        (build_response_user(token="a", expirationTimestamp=SECRET), "credential plugin failed"),
        ({"exec": {"apiVersion": "v1", "command": "sh", "env": [{"name": SECRET}]}}, "credential plugin failed"),
        ({"token": SECRET, "client-certificate-data": None}, "the key `client-certificate-data` is missing"),
        ({"username": None, "password": SECRET}, "the key `username` is missing"),
        ({"username": "admin", "password": f"{SECRET}\u2026"}, "UnicodeEncodeError"),
        ({"client-key": SECRET}, "file that it names does not exist"),
        ({"tokenFile": SECRET}, "No such file"),
        ({"client-certificate-data": f"{SECRET}AAA"}, "a certificate or key is invalid"),
    ],
)
def test_unusable_user_entry_is_described(write_kubeconfig, get_error, user, expected):
    assert expected in get_error(write_kubeconfig(user=user))


@pytest.mark.parametrize("value", [f"!!int {SECRET}", f"!{SECRET} x", f"*{SECRET}", f"[{SECRET}"])
def test_yaml_error_is_not_quoted(tmp_path, get_error, value):
    (tmp_path / "config").write_text(f"token: {value}\n")
    assert str(tmp_path / "config") in get_error(str(tmp_path / "config"))


@pytest.mark.parametrize("content", [f"users:\n- token: {SECRET}", json.dumps({"token": SECRET}), SECRET * 40])
def test_content_in_place_of_a_path_is_not_quoted(get_error, monkeypatch, content):
    monkeypatch.setenv("KUBECONFIG", content)
    assert "is not a path" in get_error()
    assert send_requests(content, []) == {"error": "the kubeconfig option is not a path"}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("API_KEY", f"{SECRET}\nx", "line break"),
        ("CERT_FILE", f"-----BEGIN\n{SECRET}", "No such file"),
        ("HOST", f"admin:{SECRET}@127.0.0.1:1", "https://127.0.0.1:1 can't be reached"),
        ("HOST", f"https://127.0.0.1:1/{SECRET}@127.0.0.1:1", "not a valid URL"),
        ("HOST", f"https://127.0.0.1:1?token={SECRET}", "not a valid URL"),
        ("PROXY", f"http://admin:{SECRET}@127.0.0.1:1", "can't be reached"),
        ("PROXY", f"http://admin:{SECRET}/x@127.0.0.1:1", "not a valid URL"),
        ("PROXY", f"http://admin:{SECRET}@127.0.0.1:99999", "invalid scheme or port"),
        ("PROXY", f"{SECRET}:x@127.0.0.1:1", "invalid scheme or port"),
    ],
)
def test_awx_variable_is_not_quoted(server, get_error, monkeypatch, name, value, expected):
    monkeypatch.setenv("K8S_AUTH_HOST", server.url)
    monkeypatch.setenv(f"K8S_AUTH_{name}", value)
    assert expected in get_error()


def test_password_is_removed_from_the_servers_url(server, write_kubeconfig):
    kubeconfig = write_kubeconfig(cluster_fields={"server": server.url.replace("//", f"//admin:{SECRET}@")})
    api, reply = ApiClient(ClusterAccess(kubeconfig)), send_requests(kubeconfig, [REQUEST])
    assert (api.server, api.get("/x")) == (server.url, {"path": "/x"})
    assert (reply["server"], reply["responses"][0]["status"]) == (server.url, 200)


def test_error_page_that_quotes_the_token_is_redacted(server, write_kubeconfig, get_error):
    server.handle_api = lambda request: (400, f"Bad header: {request.authorization}")
    kubeconfig = write_kubeconfig(user={"token": SECRET})
    assert "Bad header: Bearer (redacted)" in get_error(kubeconfig)
    assert send_requests(kubeconfig, [REQUEST])["responses"][0]["body"] == "Bad header: Bearer (redacted)"


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ({"token": f"{SECRET}\u2026"}, "not printable ASCII"),
        ({"client-certificate": SECRET}, "`client-certificate` file"),
    ],
)
def test_relay_describes_an_unusable_user_entry(write_kubeconfig, user, expected):
    kubeconfig = write_kubeconfig(user=user, serialize=lambda config: yaml.safe_dump(config, allow_unicode=True))
    error = send_requests(kubeconfig, [REQUEST])["error"]
    assert (expected in error, SECRET in error) == (True, False)
