"""Runs the fleet-wide steps in their own process, and prints their CPU time and peak memory as JSON.

Usage: python -m tests.benchmarks.planner PLAYBOOK NODE_COUNT KUBECONFIG OBSERVATION_PATH

Observing the hosts, which Ansible does, is not measured.
"""

import json
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import yaml

from plugins.module_utils._node.protocol import ObserveReply
from plugins.plugin_utils._model.inputs.options import RUN_VARIABLES, parse_host_options, parse_run_options
from plugins.plugin_utils._model.planning import fleet_plan
from plugins.plugin_utils._model.planning.observation import Observation
from plugins.plugin_utils._model.primitives.problem import PREFIX, filter_errors
from plugins.plugin_utils._report.terminal import render_terminal
from plugins.plugin_utils._run import planning, reporting, run_state
from tests.packaging.variables import ROLE_DIRECTORY

from .hosts import REQUEST
from .objects import get_machine_id, get_node_name

CPU_SECONDS: defaultdict[str, float] = defaultdict(float)


def _track_cpu_time[**P, R](name: str, function: Callable[P, R]) -> Callable[P, R]:
    """Wrap `function` so that each call adds its CPU time to `CPU_SECONDS[name]`."""

    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        start_time = time.process_time()
        result = function(*args, **kwargs)
        CPU_SECONDS[name] += time.process_time() - start_time
        return result

    return wrapper


def _read_peak_memory() -> int:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def _store_observations(playbook: str, node_count: int, kubeconfig: str, raw: ObserveReply) -> list[str]:
    """Store a copy of the observation `raw` for each simulated host in the run state, and return the host names."""
    defaults = yaml.safe_load((ROLE_DIRECTORY / "defaults/main.yml").read_text())
    values = {name.removeprefix(PREFIX): value for name, value in defaults.items()} | {"kubeconfig": kubeconfig}
    if playbook == "plan":
        values |= REQUEST
        del raw["host"]["pods"]
    options = {
        "options": parse_host_options(values),
        "run_options": parse_run_options(values, ["all"]),
        "run_values": {name: values[name] for name in RUN_VARIABLES},
    }
    run_state.clear_state()
    run_state.RUN_INFO.put(run_state.RunInfo(playbook, False, datetime.now(UTC), os.getpid(), "benchmark"))
    for index in range(node_count):
        host, raw["host"]["machine_id"] = get_node_name(index), get_machine_id(index)
        run_state.OBSERVATIONS.put(Observation(host, host, raw={**raw, "node_name": host}, **options), host)
    return [get_node_name(index) for index in range(node_count)]


def main(playbook: str, node_count: str, kubeconfig: str, observation_path: str) -> None:
    """Plan the run and write its reports. Exit with the first error if the plan has one."""
    hosts = _store_observations(playbook, int(node_count), kubeconfig, json.loads(Path(observation_path).read_text()))
    planning.read_cluster_snapshot = _track_cpu_time("snapshot", planning.read_cluster_snapshot)
    fleet_plan.order_waves = _track_cpu_time("fit", fleet_plan.order_waves)
    fleet_plan.check_fleet = _track_cpu_time("fit", fleet_plan.check_fleet)
    start_time = time.monotonic()
    report = _track_cpu_time("step", planning.plan_run)(hosts, 5, print).report
    seconds, memory = time.monotonic() - start_time, _read_peak_memory()
    _track_cpu_time("report", reporting.save_report)(report, str(run_state.get_state_directory() / "reports"))
    _track_cpu_time("report", render_terminal)(report)
    if errors := filter_errors(report.problems):
        sys.exit(f"The {playbook} failed: {errors[0]}")
    processed_count = sum(bool(node.audit if playbook == "audit" else node.wave) for node in report.nodes)
    memory_use = {"memory": memory, "report_memory": _read_peak_memory()}
    print(json.dumps({**CPU_SECONDS, **memory_use, "seconds": seconds, "nodes": processed_count}))


main(*sys.argv[1:])
