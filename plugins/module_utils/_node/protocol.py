"""The requests and replies between the controller and a node. Both sides are type-checked against this module.

Every value is JSON. Memory is in bytes, CPU in cores and time in seconds. File content is base64, and None is a file
that does not exist. Python 3.8 has no `NotRequired`, so optional keys are in a base class with `total=False`.
"""

from __future__ import annotations

from enum import Enum
from typing import Any, Literal, TypedDict, Union


class Operation(str, Enum):
    """The operations of a node, each with its request type and its reply type."""

    OBSERVE_NODE = "observe"  # ObserveRequest -> ObserveReply
    READ_FILE = "read"  # ReadFileRequest -> ReadFileReply
    WRITE_FILE = "write"  # WriteFileRequest -> Empty
    READ_LIVE_METRICS = "read_live_metrics"  # LiveMetricsRequest -> LiveMetricsReply
    PREPARE_CHANGE = "prepare"  # ChangeRequest -> LiveMetricsReply
    ABANDON_CHANGE = "abandon"  # Empty -> Empty
    COMMIT_CHANGE = "commit"  # ChangeRequest -> Empty
    APPLY_CHANGE = "apply"  # ApplyRequest -> JobStatus
    REVERT_CHANGE = "revert"  # RevertRequest -> JobStatus
    GET_JOB_STATUS = "status"  # JobStatusRequest -> JobStatus
    PROVE_CHANGE = "prove"  # Empty -> ProveReply
    RESUME_CHANGE = "resume"  # ResumeRequest -> JobStatus
    MONITOR_KUBELET = "monitor"  # CheckKubeletRequest -> CheckKubeletReply
    CHECK_KUBELET = "check_kubelet"  # CheckKubeletRequest -> CheckKubeletReply


# The host


class CpuWeight(TypedDict, total=False):
    """A cgroup's CPU weight: `cpu_shares` on cgroup v1, `cpu_weight` on v2."""

    cpu_shares: int | None
    cpu_weight: int | None


class LiveMetrics(CpuWeight):
    """The kubepods cgroup and the eviction signals at one moment."""

    kubepods: str  # The cgroup's path, or empty if it does not exist.
    page: int  # The page size.
    signals: dict[str, list[int]]  # [available, capacity] by eviction signal.
    limit: int | None
    working_set: int
    pids: int  # The number of tasks in kubepods.
    oom: int  # OOM events at the limit of kubepods itself. Always 0 on cgroup v1.
    containers: list[str]  # The IDs of the running containers.


class ResourceUsageRecord(TypedDict):
    """A working set, and CPU usage averaged over the lifetime of the processes."""

    memory: int
    cpu: float


class UsageRecord(TypedDict):
    """The usage outside pods in four disjoint parts, and the number of running pods."""

    kubelet: ResourceUsageRecord
    runtime: ResourceUsageRecord
    shims: ResourceUsageRecord
    system: ResourceUsageRecord
    pods: int


class CgroupRecord(ResourceUsageRecord):
    """A cgroup on which a reservation could be enforced."""

    missing: list[str]  # The controllers that the kubelet requires and the cgroup lacks.


class LimitsRecord(TypedDict):
    """The limits of the cgroups that contain the node."""

    memory: int | None
    quotas: list[list[int]]  # [quota, period] in microseconds.
    cpusets: list[str]


class QosCgroupRecord(CpuWeight):
    """The kubepods cgroup, or the cgroup of a QoS class in it."""

    path: str
    limit: int | None
    quota: list[int] | None
    pids: int | None
    working_set: int


class ContainerRecord(TypedDict):
    """The cgroup of a running container."""

    scope: bool  # Whether the cgroup is a systemd scope.
    limit: int | None
    quota: list[int] | None
    working_set: int
    cpu: float
    oom_kills: int
    oom_score_adj: int | None


class PodRecord(TypedDict):
    """The cgroup of a pod."""

    tier: str  # The QoS class, in lower case.
    path: str
    working_set: int
    containers: dict[str, ContainerRecord]  # By container ID.


class MemoryPressureRecord(TypedDict):
    """OOM kill counts and PSI percentages. None is a value that the kernel does not report."""

    system_oom_kills: int
    pod_oom_kills: int | None
    pressure: float | None
    pod_pressure: float | None


class DaemonCgroupsRecord(TypedDict):
    """The cgroups in which the daemons run."""

    kubelet: str  # Empty if the kubelet is not running.
    runtime: list[str]
    system: list[str]  # The keys of `HostRecord.cgroups` that contain any other daemon.


class _OptionalHostKeys(TypedDict, total=False):
    pods: dict[str, PodRecord]  # By pod UID. Present if the request set `pods`.


