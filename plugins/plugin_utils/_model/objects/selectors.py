"""Label selectors, node affinity, taints and tolerations, matched as Kubernetes matches them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Json = Mapping[str, Any]
Labels = Mapping[str, str]

_INTEGER = re.compile(r"[+-]?\d{1,19}", re.A)
_KEY = r"(?:[a-z0-9][a-z0-9.-]*/)?[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_VALUE = r"(?:[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)?"
_PRESENCE = re.compile(rf"(!?)\s*({_KEY})", re.A)
_COMPARISON = re.compile(rf"({_KEY})\s*(==|!=|=|>|<)\s*({_VALUE})", re.A)
_MEMBERSHIP = re.compile(rf"({_KEY})\s+(in|notin)\s*\(([^()]*)\)", re.A)
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", "in": "In", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def _compare_integers(operator: str, left: str, right: str) -> bool:
    """Apply `operator`, which is `Gt` or `Lt`. Returns False if an operand is not an integer."""
    if not (_INTEGER.fullmatch(left) and _INTEGER.fullmatch(right)):
        return False
    return int(left) > int(right) if operator == "Gt" else int(left) < int(right)


@dataclass(frozen=True, slots=True)
class Requirement:
    """One expression of a selector."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Labels) -> bool:
        """Return whether `labels` satisfy the requirement. An unknown operator matches nothing."""
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                return (
                    value is not None
                    and len(self.values) == 1
                    and _compare_integers(self.operator, value, self.values[0])
                )
        return False


def _parse_expressions(expressions: list[Json] | None) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(expression["key"], expression["operator"], tuple(expression.get("values") or ()))
        for expression in expressions or ()
    )


@dataclass(frozen=True, slots=True)
class Selector:
    """A label selector. A selector without requirements matches all labels."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def from_api(cls, raw: Json) -> Selector:
        """Parse a LabelSelector from the API's JSON."""
        match_labels = (Requirement(key, "In", (value,)) for key, value in (raw.get("matchLabels") or {}).items())
        return cls((*match_labels, *_parse_expressions(raw.get("matchExpressions"))))

    def matches(self, labels: Labels) -> bool:
        """Return whether `labels` satisfy every requirement."""
        return all(requirement.matches(labels) for requirement in self.requirements)


def _parse_requirement(text: str) -> Requirement:
    if match := _PRESENCE.fullmatch(text):
        return Requirement(match[2], "DoesNotExist" if match[1] else "Exists")
    if match := _COMPARISON.fullmatch(text) or _MEMBERSHIP.fullmatch(text):
        values = tuple(value.strip() for value in match[3].split(","))
        if all(re.fullmatch(_VALUE, value, re.A) for value in values):
            return Requirement(match[1], _OPERATORS[match[2]], values)
    raise ValueError(f"{text!r} is not a label selector")


def parse_selector(text: str) -> Selector:
    """Parse the syntax of `kubectl -l`, such as `app=web,tier notin (db, queue)`. Raises ValueError if malformed."""
    return Selector(tuple(_parse_requirement(part.strip()) for part in re.split(r",(?![^()]*\))", text)))


@dataclass(frozen=True, slots=True)
class NodeAffinity:
    """A NodeSelector. Each term is a label selector and a field selector."""

    terms: tuple[tuple[Selector, Selector], ...]

    @classmethod
    def from_api(cls, raw: Json) -> NodeAffinity:
        """Parse a NodeSelector from the API's JSON."""
        terms = (
            (_parse_expressions(term.get("matchExpressions")), _parse_expressions(term.get("matchFields")))
            for term in raw.get("nodeSelectorTerms") or ()
        )
        # Unlike an empty label selector, an empty term matches nothing.
        return cls(tuple((Selector(labels), Selector(fields)) for labels, fields in terms if labels or fields))

    def matches(self, node_name: str, labels: Labels) -> bool:
        """Return whether a node with `node_name` and `labels` satisfies at least one term."""
        return any(
            label_selector.matches(labels) and field_selector.matches({"metadata.name": node_name})
            for label_selector, field_selector in self.terms
        )


@dataclass(frozen=True, slots=True)
class Taint:
    """An entry of a Node's `spec.taints`."""

    key: str
    value: str
    effect: str


@dataclass(frozen=True, slots=True)
class Toleration:
    """An entry of a Pod's `spec.tolerations`."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        """Return whether the toleration matches `taint`. An empty `key` or `effect` matches any."""
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compare_integers(self.operator, taint.value, self.value)
        return self.operator == "Exists" or self.value == taint.value
