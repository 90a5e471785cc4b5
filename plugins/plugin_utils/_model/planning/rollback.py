"""Undo one change: our keys go back to what they were, and every edit made since stays."""

import re

from ..config.comparison import MANAGED_FIELDS, diff_configs, format_changes
from ..config.editor import Renderer, set_keys
from ..config.parser import BOM, parse_config
from ..config.schema import HEADER
from ..kubelet.journal import FileEdit, JournalRecord
from ..kubelet.state import CONFIG_DIR_FLAG, Kubelet
from ..primitives.problem import Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from .config_files import BANNER, Proposal


def _keys(edit: FileEdit) -> list[str]:
    before, after = (parse_config(text, edit.path) if text else HEADER for text in (edit.before, edit.after))
    return [key for key in MANAGED_FIELDS if before.get(key) != after.get(key)]


def _restore_keys(edit: FileEdit, text: str, change_id: str, in_drop_in: list[str], render: Renderer) -> str | None:
    path = edit.path
    before, after, now = (
        parse_config(version, path) if version else HEADER for version in (edit.before, edit.after, text)
    )
    # A file that has lost our comment was written anew by its tool, under a drop-in that kept our values in force.
    regenerated = bool(BANNER.search(edit.after or "")) and not BANNER.search(text)
    keys = _keys(edit) + (in_drop_in if regenerated else [])
    edited = [key for key in keys if diff_configs(after, now, [key]) and diff_configs(before, now, [key])]
    if edited and not regenerated:
        message = f"{path} was edited after change {change_id}: {format_changes(diff_configs(after, now, edited))}."
        remedy = "Undo that edit or roll back the later change first, or roll out the values that you want."
        raise ProblemError(Problem(ProblemCode.EDITED_SINCE, message, remedy))
    text = set_keys(text, path, {key: before.get(key) for key in keys}, render)
    return None if edit.before is None and parse_config(text, path) == HEADER else text


def propose_rollback(kubelet: Kubelet, record: JournalRecord, render: Renderer) -> Proposal:
    files: dict[str, str | None] = {}
    in_drop_in = [key for edit in record.edits if edit.path == kubelet.drop_in_path for key in _keys(edit)]
    for edit in record.edits:
        text = kubelet.files.get(edit.path)
        if edit.path in (kubelet.flag_path, kubelet.slices_path):
            continue
        if text in (edit.before, edit.after):
            files[edit.path] = edit.before
        elif text is None:
            message = f"{edit.path}, which change {record.id} wrote, is gone or no longer in use."
            raise ProblemError(Problem(ProblemCode.EDITED_SINCE, message, "Roll out the values that you want."))
        else:
            files[edit.path] = _restore_keys(edit, text, record.id, in_drop_in, render)

    restored = kubelet.with_files(files)
    main = restored.files.get(kubelet.main_path)
    if main and restored.files.get(kubelet.drop_in_path) is None:
        files[kubelet.main_path] = BOM * main.startswith(BOM) + BANNER.sub("", main.removeprefix(BOM), count=1)
    added = next((edit for edit in record.edits if edit.path == kubelet.flag_path), None)
    text = kubelet.files.get(kubelet.flag_path)
    if added is None or text is None or restored.list_drop_ins(kubelet.config_dir):
        return Proposal(kubelet.with_files(files).config, files)
    without = added.before if text == added.after else re.sub(rf"{re.escape(CONFIG_DIR_FLAG)} ?", "", text)
    files = {added.path: without, **files}
    restored = kubelet.with_files(files)
    # Someone may have given the flag in another file too, and a kubelet does not start without the folder.
    return Proposal(
        restored.config, files, obsolete_directories=() if restored.config_dir else record.created_directories
    )
