"""The `scale` suite: Node and Pod objects in a real API server, and one real node's replies under many names."""

import itertools
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from statistics import median

from tests.lab.harness.lab import Lab
from tests.lab.harness.layout import REPOSITORY

from . import tasks
from .api_server import run_api_server
from .hosts import REQUEST, Recording, SimulatedHosts, open_simulated_hosts
from .measure import (
    MIB,
    OutputLine,
    Timing,
    format_target,
    log_progress,
    print_table,
    require_equal,
    time_command,
    time_playbook,
)
from .objects import PODS_PER_NODE, SimulatedCluster

ROWS = ("ping", "fleet", "growth", "wave", "facts", "plugins")
MAX_GROWTH_RATIO = 12
"""The upper bound on the growth of a cost, for ten times the nodes."""
SAMPLE_WAVE_COUNT = 50
"""The number of waves to time in a fleet that is too large for a complete rollout."""
WAVE_PHASE_PATTERN = (
    r"^PLAY \[Update a wave of nodes"
    r"|^TASK .*: (Admit the next wave|Include the task files of the wave|Update the node)\]"
)
"""The four lines that each wave prints."""


def _compute_median_milliseconds(spans: Iterable[tuple[OutputLine, OutputLine]]) -> float:
    return 1000 * median(end.seconds - start.seconds for start, end in spans)


