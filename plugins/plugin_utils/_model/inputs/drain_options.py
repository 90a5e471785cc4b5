"""The options of a drain, parsed identically from YAML, INI and `-e`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..objects.pod import Pod
from ..objects.selectors import Selector, parse_selector
from ..primitives.parsing import (
    Parser,
    decode_collection,
    parse_all,
    parse_boolean,
    parse_list,
    parse_seconds,
    reject_value,
)
from ..primitives.problem import PREFIX, ProblemError

DRAIN_PREFIX = f"{PREFIX}drain_"

_NAMESPACE_PATTERN = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?")


@dataclass(frozen=True)
class PodScope:
    """The pods that match both a namespace and a label selector."""

    namespace: str = ""
    """An empty string matches every namespace."""
    selector: Selector = field(default_factory=Selector)


OptIn = bool | tuple[PodScope, ...]


def is_opted_in(opt_in: OptIn, pod: Pod) -> bool:
    """Return whether `opt_in` is true or has a scope that matches `pod`."""
    if isinstance(opt_in, bool):
        return opt_in
    return any(scope.namespace in ("", pod.namespace) and scope.selector.matches(pod.labels) for scope in opt_in)


@dataclass(frozen=True)
class DrainOptions:
    """The timeout of a drain, and the pods to which kubectl's --force and --delete-emptydir-data apply."""

    timeout: float = 600
    """In seconds; 0 disables the timeout, as in kubectl."""
    force: OptIn = False
    delete_emptydir_data: OptIn = False
    prefix: str = DRAIN_PREFIX
    """The prefix of the option names in messages."""


def _parse_scope(entry: object) -> PodScope:
    fields = entry if isinstance(entry, Mapping) else {"namespace": entry}
    if unknown_keys := [key for key in fields if key not in ("namespace", "selector")]:
        raise ValueError(f"{unknown_keys[0]!r} is neither `namespace` nor `selector`")
    # An accidentally empty entry must not match every pod.
    if not fields:
        raise ValueError("an entry is empty")
    namespace, selector = str(fields.get("namespace", "")).strip(), fields.get("selector")
    if "namespace" in fields and not _NAMESPACE_PATTERN.fullmatch(namespace):
        raise ValueError(f"{fields['namespace']!r} is not a namespace")
    if "selector" not in fields:
        return PodScope(namespace)
    if not isinstance(selector, str):
        raise ValueError(f"{selector!r} is not a label selector such as 'app=web'")
    return PodScope(namespace, parse_selector(selector))


def _parse_opt_in(variable: str, value: object) -> OptIn:
    if value in (None, ""):
        return False
    with suppress(ProblemError):
        return parse_boolean(variable, value)
    decoded = decode_collection(value)
    # `-e` passes a list of unquoted words, such as [ci, dev], as a string.
    entries = parse_list(re.sub(r"^\s*\[(.*)\]\s*$", r"\1", decoded) if isinstance(decoded, str) else decoded)
    try:
        return tuple(map(_parse_scope, entries))
    except ValueError as error:
        forms = 'a list of namespaces and of entries such as {"namespace": "ci", "selector": "app=cache"}'
        reject_value(variable, value, f"but {error}", f"Give true, false, or {forms}.")


def parse_drain_options(timeout: object, force: object, delete_emptydir_data: object, prefix: str = "") -> DrainOptions:
    """Parse the drain options. Raises ProblemError with all problems.

    `prefix`, such as `kubelet_reservation_drain_`, precedes the option names in messages.
    """
    inputs: dict[str, tuple[Parser[Any], object]] = {
        "timeout": (parse_seconds, timeout),
        "force": (_parse_opt_in, force),
        "delete_emptydir_data": (_parse_opt_in, delete_emptydir_data),
    }
    options = parse_all({name: (parse, prefix + name, value) for name, (parse, value) in inputs.items()})
    return DrainOptions(**options, prefix=prefix)
