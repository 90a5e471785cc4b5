"""The detection of a crash-looping kubelet. Its Node can stay Ready, because each start renews the Lease."""

from itertools import pairwise, takewhile

from ....module_utils._node.protocol import CrashHistory, KubeletRecord
from ..primitives.formatting import format_duration
from ..primitives.problem import Problem, Severity
from ..primitives.problem_codes import ProblemCode

MAX_CRASH_INTERVAL = 600.0
"""The maximum seconds between two crashes of one loop. Kubernetes resets a container's back-off after the same time."""
RECOVERY_FACTOR = 2
"""A kubelet has recovered once its uptime is this multiple of the longest run in the loop."""


def is_crash_looping(history: CrashHistory) -> bool:
    """Return whether the kubelet has crashed twice in close succession, and has not recovered since."""
    ages, uptime = history["crash_ages"], history["uptime"]
    all_intervals = (earlier - later for later, earlier in pairwise(ages))
    intervals = list(takewhile(lambda interval: interval <= MAX_CRASH_INTERVAL, all_intervals))
    if not intervals or uptime is None:
        return bool(intervals)
    restart_delay = max(0.0, ages[0] - uptime)
    return uptime < RECOVERY_FACTOR * (max(intervals) - restart_delay)


def build_crash_loop_problem(raw: KubeletRecord, severity: Severity = "error") -> Problem:
    """Build the problem for a kubelet for which `is_crash_looping` is true."""
    latest_age, previous_age = raw["crashes"]["crash_ages"][:2]
    message = (
        f"The kubelet in {raw['unit']} is crash-looping: it exited {format_duration(latest_age)} ago, and also "
        f"about {format_duration(previous_age - latest_age)} before that. Last error: {raw['error'].rstrip('.')}."
    )
    remedy = (
        f"Fix the cause in `journalctl -u {raw['unit']}`, roll back the change that caused it, "
        "or exclude this host with --limit."
    )
    return Problem(ProblemCode.KUBELET_CRASH_LOOP, message, remedy if severity == "error" else "", severity=severity)
