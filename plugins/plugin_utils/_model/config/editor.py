"""An editor that sets keys in the text of a KubeletConfiguration and preserves every other byte."""

import json
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from ..primitives.problem import Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from .merge import Config, apply_settings
from .parser import BOM, Span, find_config_document, parse_config, parse_spans

Renderer = Callable[[Mapping[str, Any]], str]
"""A function that renders settings as block-style YAML."""

_REST_OF_LINE = re.compile(r"[^\r\n]*")


def detect_newline(text: str) -> str:
    """Return the line terminator that `text` uses, by default LF."""
    return next((newline for newline in ("\r\n", "\n", "\r") if newline in text), "\n")


def check_unambiguous(text: str, path: str, keys: Iterable[str]) -> None:
    """Raise ProblemError if one of `keys` is duplicated or has the wrong case in `text`.

    A reader would take such a line to be in effect, but the kubelet ignores it.
    """
    root = parse_spans(text.removeprefix(BOM), path)
    key_by_lowercase = {key.lower(): key for key in keys}
    matching_entries = [(key, value) for key, value in root.entries if str(key.text).lower() in key_by_lowercase]
    problems = [
        Problem(
            ProblemCode.AMBIGUOUS_CONFIG,
            f"{path} has {key.text} at line {key.line}, which the kubelet ignores: the key is {correct_key}.",
            "Correct that line or remove it.",
        )
        for key, _value in matching_entries
        if key.text != (correct_key := key_by_lowercase[str(key.text).lower()])
    ]
    for entries in (matching_entries, *(value.entries for _key, value in matching_entries)):
        first_occurrences: dict[str | None, Span] = {}
        for key, _value in entries:
            if first_occurrences.setdefault(key.text, key) is not key:
                message = (
                    f"{path} sets {key.text} at line {first_occurrences[key.text].line} and again at line {key.line}."
                )
                problems.append(
                    Problem(ProblemCode.AMBIGUOUS_CONFIG, message, "The kubelet uses only the last. Keep one.")
                )
    if problems:
        raise ProblemError(*problems)


def _find_line_start(text: str, index: int) -> int:
    return max(text.rfind(newline, 0, index) for newline in "\r\n") + 1


def _find_line_end(text: str, index: int) -> int:
    match = _REST_OF_LINE.match(text, index)
    return match.end() if match else index


def _extract_comments(text: str, key: Span, value: Span) -> list[str]:
    """Return the comments inside the entry `key: value`, and the trailing comment on its last line."""
    boundaries = [
        key.end,
        *(mark for leaf in value.iter_leaves() for mark in (leaf.start, leaf.end)),
        _find_line_end(text, value.end),
    ]
    return [
        comment
        for start, end in zip(boundaries[::2], boundaries[1::2], strict=True)
        for comment in re.findall(r"#[^\r\n]*", text[start:end])
    ]


def _set_in_flow(text: str, parent: Span, name: str, value: object) -> str:
    """Set `name` in the flow mapping `parent`. A `value` of None removes it."""
    entries, value_json = parent.entries, json.dumps(value, ensure_ascii=False)
    index = next((index for index, (key, _value) in enumerate(entries) if key.text == name), None)
    if index is None:
        key, last_value = entries[-1]
        indent = text[_find_line_start(text, key.start) : key.start]
        separator = " " if indent.strip() else detect_newline(text) + indent
        return f"{text[: last_value.end]},{separator}{json.dumps(name)}: {value_json}{text[last_value.end :]}"
    key, old_value = entries[index]
    if value is not None:
        return f"{text[: old_value.start]}{' ' * (old_value.start == old_value.end)}{value_json}{text[old_value.end :]}"
    start, end = (entries[index - 1][1].end, old_value.end) if index else (key.start, entries[1][0].start)
    between = text[start : key.start] if index else text[old_value.end : end]
    return text[:start] + (between.replace(",", "", 1) if "#" in between else "") + text[end:]


