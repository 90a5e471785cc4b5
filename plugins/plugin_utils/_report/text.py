"""Text layout for the terminal. All output is escaped here, so that text from a cluster cannot control the terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from .._model.primitives.formatting import format_count

LINE_WIDTH = 100
_MAX_PARAGRAPH_LINES = 40
_MAX_LINE_LENGTH = 2000


def escape_unprintable(text: str) -> str:
    """Replace control characters, bidirectional overrides and other unprintable characters with escape sequences."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def render_verbatim(text: str, indent: int) -> Iterator[str]:
    """Yield the indented lines of `text` without wrapping or truncating them, so that they can be copied."""
    for line in text.rstrip().split("\n"):
        yield (" " * indent + escape_unprintable(line)).rstrip()


def render_paragraph(text: str, indent: int = 0, hanging_indent: int = 2) -> Iterator[str]:
    """Yield `text` wrapped to LINE_WIDTH, with indented lines and kubectl commands left unwrapped.

    `hanging_indent` also applies after a newline in `text`, so that no line of it can be mistaken for a heading.
    """
    lines = text.rstrip().expandtabs(2).split("\n")
    for index, line in enumerate(lines[:_MAX_PARAGRAPH_LINES]):
        margin = indent + (hanging_indent if index else 0)
        if index and line.startswith((" ", "kubectl ")):
            yield from render_verbatim(line, margin)
            continue
        yield from textwrap.wrap(
            escape_unprintable(line[:_MAX_LINE_LENGTH]) + ("..." if len(line) > _MAX_LINE_LENGTH else ""),
            LINE_WIDTH,
            initial_indent=" " * margin,
            subsequent_indent=" " * (indent + hanging_indent),
            break_long_words=False,
            break_on_hyphens=False,
        )
    yield from render_omitted_count(len(lines) - _MAX_PARAGRAPH_LINES, "line", indent + hanging_indent)


def render_omitted_count(count: int, noun: str, indent: int = 0) -> Iterator[str]:
    """Yield a line that says how many items were truncated, if `count` is positive. `noun` is singular."""
    if count > 0:
        yield f"{' ' * indent}... and {format_count(count, f'more {noun}')} (see the JSON report)"


def render_table(rows: Sequence[Sequence[str]], indent: int = 2) -> Iterator[str]:
    """Yield `rows` in aligned columns. If they exceed LINE_WIDTH, the longest cells get their own line, untruncated."""
    escaped_rows = [[escape_unprintable(cell) for cell in row] for row in rows]
    column_lengths = [sorted({0, *map(len, column)}) for column in zip(*escaped_rows, strict=True)]
    while indent + sum(lengths[-1] + 2 for lengths in column_lengths) - 2 > LINE_WIDTH:
        max(column_lengths, key=lambda lengths: lengths[-1]).pop()
    for row in escaped_rows:
        line, column_start = "", indent
        for cell, lengths in zip(row, column_lengths, strict=True):
            if cell:
                margin = min(column_start, max(indent, LINE_WIDTH - len(cell)))
                if line and len(line) + 2 > margin:
                    yield line
                    line = ""
                line = line.ljust(margin) + cell
            column_start += lengths[-1] + 2
        yield line