class HostRecord(_OptionalHostKeys):
    """The machine's capacity, topology, cgroups and usage."""

    hostname: str
    machine_id: str
    boot_id: str
    memory: int  # MemTotal.
    installed_memory: list[int]  # Readings of the physical RAM, best first. 0 is unknown.
    hugepages: dict[str, int]  # Page count by page size in KiB.
    storage: int
    storage_type: str  # The type of the file system that holds the kubelet's root directory.
    pid: int
    swap: bool
    cpus: str  # The online CPUs. This and the next two keys hold CPU lists, such as `0-3,8`.
    cores: list[str]
    numa: dict[str, str]
    cgroup_version: int
    limits: LimitsRecord
    usage: UsageRecord
    cgroups: dict[str, CgroupRecord]  # By path.
    daemons: DaemonCgroupsRecord
    tree: dict[str, QosCgroupRecord]  # `kubepods`, `burstable` and `besteffort`.
    memory_pressure: MemoryPressureRecord
    live_metrics: LiveMetrics


# The kubelet


class _OptionalRuntimeKeys(TypedDict, total=False):
    version: str  # Present if the request set `versions`.
    edited: list[str]  # The config files and binaries that changed after it started. Present in a `KubeletRecord`.


class RuntimeRecord(_OptionalRuntimeKeys):
    """A container runtime that has its own systemd units."""

    pids: dict[str, int]  # MainPID by installed unit.
    drivers: list[str]  # Each cgroup driver setting in its config files.


class KubeletInstallation(TypedDict):
    """The kubelet's unit, flags and files."""

    layout: str
    unit: str
    unit_stale: bool  # Whether the unit needs `systemctl daemon-reload`.
    pid: int  # 0 if the kubelet is not running.
    main_pid: int
    binary: str
    flags: dict[str, list[str]]  # The flags of the next start.
    running_flags: dict[str, list[str]]
    flag_files: dict[str, str]  # The file that sets each flag.
    root_dir: str
    files: dict[str, str | None]  # Content by path.
    drop_ins: list[str]
    config_dir_missing: bool
    extra_args_file: str  # The EnvironmentFile that can take another flag, or empty.
    exec_start: str  # The unit's ExecStart, where overriding it is the only means to add a flag.
    joined: bool
    certificate: str  # The client certificate as PEM, without its key.
    runtimes: dict[str, RuntimeRecord]
    fingerprint: str  # A hash of `flags`, `files`, the other files of the unit, and the identity of its binary.


class CrashHistory(TypedDict):
    """The exits of the kubelet since its unit was last started by a command. Times are seconds before the reading."""

    uptime: float | None  # None if the kubelet is not running.
    crash_ages: list[float]  # The latest few, newest first.


class UnloadedRecord(TypedDict):
    """The files that changed after the running kubelet started."""

    loaded_files: dict[str, str | None]  # By path, the earlier content of each config file for which it is known.
    unknown_files: dict[str, list[str]]  # The other files, each with the environment variables that it changes.


class KubeletRecord(KubeletInstallation):
    """The kubelet's installation, with the details that only a plan needs."""

    version: str  # The output of `--version`, or empty if no binary can report it.
    edited: list[str]  # The files that were modified after the kubelet started.
    unloaded: UnloadedRecord
    crashes: CrashHistory
    error: str  # Why the kubelet is not running or has crashed, or empty.
    checkpoints: dict[str, str]  # Text by checkpoint file name.


# The journal. These keys are a stored format, which docs/architecture.md describes.

JOURNAL_PATH = "/var/lib/headroom/journal.json"

RecordState = Literal["prepared", "applied", "proved", "reverted"]
FileVersion = Literal["before", "after"]


class FileEdit(TypedDict):
    """A file's content before and after a change."""

    path: str
    before: str | None
    after: str | None


class ChangeRecord(TypedDict):
    """The keys of a journal record that the controller supplies."""

    id: str
    kind: str
    entry: str
    settings: dict[str, Any]
    gap: dict[str, str]
    files: list[FileEdit]
    unmade: list[str]  # Directories to remove when the change is proved.


class JournalRecord(ChangeRecord):
    """One change in the node's journal."""

    state: RecordState
    made: list[str]  # Directories that the change creates.


# The job: one attempt to apply the journal's open record

JobState = Literal["to-apply", "started", "proved", "to-revert", "reverted", "stranded", "refused"]
"""`refused`: no file was changed. `stranded`: the revert failed."""

StatusState = Literal[JobState, "lost", "unknown", "broken"]
"""`lost`: the journal has an applied change and there is no job, as after a reboot. The controller substitutes
`unknown` if the node is unreachable, and `broken` if the operation failed."""


