"""The text that is hashed into a change id, into a journal record's `entry` and into a plan's digest.

This module is a format definition. The hashes are stored in journals and annotations and compared across releases, so
a different text would stop an interrupted rollout from resuming and would invalidate approved digests. The syntax
resembles Python's `repr()`, but each type name and key is a literal of the format: it stays the same when a class or
a field is renamed. A new field must be left out of the text while it has its default value.
"""

import json
from collections.abc import Iterable, Mapping
from fractions import Fraction

from ..config.comparison import Change
from ..inputs.drain_options import OptIn
from ..inputs.options import HostOptions, RunOptions
from ..inputs.request import Profile, Request
from ..inputs.tiers import Rule, Tier
from ..primitives.parsing import Amount


def serialize_request(request: Request) -> str:
    """Return the hash input for the suffix of a change id."""
    return _serialize_record(
        "Request",
        {
            "profile": request.profile,
            "kube": request.kube,
            "system": request.system,
            "allocatable": request.allocatable,
            "cpus": request.cpus,
            "cpu_count": request.cpu_count,
            "eviction_hard": request.eviction_hard,
            "eviction_soft": request.eviction_soft,
            "eviction_soft_grace_period": request.eviction_soft_grace_period,
            "inherit_limits": request.inherit_limits,
            "limits": request.limits,
            "enforce": request.enforce,
            "kube_cgroup": request.kube_cgroup,
            "system_cgroup": request.system_cgroup,
        },
    )


def serialize_plan_entry(
    host: str, node_name: str, strategy: str, changes: tuple[Change, ...], paths: Iterable[str]
) -> str:
    """Return the hash input for one node's `entry`. `paths` are the files that the plan edits, in any order."""
    return _serialize_value((host, node_name, strategy, changes, sorted(paths)))


def serialize_host_options(options: HostOptions) -> str:
    """Return the digest's input for the per-host options that can raise the risk of a change.

    `entry` already covers the request, `strategy` and `survive_upgrades`. A hook counts by content, not by path.
    """
    return json.dumps(
        {
            "drain_timeout": float(options.drain.timeout),
            "drain_force": _normalize_opt_in(options.drain.force),
            "drain_delete_emptydir_data": _normalize_opt_in(options.drain.delete_emptydir_data),
            "restart_runtime": options.restart_runtime,
            "settle": float(options.settle),
            "proof_timeout": float(options.proof_timeout),
            "monitor_period": float(options.monitor_period),
            "allow_unloaded_changes": options.allow_unloaded_changes,
            "hooks": sorted(options.hook_digests),
        }
    )


def serialize_run_options(options: RunOptions, host_count: int) -> str:
    """Return the digest's input for the run-wide options that can raise the risk of a change.

    A percentage includes the run's `host_count`, because it allows more nodes at once in a larger run.
    """
    limits = [("", options.max_unavailable), *sorted(options.pools, key=lambda pool: pool[0])]
    return json.dumps(
        {
            "max_unavailable": [
                (pool, str(limit.value), host_count if limit.percent else None) for pool, limit in limits
            ],
            "max_deferred": options.max_deferred,
            "recovery_timeout": float(options.recovery_timeout),
            "soak": float(options.soak),
            "allow_pending": options.allow_pending,
        }
    )


def _normalize_opt_in(opt_in: OptIn) -> object:
    """Return a JSON value that does not depend on the order of scopes, requirements and values."""
    if isinstance(opt_in, bool) or not opt_in:
        return bool(opt_in)
    return sorted(
        (
            scope.namespace,
            sorted((item.key, item.operator, sorted(item.values)) for item in scope.selector.requirements),
        )
        for scope in opt_in
    )


def _serialize_record(type_name: str, fields: Mapping[str, object]) -> str:
    return f"{type_name}({', '.join([f'{key}={_serialize_value(value)}' for key, value in fields.items()])})"


def _serialize_value(value: object) -> str:
    match value:
        case None | bool() | int():
            return str(value)
        case str():
            # A subclass, such as a StrEnum, has its own repr().
            return str.__repr__(value)
        case tuple():
            return f"({', '.join(map(_serialize_value, value))}{',' if len(value) == 1 else ''})"
        case list():
            return f"[{', '.join(map(_serialize_value, value))}]"
        case dict():
            items = [f"{_serialize_value(key)}: {_serialize_value(item)}" for key, item in value.items()]
            return f"{{{', '.join(items)}}}"
        case _:
            return _serialize_model_value(value)


def _serialize_model_value(value: object) -> str:
    fields: dict[str, object]
    match value:
        case Amount():
            return _serialize_record("Amount", {"value": value.value, "percent": value.percent})
        case Change():
            fields = {"key": value.key, "old": value.old, "new": value.new, "decrease": value.decrease}
            return _serialize_record("Change", fields)
        case Tier():
            return _serialize_record("Tier", {"percent": value.percent, "up_to": value.up_to})
        case Rule():
            return _serialize_rule(value)
        case Profile():
            fields = {
                "name": value.name,
                "kube": value.kube,
                "system": value.system,
                "eviction_hard": value.eviction_hard,
            }
            return _serialize_record("Profile", fields)
        case Fraction():
            return f"Fraction({value.numerator}, {value.denominator})"
        case _:
            raise TypeError(f"The hash input format does not define the type {type(value).__name__}")


def _serialize_rule(rule: Rule) -> str:
    return _serialize_record(
        "Rule",
        {
            "base": rule.base,
            "per_pod": rule.per_pod,
            "tiers": rule.tiers,
            "min": rule.min,
            "max": rule.max,
            "step": rule.step,
            "round": rule.round,
            "of": rule.of,
            "size_step": rule.size_step,
            "if_size_up_to": rule.if_size_up_to,
            "if_pods_over": rule.if_pods_over,
        },
    )
