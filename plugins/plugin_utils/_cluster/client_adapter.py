"""The only module that imports the `kubernetes` package, which loads the credentials and selects the proxy.

The client's models and `ApiClient` are not used: the models are slow, and `ApiClient` reads the private key from a file
for every connection, so the key would have to stay on disk.

Three undocumented parts of the client have no public equivalent. `test_client_adapter.py` tests each:

- `rest.should_bypass_proxies` matches `no_proxy`, including CIDR ranges, which the standard library ignores.
- A failed exec plugin is reported only as an error record on the root logger.
- The client caches the paths of its temporary key files in a global, and rewrites a file that has been deleted.
"""

import logging
import os
import ssl
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from ...module_utils._relay.api_requests import is_path, remove_user_info, validate_authorization
from .._model.primitives.problem import PREFIX, Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from .load_errors import describe_load_error, describe_plugin_failure
from .transport import ApiError, ClusterAccess

# Imported at module level, so that Ansible's forked workers inherit the import.
try:
    from kubernetes.client import Configuration
    from kubernetes.client.rest import should_bypass_proxies
    from kubernetes.config import load_incluster_config, load_kube_config
except ImportError as error:
    IMPORT_ERROR = str(error)
else:
    IMPORT_ERROR = ""

_load_lock = threading.Lock()
"""Without it, the client's global cache could give one thread a file that another thread is about to delete."""
os.register_at_fork(before=_load_lock.acquire, after_in_parent=_load_lock.release, after_in_child=_load_lock.release)


@dataclass(frozen=True)
class ConnectionSettings:
    """The address and credentials of an API server. They are all in memory, and refer to no file."""

    server: str
    """The URL, without a user name or password."""
    ssl_context: ssl.SSLContext
    tls_server_name: str | None
    proxy_url: str = field(repr=False)
    """Empty if no proxy applies to `server`."""
    authorization: str = field(repr=False)
    """The value of the Authorization header, or empty."""


def _build_kubeconfig_error(message: str) -> ProblemError:
    remedy = f"Set {PREFIX}kubeconfig (`kubeconfig` for a module) or KUBECONFIG to a file that works with kubectl."
    return ProblemError(Problem(ProblemCode.NO_KUBECONFIG, message, remedy, variable=f"{PREFIX}kubeconfig"))


@contextmanager
def _capture_error_logs() -> Iterator[list[str]]:
    """Collect the root logger's error messages, and keep them from its handlers, such as Ansible's log file."""
    messages: list[str] = []

    def capture_error(record: logging.LogRecord) -> bool:
        if is_error := record.levelno >= logging.ERROR:
            messages.append(record.getMessage())
        return not is_error

    # Without any handler, `logging.error` would install one that writes to stderr.
    logger, handler = logging.getLogger(), logging.NullHandler()
    logger.addHandler(handler)
    logger.addFilter(capture_error)
    try:
        yield messages
    finally:
        logger.removeFilter(capture_error)
        logger.removeHandler(handler)


def _create_ssl_context(configuration: Configuration) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif configuration.ssl_ca_cert:
        context.load_verify_locations(configuration.ssl_ca_cert)
    else:
        context.load_default_certs()
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    return context


def _get_authorization(configuration: Configuration) -> str:
    # The token was loaded just now. If it expires within five minutes, the hook would run the exec plugin again.
    configuration.refresh_api_key_hook = None
    schemes = configuration.auth_settings().values()
    return next((scheme["value"] for scheme in schemes if scheme["key"].lower() == "authorization"), None) or ""


def _build_settings(configuration: Configuration, authorization: str = "") -> ConnectionSettings:
    server = remove_user_info(configuration.host.strip(), "server's address")
    use_proxy = configuration.proxy and not should_bypass_proxies(server, configuration.no_proxy or "")
    return ConnectionSettings(
        server=server,
        ssl_context=_create_ssl_context(configuration),
        tls_server_name=configuration.tls_server_name or None,
        proxy_url=configuration.proxy if use_proxy else "",
        authorization=validate_authorization((authorization or _get_authorization(configuration)).strip()),
    )