def _print_growth_table(title: str, large_count: int, measure: Callable[[int], dict[str, float]]) -> None:
    """Print the results of `measure` for a tenth of `large_count` nodes and for all of them, with their ratios.

    Rows in milliseconds are costs of one wave, which should not grow, so MAX_GROWTH_RATIO does not apply to them.
    """
    counts = (large_count // 10, large_count)
    small_results, large_results = map(measure, counts)

    def format_row(key: str) -> tuple[str, ...]:
        ratio = large_results[key] / small_results[key]
        cells = (f"{value:.{0 if value > 100 else 2}f}" for value in (small_results[key], large_results[key]))
        return key, *cells, f"{ratio:.1f}", "" if key.endswith(" ms") else format_target(ratio, MAX_GROWTH_RATIO)

    print_table(
        title,
        ("", *(f"{node_count:,} nodes" for node_count in counts), "Ratio", "Target"),
        map(format_row, small_results),
    )


class ScaleSuite:
    """Has a method `benchmark_ROW` for each of ROWS."""

    def __init__(self, hosts: SimulatedHosts, scratch_directory: Path, options: Namespace) -> None:
        self._hosts, self._scratch_directory, self._options = hosts, scratch_directory, options

    @cached_property
    def _recording(self) -> Recording:
        return self._hosts.record_replies()

    @contextmanager
    def _open_cluster(self) -> Iterator[SimulatedCluster]:
        with run_api_server(self._scratch_directory) as server:
            yield SimulatedCluster(server, self._hosts.node)

    def benchmark_ping(self) -> None:
        """Compare `plan` and `audit` on many hosts with `ansible -m ping`."""
        node_count = self._options.hosts
        inventory = ("--inventory", self._hosts.create_ssh_inventory(node_count))
        with self._open_cluster() as cluster:
            cluster.grow_to(node_count)
            access = {"kubeconfig": str(cluster.server.kubeconfig)}
            ping_seconds = time_command(
                "ansible", "all", *inventory, "--module-name=ping", cwd=self._scratch_directory
            ).seconds
            rows = [("`ansible -m ping`", f"{ping_seconds:.1f}", "1.00", "")]
            for playbook, variables, report_key in (("plan", REQUEST, "wave"), ("audit", {}, "audit")):
                log_progress(f"{rows[-1][0]} took {rows[-1][1]} s")
                timing, nodes = time_playbook(
                    playbook, *inventory, variables=variables | access, cwd=self._scratch_directory
                )
                require_equal(
                    sum(bool(node.get(report_key)) for node in nodes), node_count, f"the nodes in the {playbook}"
                )
                ratio = timing.seconds / ping_seconds
                rows.append((f"`{playbook}`", f"{timing.seconds:.1f}", f"{ratio:.2f}", format_target(ratio, 2)))
        title = f"{node_count:,} simulated nodes with {PODS_PER_NODE} pods each, over one SSH connection:"
        print_table(title, ("Command", "Seconds", "Times `ping`", "Target"), rows)

    def _time_fleet_steps(self, playbook: str, cluster: SimulatedCluster) -> dict[str, float]:
        """Run planner.py for `playbook`, and return the median of each of its measurements."""
        observation = self._scratch_directory / "observation.json"
        observation.write_text(json.dumps(self._recording.observation))
        arguments = (playbook, cluster.node_count, cluster.server.kubeconfig, observation)
        runs = []
        for _ in range(self._options.runs):
            timing = time_command(sys.executable, "-m", "tests.benchmarks.planner", *arguments, cwd=REPOSITORY)
            runs.append(json.loads(timing.lines[-1].text))
            log_progress(f"{playbook} of {cluster.node_count} nodes: {runs[-1]}")
            require_equal(runs[-1]["nodes"], cluster.node_count, f"the nodes in the {playbook}")
        return {key: median(result[key] for result in runs) for key in runs[0]}

    def benchmark_fleet(self) -> None:
        """Measure the CPU time and memory of the fleet-wide steps, outside Ansible."""
        plan: dict[str, float] = {}

        def measure_fleet(node_count: int) -> dict[str, float]:
            log_progress(f"loading {node_count} nodes")
            cluster.grow_to(node_count)
            plan.update(self._time_fleet_steps("plan", cluster))
            audit = self._time_fleet_steps("audit", cluster)
            return {
                "Plan: snapshot, CPU s": plan["snapshot"],
                "Plan: fit and waves, CPU s": plan["fit"],
                "Plan: in all, with each node's sizing and checks, CPU s": plan["step"],
                "Plan: peak memory, MiB": plan["memory"] / MIB,
                "Plan: with the API server's time, s": plan["seconds"],
                "Plan's report, CPU s": plan["report"],
                "Audit, CPU s": audit["step"],
                "Audit's report, CPU s": audit["report"],
                "Audit: peak memory with its report, MiB": audit["report_memory"] / MIB,
            }

        node_count = self._options.nodes
        with self._open_cluster() as cluster:
            title = f"The fleet-wide steps, for simulated nodes with {PODS_PER_NODE} pods each"
            _print_growth_table(f"{title}, median of {self._options.runs}:", node_count, measure_fleet)
        cpu, memory = plan["snapshot"] + plan["fit"], plan["memory"] / MIB
        rows = [
            ("CPU for snapshot, fit and waves", f"{cpu:.1f} s", format_target(cpu, 30, " s")),
            ("Peak memory of the whole plan", f"{memory:.0f} MiB", format_target(memory, 1024, " MiB")),
        ]
        print_table(
            f"{node_count:,} simulated nodes and {node_count * PODS_PER_NODE:,} pods:", ("", "Measured", "Target"), rows
        )

    def _time_rollout(self, node_count: int, wave_count: int) -> tuple[Timing, list[OutputLine]]:
        """Time a rollout of `wave_count` waves at most. Also return each wave's start and the last one's end."""
        recording = self._recording
        with self._open_cluster() as cluster:
            cluster.grow_to(node_count)
            inventory = recording.create_replay_inventory(cluster.server, node_count, self._scratch_directory)
            variables = {**REQUEST, "strategy": "auto", "kubeconfig": str(cluster.server.kubeconfig)}
            log_progress(f"rolling out to {wave_count} of {node_count} nodes")
            stop_text = f"Wave {wave_count + 1} of"
            timing, nodes = time_playbook(
                "rollout",
                f"--inventory={inventory}",
                variables=variables,
                cwd=self._scratch_directory,
                stop_text=stop_text,
            )
        require_equal(sum(node["outcome"] == "done" for node in nodes), wave_count, "the nodes that are done")
        return timing, timing.find_lines(r"^PLAY \[(Update a wave of nodes|Finish the run)")

    def benchmark_growth(self) -> None:
        """Time a complete rollout at two fleet sizes."""

        def measure_fleet(node_count: int) -> dict[str, float]:
            timing, wave_starts = self._time_rollout(node_count, node_count)
            return {
                "Plan, s": wave_starts[0].seconds,
                "Waves, s": wave_starts[-1].seconds - wave_starts[0].seconds,
                "Confirm and report, s": timing.seconds - wave_starts[-1].seconds,
                "In all, s": timing.seconds,
                "Peak memory of one process, MiB": timing.peak_memory / MIB,
            }

        title = "`rollout` with `strategy: auto`, to simulated nodes that replay a real node's replies with no delay:"
        _print_growth_table(title, self._options.rollout_nodes, measure_fleet)

    def benchmark_wave(self) -> None:
        """Time each phase of a wave at two fleet sizes."""

        def measure_fleet(node_count: int) -> dict[str, float]:
            timing, wave_starts = self._time_rollout(node_count, min(SAMPLE_WAVE_COUNT, node_count - 1))
            observe_seconds = timing.find_lines(": Check the fleet")[0].seconds
            phase_starts = timing.find_lines(WAVE_PHASE_PATTERN)

            def get_phase_milliseconds(index: int) -> float:
                spans = zip(phase_starts[index::4], phase_starts[index + 1 :: 4], strict=False)
                return _compute_median_milliseconds(spans)

            return {
                "Reading the hosts, s": observe_seconds,
                "Planning, s": wave_starts[0].seconds - observe_seconds,
                "Up to the first wave, s": wave_starts[0].seconds,
                "Peak memory of one process, MiB": timing.peak_memory / MIB,
                "Ansible starts a wave's play, ms": get_phase_milliseconds(0),
                "Admitting the wave, ms": get_phase_milliseconds(1),
                "Ansible includes the task files, ms": get_phase_milliseconds(2),
                "The node update, ms": get_phase_milliseconds(3),
                "A whole wave, ms": _compute_median_milliseconds(itertools.pairwise(wave_starts)),
            }

        _print_growth_table(
            f"The same in a large fleet, as the median of its first {SAMPLE_WAVE_COUNT} waves:",
            self._options.nodes,
            measure_fleet,
        )

    def benchmark_facts(self) -> None:
        """Time `node_facts`."""
        tasks.benchmark_node_facts(self._hosts, self._options)

    def benchmark_plugins(self) -> None:
        """Time the other modules and the filters."""
        with self._open_cluster() as cluster:
            tasks.benchmark_plugins(self._hosts, cluster, self._options)


def run_suite(lab: Lab, scratch_directory: Path, rows: list[str], options: Namespace) -> None:
    """Run each of `rows` and print its tables."""
    with open_simulated_hosts(lab, scratch_directory) as hosts:
        suite = ScaleSuite(hosts, scratch_directory, options)
        for row in rows:
            getattr(suite, f"benchmark_{row}")()