def _set_in_block(text: str, parent: Span, name: str, value: object, render: Renderer) -> str:
    """Set `name` in the block mapping `parent`. A `value` of None removes it."""
    newline, first_key = detect_newline(text), parent.children[0]
    indent = " " * (first_key.start - _find_line_start(text, first_key.start))
    lines = [] if value is None else textwrap.indent(render({name: value}), indent).rstrip("\n").split("\n")
    entry = next(((key, old_value) for key, old_value in parent.entries if key.text == name), None)
    if entry is None:
        end = _find_line_end(text, parent.end)
        return newline.join([text[:end], *lines]) + text[end:]
    key, old_value = entry
    if len(lines) == 1 and not old_value.children and old_value.start < old_value.end and old_value.line == key.line:
        return text[: old_value.start] + json.dumps(value, ensure_ascii=False) + text[old_value.end :]
    lines = [indent + comment for comment in _extract_comments(text, key, old_value)] + lines
    prefix, suffix = text[: _find_line_start(text, key.start)], text[_find_line_end(text, old_value.end) :]
    if lines:
        return prefix + newline.join(lines) + suffix
    return prefix.removesuffix(newline) + suffix if prefix else suffix.removeprefix(newline)


def _set_value(text: str, path: str, key_path: tuple[str, ...], value: object, render: Renderer) -> str:
    parent = parse_spans(text, path)
    for name in key_path[:-1]:
        parent = next(span for key, span in parent.entries if key.text == name)
    return (
        _set_in_flow(text, parent, key_path[-1], value)
        if parent.is_flow
        else _set_in_block(text, parent, key_path[-1], value, render)
    )


def _set_key(text: str, path: str, key: str, new_value: Any, render: Renderer) -> str:
    old_value = parse_config(text, path).get(key)
    span = next((span for name, span in parse_spans(text, path).entries if name.text == key), None)
    if old_value == new_value and (new_value is not None or span is None):
        return text
    if not (span and span.entries and isinstance(new_value, Mapping) and new_value and isinstance(old_value, Mapping)):
        return _set_value(text, path, (key,), new_value, render)
    # Edit entry by entry, to preserve order and comments. Add before removing: an empty block parses as null.
    for name in (*new_value, *(name for name in old_value if name not in new_value)):
        if old_value.get(name) != new_value.get(name) or name not in new_value:
            text = _set_value(text, path, (key, name), new_value.get(name), render)
    return text


def set_keys(text: str, path: str, settings: Config, render: Renderer) -> str:
    """Return `text` with the top-level values in `settings` replaced. None removes a key.

    Of several documents, as in a kubeadm file, only the KubeletConfiguration is edited.
    Parses the result, and raises ProblemError if it differs from the expected config.
    """
    maps_without_nulls = {
        key: apply_settings(value, {}) for key, value in settings.items() if isinstance(value, Mapping)
    }
    return _set_keys_cached(text, path, json.dumps({**settings, **maps_without_nulls}), render)


@lru_cache(maxsize=256)
def _set_keys_cached(text: str, path: str, settings_json: str, render: Renderer) -> str:
    # Cached because most nodes of a fleet have the same file and get the same settings.
    body = text.removeprefix(BOM)
    span = find_config_document(body, path)
    document = body[span.start : span.end]
    # Blank lines replace the preceding documents, so that messages have the line numbers of the file.
    padding = detect_newline(document) * (span.line - 1)
    edited = _edit_document(padding + document, path, json.loads(settings_json), render).removeprefix(padding)
    return BOM * text.startswith(BOM) + body[: span.start] + edited + body[span.end :]


def _edit_document(text: str, path: str, settings: Config, render: Renderer) -> str:
    check_unambiguous(text, path, settings)
    edited = text
    expected = apply_settings(parse_config(edited, path), settings)
    try:
        for key, value in settings.items():
            edited = _set_key(edited, path, key, value, render)
        is_exact = apply_settings(parse_config(edited, path), {}) == expected
    except ProblemError:
        is_exact = False
    if not is_exact:
        message = f"{', '.join(settings)} can't be set in {path} without changing something else in it."
        raise ProblemError(
            Problem(
                ProblemCode.AMBIGUOUS_CONFIG,
                message,
                "Replace the YAML anchors, aliases and merge keys in these keys with literal values.",
            )
        )
    return edited
