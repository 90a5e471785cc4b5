"""Descriptions of a failure to load credentials.

The `kubernetes` client quotes whole kubeconfig entries in its errors, and a credential plugin may print anything. A
credential can't be recognised by its form, so only known phrases are copied from those texts.
"""

import re
import ssl

from ...module_utils._relay.api_requests import SettingError

_PLUGIN_PHRASES = re.compile(
    r"process returned -?\d{1,3}\b|failed to decode process output|malformed (?:request|response)|plugin api version"
    r"|missing (?:key '(?:command|apiVersion|kind|status)'|token or clientCertificateData field|clientKeyData field)"
    r"|(?:(?:session|token|credentials?|certificate) (?:is |has |have )?)?expired|not logged in"
    r"|no such file or directory|command not found|(?:permission|access) denied|unauthorized|invalid_grant"
    r"|unable to locate credentials|connection refused|no such host|timed out",
    re.I,
)
_MISSING_KEY = re.compile(r"Invalid kube-config file\. Expected key ([\w-]+) in ")
_MISSING_ENTRY = re.compile(
    r"Invalid kube-config file\. Expected object with name (\S+) in .*/(context|cluster)s list$"
)
_FILE_SETTINGS = "a certificate, key or token file that it names"


def describe_plugin_failure(log_message: str) -> str:
    """Return the known causes in `log_message`, which includes the standard error of a credential plugin."""
    return "; ".join(dict.fromkeys(_PLUGIN_PHRASES.findall(log_message))) or "the cause is not recognised"


def describe_load_error(error: Exception) -> str:
    """Return the cause of `error` without any value of a user entry. A file name may be a misplaced key."""
    text = str(error)
    if isinstance(error, SettingError):
        return text
    if isinstance(error, ssl.SSLError):
        return f"a certificate or key is invalid ({error.reason or 'not PEM'})"
    if isinstance(error, OSError):
        return f"it, or {_FILE_SETTINGS}, can't be read ({error.strerror})"
    if text.startswith("File does not exist"):
        return f"{_FILE_SETTINGS} does not exist"
    if match := _MISSING_KEY.match(text):
        return f"the key `{match[1]}` is missing"
    if match := _MISSING_ENTRY.match(text):
        return f"it has no {match[2]} named {match[1]}"
    return f"the client raised {type(error).__name__}, whose message may quote a credential"
