"""The damage to pods, Jobs and workloads in a sequence of pod events. This module does no I/O."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass

from ..controller import JsonObject
from ..objects import find_ready_condition
from .recorder import Event

READINESS_GAP_TIMEOUT = 30
"""Seconds within which a pod whose containers keep running must be Ready again."""
SAFE_TO_EVICT_ANNOTATION = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def format_key(resource: JsonObject) -> str:
    """Return `namespace/name` for `resource`."""
    return f"{resource['metadata']['namespace']}/{resource['metadata']['name']}"


def _get_workload(pod: JsonObject) -> str:
    """Return `Kind namespace/name` for the controller of `pod`, or for its Deployment. A bare pod has none."""
    metadata = pod["metadata"]
    for owner in metadata.get("ownerReferences", ()):
        kind, name = owner["kind"], owner["name"]
        if kind == "ReplicaSet" and (template_hash := metadata.get("labels", {}).get("pod-template-hash")):
            kind, name = "Deployment", name.removesuffix(f"-{template_hash}")
        return f"{kind} {metadata['namespace']}/{name}"
    return ""


def _get_running_containers(pod: JsonObject) -> frozenset[str]:
    statuses = pod["status"].get("containerStatuses", ())
    return frozenset(status["containerID"] for status in statuses if "running" in status["state"])


@dataclass
class _ServingPod:
    """A pod that is Ready, or is in a readiness gap."""

    key: str
    workload: str
    containers: frozenset[str]
    gap_start_time: float | None = None


class PodHistory:
    """What happened to the pods outside `ignored_nodes`, from `initial_pods` through `events`.

    A kubelet before 1.35 reports each probed pod as not Ready from its own start until the first probe. Such a
    *readiness gap* differs from an eviction or a crash in that the pod is not being deleted, and its containers keep
    running with the same IDs. The pod counts as serving during a gap of up to READINESS_GAP_TIMEOUT.
    """

    def __init__(
        self, initial_pods: Iterable[JsonObject], events: Iterable[Event], ignored_nodes: Container[str] = ()
    ) -> None:
        self.rejections: dict[str, str] = {}
        """A description by UID of each pod that a kubelet has rejected or evicted."""
        self.interrupted_workloads: set[str] = set()
        """The workloads that lost their last ready pod, other than to a readiness gap."""
        self.gap_durations: list[tuple[str, float]] = []
        """The pod's key and the duration in seconds of each readiness gap that has ended."""
        self._ignored_nodes = ignored_nodes
        self._serving_pods: dict[str, _ServingPod] = {}
        self._served_workloads: set[str] = set()
        for pod in initial_pods:
            self._apply_event(Event(0, pod))
        self._initial_counts, initial_rejections = self._count_serving_pods(), set(self.rejections)
        for event in events:
            self._apply_event(event)
        self.rejections = {uid: text for uid, text in self.rejections.items() if uid not in initial_rejections}

    def _count_serving_pods(self) -> Counter[str]:
        return Counter(pod.workload for pod in self._serving_pods.values())

    def _apply_event(self, event: Event) -> None:
        pod, uid = event.resource, event.resource["metadata"]["uid"]
        if (node := pod["spec"].get("nodeName")) in self._ignored_nodes:
            return
        # The kubelet sets a reason when it ends a pod. A pod that exits by itself has none.
        if (reason := pod["status"].get("reason")) not in (None, "DeadlineExceeded"):
            self.rejections[uid] = f"Pod {format_key(pod)} on {node} ended with {reason}."
        is_deleted = event.is_deleted or "deletionTimestamp" in pod["metadata"]
        containers, previous = _get_running_containers(pod), self._serving_pods.get(uid)
        if not is_deleted and uid not in self.rejections and find_ready_condition(pod):
            if previous and previous.gap_start_time is not None:
                self.gap_durations.append((previous.key, event.time - previous.gap_start_time))
            self._serving_pods[uid] = _ServingPod(format_key(pod), _get_workload(pod), containers)
            self._served_workloads.add(_get_workload(pod))
        elif previous and not is_deleted and uid not in self.rejections and containers == previous.containers:
            previous.gap_start_time = event.time if previous.gap_start_time is None else previous.gap_start_time
        elif previous:
            del self._serving_pods[uid]
            siblings = [other for other in self._serving_pods.values() if other.workload == previous.workload]
            was_last_ready_pod = all(other.gap_start_time is not None for other in siblings)
            if not siblings or (was_last_ready_pod and previous.gap_start_time is None):
                self.interrupted_workloads.add(previous.workload)

    def list_open_gaps(self) -> list[str]:
        """Return the keys of the pods that are in a readiness gap after the last event."""
        return sorted(pod.key for pod in self._serving_pods.values() if pod.gap_start_time is not None)

    def find_long_gaps(self) -> Iterator[str]:
        """Describe each readiness gap that is open or exceeded READINESS_GAP_TIMEOUT."""
        long_gaps = [key for key, duration in self.gap_durations if duration > READINESS_GAP_TIMEOUT]
        for key in (*long_gaps, *self.list_open_gaps()):
            yield f"Pod {key} kept running, but was not Ready again within {READINESS_GAP_TIMEOUT} s."

    def find_unannounced_downtime(self, desired_counts: Mapping[str, int], report: JsonObject) -> Iterator[str]:
        """Describe each replicated workload that had no ready pod, unless a problem in `report` announces it."""
        announced_workloads = {
            problem["value"] for problem in report["problems"] if problem["code"] == "workload-downtime"
        }
        for workload in sorted(self.interrupted_workloads - announced_workloads):
            if desired_counts.get(workload, 0) > 1 and not workload.startswith("DaemonSet "):
                yield f"{workload} had no ready pod, and no `workload-downtime` problem names it."

    def find_unrecovered_workloads(self, desired_counts: Mapping[str, int]) -> Iterator[str]:
        """Describe each workload that serves with fewer pods than at first, and than its desired count."""
        final_counts = self._count_serving_pods()
        for workload in sorted(self._served_workloads):
            expected_count = min(max(self._initial_counts[workload], 1), desired_counts.get(workload, 0))
            if final_counts[workload] < expected_count:
                yield f"{workload} has not recovered: {final_counts[workload]} of {expected_count} pods are ready."


def _has_failed(job: JsonObject) -> bool:
    conditions = job["status"].get("conditions", ())
    return any(entry["type"] in ("Failed", "FailureTarget") and entry["status"] == "True" for entry in conditions)


def find_failed_jobs(initial_jobs: Iterable[JsonObject], events: Iterable[Event]) -> Iterator[str]:
    """Describe each Job that fails in `events`, unless its pods are annotated as safe to evict."""
    skipped_uids = {job["metadata"]["uid"] for job in initial_jobs if _has_failed(job)}
    for job in (event.resource for event in events):
        annotations = job["spec"]["template"].get("metadata", {}).get("annotations", {})
        is_safe_to_evict = annotations.get(SAFE_TO_EVICT_ANNOTATION) == "true"
        if _has_failed(job) and not is_safe_to_evict and job["metadata"]["uid"] not in skipped_uids:
            skipped_uids.add(job["metadata"]["uid"])
            yield f"Job {format_key(job)} failed."
