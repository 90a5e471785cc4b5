"""The arguments of the `_node` module: the node's source code, and one request."""

import base64
import json
import zlib
from collections.abc import Mapping
from pathlib import Path

from ...module_utils._node import protocol

# Read at import time, so that Ansible's forked workers inherit it.
_SOURCES = {
    "headroom_node": "",
    **{f"headroom_node.{path.stem}": path.read_text() for path in Path(protocol.__file__).parent.glob("*.py")},
}


def build_module_arguments(operation: protocol.Operation, request: Mapping[str, object]) -> dict[str, str]:
    """Compress and encode `request` with the sources.

    The encoding also protects the text: Ansible inserts the arguments into the module's source, and then replaces
    certain words in it.
    """
    payload = zlib.compress(json.dumps([_SOURCES, request]).encode(), 1)
    return {"operation": operation.value, "payload": base64.b64encode(payload).decode()}
