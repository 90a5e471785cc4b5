#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

DOCUMENTATION = r"""
module: _node
short_description: Run one of the collection's private operations on a node
description:
  - Reads a node and changes its kubelet on behalf of the collection's actions. It may change in any release.
author: The headroom.kubelet maintainers
options:
  operation:
    description: The name of the operation.
    type: str
    required: true
  payload:
    description: The node's source code and the operation's request, as compressed JSON in base64.
    type: str
    required: true
"""

EXAMPLES = ""

# A JSONARGS module, whose arguments contain its code. Ansible's module library takes longer to load than most
# operations take to run, and its newer releases do not support Python 3.8.
import sys

# For a program read from a pipe, sys.path starts with the working directory, which is unsafe as root.
while "" in sys.path:
    sys.path.remove("")

import base64
import importlib
import json
import zlib
from importlib.machinery import ModuleSpec
from types import ModuleType

ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""


class MemoryImporter:
    """An import finder and loader for in-memory sources, so that a read-only operation writes no file."""

    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = sources

    def find_spec(self, name: str, *_search_context: object) -> "ModuleSpec | None":
        """Return the spec of the module `name`, or None if it is not in `sources`."""
        return ModuleSpec(name, self, is_package="." not in name) if name in self.sources else None  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        """Select the default module creation."""

    def exec_module(self, module: ModuleType) -> None:
        """Execute the source of `module` in its namespace."""
        exec(compile(self.sources[module.__name__], module.__name__, "exec"), vars(module))


def main() -> None:
    """Run the requested operation, and print the module's result."""
    if sys.version_info < (3, 8):  # noqa: UP036
        message = f"{sys.executable} is older than Python 3.8. Set ansible_python_interpreter to a newer one."
        print(json.dumps({"failed": True, "msg": message}))
        return
    module_arguments = json.loads(ARGUMENTS)
    sources, request = json.loads(zlib.decompress(base64.b64decode(module_arguments["payload"])))
    sys.meta_path.insert(0, MemoryImporter(sources))
    operations = importlib.import_module("headroom_node.operations")
    print(json.dumps(operations.handle_request(module_arguments["operation"], request, sources)))


if __name__ == "__main__":
    main()
