"""Enforcement of reservations on the daemons' cgroups: the limits of each cgroup, and checks that they are safe."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate

from ..config.merge import Config
from ..config.validation import sanitize_config
from ..host.machine import Cgroup, Machine, ResourceUsage
from ..primitives.formatting import format_list, format_rounded_quantity
from ..primitives.problem import PREFIX, Problem, Severity
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import MI, parse_resources
from ..primitives.version import NEWEST_VERSION

RESERVATION_KINDS = ("system", "kube")
"""The prefixes of `systemReserved` and `kubeReserved`, in the order in which the kubelet enforces them."""

MEMORY_LIMIT_MARGIN = Fraction(5, 4)
"""The minimum ratio of a cgroup's memory limit to its working set."""

_MAX_CGROUP_DEPTH = 3
"""The depth of the deepest paths in `Machine.cgroups`."""


@dataclass(frozen=True)
class CgroupLimits:
    """The values that the kubelet writes to a cgroup. `cpu` becomes a weight, not a quota. None is not written."""

    memory: Fraction | None = None
    cpu: Fraction | None = None
    pid: Fraction | None = None


def is_enforced(config: Config, kind: str) -> bool:
    """Return whether `enforceNodeAllocatable` lists the reservation `kind`, in its plain or compressible form."""
    return any(item.startswith(f"{kind}-reserved") for item in config.get("enforceNodeAllocatable", ()))


def _expand_slice_name(name: str) -> str:
    """Return the cgroup path of the slice `name`. systemd nests slices at the dashes in their names."""
    levels = accumulate(name.rpartition("/")[2].removesuffix(".slice").split("-"), "{}-{}".format)
    return "".join(f"/{level}.slice" for level in levels)


def resolve_cgroup_path(config: Config, name: str) -> str:
    """Return the cgroup path that the kubelet resolves `name` to, under the cgroup driver in `config`."""
    path = "/" + name.strip("/")
    return _expand_slice_name(path) if config.get("cgroupDriver") == "systemd" and path != "/" else path


def get_enforced_paths(config: Config) -> dict[str, str]:
    """Return the resolved cgroup path of each enforced reservation kind. `config` must be sanitized."""
    names = {kind: config.get(f"{kind}ReservedCgroup") for kind in RESERVATION_KINDS if is_enforced(config, kind)}
    return {kind: resolve_cgroup_path(config, name) for kind, name in names.items() if name}


def _compute_limits(config: Config, kind: str) -> CgroupLimits:
    amounts = parse_resources(config.get(f"{kind}Reserved"))
    if f"{kind}-reserved" not in config["enforceNodeAllocatable"]:
        return CgroupLimits(cpu=amounts.get("cpu"))
    # The kubelet does not write a limit of zero.
    return CgroupLimits(amounts.get("memory") or None, amounts.get("cpu"), amounts.get("pid") or None)


def get_enforced_limits(config: Config) -> Mapping[str, CgroupLimits]:
    """Return the limits that the kubelet sets outside kubepods, by resolved cgroup path."""
    config, _problems = sanitize_config(config, NEWEST_VERSION)
    return {path: _compute_limits(config, kind) for kind, path in get_enforced_paths(config).items()}


def can_create_slice(config: Config, path: str) -> bool:
    """Return whether the resolved `path` is a slice that the collection can create before the kubelet starts."""
    unit = path.rpartition("/")[2].removesuffix(".slice")
    is_valid_name = all(unit.split("-")) and not unit.endswith((".service", ".scope"))
    return config.get("cgroupDriver") == "systemd" and is_valid_name and path == _expand_slice_name(path)


def add_planned_slices(machine: Machine, config: Config) -> Machine:
    """Return a copy of `machine` with the slices that the collection creates for `config`, with all controllers."""
    paths = [path for path in get_enforced_limits(config) if can_create_slice(config, path)]
    if machine.cgroups is None or not paths:
        return machine
    planned_slices = {
        path: Cgroup((), machine.cgroups[path].usage if path in machine.cgroups else ResourceUsage()) for path in paths
    }
    return replace(machine, cgroups={**machine.cgroups, **planned_slices})


def is_cgroup_missing(machine: Machine, path: str) -> bool:
    """Return whether the cgroup `path` is known not to exist. False if the node's scan did not cover it."""
    return (
        machine.cgroups is not None
        and path not in machine.cgroups
        and path != "/"
        and path.count("/") <= _MAX_CGROUP_DEPTH
    )


def _is_ancestor_or_self(ancestor: str, path: str) -> bool:
    return f"{path}/".startswith(ancestor.rstrip("/") + "/")


