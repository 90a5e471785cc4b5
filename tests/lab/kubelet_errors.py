"""The kubelet's fatal error messages for each cause of a startup failure that the model predicts."""

import re

from plugins.plugin_utils._model.kubelet.checkpoints import CPU_STATE, MEMORY_STATE
from plugins.plugin_utils._model.primitives.problem_codes import ProblemCode

_FATAL_LINE = re.compile(r'"(?:command failed|Failed to start ContainerManager)" err="(.*)"$', re.MULTILINE)

# On cgroup v1 the kubelet has one message for an absent cgroup and an incomplete one. Only an absent slice is missing
# from systemd's own hierarchy.
_MISSING_PATHS = r"Reserved Cgroup Limits on .* has some missing paths: "
_IN_SYSTEMD_HIERARCHY = r".*/sys/fs/cgroup/systemd/"

PATTERNS_BY_CAUSE = {
    ProblemCode.BAD_ENFORCEMENT: (
        r"invalid configuration: .*enforceNodeAllocatable \(--enforce-node-allocatable\)",
        r"Reserved Cgroup Limits on .* cgroup is not configured properly",
    ),
    ProblemCode.CGROUP_LACKS_CONTROLLERS: (
        rf"{_MISSING_PATHS}(?!{_IN_SYSTEMD_HIERARCHY})",
        r"Reserved Cgroup Limits on .* has some missing controllers",
    ),
    ProblemCode.CGROUP_MISSING: (
        rf"{_MISSING_PATHS}{_IN_SYSTEMD_HIERARCHY}",
        r"Reserved Cgroup Limits on .* could not read controllers for cgroup",
    ),
    ProblemCode.CPU_POLICY: (
        r"unable to determine reserved CPU resources for static policy",
        r"None policy: received unsupported options",
        r"new static policy error: (unknown CPU Manager Policy option|CPU Manager Policy \S+ Options not enabled)",
    ),
    ProblemCode.CPUS_BESIDE_CGROUP: (r"can't use reservedSystemCPUs \(--reserved-cpus\) with systemReservedCgroup",),
    ProblemCode.CPUS_OFFLINE: (r"reserved-cpus: \S+ is not a subset of online-cpus",),
    ProblemCode.EXCEEDS_CAPACITY: (r"invalid Node Allocatable configuration\. .* Expected capacity >= reservation",),
    ProblemCode.GRACE_PERIOD_MISSING: (r"grace period must be specified for the soft eviction threshold",),
    ProblemCode.HOST_UNSUPPORTED: (
        r"LimitedSwap but it is only supported with cgroupv2",
        r"configured to not run on a host using cgroup v1",
        r"running with swap on is not supported",
    ),
    ProblemCode.MALFORMED_CONFIG: (
        r"cannot unmarshal \w+ into Go struct field KubeletConfiguration\.",
        r"--(kube|system)-reserved value failed to parse",
        r"quantities must match the regular expression",
        r"eviction (percentage )?(threshold|minimum reclaim) \S+ must be ",
        r"unsupported eviction signal",
        r"invalid eviction grace period",
        r"time: missing unit in duration",
        r"unknown policy: ",
        r"memorySwap\.swapBehavior \S+ must be one of",
        r"systemCgroups \(--system-cgroups\) was specified and cgroupRoot \(--cgroup-root\) was not",
        r"unable to parse reservedSystemCPUs",
        r"the limit type \S+ for NUMA node \d+ is not supported",
        r"reserved memory may not be zero",
    ),
    ProblemCode.RESERVED_MEMORY: (
        # "covert" is the kubelet's spelling.
        r"could not con?vert a variable of type Quantity to int64",
        r"reserved memory configuration references a NUMA node \d+ that does not exist",
        r"the total amount .* is not equal to the value .* determined by Node Allocatable feature",
        r"reserved memory has a duplicate value",
        r"you should specify the system reserved memory",
    ),
    CPU_STATE: (
        r"start cpu manager error: could not restore state from checkpoint",
        r"start cpu manager error: .*(not all reserved cpus|strictly reserved cpus|match with CPUs in state)",
    ),
    MEMORY_STATE: (
        r"start memory manager error: could not restore state from checkpoint",
        r"start memory manager error: .*expected machine state is different",
    ),
}
"""Regular expressions by cause. A cause is a problem code, or the file name of a rejected checkpoint."""


def find_exit_causes(log):
    """Return the causes that match a fatal message in the kubelet's `log`. Other log lines are ignored."""
    messages = _FATAL_LINE.findall(log)
    return {
        cause
        for cause, patterns in PATTERNS_BY_CAUSE.items()
        if any(re.search(pattern, message) for pattern in patterns for message in messages)
    }


def is_predicted_exit(predicted_causes, observed_causes):
    """Return whether the kubelet exited for a predicted cause and no other, and every predicted cause is known.

    The kubelet exits at its first failed check, so it may report only some of several `predicted_causes`.
    """
    return bool(observed_causes) and observed_causes <= predicted_causes <= PATTERNS_BY_CAUSE.keys()