def _load_from_environment() -> ConnectionSettings:
    """Load the K8S_AUTH_* variables of AWX's Kubernetes credential, which kubernetes.core also reads."""
    configuration, host = Configuration(), os.environ["K8S_AUTH_HOST"].rstrip("/")
    configuration.host = host if "://" in host else f"https://{host}"
    configuration.verify_ssl = os.environ.get("K8S_AUTH_VERIFY_SSL", "").lower() not in ("false", "no", "off", "0")
    for name in ("ssl_ca_cert", "cert_file", "key_file", "proxy"):
        if value := os.environ.get(f"K8S_AUTH_{name.upper()}"):
            setattr(configuration, name, value)
    token = os.environ.get("K8S_AUTH_API_KEY", "").strip()
    return _build_settings(configuration, token and f"Bearer {token}")


def _load_from_kubeconfig(files: list[Path], context: str) -> ConnectionSettings:
    # kubectl uses the first file's current-context. The client would use the last, which may be another cluster.
    contexts = ((yaml.safe_load(file.read_bytes()) or {}).get("current-context") for file in files)
    context = context or next(filter(None, contexts), "")
    configuration = Configuration()
    # The client writes inline keys to files. They are deleted as soon as the SSL context has read them.
    with _load_lock, tempfile.TemporaryDirectory(prefix="headroom-") as key_directory:
        with _capture_error_logs() as errors:
            load_kube_config(
                os.pathsep.join(map(str, files)), context or None, configuration, temp_file_path=key_directory
            )
        # The client only logs the failure, and would continue without credentials.
        if errors:
            message = f"The kubeconfig's credential plugin failed: {describe_plugin_failure(errors[0])}."
            remedy = "Log in again. The plugin's output may hold a credential: run `kubectl version` to see it."
            raise ApiError(401, message, remedy=remedy)
        return _build_settings(configuration)


def _load_from_service_account() -> ConnectionSettings:
    configuration = Configuration()
    load_incluster_config(configuration)
    return _build_settings(configuration)


def load_connection_settings(access: ClusterAccess) -> ConnectionSettings:
    """Load the settings from the K8S_AUTH_* variables, a kubeconfig or the pod's service account, in that order.

    A kubeconfig or context in `access` overrides the variables. Raises ProblemError if the client is not installed or
    the source is unusable.
    """
    if IMPORT_ERROR:
        message = f"The Python package `kubernetes` can't be imported on the controller ({IMPORT_ERROR})."
        remedy = "Run `pip install kubernetes` where Ansible is installed."
        raise ProblemError(Problem(ProblemCode.NO_CLIENT, message, remedy))
    env = os.environ
    explicit_kubeconfig = access.kubeconfig or env.get("K8S_AUTH_KUBECONFIG") or env.get("KUBECONFIG")
    source = explicit_kubeconfig or "~/.kube/config"
    try:
        if env.get("K8S_AUTH_HOST") and not (access.kubeconfig or access.context):
            source = "the K8S_AUTH_* variables"
            return _load_from_environment()
        if not is_path(source):
            raise _build_kubeconfig_error("The kubeconfig setting is not a path. It may hold the file's content.")
        paths = (Path(os.path.expanduser(path)) for path in source.split(os.pathsep))
        if files := [path for path in paths if path.is_file() and path.stat().st_size]:
            return _load_from_kubeconfig(files, access.context or env.get("K8S_AUTH_CONTEXT", ""))
        if env.get("KUBERNETES_SERVICE_HOST") and not (explicit_kubeconfig or access.context):
            source = "the pod's service account"
            return _load_from_service_account()
    except ProblemError:
        raise
    except yaml.YAMLError:
        # The parser's message quotes the file, which may contain a key.
        raise _build_kubeconfig_error(f"The kubeconfig {source} is not valid YAML.") from None
    except Exception as error:  # The client raises many exception types for a malformed file.
        message = f"Cluster access from {source} is unusable: {describe_load_error(error)}."
        raise _build_kubeconfig_error(message) from None
    raise _build_kubeconfig_error(f"There is no kubeconfig at {source}.")
