import base64
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plugins.plugin_utils._cluster.api import ApiClient
from plugins.plugin_utils._cluster.transport import ApiError, ClusterAccess


class TunnelHandler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.targets.append(self.path)
        self.server.authorization = self.headers.get("Proxy-Authorization")
        with socket.create_connection(self.server.upstream_address) as upstream:
            self.send_response(200)
            self.end_headers()
            peers = {self.connection: upstream, upstream: self.connection}
            while readable := select.select(list(peers), [], [], 5)[0]:
                if not (data := readable[0].recv(65536)):
                    return
                peers[readable[0]].sendall(data)

    def log_message(self, *args):
        pass


@pytest.fixture
def proxy(server):
    """An HTTP proxy on loopback that records the `targets` of CONNECT requests and tunnels them all to `server`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), TunnelHandler) as proxy:
        proxy.url = f"http://127.0.0.1:{proxy.server_port}"
        proxy.upstream_address, proxy.targets = server.server_address, []
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("proxy_source", ["kubeconfig", "environment"])
def test_a_proxy_tunnels_mutual_tls(server, proxy, write_kubeconfig, monkeypatch, proxy_source):
    if proxy_source == "environment":
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    kubeconfig = write_kubeconfig(cluster_fields={"proxy-url": proxy.url} if proxy_source == "kubeconfig" else {})
    assert ApiClient(ClusterAccess(kubeconfig)).get("/x") == {"path": "/x"}
    assert proxy.targets == [server.url.removeprefix("https://")]
    assert server.requests[0].has_client_certificate


def test_the_password_in_a_proxys_url_is_sent_to_the_proxy(proxy, write_kubeconfig):
    kubeconfig = write_kubeconfig(cluster_fields={"proxy-url": proxy.url.replace("//", "//admin:a%2Fb@")})
    assert ApiClient(ClusterAccess(kubeconfig)).get("/x") == {"path": "/x"}
    assert proxy.authorization == f"Basic {base64.b64encode(b'admin:a/b').decode()}"


def test_the_certificate_is_verified_against_tls_server_name(write_kubeconfig):
    def create_client(server_name):
        return ApiClient(ClusterAccess(write_kubeconfig(cluster_fields={"tls-server-name": server_name})))

    assert create_client("api.test").get("/x") == {"path": "/x"}
    with pytest.raises(ApiError, match=r"Hostname mismatch.*other\.test"):
        create_client("other.test").get("/x")
