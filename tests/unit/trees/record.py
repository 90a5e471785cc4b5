"""Print the files that the host readers use, as a JSON object of text by path. A directory is null.

Run it on the node: python3 - <record.py
"""

import contextlib
import glob
import json
import os
import re

FILES = """
etc/machine-id proc/loadavg proc/meminfo proc/pressure/memory proc/self/mountinfo proc/stat proc/swaps proc/uptime
proc/sys/kernel/hostname proc/sys/kernel/pid_max proc/sys/kernel/threads-max proc/sys/kernel/random/boot_id
proc/[0-9]*/cgroup proc/[0-9]*/oom_score_adj proc/[0-9]*/stat proc/[0-9]*/statm
sys/devices/system/cpu/online sys/devices/system/cpu/cpu[0-9]*/topology/thread_siblings_list
sys/devices/system/node/node*/cpulist sys/firmware/memmap/*/* sys/kernel/mm/hugepages/*/nr_hugepages
"""
CGROUP_FILES = """
cgroup.controllers cgroup.procs cgroup.type cpu.cfs_period_us cpu.cfs_quota_us cpu.max cpu.shares cpu.stat cpu.weight
cpuacct.usage cpuset.cpus.effective cpuset.effective_cpus memory.current memory.events memory.events.local
memory.limit_in_bytes memory.max memory.oom_control memory.pressure memory.stat memory.usage_in_bytes pids.max
release_agent
"""
LINE_FILTERS = {
    "mountinfo": " - cgroup",
    "memory.stat": "inactive_file|hierarchical",
    "cpu.stat": "usage",
    "stat": r"^cpu |\)",
}
EXCLUDED_DIRECTORIES = re.compile(r"sys/fs/cgroup/(blkio|devices|freezer|unified)|.*\.(mount|socket)$")

os.chdir("/")
directories = [directory for directory, _, _ in os.walk("sys/fs/cgroup") if not EXCLUDED_DIRECTORIES.match(directory)]
tree = dict.fromkeys(directories)
paths = [path for pattern in FILES.split() for path in glob.glob(pattern)]
for path in paths + [f"{directory}/{name}" for directory in directories for name in CGROUP_FILES.split()]:
    with contextlib.suppress(OSError), open(path) as file:
        tree[path] = "".join(line for line in file if re.search(LINE_FILTERS.get(os.path.basename(path), ""), line))
# Kernel threads are omitted: they are numerous and have no resident memory.
kernel_threads = tuple(
    path[: -len("statm")] for path, text in tree.items() if path.endswith("/statm") and text[0] == "0"
)
tree = {path: text for path, text in sorted(tree.items()) if not path.startswith(kernel_threads)}
print(json.dumps(tree, indent=0))
