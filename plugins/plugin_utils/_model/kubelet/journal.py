"""A node's journal of the changes that the collection made. docs/architecture.md describes the stored format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ....module_utils._node import protocol
from ..config.merge import Config
from ..config.validation import sanitize_config
from ..primitives.problem import Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import Resources, format_resources, parse_resources
from ..primitives.version import NEWEST_VERSION
from .state import Kubelet, decode_file, encode_file

CHANGE_ID_TIME_FORMAT = "%Y%m%d-%H%M%S"


def _is_valid_setting(key: str, value: object) -> bool:
    sanitized, problems = sanitize_config({key: value}, NEWEST_VERSION)
    return not problems and sanitized.get(key) == value


def _find_invalid_fields(raw: protocol.JournalRecord) -> Iterator[str]:
    """Yield each field of `raw` whose value is unusable. The node has validated only the record's structure."""
    for key, value in raw["settings"].items():
        if isinstance(value, Mapping) and _is_valid_setting(key, {}):
            yield from (f"settings.{key}.{name}" for name in value if not _is_valid_setting(key, {name: value[name]}))
        elif not _is_valid_setting(key, value):
            yield f"settings.{key}"
    for name, amount in raw["gap"].items():
        if not _is_valid_setting("systemReserved", {name: amount}):
            yield f"gap.{name}"
    for index, file in enumerate(raw["files"]):
        for version, content in (("before", file["before"]), ("after", file["after"])):
            try:
                decode_file(file["path"], content)
            except ProblemError:
                yield f"files[{index}].{version}"


@dataclass(frozen=True)
class FileEdit:
    """The contents of a file before and after a change. None means that the file does not exist."""

    path: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class JournalRecord:
    """One change on one node."""

    id: str
    """The change id, shared by every node of a rollout. It starts with a timestamp, so ids sort chronologically."""
    kind: str = "rollout"
    """`rollout`; `rollback`, with the id of the change that it undoes; or `edit`, which cannot be rolled back."""
    state: protocol.RecordState = "prepared"
    entry: str = ""
    """The hash of this node's plan, which is an input of the plan's digest."""
    settings: Config = field(default_factory=dict)
    gap: Resources = field(default_factory=dict)
    """The part of `systemReserved` that covers the difference between capacity and inherited limits."""
    edits: tuple[FileEdit, ...] = ()
    created_directories: tuple[str, ...] = ()
    """The directories that the change created."""
    obsolete_directories: tuple[str, ...] = ()
    """The directories to remove once the change is verified."""

    @classmethod
    def from_edits(cls, edits: tuple[FileEdit, ...], now: datetime) -> JournalRecord:
        """Build a record of kind `edit`, for files that change outside a rollout."""
        return cls(f"{now:{CHANGE_ID_TIME_FORMAT}}", "edit", edits=edits)

    @classmethod
    def from_node(cls, raw: protocol.JournalRecord) -> JournalRecord:
        """Build a record from its stored form. Raises ProblemError if a value is invalid."""
        if invalid_field := next(_find_invalid_fields(raw), None):
            message = (
                f"{protocol.JOURNAL_PATH} is damaged: `{invalid_field}` of change {raw['id']} has an invalid value."
            )
            raise ProblemError(
                Problem(ProblemCode.UNREADABLE_HOST, message, "Repair it, or exclude this host with --limit.")
            )
        edits = (
            FileEdit(file["path"], decode_file(file["path"], file["before"]), decode_file(file["path"], file["after"]))
            for file in raw["files"]
        )
        return cls(
            id=raw["id"],
            kind=raw["kind"],
            state=raw["state"],
            entry=raw["entry"],
            settings=raw["settings"],
            gap=parse_resources(raw["gap"]),
            edits=tuple(edits),
            created_directories=tuple(raw["made"]),
        )

    def to_node(self) -> protocol.ChangeRecord:
        """Return the stored form, without `state` and `made`, which the node sets."""
        return {
            "id": self.id,
            "kind": self.kind,
            "entry": self.entry,
            "settings": dict(self.settings),
            "gap": format_resources(self.gap),
            "files": [
                {"path": edit.path, "before": encode_file(edit.before), "after": encode_file(edit.after)}
                for edit in self.edits
            ],
            "unmade": list(self.obsolete_directories),
        }


@dataclass(frozen=True)
class Journal:
    """The records of one node, oldest first."""

    records: Sequence[JournalRecord] = ()

    @property
    def open_record(self) -> JournalRecord | None:
        """The last record if it is neither verified nor reverted, otherwise None."""
        return self.records[-1] if self.records and self.records[-1].state in ("prepared", "applied") else None

    @property
    def has_unverified_change(self) -> bool:
        """Whether files may have been replaced without a kubelet having been verified with them."""
        return self.open_record is not None and self.open_record.state == "applied"

    @property
    def active_rollouts(self) -> list[JournalRecord]:
        """The rollouts that were verified and not rolled back, oldest first."""
        rolled_back_ids = {
            record.id for record in self.records if (record.kind, record.state) == ("rollback", "proved")
        }
        return [
            record
            for record in self.records
            if (record.kind, record.state) == ("rollout", "proved") and record.id not in rolled_back_ids
        ]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of all active rollouts. A later rollout overrides an earlier one."""
        return {key: value for record in self.active_rollouts for key, value in record.settings.items()}

    @property
    def gap(self) -> Resources:
        """The latest `gap` of each resource among the active rollouts."""
        return {name: amount for record in self.active_rollouts for name, amount in record.gap.items()}

    def restore_last_verified(self, kubelet: Kubelet) -> Kubelet:
        """Return `kubelet` without the edits of an unverified change.

        A resumed run then plans from, and reverts to, the same files as the interrupted run.
        """
        edits = self.open_record.edits if self.open_record and self.has_unverified_change else ()
        return kubelet.with_files(
            {edit.path: edit.before for edit in edits if kubelet.files.get(edit.path) == edit.after}
        )
