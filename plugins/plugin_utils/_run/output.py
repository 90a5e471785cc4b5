"""Text for the operator, beside the output of Ansible's stdout callback."""

from ansible import constants
from ansible.utils.display import Display

from .._report.text import escape_unprintable

_TEXT_CALLBACKS = ("default", "minimal", "oneline", "awx_display")


def print_text(text: str) -> None:
    """Print to stdout under a callback that is known to print text, and to stderr under any other, such as `json`."""
    callback = constants.config.get_config_value("DEFAULT_STDOUT_CALLBACK").removeprefix("ansible.builtin.")
    Display().display(text, stderr=callback not in _TEXT_CALLBACKS)


def log_progress(message: str) -> None:
    """Print one progress line. `message` may hold text from the cluster."""
    print_text(f"  {escape_unprintable(message)}")
