"""The `rollout` suite: the playbooks on the lab's six workers, compared with a hand-written procedure."""

import json
import time
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from tests.lab.harness.controller import close_ssh_connections
from tests.lab.harness.lab import Lab
from tests.lab.harness.layout import WORKERS
from tests.lab.harness.objects import find_ready_condition
from tests.lab.harness.process import LabError, wait_until
from tests.lab.harness.watcher.recorder import Event, EventRecorder

from .measure import Timing, format_target, log_progress, print_table, require_equal, time_command, time_playbook

SYSTEM_RESERVED = {"cpu": "200m", "memory": "1Gi"}
SETTLE_SECONDS = 10
"""The delay before each run, after which pod readiness has stopped flapping from the last kubelet restart."""


@dataclass(frozen=True)
class Row:
    """A playbook run to time."""

    title: str
    target: float | None = None
    """The upper bound on the ratio of its `Duration.until_in_service` to the baseline's."""
    variables: dict[str, object] = field(default_factory=dict)
    playbook: str = "rollout"
    after_change: bool = False
    """Whether the row starts with the reservation already applied."""

    @property
    def changes_nodes(self) -> bool:
        return self.playbook == "rollback" or (self.playbook == "rollout" and not self.after_change)


@dataclass(frozen=True)
class Duration:
    """The seconds from the start of a run."""

    until_in_service: float
    """Until the last Node was back in service. It is `total` for a run that took no Node out of service."""
    total: float


PARALLEL_VARIABLES = {"strategy": "auto", "max_unavailable": 3}
COLLECTION_ROWS = {
    "plan": Row("`plan`", playbook="plan"),
    "drain": Row("Defaults: drain, one node at a time", 0.8),
    "auto": Row("`strategy: auto`, one node at a time", 0.45, {"strategy": "auto"}),
    "parallel": Row("`strategy: auto`, `max_unavailable: 3`", 0.3, PARALLEL_VARIABLES),
    "unchanged": Row("Nothing to change", 0.12, after_change=True),
    "audit": Row("`audit`", playbook="audit", after_change=True),
    "rollback": Row(
        "`rollback`, `auto`, `max_unavailable: 3`", None, PARALLEL_VARIABLES, "rollback", after_change=True
    ),
}
ROWS = ("baseline", *COLLECTION_ROWS)


def find_return_times(node_events: Iterable[Event]) -> dict[str, float]:
    """Return the time at which each Node last became schedulable and Ready. All are so before `node_events`."""
    return_times, out_of_service = {}, set()
    for event in node_events:
        name = event.resource["metadata"]["name"]
        if event.resource["spec"].get("unschedulable") or not find_ready_condition(event.resource):
            out_of_service.add(name)
        elif name in out_of_service:
            out_of_service.remove(name)
            return_times[name] = event.time
    if out_of_service:
        raise LabError(f"Nodes are out of service: {', '.join(sorted(out_of_service))}.")
    return return_times


class RowRunner:
    """Puts the lab in each row's starting state and times the row."""

    def __init__(self, lab: Lab, scratch_directory: Path) -> None:
        self._lab, self._scratch_directory = lab, scratch_directory
        self._is_applied = False
        self.actions: dict[str, Counter[str]] = defaultdict(Counter)

    def _time_playbook(self, row: Row) -> Timing:
        variables = {"system": SYSTEM_RESERVED, "hosts": "workers", **row.variables}
        timing, nodes = time_playbook(row.playbook, variables=variables, cwd=self._scratch_directory)
        self.actions[row.title].update(node["action"] for node in nodes)
        expects_no_action = row.after_change and row.playbook != "rollback"
        require_equal(sum((node["action"] == "none") == expects_no_action for node in nodes), len(WORKERS), row.title)
        self._is_applied = row.playbook in ("rollout", "audit")
        return timing

    def _time_baseline(self) -> Timing:
        baseline, variables = Path(__file__).with_name("baseline.yml"), json.dumps({"system": SYSTEM_RESERVED})
        return time_command("ansible-playbook", baseline, "--extra-vars", variables, cwd=self._scratch_directory)

    def _reset_lab(self) -> None:
        self._lab.reset_cluster(workload=True)
        self._is_applied = False

    def time_row(self, name: str) -> Duration:
        """Run the row `name` once. A watch of the Nodes times their return to service, also for the baseline."""
        row = COLLECTION_ROWS.get(name)
        if not (row and row.after_change):
            self._reset_lab()
        elif not self._is_applied:
            self._reset_lab()
            self._time_playbook(COLLECTION_ROWS["parallel"])
        time.sleep(SETTLE_SECONDS)
        # Every run opens its own connections.
        close_ssh_connections()
        with closing(EventRecorder("/api/v1/nodes")) as recorder:
            timing = self._time_playbook(row) if row else self._time_baseline()
            # The baseline accepts the previous kubelet's Ready condition, so a Node may still be NotReady.
            (return_times,) = wait_until(lambda: [find_return_times(recorder.read_events())])
        if row and not row.changes_nodes:
            require_equal(len(return_times), 0, f"the Nodes that {name} took out of service")
            return Duration(timing.seconds, timing.seconds)
        require_equal(len(return_times), len(WORKERS), f"the Nodes that {name} took out of service")
        return Duration(max(return_times.values()) - timing.start_time, timing.seconds)


def run_suite(lab: Lab, scratch_directory: Path, rows: list[str], options: Namespace) -> None:
    """Time each of `rows` `options.runs` times, and print the medians."""
    runner, durations = RowRunner(lab, scratch_directory), defaultdict(list)
    # The rows are interleaved, so that a temporary slowdown of the machine affects them equally.
    for run_number in range(1, options.runs + 1):
        for name in rows:
            durations[name].append(runner.time_row(name))
            last = durations[name][-1]
            log_progress(
                f"{name}, run {run_number} of {options.runs}: {last.until_in_service:.1f} s of {last.total:.1f} s"
            )
    medians = {name: median(duration.until_in_service for duration in durations[name]) for name in rows}

    def format_row(name: str) -> tuple[str, ...]:
        row = COLLECTION_ROWS.get(name, Row("The hand-written procedure"))
        ratio = medians[name] / medians["baseline"] if "baseline" in rows else None
        return (
            row.title,
            ", ".join(runner.actions[row.title]),
            f"{medians[name]:.1f}",
            ", ".join(f"{duration.until_in_service:.1f}" for duration in durations[name]),
            f"{median(duration.total for duration in durations[name]):.1f}",
            f"{ratio:.2f}" if ratio else "",
            format_target(ratio, row.target) if ratio and row.target else "",
        )

    header = (
        *("Run, its plan included", "Nodes' actions", "Until the last node is back in service, s", "Each run, s"),
        *("Total, s", "Of the baseline", "Target"),
    )
    print_table(f"Six workers with the reference workload, median of {options.runs}:", header, map(format_row, rows))
