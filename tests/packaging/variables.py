"""The generator of docs/variables.md, whose source is the role's argument specs."""

import json
import re

import yaml

from plugins.plugin_utils._model.inputs.options import RUN_VARIABLES, VARIABLES
from plugins.plugin_utils._model.inputs.request import REQUEST_VARIABLES
from plugins.plugin_utils._model.primitives.problem import PREFIX
from tests.packaging.artifacts import REPOSITORY

ROLE_DIRECTORY = REPOSITORY / "roles/kubelet_reservation"
PAGE_PATH = REPOSITORY / "docs/variables.md"

INTRODUCTION = f"""\
# Variables

<!-- `make docs` writes this page from roles/kubelet_reservation/meta/argument_specs.yml. -->

Set these variables in your inventory or with `-e`. Each name takes the prefix `{PREFIX}`, so `strategy` and
`drain_timeout` are written as:

```yaml
{PREFIX}strategy: auto
{PREFIX}drain_timeout: 15m
```

An unknown name with that prefix is refused. A duration is a number of seconds, or has units, as in `10m` or `1m30s`.
"""
SECTIONS = (
    (
        "What to reserve",
        "These can differ between hosts. A value that you don't set stays as it is on the node. "
        "See [Choosing a size](sizing.md).",
        REQUEST_VARIABLES,
    ),
    (
        "How to change each host",
        "These can differ between hosts. See [Rolling out](rolling-out.md) and [Draining](draining.md).",
        [name for name in VARIABLES if name not in (*REQUEST_VARIABLES, *RUN_VARIABLES, "hosts")],
    ),
    ("How to run", "These apply to the whole run, and must be the same on all hosts.", (*RUN_VARIABLES, "hosts")),
)


def load_entry_points():
    """Return the role's argument specs by entry point."""
    return yaml.safe_load((ROLE_DIRECTORY / "meta/argument_specs.yml").read_text())["argument_specs"]


def _convert_markup(text):
    """Convert Ansible's C(code), V(value) and O(option) markup to Markdown code spans."""
    return re.sub(r"\b[CVO]\(([^)]*)\)", lambda match: f"`{match[1].removeprefix(PREFIX)}`", text)


def _render_row(variable, option):
    default = f"`{json.dumps(option['default'])}`".replace('"', "") if "default" in option else ""
    return f"| `{variable.removeprefix(PREFIX)}` | {default} | {_convert_markup(option['description'])} |"


def render_page():
    """Return the Markdown text of docs/variables.md."""
    specs = load_entry_points()
    lines = [INTRODUCTION]
    for title, summary, names in SECTIONS:
        options = specs["main"]["options"].items()
        rows = [_render_row(variable, option) for variable, option in options if variable.removeprefix(PREFIX) in names]
        lines += [f"## {title}\n", f"{summary}\n", "| Variable | Default | Meaning |", "|---|---|---|", *rows, ""]
    provision = specs["provision"]
    provision_names = [variable.removeprefix(PREFIX) for variable in provision["options"]]
    other_names = ", ".join(f"`{name}`" for name in provision_names if name not in REQUEST_VARIABLES)
    lines += [
        "## The role's `provision` entry point\n",
        *map(_convert_markup, provision["description"]),
        f'It takes the variables under "What to reserve", and {other_names}.\n',
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page())
