"""The variables that control a rollout. Their defaults are defined in the role."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from ....module_utils._relay.api_requests import is_path
from ..primitives.parsing import (
    Parser,
    format_value,
    make_choice_parser,
    parse_all,
    parse_boolean,
    parse_count,
    parse_map,
    parse_seconds,
    parse_timeout,
    reject_value,
    suggest_choice,
)
from ..primitives.problem import PREFIX, Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from .drain_options import DRAIN_PREFIX, DrainOptions, parse_drain_options
from .node_count import NodeCount, parse_node_count
from .request import REQUEST_VARIABLES, Request, parse_request
from .window import Window, parse_window

HOOKS = ("before_drain", "while_drained", "after_uncordon")


@dataclass(frozen=True)
class HostOptions:
    """The parsed variables that may differ between hosts. Durations are in seconds."""

    request: Request
    drain: DrainOptions
    strategy: str
    restart_runtime: bool
    survive_upgrades: bool
    settle: float
    proof_timeout: float
    before_drain: str
    while_drained: str
    after_uncordon: str
    monitor_period: float
    allow_unloaded_changes: bool
    hook_digests: tuple[tuple[str, str], ...] = ()
    """The name of each hook that is set, and the SHA-256 of its task file."""


@dataclass(frozen=True)
class RunOptions:
    """The parsed variables that must be equal on all hosts. Durations are in seconds."""

    max_unavailable: NodeCount
    pools: tuple[tuple[str, NodeCount], ...]
    window: Window | None
    max_deferred: int
    recovery_timeout: float
    soak: float
    allow_pending: bool
    digest: str
    change_id: str
    kubeconfig: str
    context: str
    api_host: str
    report_dir: str


def _parse_string(variable: str, value: object) -> str:
    if isinstance(value, Mapping | list | bool):
        reject_value(variable, value, "which is not a string", "Give one name or path.")
    return "" if value is None else str(value).strip()


def _parse_kubeconfig(variable: str, value: object) -> str:
    # The value may be the file's content, so the message must not quote it.
    if isinstance(value, Mapping | list | bool) or not is_path(path := _parse_string(variable, value)):
        remedy = "Write the kubeconfig to a file, and give its path."
        raise ProblemError(Problem(ProblemCode.BAD_VALUE, f"{variable} is not a path.", remedy, variable))
    return path


def _parse_digest(variable: str, value: object) -> str:
    if (text := _parse_string(variable, value).lower()) and not re.fullmatch(r"sha256:[0-9a-f]{20}", text):
        reject_value(
            variable, value, "which is not a plan's digest", "Copy the digest from the plan, including `sha256:`."
        )
    return text


_HOST_PARSERS: Mapping[str, Parser[Any]] = {
    "strategy": make_choice_parser("drain", "auto"),
    "restart_runtime": parse_boolean,
    "survive_upgrades": parse_boolean,
    "settle": parse_seconds,
    "monitor_period": parse_seconds,
    "allow_unloaded_changes": parse_boolean,
    "proof_timeout": parse_timeout,
    **dict.fromkeys(HOOKS, _parse_string),
}
_DRAIN_VARIABLES = ("drain_timeout", "drain_force", "drain_delete_emptydir_data")
RUN_VARIABLES = tuple(field.name for field in fields(RunOptions))
VARIABLES = (*REQUEST_VARIABLES, *_HOST_PARSERS, *_DRAIN_VARIABLES, *RUN_VARIABLES, "hosts")
"""Every variable of the role, without its prefix."""


def check_variable_names(names: Collection[str]) -> list[Problem]:
    """Return a problem for each name in `names` that has the role's prefix but is not one of its variables.

    A misspelt variable would otherwise be ignored, and the run would report success.
    """
    role_names = (name.removeprefix(PREFIX) for name in names if name.startswith(PREFIX))
    return [
        Problem(
            ProblemCode.UNKNOWN_VARIABLE,
            f"{PREFIX}{name} is not a variable of this role.",
            suggest_choice(name, VARIABLES),
            PREFIX + name,
        )
        for name in role_names
        if name not in VARIABLES
    ]


def parse_host_options(values: Mapping[str, object]) -> HostOptions:
    """Parse the per-host variables in `values`, whose keys are unprefixed. Raises ProblemError with all problems."""
    timeout, force, delete_emptydir_data = (values[name] for name in _DRAIN_VARIABLES)
    inputs: dict[str, tuple[Parser[Any], str, object]] = {
        "request": (lambda _name, _value: parse_request({name: values[name] for name in REQUEST_VARIABLES}), "", None),
        "drain": (
            lambda _name, _value: parse_drain_options(timeout, force, delete_emptydir_data, DRAIN_PREFIX),
            "",
            None,
        ),
        **{name: (parse, PREFIX + name, values[name]) for name, parse in _HOST_PARSERS.items()},
    }
    return HostOptions(**parse_all(inputs))


def parse_run_options(values: Mapping[str, object], groups: Collection[str]) -> RunOptions:
    """Parse the run-wide variables in `values`, whose keys are unprefixed. Raises ProblemError with all problems.

    `groups` are the inventory's group names, which are the valid keys of `pools`.
    """
    parsers: dict[str, Parser[Any]] = {
        "max_unavailable": parse_node_count,
        "pools": lambda name, value: tuple(
            parse_map(name, value or {}, dict.fromkeys(groups, parse_node_count)).items()
        ),
        "window": lambda _name, value: parse_window(value),
        "max_deferred": parse_count,
        "recovery_timeout": parse_seconds,
        "soak": parse_seconds,
        "allow_pending": parse_boolean,
        "digest": _parse_digest,
        "kubeconfig": _parse_kubeconfig,
    }
    return RunOptions(
        **parse_all({name: (parsers.get(name, _parse_string), PREFIX + name, values[name]) for name in RUN_VARIABLES})
    )


def merge_run_options(options: Mapping[str, RunOptions], raw_values: Mapping[str, Mapping[str, object]]) -> RunOptions:
    """Return the run options that all hosts in `options` share, or raise ProblemError for each that differs.

    `raw_values` has each host's unparsed variables, for the message.
    """
    (first_host, first_options), *other_options = options.items()
    problems = []
    for name in RUN_VARIABLES:
        other_host = next(
            (
                host
                for host, host_options in other_options
                if getattr(host_options, name) != getattr(first_options, name)
            ),
            None,
        )
        if other_host is not None:
            first_value, other_value = (
                f"{format_value(raw_values[host][name])!r} on {host}" for host in (first_host, other_host)
            )
            message = f"{PREFIX}{name} must be the same on all hosts, but it is {first_value} and {other_value}."
            problems.append(
                Problem(
                    ProblemCode.HOSTS_DISAGREE, message, "Set it once: in group_vars/all, or with -e.", PREFIX + name
                )
            )
    if problems:
        raise ProblemError(*problems)
    return first_options
