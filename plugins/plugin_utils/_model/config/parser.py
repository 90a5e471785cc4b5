"""The parser of KubeletConfiguration files, which gives their values and the position of each in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from ..primitives.problem import Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from .merge import Config
from .schema import HEADER

BOM = "\ufeff"
MAX_DEPTH = 50
MAX_VALUES = 200_000
"""The maximum number of values after alias expansion, which the kubelet also performs."""

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")


class _Loader(yaml.CSafeLoader):
    """A YAML loader that resolves scalars as the kubelet's decoder does, where PyYAML differs."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


@dataclass(frozen=True)
class Span:
    """The position of a YAML value: `text[start:end]`, without trailing comments. `line` counts from 1."""

    start: int
    end: int
    line: int
    text: str | None = None
    """A scalar's value."""
    is_mapping: bool = False
    is_flow: bool = False
    children: tuple[Span, ...] = ()

    @property
    def entries(self) -> list[tuple[Span, Span]]:
        """The `(key, value)` spans of a mapping. Empty for any other value."""
        return list(zip(self.children[::2], self.children[1::2], strict=True)) if self.is_mapping else []

    def iter_leaves(self) -> Iterator[Span]:
        """Yield the spans that have no children, in document order."""
        if not self.children:
            yield self
        for part in self.children:
            yield from part.iter_leaves()


def make_unreadable_error(
    path: str, cause: str, remedy: str = "Fix the file; the kubelet reads it at its next start."
) -> ProblemError:
    """Build an `unreadable-config` error. `cause` is the predicate of a sentence whose subject is `path`."""
    return ProblemError(Problem(ProblemCode.UNREADABLE_CONFIG, f"{path} {cause}.", remedy))


def _parse_events(text: str, path: str) -> list[yaml.Event]:
    """Return the YAML events of `text`. Enforces MAX_DEPTH and MAX_VALUES before any code recurses over them."""
    events, value_count = [], 0
    open_collections: list[tuple[str | None, int]] = []
    anchor_sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        events.append(event)
        value_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
            anchor_sizes[event.anchor] = MAX_VALUES  # A recursive alias expands without bound.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_at_start = open_collections.pop()
            anchor_sizes[anchor] = value_count - count_at_start
        if len(open_collections) > MAX_DEPTH or value_count > MAX_VALUES:
            cause = f"nests over {MAX_DEPTH} deep, or holds over {MAX_VALUES} values once its aliases are expanded"
            raise make_unreadable_error(path, cause, "Reduce the nesting, and replace aliases with literal values.")
    return events


def _build_span(first_event: Any, remaining_events: Iterator[Any], text: str, line_offsets: list[int]) -> Span:
    """Build the span of the value that starts at `first_event`, and consume that value's events."""
    start, end = (
        min(len(text), line_offsets[mark.line] + mark.column) for mark in (first_event.start_mark, first_event.end_mark)
    )
    line = first_event.start_mark.line + 1
    if not isinstance(first_event, yaml.CollectionStartEvent):
        # The end mark of a block scalar includes the blank lines after it.
        return Span(start, start + len(text[start:end].rstrip()), line, getattr(first_event, "value", None))
    children = []
    while not isinstance(event := next(remaining_events), yaml.CollectionEndEvent):
        children.append(_build_span(event, remaining_events, text, line_offsets))
    is_flow = bool(first_event.flow_style)
    end_mark: Any = event.end_mark
    end = line_offsets[end_mark.line] + end_mark.column if is_flow else children[-1].end
    return Span(start, end, line, None, isinstance(first_event, yaml.MappingStartEvent), is_flow, tuple(children))


@lru_cache(maxsize=256)
def _load_documents(text: str, path: str) -> tuple[list[Any], list[yaml.Event]]:
    """Return the documents in `text` and their YAML events."""
    try:
        events = _parse_events(text, path)
        return list(yaml.load_all(text, _Loader)), events
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        # The other errors quote the file, which can contain credentials.
        is_syntax_error = isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError)
        cause = error.problem if is_syntax_error else "an alias, a tag or a key is invalid"
        raise make_unreadable_error(path, f"is not valid YAML or JSON{line}: {cause}") from None
    except yaml.YAMLError, ValueError, LookupError:
        raise make_unreadable_error(path, "is not valid YAML or JSON: a character or a value is invalid") from None


def _is_kubelet_config(document: object) -> bool:
    return isinstance(document, dict) and document.get("kind") == HEADER["kind"]


def _list_line_offsets(text: str) -> list[int]:
    return [0, *(match.end() for match in _LINE_BREAK.finditer(text)), len(text)]


def find_config_document(text: str, path: str) -> Span:
    """Return the span of the KubeletConfiguration among the documents of `text`, which has no byte order mark.

    The span starts at the document's `---` and ends at the next one. Raises ProblemError unless there is exactly one.
    """
    documents, events = _load_documents(text, path)
    if len(documents) <= 1:
        return Span(0, len(text), 1)
    marks: list[Any] = [event.start_mark for event in events if isinstance(event, yaml.DocumentStartEvent)]
    lines = [0, *(mark.line for mark in marks[1:])]
    indexes = [index for index, document in enumerate(documents) if _is_kubelet_config(document)]
    if not indexes:
        remedy = f"Check the path, or add a document with the kind {HEADER['kind']}."
        raise make_unreadable_error(path, f"has no {HEADER['kind']} among its {len(documents)} documents", remedy)
    if len(indexes) > 1:
        line_numbers = " and ".join(str(lines[index] + 1) for index in indexes)
        cause = f"holds several YAML documents of the kind {HEADER['kind']}, at lines {line_numbers}"
        raise make_unreadable_error(path, cause, "Merge them into one.")
    line_offsets, (start_line, end_line) = _list_line_offsets(text), [*lines, -1][indexes[0] : indexes[0] + 2]
    return Span(line_offsets[start_line], line_offsets[end_line], start_line + 1)


def _load_document(text: str, path: str) -> tuple[Config, list[yaml.Event]]:
    """Return the config in `text` and its YAML events."""
    documents, events = _load_documents(text, path)
    document, *other_documents = documents or [None]
    if any(other_document is not None for other_document in other_documents):
        remedy = f"Move the {HEADER['kind']} to a file of its own, and give the kubelet that file."
        raise make_unreadable_error(path, "holds several YAML documents, and the kubelet reads only the first", remedy)
    if not _is_kubelet_config(document):
        actual_kind = f"a {document['kind']}" if isinstance(document, dict) and "kind" in document else "no `kind`"
        raise make_unreadable_error(
            path, f"is not a KubeletConfiguration: it has {actual_kind}", "Check the path, or fix the file."
        )
    return document, events


def parse_config(text: str, path: str) -> Config:
    """Parse the YAML or JSON in `text`. The result is cached and shared, so callers must not modify it.

    Raises a ProblemError that names `path` unless `text` is exactly one KubeletConfiguration.
    """
    return _load_document(text.removeprefix(BOM), path)[0]


def parse_spans(text: str, path: str) -> Span:
    """Return the span of the top-level mapping. `text` must have no byte order mark."""
    events = iter(_load_document(text, path)[1][2:])
    return _build_span(next(events), events, text, _list_line_offsets(text))
