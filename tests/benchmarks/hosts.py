"""Simulated hosts: one lab worker, presented under many inventory names."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plugins.module_utils._node import protocol
from plugins.module_utils._node.protocol import Operation
from plugins.plugin_utils._run.payload import build_module_arguments
from tests.lab.harness.controller import JsonObject
from tests.lab.harness.lab import Lab
from tests.lab.harness.layout import REPOSITORY, WORKERS

from .api_server import SERVER_URL, ApiServer
from .measure import time_command, time_playbook
from .objects import CONTAINER_NAMES, PODS_PER_NODE, get_container_id, get_machine_id, get_node_name, get_pod_uid

BENCHMARKS_DIRECTORY = Path(__file__).parent
WORKER = WORKERS[0]
REMOTE_DIRECTORY = "/var/tmp/simulated"
REQUEST = {"system": {"cpu": "200m", "memory": "1Gi"}}
WRITE_FILES_SCRIPT = """
import json, pathlib, sys
for name, text in json.load(sys.stdin).items():
    path = pathlib.Path(name)
    (path if text is None else path.parent).mkdir(parents=True, exist_ok=True)
    if text is not None:
        path.write_text(text)
        path.chmod(0o755)
"""


def _write_inventory(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("\n".join(lines) + "\n")
    return path


def _build_wrapper_script(*command: object) -> str:
    """Return a script that runs `command`, because Ansible takes an interpreter as one path with no arguments."""
    return f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'


def _generate_cgroup_files(
    tree: JsonObject, template_pod: JsonObject, pod_count: int
) -> Iterator[tuple[str, str | None]]:
    """Yield the files of `tree`, its pods replaced by copies of `template_pod` with a sandbox and two containers."""
    uid = template_pod["metadata"]["uid"].replace("-", "_")
    main_container_id = template_pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    for path, text in tree.items():
        if not re.search(r"pod[0-9a-f_]{36}", path):
            yield path, text
        elif uid in path and (main_container_id in path or not re.search(r"[0-9a-f]{64}", path)):
            for pod_index in range(pod_count):
                pod_path = path.replace(uid, get_pod_uid(pod_index).replace("-", "_"))
                yield from (
                    (pod_path.replace(main_container_id, get_container_id(pod_index, name)), text)
                    for name in ("sandbox", *CONTAINER_NAMES)
                )


@dataclass(frozen=True)
class Recording:
    """The worker's observation with a simulated node's pods, and its metrics and Allocatable after a real rollout."""

    observation: protocol.ObserveReply
    live_metrics: protocol.LiveMetrics
    allocatable: JsonObject

    def _build_replies(self) -> dict[Operation, object]:
        """Return the reply to each operation of a successful node update. replay.py adds the kubelet's start time."""
        host = self.observation["host"].copy()
        del host["pods"]
        metrics_before = host["live_metrics"]
        assert self.observation["kubelet"]
        checkpoints = self.observation["kubelet"]["checkpoints"]
        metrics_reply = protocol.LiveMetricsReply(live_metrics=metrics_before, checkpoints=checkpoints)
        return {
            Operation.OBSERVE_NODE: self.observation | {"host": host},
            Operation.PREPARE_CHANGE: metrics_reply,
            Operation.READ_LIVE_METRICS: metrics_reply,
            Operation.APPLY_CHANGE: protocol.JobStatus(
                state="started",
                error="",
                revert_error="",
                exit_reason="",
                # Past the delay before pod readiness is trusted, because waiting is not a cost of the controller.
                age=60,
                metrics_before=metrics_before,
                live_metrics=self.live_metrics | {"containers": metrics_before["containers"]},
                checkpoints=checkpoints,
            ),
            Operation.PROVE_CHANGE: protocol.ProvedReply(proved=True),
            Operation.MONITOR_KUBELET: protocol.CheckKubeletReply(exit_reason=""),
            Operation.CHECK_KUBELET: protocol.CheckKubeletReply(exit_reason=""),
        }

    def create_replay_inventory(self, server: ApiServer, host_count: int, directory: Path) -> Path:
        """Write an inventory of hosts that replay this recording, and return its path.

        They use little CPU, and unlike the hosts of `create_ssh_inventory` they accept a rollout.
        """
        access = {"server": SERVER_URL, "token": server.token, "certificate": str(server.certificate)}
        (directory / "replay.json").write_text(
            json.dumps({**access, "replies": self._build_replies(), "allocatable": self.allocatable})
        )
        replay_command = (sys.executable, "-IS", BENCHMARKS_DIRECTORY / "replay.py", directory / "replay.json")
        lines = []
        for index in range(host_count):
            name = get_node_name(index)
            wrapper_path = directory / f"python-{name}"
            wrapper_path.write_text(_build_wrapper_script(*replay_command, name, get_machine_id(index)))
            wrapper_path.chmod(0o755)
            lines.append(
                f"{name} ansible_connection=local ansible_pipelining=true ansible_python_interpreter={wrapper_path}"
            )
        return _write_inventory(directory / "replay.ini", lines)


