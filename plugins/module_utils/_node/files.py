"""Bounded reads and atomic replacement of whole files. Content is base64, and None is a file that does not exist."""

from __future__ import annotations

import base64
import os
import shutil
from pathlib import Path

MAX_FILE_SIZE = 2**20


class NodeError(Exception):
    """A failure to read or change the node. The message is shown to the operator."""


def read_base64(path: str) -> str | None:
    """Return the content of `path`. Raises NodeError if it is larger than MAX_FILE_SIZE."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_FILE_SIZE + 1)
    except FileNotFoundError:
        return None
    if len(data) > MAX_FILE_SIZE:
        raise NodeError(f"{path} is larger than 1 MiB, the size limit for a kubelet configuration file.")
    return base64.b64encode(data).decode()


def read_text(path: str | Path) -> str:
    """Return the text of a file for searching. A missing file, or a directory that a glob matched, is empty."""
    try:
        return Path(path).read_text("utf-8", "replace")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ProcessLookupError):
        return ""


def check_unchanged(path: str, expected_content: str | None) -> None:
    """Raise NodeError unless `path` has `expected_content`."""
    if read_base64(path) != expected_content:
        raise NodeError(f"{path} was edited after it was read.")


def get_staged_path(path: str, version: str) -> Path:
    """Return the path at which `version` of `path` is staged.

    It is in the directory of the real file, so that a rename can't cross file systems, and no kubelet loads its name.
    """
    real_path = Path(path).resolve()
    return real_path.with_name(f".{real_path.name}.headroom-{version}")


def stage_file(path: str, version: str, data: bytes, mode: int = 0o644) -> None:
    """Write `data` for a later `commit_file`, with the owner, mode and SELinux label of the file at `path`.

    `mode` applies if `path` does not exist. Raises NodeError if the write fails.
    """
    staged_path = get_staged_path(path, version)
    staged_path.unlink(missing_ok=True)
    try:
        with open(staged_path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            stream.write(data)
            stream.flush()
            if os.path.exists(path):
                file_stat = os.stat(path)
                os.chown(staged_path, file_stat.st_uid, file_stat.st_gid)
                shutil.copystat(path, staged_path)
                os.utime(staged_path)
            else:
                staged_path.chmod(mode)
            os.fsync(stream.fileno())
    except OSError as error:
        staged_path.unlink(missing_ok=True)
        raise NodeError(f"{path} can't be written: {error.strerror}.") from error


def commit_file(path: str, version: str) -> None:
    """Rename the staged `version` over `path`, and sync the directory."""
    real_path = Path(path).resolve()
    get_staged_path(path, version).replace(real_path)
    directory_descriptor = os.open(real_path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)
    finally:
        os.close(directory_descriptor)


def replace_file(path: str, data: bytes, mode: int = 0o644) -> None:
    """Replace the content of `path` atomically. `mode` applies if `path` does not exist."""
    stage_file(path, "next", data, mode)
    commit_file(path, "next")