class RuntimeEndpoint(TypedDict):
    """The CRI endpoint that must respond before a kubelet starts."""

    name: str
    socket: str  # Empty if unknown, which skips the probe.
    built_in: bool  # Whether the kubelet's unit starts the runtime.


class RestartSpec(TypedDict):
    """The work between stopping the kubelet and starting it with one version of the files."""

    rejected_checkpoints: list[str]  # Checkpoint files with which that kubelet would not start.
    cgroups_to_reset: list[str]  # Cgroups on which that kubelet no longer enforces a reservation.
    runtime: RuntimeEndpoint


class _OptionalJobSpecKeys(TypedDict, total=False):
    status_differs: bool  # Whether Allocatable distinguishes the new kubelet's status from the old one's.


class JobSpec(_OptionalJobSpecKeys):
    """The controller's description of a job."""

    unit: str
    embedded: bool
    root_dir: str
    expected: dict[str, str | None]  # Content by path. The job is refused if a file differs.
    runtime_units: list[str]  # Units to restart with the kubelet, in stop order.
    timeout: float  # For each wait for the runtime or the kubelet.
    monitor_period: float  # For how long after the proof a crash of the kubelet reverts the change.
    timeout_option: str  # The option that a timeout's message names.
    after: RestartSpec
    before: RestartSpec


class _OptionalStatusKeys(TypedDict, total=False):
    revert_error: str  # Why the revert failed, or empty.
    started: float  # When the kubelet's unit was started, by the node's clock.
    age: float  # How long the kubelet has been running.
    exit_reason: str  # Why the job's kubelet has exited, or empty.
    metrics_before: LiveMetrics  # Read before the old kubelet was stopped.
    live_metrics: LiveMetrics
    checkpoints: dict[str, str]


class JobStatus(_OptionalStatusKeys):
    """A job's progress. The optional keys are all present if the node has a job, and all absent otherwise."""

    state: StatusState
    error: str  # Why the job was refused or reverted, or empty.


# Requests and replies


class Empty(TypedDict):
    """A request without arguments, or a reply without a value."""


class ObserveRequest(TypedDict):
    """The optional parts of an observation."""

    pods: bool  # The cgroups of each pod.
    history: bool  # The files of closed journal records.
    versions: bool  # The version of each runtime.
    after_monitoring: bool  # Wait first until an earlier run's monitor period has ended.


class ObserveReply(TypedDict):
    """The input of a plan for one host."""

    host: HostRecord
    kubelet: KubeletRecord | None  # None if no kubelet is installed.
    journal: list[JournalRecord]


class NodeObservation(ObserveReply):
    """An `ObserveReply` with the name of its Node, which the controller derives."""

    node_name: str


class ReadFileRequest(TypedDict):
    """The file to read."""

    path: str


class ReadFileReply(TypedDict):
    """The file's content."""

    content: str | None


class WriteFileRequest(TypedDict):
    """A file's new `content`, which is written only if its current content is `expected`."""

    path: str
    expected: str | None
    content: str


class LiveMetricsRequest(TypedDict):
    """The kubelet's `--root-dir`."""

    root_dir: str


class LiveMetricsReply(TypedDict):
    """The live metrics, and the text of the kubelet's checkpoint files by name."""

    live_metrics: LiveMetrics
    checkpoints: dict[str, str]


class ChangeRequest(TypedDict):
    """A change, which is valid only while the kubelet's flags and files have this `fingerprint`."""

    record: ChangeRecord
    fingerprint: str
    root_dir: str


class JobStatusRequest(TypedDict):
    """The reply is delayed until the job's kubelet has run for `settle` seconds, or has exited."""

    settle: float


class ApplyRequest(JobStatusRequest):
    """The job to run for the prepared change."""

    job: JobSpec
    fingerprint: str


class RevertRequest(JobStatusRequest):
    """The failure that requires the revert."""

    error: str


class ResumeRequest(RevertRequest):
    """A job that a reboot has removed. It is applied again if `error` is empty, and reverted otherwise."""

    job: JobSpec


class ProvedReply(TypedDict):
    """The journal record is closed."""

    proved: Literal[True]


class UnprovedReply(JobStatus):
    """The journal record is unchanged, because the job's kubelet is not running."""

    proved: Literal[False]


ProveReply = Union[ProvedReply, UnprovedReply]


class CheckKubeletRequest(TypedDict):
    """The kubelet's unit."""

    unit: str


class CheckKubeletReply(TypedDict):
    """Why the kubelet crashed after it was proved, or empty."""

    exit_reason: str


class ModuleResult(TypedDict, total=False):
    """The output of the `_node` module: `reply`, or `failed` and `msg`."""

    reply: object
    failed: bool
    msg: str