class SimulatedHosts:
    """Creates simulated hosts from the lab's first worker."""

    def __init__(self, lab: Lab, scratch_directory: Path) -> None:
        self._lab, self._scratch_directory = lab, scratch_directory
        self.node = lab.get_node(WORKER.name)

    def write_files(self, files: dict[str, str | None]) -> None:
        """Write `files` below REMOTE_DIRECTORY on the worker. A value of None creates a directory."""
        self._lab.run_script(
            WORKER.name,
            f"mkdir -p {REMOTE_DIRECTORY}; cd {REMOTE_DIRECTORY}; python3 -c '{WRITE_FILES_SCRIPT}'",
            json.dumps(files),
        )

    def create_ssh_inventory(self, host_count: int, pod_count: int = PODS_PER_NODE) -> Path:
        """Write an inventory of hosts that run real modules over SSH on a recorded cgroup tree, and return its path."""
        lab, cgroup_prefix = self._lab, "sys/fs/cgroup/"
        tree = json.loads(
            lab.run_script(WORKER.name, "python3 -", (REPOSITORY / "tests/unit/trees/record.py").read_text())
        )
        web_pods = lab.get_resource("pods", "--selector=app=web", f"--field-selector=spec.nodeName={WORKER.hostname}")
        template_pod = web_pods["items"][0]
        cgroups = {
            path.removeprefix(cgroup_prefix): text for path, text in tree.items() if path.startswith(cgroup_prefix)
        }
        files: dict[str, str | None] = {"python.sh": (BENCHMARKS_DIRECTORY / "python.sh").read_text()}
        for path, text in _generate_cgroup_files(cgroups, template_pod, pod_count):
            files[f"trees/{pod_count}/{path}"] = text
        lines = []
        for index in range(host_count):
            machine_id, interpreter = get_machine_id(index), f"{REMOTE_DIRECTORY}/python-{index}"
            files[f"ids/{machine_id}"] = machine_id
            files[f"python-{index}"] = _build_wrapper_script(f"{REMOTE_DIRECTORY}/python.sh", machine_id, pod_count)
            lines.append(
                f"{get_node_name(index)} ansible_host={WORKER.address} ansible_python_interpreter={interpreter}"
            )
        self.write_files(files)
        return _write_inventory(self._scratch_directory / "ssh.ini", [*lines, "[all:vars]", "ansible_user=root"])

    def _run_operation(self, host: str, operation: Operation, request: Mapping[str, object], *options: object) -> Any:
        module_arguments = json.dumps(build_module_arguments(operation, request))
        command = ("ansible", host, "--module-name=headroom.kubelet._node", "--args", module_arguments, *options)
        output = "".join(line.text for line in time_command(*command, cwd=self._scratch_directory).lines)
        return json.JSONDecoder().raw_decode(output.partition(" | SUCCESS => ")[2])[0]["reply"]

    def record_replies(self) -> Recording:
        """Record the worker's replies before and after a real rollout, then reset the lab."""
        observe_request = protocol.ObserveRequest(pods=True, history=False, versions=False, after_monitoring=False)
        observation = self._run_operation(
            get_node_name(0), Operation.OBSERVE_NODE, observe_request, "--inventory", self.create_ssh_inventory(1)
        )
        time_playbook(
            "rollout", "--limit", WORKER.name, variables={**REQUEST, "strategy": "auto"}, cwd=self._scratch_directory
        )
        metrics_request = protocol.LiveMetricsRequest(root_dir=observation["kubelet"]["root_dir"])
        reply = self._run_operation(WORKER.name, Operation.READ_LIVE_METRICS, metrics_request)
        allocatable = self._lab.get_node(WORKER.name)["status"]["allocatable"]
        self._lab.reset_cluster(workload=True)
        return Recording(observation, reply["live_metrics"], allocatable)


@contextmanager
def open_simulated_hosts(lab: Lab, scratch_directory: Path) -> Iterator[SimulatedHosts]:
    """Reset the lab and yield a `SimulatedHosts`. Remove its files from the worker on exit."""
    lab.reset_cluster(workload=True)
    try:
        yield SimulatedHosts(lab, scratch_directory)
    finally:
        lab.run_script(WORKER.name, f"rm -rf {REMOTE_DIRECTORY}")
