"""File changes as text for --diff."""

import re
from difflib import unified_diff

from ..kubelet.journal import FileEdit

_SECRETS = re.compile(r"staticPodURLHeader|manifest-url-header|token|password|secret|://[^/\s]*@", re.I)
_HEADERS = re.compile(r"""^( *|\t*)["']?staticPodURLHeader.*((?:\n\1[ \t].*|\n\r?$|\n *#.*)*)""", re.M)
"""The lines below this key hold credentials under any name."""


def render_diff(edit: FileEdit) -> str:
    """Return a unified diff of `edit`, with the lines that may hold credentials redacted.

    Only a kubelet config gets context lines, because an environment file may hold a proxy's password.
    """
    before, after = edit.before or "", edit.after or ""
    context_line_count = 2 if "KubeletConfiguration" in before and "staticPodURLHeader" not in before else 0
    old_path, new_path = (edit.path if text is not None else "/dev/null" for text in (edit.before, edit.after))
    lines = list(
        unified_diff(before.splitlines(), after.splitlines(), old_path, new_path, n=context_line_count, lineterm="")
    )
    header_lines = {line for match in _HEADERS.finditer(f"{before}\n{after}") for line in match[2].splitlines() if line}
    redacted = (
        f"{line[0]}(a line that may hold a credential)" if _SECRETS.search(line) or line[1:] in header_lines else line
        for line in lines[2:]
    )
    return "".join(f"{line}\n" for line in (*lines[:2], *redacted))
