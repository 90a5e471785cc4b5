"""The state that the steps of one run share. Each step is a separate process.

The state is in files and not in facts, because a fact cache could return an earlier run's success.
"""

import hashlib
import os
import pickle
import shutil
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from pathlib import Path

from ansible import constants

from ...module_utils._node.protocol import LiveMetricsReply
from .._cluster.recovery import EvictedWorkload
from .._cluster.transport import ClusterAccess
from .._model.inputs.options import RunOptions
from .._model.kubelet.verification import NodeSnapshot
from .._model.planning.node_plan import NodePlan
from .._model.planning.observation import Observation
from .._model.planning.pacing import Wave
from .._model.planning.report import Outcome, Playbook, Report
from .._model.primitives.problem import Problem
from .._model.primitives.quantity import Resources

type ProgressLogger = Callable[[str], None]


def get_state_directory() -> Path:
    """Return the run's directory. Ansible creates its parent with mode 0700, and removes it at exit."""
    return Path(constants.DEFAULT_LOCAL_TMP) / "headroom"


def clear_state() -> None:
    """Remove the state of any earlier run in the same playbook."""
    shutil.rmtree(get_state_directory(), ignore_errors=True)
    get_state_directory().mkdir()


@dataclass(frozen=True)
class StateStore[T]:
    """Values of one type by key. Each has its own file, so the cost of reading one does not grow with the fleet."""

    name: str

    def _get_path(self, key: object) -> Path:
        return get_state_directory() / f"{self.name}-{hashlib.sha256(str(key).encode()).hexdigest()[:32]}"

    def put(self, value: T, key: object = "") -> None:
        """Store `value` atomically."""
        temporary_path = self._get_path(key).with_suffix(f".{os.getpid()}")
        temporary_path.write_bytes(pickle.dumps(value))
        temporary_path.replace(self._get_path(key))

    def get(self, key: object = "") -> T:
        """Return the value, which must exist."""
        value: T = pickle.loads(self._get_path(key).read_bytes())
        return value

    def find(self, key: object = "") -> T | None:
        """Return the value, or None if there is none."""
        return self.get(key) if self._get_path(key).exists() else None


@dataclass(frozen=True)
class RunInfo:
    """What is known when a run starts."""

    playbook: Playbook
    changes_nodes: bool
    """False for a plan, an audit and check mode."""
    started: datetime
    playbook_pid: int
    holder: str
    """Identifies this run in the Lease and in cordon annotations."""
    relay_socket: str = ""
    problems: tuple[Problem, ...] = ()
    earlier_report_directory: str = ""
    """The directory in which this run's report replaces an earlier run's from the start, if there is one."""


@dataclass(frozen=True)
class ApprovedRun:
    """A rollout or rollback whose plan has no errors."""

    access: ClusterAccess
    options: RunOptions
    change_id: str
    max_unavailable: int
    pool_limits: Mapping[str, int]
    wave_count: int


@dataclass
class Progress:
    """The run's position in its waves. Only steps that run once, and never concurrently, write it."""

    wave_number: int = 0
    pending_hosts: tuple[str, ...] = ()
    """The hosts of the current wave that `max_unavailable` has not allowed yet."""
    admitted_hosts: tuple[str, ...] = ()
    update_durations: list[float] = field(default_factory=list)
    recovering_workloads: dict[Hashable, tuple[EvictedWorkload, float]] = field(default_factory=dict)
    """By its key, each evicted workload that has not been seen to recover, and its deadline as a Unix time."""
    deferred_count: int = 0
    stop_reason: str = ""
    problems: list[Problem] = field(default_factory=list)


class Phase(Enum):
    """How far a node update has come. The user's hooks run between the phases."""

    ADMITTED = auto()
    PREPARED = auto()
    CHANGED = auto()
    FINISHED = auto()


@dataclass
class UpdateState:
    """The state of one node update."""

    start_time: float
    is_canary: bool = False
    phase: Phase = Phase.ADMITTED
    drained: bool = False
    metrics: LiveMetricsReply | None = None
    """Read when the files were staged."""
    snapshot_before_restart: NodeSnapshot | None = None
    evicted_workloads: tuple[EvictedWorkload, ...] = ()
    outcome: Outcome = ""
    detail: str = ""
    observed_allocatable: Resources = field(default_factory=dict)
    duration: float | None = None
    problems: list[Problem] = field(default_factory=list)


RUN_INFO = StateStore[RunInfo]("run-info")
OBSERVATIONS = StateStore[Observation]("observation")
"""By host."""
PLANNED_REPORT = StateStore[tuple[Report, str]]("planned-report")
"""The report as planned, and its output directory."""
REPORT_WRITTEN = StateStore[bool]("report-written")
LOCK = StateStore[ClusterAccess]("lock")
"""Present if the run took the Lease."""
APPROVED_RUN = StateStore[ApprovedRun]("approved-run")
COUNTED_NODE_POOLS = StateStore[tuple[str, ...]]("counted-node-pools")
"""By Node name, the pools of each Node that counts against `max_unavailable` while it is unavailable."""
ANNOUNCED_DOWNTIME = StateStore[frozenset[str]]("announced-downtime")
"""The workloads that the plan lists as having downtime."""
WAVE_ORDER = StateStore[tuple[Wave, ...]]("wave-order")
WAVES = StateStore[Wave]("wave")
"""By number, from 1."""
WAVE_NUMBERS = StateStore[int]("wave-number")
"""By host."""
PLANS = StateStore[NodePlan]("plan")
"""By host."""
WOULD_CHANGE = StateStore[bool]("would-change")
"""By host, in check mode."""
PROGRESS = StateStore[Progress]("progress")
CANARY_HOST = StateStore[str]("canary-host")
"""The first host that was proved, or the latest canary. A crash after the monitor period shows there first."""
MONITOR_RESULTS = StateStore[str]("monitor-result")
"""By host, why its kubelet crashed in the monitor period, or an empty string once the period has ended."""
LATE_CRASHES = StateStore[Problem]("late-crash")
"""By host."""
CRASHED_HOST = StateStore[str]("crashed-host")
"""A host whose kubelet has crashed since its proof."""
UPDATES = StateStore[UpdateState]("update")
"""By host."""
