"""File trees of a node's /proc and /sys, recorded by record.py or built by a test."""

import json
from pathlib import Path

TREE_DIRECTORY = Path(__file__).parent


def load_recorded_tree(name):
    """Return the recorded tree `name`: text by path, with None for a directory."""
    return json.loads((TREE_DIRECTORY / f"{name}.json").read_text())


def unpack_tree(tree, root):
    """Write `tree` below the directory `root`, and return `root`."""
    for name, text in tree.items():
        path = root / name
        (path if text is None else path.parent).mkdir(parents=True, exist_ok=True)
        if text is not None:
            path.write_text(text)
    return root


def find_pid(tree, program):
    """Return the PID of the first process named `program` in `tree`."""
    stats = (text for path, text in tree.items() if path.startswith("proc/") and path.endswith("/stat"))
    return next(int(text.split()[0]) for text in stats if f" ({program}) " in text)
