"""The transport that connects from the controller to the API server."""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from ...module_utils._relay.api_requests import SettingError, redact_authorization, remove_user_info
from .client_adapter import ConnectionSettings, load_connection_settings
from .transport import ApiError, ClusterAccess, Request, Response

# urllib3 is a dependency of the `kubernetes` package, whose absence `load_connection_settings` reports.
with suppress(ImportError):
    import urllib3

MAX_CONNECTIONS = 32
CONNECT_TIMEOUT = 5.0

_SOCKS_SCHEMES = ("socks4://", "socks4a://", "socks5://", "socks5h://")


def _create_proxy_manager(proxy_url: str, options: dict[str, Any]) -> urllib3.PoolManager:
    address = remove_user_info(proxy_url, "proxy's address")
    if address.lower().startswith(_SOCKS_SCHEMES):
        # This import needs PySocks, which is optional.
        from urllib3.contrib.socks import SOCKSProxyManager

        return SOCKSProxyManager(proxy_url, **options)
    user_info = urllib3.util.parse_url(proxy_url).auth
    headers = urllib3.make_headers(proxy_basic_auth=unquote(user_info, "latin-1")) if user_info else None
    return urllib3.ProxyManager(address, proxy_headers=headers, **options)


def _create_pool_manager(settings: ConnectionSettings) -> urllib3.PoolManager:
    options: dict[str, Any] = {
        "maxsize": MAX_CONNECTIONS,
        "ssl_context": settings.ssl_context,
        "cert_reqs": settings.ssl_context.verify_mode,
    }
    if settings.tls_server_name:
        options["server_hostname"] = settings.tls_server_name
    if not settings.proxy_url:
        return urllib3.PoolManager(**options)
    try:
        return _create_proxy_manager(settings.proxy_url, options)
    except (SettingError, ImportError, urllib3.exceptions.HTTPError) as error:
        # The messages of urllib3 quote the URL with its password.
        cause = "its URL has an invalid scheme or port" if isinstance(error, urllib3.exceptions.HTTPError) else error
        remedy = "Correct `proxy-url` in the kubeconfig, K8S_AUTH_PROXY or HTTPS_PROXY."
        raise ApiError(0, f"The proxy for {settings.server} is unusable: {cause}.", remedy=remedy) from None


class DirectTransport:
    """A pool of HTTPS connections to the API server. The credentials are loaded once, on construction."""

    def __init__(self, access: ClusterAccess) -> None:
        settings = load_connection_settings(access)
        self.server, self._authorization = settings.server, settings.authorization
        self._headers = {"Accept-Encoding": "gzip"}
        if settings.authorization:
            self._headers["Authorization"] = settings.authorization
        self._pool_manager = _create_pool_manager(settings)

    def send(self, request: Request) -> Response:
        """Send `request` once, without following redirects. Raises ConnectionError if there is no response."""
        try:
            response = self._pool_manager.request(
                request.method,
                self.server + request.target,
                headers={**request.headers, **self._headers},
                body=request.body,
                timeout=urllib3.Timeout(connect=CONNECT_TIMEOUT, read=request.timeout),
                retries=False,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(redact_authorization(str(error.__cause__ or error), self._authorization)) from None
        body = response.data
        if response.status >= 300:
            body = redact_authorization(body.decode(errors="replace"), self._authorization).encode()
        return Response(response.status, response.headers.get("Date", ""), body)
