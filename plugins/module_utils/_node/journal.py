"""The journal of the node's changes, and the lock that protects it and the files that it describes.

A record goes from `prepared` to `applied`, then to `proved` or `reverted`. Only the last record can be open.
"""

from __future__ import annotations

import fcntl
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, get_args

from . import files
from .protocol import JOURNAL_PATH, JournalRecord, RecordState

VERSION = 1
PATH = Path(JOURNAL_PATH)
RUN_DIR = Path("/run/headroom")
OPEN_STATES = ("prepared", "applied")
MAX_RECORDS = 20


class _Text(NamedTuple):
    """The schema of a string that matches `pattern`."""

    description: str
    pattern: str
    is_nullable: bool = False


def _build_choice_schema(*choices: str) -> _Text:
    return _Text(f"one of {', '.join(choices)}", "|".join(choices))


_STRING = _Text("a string", r"[ -~]*")
_PATH = _Text("a path", r"[^\0]+")
_CONTENT = _Text("base64 or null", r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", is_nullable=True)
_RECORD_SCHEMA = {
    "id": _Text("a change id", r"[!-~]+"),
    "kind": _build_choice_schema("rollout", "rollback", "edit"),
    "state": _build_choice_schema(*get_args(RecordState)),
    "entry": _STRING,
    # Only the controller reads the values of these two, and it validates them.
    "settings": {},
    "gap": {},
    "files": [{"path": _PATH, "before": _CONTENT, "after": _CONTENT}],
    "made": [_PATH],
    "unmade": [_PATH],
}
"""A dict lists the required keys of an object, and a list holds the schema of an array's items."""


@contextmanager
def hold_lock() -> Iterator[None]:
    """Hold the node's exclusive lock, blocking until it is free."""
    RUN_DIR.mkdir(0o700, exist_ok=True)
    with open(RUN_DIR / "lock", "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


@contextmanager
def hold_lock_if_present() -> Iterator[None]:
    """Hold the lock if RUN_DIR exists. A reader thus waits for an earlier run's transaction, and creates nothing."""
    if RUN_DIR.exists():
        with hold_lock():
            yield
    else:
        yield


def _validate_value(value: object, schema: object, field: str) -> None:
    """Raise ValueError unless `value` matches `schema`. The message names `field` and never quotes a file's content."""
    if isinstance(schema, _Text):
        if not (
            re.fullmatch(schema.pattern, value) if isinstance(value, str) else value is None and schema.is_nullable
        ):
            raise ValueError(f"`{field}` is not {schema.description}")
    elif isinstance(schema, list):
        if not isinstance(value, list):
            raise ValueError(f"`{field}` is not a list")
        for index, item in enumerate(value):
            _validate_value(item, schema[0], f"{field}[{index}]")
    elif isinstance(schema, dict):
        if not isinstance(value, dict):
            raise ValueError(f"`{field}` is not an object")
        for key, key_schema in schema.items():
            key_field = f"{field}.{key}".lstrip(".")
            if key not in value:
                raise ValueError(f"`{key_field}` is missing")
            _validate_value(value[key], key_schema, key_field)


def _parse_records(content: bytes) -> list[JournalRecord]:
    """Return the records in `content`. Raises ValueError if it is malformed, and NodeError for a newer version."""
    document = json.loads(content)
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    if type(version := document.get("version")) is not int or version < VERSION:
        raise ValueError(f"`version` is {'not a positive integer' if 'version' in document else 'missing'}")
    if version > VERSION:
        raise files.NodeError(f"{PATH} has format {version}, from a newer headroom.kubelet. Upgrade the collection.")
    _validate_value(document, {"changes": [_RECORD_SCHEMA]}, "")
    return list(document["changes"])


def load_records() -> list[JournalRecord]:
    """Return the records, oldest first. Raises NodeError if the journal is malformed or has another version."""
    if not PATH.exists():
        return []
    try:
        return _parse_records(PATH.read_bytes())
    except (ValueError, RecursionError) as error:
        remedy = "Repair it, or rename it: its changes can then not be rolled back."
        raise files.NodeError(f"{PATH} is damaged: {error}. {remedy}") from error


def save_records(records: list[JournalRecord]) -> None:
    """Write the last MAX_RECORDS of `records` atomically, omitting each reverted record that is not the last."""
    PATH.parent.mkdir(0o700, parents=True, exist_ok=True)
    # Repeated failures must not displace the changes that can still be rolled back.
    retained = [record for record in records[:-1] if record["state"] != "reverted"] + records[-1:]
    document = {"version": VERSION, "changes": retained[-MAX_RECORDS:]}
    files.replace_file(str(PATH), json.dumps(document, indent=1).encode(), 0o600)
