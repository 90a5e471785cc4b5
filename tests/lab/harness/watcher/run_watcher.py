"""The watcher of one playbook run."""

import contextlib
import time
from collections.abc import Mapping

from ..controller import JsonObject
from ..layout import BASTION, Host, list_members
from ..objects import find_ready_condition
from ..process import LabError, wait_until
from .api import list_collections
from .kubelets import find_kubelet_damage
from .recorder import API_TIMEOUT, EventRecorder
from .workloads import READINESS_GAP_TIMEOUT, PodHistory, find_failed_jobs, format_key

CONTROLLER_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet")


def _read_desired_counts() -> dict[str, int]:
    """Return the desired number of pods by `Kind namespace/name`."""
    paths = [f"/apis/apps/v1/{kind.lower()}s" for kind in CONTROLLER_KINDS]
    collections = wait_until(lambda: list_collections(*paths), API_TIMEOUT, "the lists of controllers")
    return {
        f"{kind} {format_key(controller)}": (
            controller["status"]["desiredNumberScheduled"] if kind == "DaemonSet" else controller["spec"]["replicas"]
        )
        for kind, controllers in zip(CONTROLLER_KINDS, collections, strict=True)
        for controller in controllers
    }


class RunWatcher:
    """Records the cluster from construction until `close`. `variables` are the run's, for their opt-ins to damage."""

    def __init__(self, variables: Mapping[str, object]) -> None:
        self._variables, self._start_time = variables, time.monotonic()
        self._nodes = EventRecorder("/api/v1/nodes")
        self._pods = EventRecorder("/api/v1/pods")
        self._jobs = EventRecorder("/apis/batch/v1/jobs")

    def _get_initially_down_nodes(self) -> set[str]:
        return {node["metadata"]["name"] for node in self._nodes.initial_objects if not find_ready_condition(node)}

    def _list_run_hosts(self, report: JsonObject) -> list[Host]:
        """Return the hosts in `report`, except those that were down before the run and that it has postponed."""
        down_nodes = self._get_initially_down_nodes()
        names = {
            name
            for node in report["nodes"]
            if not (node["action"] == "later" and node["node"] in down_nodes)
            for name in (node["host"], node["node"])
        }
        return [host for host in list_members() if host != BASTION and names & {host.name, host.hostname}]

    def _read_history(self) -> PodHistory:
        events = self._pods.read_events()
        return PodHistory(self._pods.initial_objects, events, self._get_initially_down_nodes())

    def find_damage(self, report: JsonObject) -> list[str]:
        """Describe each violation of the invariant by the run that has just exited 0 and written `report`."""
        self._nodes.read_events()
        history, job_events, desired_counts = self._read_history(), self._jobs.read_events(), _read_desired_counts()
        damage = find_kubelet_damage(self._list_run_hosts(report), self._start_time)
        damage += history.rejections.values()
        if not self._variables.get("kubelet_reservation_drain_force"):
            damage += find_failed_jobs(self._jobs.initial_objects, job_events)
        damage += history.find_unannounced_downtime(desired_counts, report)
        if not self._variables.get("kubelet_reservation_allow_pending"):
            damage += history.find_unrecovered_workloads(desired_counts)
        if history.list_open_gaps():
            with contextlib.suppress(LabError):
                wait_until(lambda: not self._read_history().list_open_gaps(), READINESS_GAP_TIMEOUT)
            history = self._read_history()
        if durations := [duration for _key, duration in history.gap_durations]:
            print(f"watcher: {len(durations)} readiness gaps, of {min(durations):.1f} to {max(durations):.1f} s")
        return [*damage, *history.find_long_gaps()]

    def assert_no_damage(self, report: JsonObject, output: str) -> None:
        """Raise AssertionError if `find_damage` has a result, with the end of the run's `output`."""
        if damage := self.find_damage(report):
            summary = "\n  ".join(["The run exited 0, but the watcher found damage:", *damage])
            raise AssertionError(f"{summary}\n\n{output[-4000:]}")

    def close(self) -> None:
        """Stop recording."""
        for recorder in (self._nodes, self._pods, self._jobs):
            recorder.close()
