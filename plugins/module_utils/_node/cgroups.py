"""The cgroup tree, with one interface for v1, hybrid and v2. A cgroup's path is relative to the mount point."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from . import systemd
from .kernel import ProcFs, list_directories, parse_int, parse_keyed_int, read_kernel_file
from .protocol import CpuWeight

UNLIMITED = 2**62
"""A memory limit at or above this is no limit: v1 reports the largest multiple of the page size below 2**63."""

REQUIRED_CONTROLLERS = {
    1: ("cpu", "cpuacct", "cpuset", "hugetlb", "memory", "pids", "systemd"),
    2: ("cpu", "cpuset", "hugetlb", "memory", "pids"),
}
"""By cgroup version, the controllers that the kubelet requires of an enforced cgroup if the machine has them."""


def join_path(path: str, name: str) -> str:
    """Return the path of the child `name` of the cgroup `path`."""
    return f"{path.rstrip('/')}/{name}"


def is_within(path: str, ancestor: str) -> bool:
    """Return whether `path` is `ancestor` or one of its descendants."""
    return join_path(path, "").startswith(join_path(ancestor, ""))


def list_ancestors(path: str) -> list[str]:
    """Return `path` and its ancestors, nearest first."""
    return [path] if path == "/" else [path, *list_ancestors(os.path.dirname(path))]


class CgroupTree:
    """The /sys/fs/cgroup under a root directory. A `controller` parameter selects the hierarchy on v1."""

    def __init__(self, root: Path) -> None:
        self.root = str(root).rstrip("/")
        self.proc = ProcFs(self.root)
        self._mount_point = f"{self.root}/sys/fs/cgroup"
        self.version = 2 if os.path.exists(f"{self._mount_point}/cgroup.controllers") else 1
        # A container without a cgroup namespace has only its own subtree mounted.
        mounts = (line.split() for line in self.proc.read_file("self/mountinfo").splitlines() if " - cgroup" in line)
        self._mount_roots = {
            controller: fields[3]
            for fields in mounts
            if os.path.dirname(fields[4]) == "/sys/fs/cgroup" or fields[4] == "/sys/fs/cgroup"
            for controller in (fields[-1].split(",") if fields[-3] == "cgroup" else [""])
        }

    def get_directory(self, controller: str, path: str) -> str:
        """Return the directory of the cgroup `path`."""
        return (self._mount_point if self.version == 2 else f"{self._mount_point}/{controller}") + path.rstrip("/")

    def read_file(self, path: str, name: str, controller: str = "") -> str:
        """Return the text of the file `name` of the cgroup `path`. `controller` defaults to the prefix of `name`."""
        return read_kernel_file(f"{self.get_directory(controller or name.partition('.')[0], path)}/{name}")

    def list_children(self, path: str, controller: str = "memory") -> list[str]:
        """Return the sorted paths of the children of `path`."""
        return [join_path(path, name) for name in list_directories(self.get_directory(controller, path))]

    def find_process_cgroup(self, pid: int, controller: str = "memory") -> str:
        """Return the cgroup of the process `pid`, or `/` if it is outside the mounted tree."""
        hierarchy = "" if self.version == 2 else {"systemd": "name=systemd"}.get(controller, controller)
        for line in self.proc.read_file(f"{pid}/cgroup").splitlines():
            _id, controllers, path = line.split(":", 2)
            mount_root = self._mount_roots.get(hierarchy, "/")
            if hierarchy in controllers.split(",") and is_within(path, mount_root) and not path.startswith("/.."):
                return path[len(mount_root.rstrip("/")) :] or "/"
        return "/"

    def is_kernel_root(self, path: str) -> bool:
        """Return whether `path` is the kernel's root cgroup, as opposed to the root of a cgroup namespace."""
        if path != "/":
            return False
        if self.version == 2:
            return not os.path.exists(f"{self._mount_point}/cgroup.type")
        return os.path.exists(f"{self._mount_point}/memory/release_agent")

    def iterate_pids(self, path: str, controller: str = "memory") -> Iterator[int]:
        """Yield the processes in and below `path`. It is lazy because most callers need only the first."""
        yield from sorted(map(int, self.read_file(path, "cgroup.procs", controller).split()))
        for child in self.list_children(path, controller):
            yield from self.iterate_pids(child, controller)

    def is_populated(self, path: str) -> bool:
        """Return whether there is a process in or below `path`."""
        return next(self.iterate_pids(path), None) is not None

    def list_controllers(self, path: str) -> list[str]:
        """Return the REQUIRED_CONTROLLERS that `path` has."""
        if self.version == 2:
            available = self.read_file(path, "cgroup.controllers").split()
            return [name for name in REQUIRED_CONTROLLERS[2] if name in available]
        # A controller's directory can exist with no hierarchy mounted on it.
        return [
            name for name in REQUIRED_CONTROLLERS[1] if os.path.exists(f"{self.get_directory(name, path)}/cgroup.procs")
        ]

    def read_memory_limit(self, path: str) -> int | None:
        """Return the memory limit of `path` in bytes, or None if it has none."""
        limit = parse_int(self.read_file(path, "memory.max" if self.version == 2 else "memory.limit_in_bytes"))
        return None if limit is None or limit >= UNLIMITED else limit

    def read_cpu_quota(self, path: str) -> list[int] | None:
        """Return the CPU quota and period of `path` in microseconds, or None if it has no quota."""
        if self.version == 2:
            quota, _space, period_text = self.read_file(path, "cpu.max").partition(" ")
            return [int(quota), int(period_text)] if quota.isdigit() else None
        quota = self.read_file(path, "cpu.cfs_quota_us")
        period = parse_int(self.read_file(path, "cpu.cfs_period_us")) if quota.isdigit() else None
        return [int(quota), period] if period else None

    def read_cpu_weight(self, path: str) -> CpuWeight:
        """Return the CPU weight of `path`, under the key for this cgroup version."""
        if self.version == 2:
            return {"cpu_weight": parse_int(self.read_file(path, "cpu.weight"))}
        return {"cpu_shares": parse_int(self.read_file(path, "cpu.shares"))}

    def read_cpuset(self, path: str) -> str:
        """Return the effective cpuset of `path` as a CPU list."""
        return self.read_file(path, "cpuset.cpus.effective" if self.version == 2 else "cpuset.effective_cpus")

    def read_working_set(self, path: str) -> int:
        """Return the memory usage of `path` minus its inactive file cache. The kubelet evicts by this value."""
        if self.is_kernel_root(path):
            # The root cgroup has no usage counter.
            page_types = ("Active(anon)", "Inactive(anon)", "Active(file)", "Unevictable")
            return self.proc.sum_meminfo(*page_types, "SUnreclaim", "KernelStack", "PageTables")
        usage_file, inactive_key = (
            ("memory.current", "inactive_file")
            if self.version == 2
            else ("memory.usage_in_bytes", "total_inactive_file")
        )
        usage = parse_int(self.read_file(path, usage_file)) or 0
        return usage and max(0, usage - (parse_keyed_int(self.read_file(path, "memory.stat"), inactive_key) or 0))

    def read_cpu_seconds(self, path: str) -> float:
        """Return the total CPU time of `path`."""
        if self.version == 2:
            return (parse_keyed_int(self.read_file(path, "cpu.stat"), "usage_usec") or 0) / 1e6
        return (parse_int(self.read_file(path, "cpuacct.usage")) or 0) / 1e9

    def count_oom_kills(self, path: str) -> int:
        """Return the number of OOM kills in `path`, at any limit. Only v2 includes the descendants."""
        name = "memory.events" if self.version == 2 else "memory.oom_control"
        return parse_keyed_int(self.read_file(path, name), "oom_kill") or 0

    def read_memory_pressure(self, path: str) -> float | None:
        """Return the percentage of the last five minutes in which a task stalled on memory, or None without PSI."""
        is_root = self.is_kernel_root(path)
        text = self.proc.read_file("pressure/memory") if is_root else self.read_file(path, "memory.pressure")
        return float(text.partition("avg300=")[2].split()[0]) if text else None


