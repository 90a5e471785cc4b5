"""Credential loading, and each undocumented behaviour of the `kubernetes` package that it depends on."""

import json
import shlex

import pytest

from plugins.plugin_utils._cluster import client_adapter
from plugins.plugin_utils._cluster.api import ApiClient
from plugins.plugin_utils._cluster.client_adapter import load_connection_settings
from plugins.plugin_utils._cluster.transport import ApiError, ClusterAccess
from plugins.plugin_utils._model.primitives.problem import ProblemError

EXEC_API_VERSION = "client.authentication.k8s.io/v1"


def build_exec_user(script):
    return {"exec": {"apiVersion": EXEC_API_VERSION, "command": "sh", "args": ["-c", script]}}


def build_credential_script(**status):
    credential = {"apiVersion": EXEC_API_VERSION, "kind": "ExecCredential", "status": status}
    return shlex.join(["printf", "%s", json.dumps(credential)])


@pytest.mark.parametrize("key_source", ["inline", "exec plugin"])
def test_a_key_can_be_reloaded_and_leaves_no_file(server, write_kubeconfig, pem_files, tmp_path, key_source):
    """The second load fails if the client returns a cached path without rewriting the deleted file."""
    script = build_credential_script(
        clientCertificateData=pem_files.cert.read_text(), clientKeyData=pem_files.key.read_text()
    )
    kubeconfig = write_kubeconfig(user=build_exec_user(script) if key_source == "exec plugin" else None)
    for _ in range(2):
        api = ApiClient(ClusterAccess(kubeconfig))
        assert list((tmp_path / "tmp").iterdir()) == []
        api.get("/x")
    assert [request.has_client_certificate for request in server.requests] == [True, True]


def test_a_failed_exec_plugin_is_reported_with_its_stderr(write_kubeconfig):
    """Fails if the client no longer logs the failure as an error on the root logger."""
    with pytest.raises(ApiError, match=r"credential plugin failed.*session expired"):
        ApiClient(ClusterAccess(write_kubeconfig(user=build_exec_user("echo session expired >&2; exit 1"))))


@pytest.mark.parametrize(
    ("host", "no_proxy", "uses_proxy"),
    [
        ("127.0.0.1", "", True),
        ("127.0.0.1", "*", False),
        ("127.0.0.1", "other.test, 127.0.0.0/8", False),
        ("127.0.0.1", "127.1.0.0/16", True),
        ("api.localhost", ".localhost", False),
        ("api.localhost", "api.localhost:6443", False),
        ("api.localhost", "pi.localhost", True),
    ],
)
def test_no_proxy_matches_domains_ports_and_cidr_ranges(write_kubeconfig, monkeypatch, host, no_proxy, uses_proxy):
    """Fails if the client moves or changes `should_bypass_proxies`. No connection is opened."""
    proxy_url = "http://127.0.0.1:3128"
    monkeypatch.setenv("HTTPS_PROXY", proxy_url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    kubeconfig = write_kubeconfig(cluster_fields={"server": f"https://{host}:6443"})
    assert load_connection_settings(ClusterAccess(kubeconfig)).proxy_url == (proxy_url if uses_proxy else "")


def test_an_exec_plugin_runs_once_even_if_its_token_is_about_to_expire(server, write_kubeconfig, tmp_path):
    log_file = tmp_path / "invocations"
    script = build_credential_script(token="short-lived", expirationTimestamp="2000-01-01T00:00:00Z")
    user = build_exec_user(f"echo run >> {shlex.quote(str(log_file))}; {script}")
    ApiClient(ClusterAccess(write_kubeconfig(user=user))).get("/x")
    assert [request.authorization for request in server.requests] == ["Bearer short-lived"]
    assert log_file.read_text() == "run\n"


def test_the_first_kubeconfig_selects_the_context_as_in_kubectl(server, write_kubeconfig, monkeypatch, tmp_path):
    (tmp_path / "empty").touch()
    valid_files = [write_kubeconfig("a", {"token": "A"}), write_kubeconfig("b", {"token": "B"})]
    monkeypatch.setenv("KUBECONFIG", ":".join(map(str, [tmp_path / "absent", tmp_path / "empty", *valid_files])))
    ApiClient(ClusterAccess()).get("/x")
    ApiClient(ClusterAccess(context="b")).get("/x")
    assert [request.authorization for request in server.requests] == ["Bearer A", "Bearer B"]


def test_awx_variables_apply_unless_a_kubeconfig_is_passed(server, write_kubeconfig, pem_files, monkeypatch):
    monkeypatch.setenv("K8S_AUTH_HOST", server.url)
    monkeypatch.setenv("K8S_AUTH_API_KEY", "awx")
    with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        ApiClient(ClusterAccess()).get("/x")
    monkeypatch.setenv("K8S_AUTH_VERIFY_SSL", "False")
    with pytest.warns(match="Unverified"):
        ApiClient(ClusterAccess()).get("/x")
    monkeypatch.setenv("K8S_AUTH_VERIFY_SSL", "True")
    monkeypatch.setenv("K8S_AUTH_SSL_CA_CERT", str(pem_files.cert))
    ApiClient(ClusterAccess()).get("/x")
    ApiClient(ClusterAccess(write_kubeconfig())).get("/x")
    assert [request.authorization for request in server.requests] == ["Bearer awx", "Bearer awx", None]


def test_a_missing_kubeconfig_or_context_is_named(write_kubeconfig):
    with pytest.raises(ProblemError, match=r"no kubeconfig at ~/\.kube/config"):
        ApiClient(ClusterAccess())
    with pytest.raises(ProblemError, match="staging"):
        ApiClient(ClusterAccess(write_kubeconfig(), "staging"))


def test_a_yaml_error_does_not_quote_the_kubeconfig(tmp_path):
    (tmp_path / "truncated").write_text("token: 'hunter2")
    with pytest.raises(ProblemError, match="not valid YAML") as raised:
        ApiClient(ClusterAccess(str(tmp_path / "truncated")))
    assert "hunter2" not in str(raised.value)


def test_a_missing_client_is_reported_with_the_install_command(monkeypatch):
    monkeypatch.setattr(client_adapter, "IMPORT_ERROR", "No module named 'kubernetes'")
    with pytest.raises(ProblemError, match="pip install kubernetes"):
        ApiClient(ClusterAccess())
