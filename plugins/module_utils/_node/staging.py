"""The files of a journal record: stage both versions, install one, and remove the staged copies."""

from __future__ import annotations

import base64
import contextlib
import os
from pathlib import Path

from . import files, journal, systemd
from .protocol import FileVersion, JournalRecord, RecordState

_VERSIONS: tuple[FileVersion, ...] = ("before", "after")


def stage_record(record: JournalRecord) -> None:
    """Write both versions of every file, so that neither the change nor its revert needs free disk space later."""
    for directory in record["made"]:
        Path(directory).mkdir(0o755, parents=True, exist_ok=True)
    for edit in record["files"]:
        for version in _VERSIONS:
            if (content := edit[version]) is not None:
                files.stage_file(edit["path"], version, base64.b64decode(content))


def unstage_record(record: JournalRecord, directories: list[str]) -> None:
    """Remove the staged files of `record`, and each of `directories` that is then empty."""
    for edit in record["files"]:
        for version in _VERSIONS:
            files.get_staged_path(edit["path"], version).unlink(missing_ok=True)
    for directory in directories:
        with contextlib.suppress(OSError):  # It contains a file that is not part of the record.
            os.rmdir(directory)


def install_version(record: JournalRecord, version: FileVersion) -> None:
    """Replace every file of `record` with its staged `version`, and reload systemd if one is a unit file."""
    # A record lists a drop-in before the flag that depends on it, so a revert uses the reverse order.
    for edit in record["files"][:: 1 if version == "after" else -1]:
        if edit[version] is None:
            Path(edit["path"]).unlink(missing_ok=True)
        elif files.read_base64(edit["path"]) != edit[version]:
            files.commit_file(edit["path"], version)
    if any("/systemd/" in edit["path"] for edit in record["files"]):
        systemd.run_command("systemctl", "daemon-reload")


def reopen_last_record(records: list[JournalRecord]) -> None:
    """Stage the last of `records` again and set it to `applied`, so that either version can be installed.

    Raises NodeError if one of its files has neither version, which means that someone has edited it.
    """
    record = records[-1]
    for edit in record["files"]:
        if files.read_base64(edit["path"]) != edit["before"]:
            files.check_unchanged(edit["path"], edit["after"])
    for directory in record["unmade"]:
        Path(directory).mkdir(0o755, parents=True, exist_ok=True)
    stage_record(record)
    record["state"] = "applied"
    journal.save_records(records)


def close_last_record(records: list[JournalRecord], state: RecordState) -> None:
    """Set the last of `records` to `proved` or `reverted`, remove its staged files, and save the journal."""
    record = records[-1]
    record["state"] = state
    unstage_record(record, record["made"] if state == "reverted" else record["unmade"])
    journal.save_records(records)