_DEFAULT_LIMITS = {
    1: {"memory.limit_in_bytes": "-1", "cpu.shares": "1024", "pids.max": "max"},
    2: {"memory.max": "max", "cpu.weight": "100", "pids.max": "max"},
}
_LIMIT_PROPERTIES = ("MemoryMax", "MemoryLimit", "CPUWeight", "CPUShares", "TasksMax")


def reset_limits(path: str, root: Path = Path("/")) -> None:
    """Remove the limits that enforcement set on the cgroup `path`. The kubelet never removes them."""
    cgroups = CgroupTree(root)
    for name, value in _DEFAULT_LIMITS[cgroups.version].items():
        limit_file = Path(cgroups.get_directory(name.partition(".")[0], path), name)
        if limit_file.exists():
            limit_file.write_text(value)
    # With the systemd driver the limits are also runtime properties, which systemd would reapply. Deleting them, as
    # opposed to setting them to infinity, restores the values in the slice's unit file.
    candidates = (
        root / "run/systemd" / directory / f"{os.path.basename(path)}.d" / f"50-{name}.conf"
        for directory in ("system.control", "transient")
        for name in _LIMIT_PROPERTIES
    )
    property_files = [candidate for candidate in candidates if candidate.exists()]
    for property_file in property_files:
        property_file.unlink()
    if property_files:
        systemd.run_command("systemctl", "daemon-reload")