def _check_cgroup_name(config: Config, kind: str, paths: Mapping[str, str]) -> Iterator[Problem]:
    name, path, variable = config[f"{kind}ReservedCgroup"], paths[kind], f"{PREFIX}{kind}_cgroup"
    parent = name.strip("/").rpartition("/")[0]
    uses_systemd = config.get("cgroupDriver") == "systemd"
    root = resolve_cgroup_path(config, config.get("cgroupRoot") or "/")
    if _is_ancestor_or_self(path, root) or "kubepods" in path:
        message = f"{kind}ReservedCgroup {name} contains pods, so the daemons' limits would also apply to pods."
        yield Problem(
            ProblemCode.CGROUP_HOLDS_PODS, message, f"Set {variable} to the daemons' own cgroup.", variable, name
        )
    elif uses_systemd and (not can_create_slice(config, path) or not _is_ancestor_or_self(f"/{parent}", path)):
        message = f"The systemd driver resolves {kind}ReservedCgroup {name} to {path}, which is another cgroup."
        remedy = f"Set {variable} to a slice, such as /system.slice; move services into a slice with Slice=."
        yield Problem(ProblemCode.CGROUP_NAME_MANGLED, message, remedy, variable, name)
    elif kind == "kube" and path == paths.get("system"):
        message = f"Both reservations are enforced on {path}, where kubeReserved alone would become the limit."
        yield Problem(ProblemCode.CGROUP_SHARED, message, f"Set {variable} to a cgroup of its own.", variable, name)


def _check_daemons(machine: Machine, config: Config, kind: str, path: str) -> list[Problem]:
    """Return a problem if the enforced cgroup `path` lacks the daemons that the reservation `kind` is for."""
    if (daemons := machine.daemons) is None:
        return []
    severity: Severity = "error"
    variable, name = f"{PREFIX}{kind}_cgroup", config[f"{kind}ReservedCgroup"]
    if kind == "system":
        if path in daemons.system or path.count("/") > _MAX_CGROUP_DEPTH:
            return []
        absent_daemons = "no system daemon"
        remedy = f"Set {variable} to the cgroup of the system's services, such as /system.slice"
    else:
        # The cgroup of a daemon that is not running is unknown, as on a node that has not joined.
        lacks_kubelet = bool(daemons.kubelet) and not _is_ancestor_or_self(path, daemons.kubelet)
        has_runtime = any(_is_ancestor_or_self(path, runtime) for runtime in daemons.runtime)
        if lacks_kubelet and not has_runtime:
            absent_daemons = "neither the kubelet nor the runtime"
        elif lacks_kubelet or (daemons.runtime and not has_runtime):
            absent_daemons, severity = f"no {'kubelet' if lacks_kubelet else 'runtime'}", "warning"
        else:
            return []
        remedy = f"Set {variable} to their cgroup, or move both there with Slice= in their units and restart them"
    kubelet_location = f"runs in {daemons.kubelet}" if daemons.kubelet else "is not running"
    runtime_location = f"runs in {format_list(daemons.runtime)}" if daemons.runtime else "was not found"
    message = (
        f"{kind}Reserved is enforced on {path}, which contains {absent_daemons}. "
        f"The kubelet {kubelet_location}, and the runtime {runtime_location}."
    )
    remedy += f". Otherwise, remove {kind}-reserved from {PREFIX}enforce."
    return [Problem(ProblemCode.CGROUP_WITHOUT_DAEMONS, message, remedy, variable, name, severity=severity)]


def _downgrade_to_warnings(problems: list[Problem]) -> list[Problem]:
    return [replace(problem, severity="warning") for problem in problems]


def check_enforcement(
    machine: Machine, current: Config, config: Config, *, is_requested: bool = False
) -> list[Problem]:
    """Report limits in `config` that would apply to the wrong cgroup or leave the daemons too little memory.

    Limits that the `current` config already enforces give warnings instead of errors. The exception is a cgroup
    without its daemons if `is_requested`, which means that the run itself asks for the enforcement.
    """
    problems, paths = list[Problem](), get_enforced_paths(config)
    current_limits = {path: _compute_limits(current, kind) for kind, path in get_enforced_paths(current).items()}
    for kind, path in paths.items():
        cgroup_problems, limits = list(_check_cgroup_name(config, kind, paths)), _compute_limits(config, kind)
        daemon_problems = [] if cgroup_problems else _check_daemons(machine, config, kind, path)
        cgroup = (machine.cgroups or {}).get(path)
        if cgroup and limits.memory and limits.memory < cgroup.usage.memory * MEMORY_LIMIT_MARGIN:
            variable, value = f"{PREFIX}{kind}.memory", config[f"{kind}Reserved"]["memory"]
            message = (
                f"Enforcing {kind}Reserved.memory {value} on {path}, which uses"
                f" {format_rounded_quantity('memory', cgroup.usage.memory)}, leaves its daemons less than"
                f" {float(MEMORY_LIMIT_MARGIN - 1):.0%} headroom before they are OOM-killed."
            )
            remedy = (
                f"Raise {variable} to {math.ceil(cgroup.usage.memory * MEMORY_LIMIT_MARGIN / MI)}Mi or more, "
                f"or enforce {kind}-reserved-compressible, which sets no memory limit."
            )
            cgroup_problems.append(Problem(ProblemCode.CAP_BELOW_USE, message, remedy, variable, value))
        if current_limits.get(path) == limits:
            cgroup_problems = _downgrade_to_warnings(cgroup_problems)
            daemon_problems = daemon_problems if is_requested else _downgrade_to_warnings(daemon_problems)
        problems += (*cgroup_problems, *daemon_problems)
    return problems
