"""The systemd drop-in that creates the enforced cgroups before each start of the kubelet."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from ..config.schema import PLAIN_CGROUP
from ..primitives.problem import Problem, ProblemError
from ..primitives.problem_codes import ProblemCode

_CGROUP_ROOT = "/sys/fs/cgroup"


def render_slice_drop_in(paths: Iterable[str], cgroup_version: int) -> str:
    """Return the text of a drop-in for the kubelet's unit.

    `paths` are as in the cgroup tree, such as `/kube.slice/kube-a.slice`. Raises ProblemError for a path that a unit
    file can't hold.
    """
    cgroups = [_parse_cgroup_path(path) for path in sorted(set(paths))]
    slices = " ".join(cgroup.name for cgroup in cgroups if cgroup.suffix == ".slice")
    render_script = _render_script_v2 if cgroup_version == 2 else _render_script_v1
    return "\n".join(
        [
            "# Written by headroom.kubelet: the kubelet does not start unless the cgroups that it enforces on exist.",
            *(["[Unit]", f"Wants={slices}", f"After={slices}", ""] if slices else []),
            "[Service]",
            *(f"ExecStartPre=/bin/sh -ec '{render_script(cgroup)}'" for cgroup in cgroups),
            "",
        ]
    )


def _parse_cgroup_path(path: str) -> PurePosixPath:
    # The path goes into a unit file and a shell command, which each have their own escapes.
    if not PLAIN_CGROUP.fullmatch(path):
        message = f"The cgroup {path!r} can't be named in a systemd unit."
        remedy = "Use an absolute path of letters, digits and _.:@-, such as /kube.slice."
        raise ProblemError(Problem(ProblemCode.CGROUP_NAME, message, remedy, value=path))
    return PurePosixPath(path)


def _render_script_v1(cgroup: PurePosixPath) -> str:
    # systemd makes a slice only in the hierarchies that it manages, and never in cpuset or hugetlb.
    # A directory may exist with no hierarchy mounted on it.
    # A new cpuset has no CPUs, and nothing can be set below one that is empty.
    levels = " ".join(f"{_CGROUP_ROOT}/cpuset{level}" for level in (*reversed(cgroup.parents[:-1]), cgroup))
    return (
        "for c in cpu cpuacct cpuset hugetlb memory pids systemd; "
        f"do if [ -e {_CGROUP_ROOT}/$$c/cgroup.procs ]; then mkdir -p {_CGROUP_ROOT}/$$c{cgroup}; fi; done; "
        f"for p in {levels}; do for f in cpuset.cpus cpuset.mems; "
        "do if [ -e $$p/$$f ] && ! grep -q . $$p/$$f; then cat $$p/../$$f >$$p/$$f; fi; done; done"
    )


def _render_script_v2(cgroup: PurePosixPath) -> str:
    # A cgroup has the controllers that each of its ancestors enables in cgroup.subtree_control.
    parents = " ".join(f"{_CGROUP_ROOT}{parent}".rstrip("/") for parent in reversed(cgroup.parents))
    return (
        f"mkdir -p {_CGROUP_ROOT}{cgroup}; for p in {parents}; do for c in cpu cpuset hugetlb memory pids; "
        "do if grep -qw $$c $$p/cgroup.controllers; then echo +$$c >$$p/cgroup.subtree_control; fi; done; done"
    )
