"""The generator of docs/problems.md, whose source is problems.yml in this directory."""

from pathlib import Path

import yaml

from plugins.plugin_utils._model.primitives.problem import PREFIX
from tests.packaging.artifacts import REPOSITORY

SOURCE_PATH = Path(__file__).with_suffix(".yml")
PAGE_PATH = REPOSITORY / "docs/problems.md"

INTRODUCTION = f"""\
# Problem codes

<!-- `make docs` writes this page from tests/packaging/problems.yml. -->

Every problem that a playbook reports has a stable code. Search this page for the code after `ERROR`, `WARNING` or
`NOTE` in the output, or for the `code` field of a [JSON report](reports.md). The message that comes with it names the
host, the value and the remedy for your case.

An error fails the run, and one that is found while planning stops the run before any node changes. Warnings and notes
do not affect the exit status. Variables appear here without their prefix `{PREFIX}`.
"""


def load_sections():
    """Return the sections of problems.yml by title. Each has a `summary`, and its `problems` by code."""
    return yaml.safe_load(SOURCE_PATH.read_text())


def _render_row(code, entry):
    severity = "; ".join(filter(None, (entry["severity"].capitalize(), entry.get("exception"))))
    return f"| `{code}` | {severity} | {entry['cause']} | {entry['remedy']} |"


def render_page():
    """Return the Markdown text of docs/problems.md."""
    lines = [INTRODUCTION]
    for title, section in load_sections().items():
        lines += [
            f"## {title}\n",
            f"{section['summary']}\n",
            "| Code | Severity | Cause | Remedy |",
            "|---|---|---|---|",
        ]
        lines += [*(_render_row(code, entry) for code, entry in section["problems"].items()), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page())
