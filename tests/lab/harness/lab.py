"""The interface through which tests and benchmarks use the lab."""

import contextlib
import json
import os
import signal
import tempfile
from collections.abc import Mapping
from pathlib import Path

from . import cluster, controller, hosts, layout, network, optional_hosts, process
from .controller import JsonObject
from .layout import get_host
from .playbooks import PlaybookProcess, PlaybookResult
from .process import LabError

DEFAULT_VARIABLES = {"kubelet_reservation_monitor_period": 0}
"""The tests' defaults. The role's own `monitor_period` would add 15 s to every rollout."""


class Lab:
    """The running lab. A `host` parameter takes an inventory name or a Node name."""

    pod_image = layout.POD_IMAGE
    python38_path = layout.PYTHON38
    get_binary_path = staticmethod(layout.get_binary_path)
    get_host = staticmethod(get_host)
    run_kubectl = staticmethod(controller.run_kubectl)
    wait_until = staticmethod(process.wait_until)
    add_guest = staticmethod(optional_hosts.add_guest)
    remove_guest = staticmethod(optional_hosts.remove_guest)
    add_control_planes = staticmethod(optional_hosts.add_control_planes)
    remove_control_planes = staticmethod(optional_hosts.remove_control_planes)

    def __init__(self, scratch_directory: Path) -> None:
        if not network.is_inside_controller_namespace():
            raise LabError("Not in the lab's network namespace. Use `python -m tests.lab.harness run COMMAND`.")
        cluster.require_cluster()
        self._scratch_directory = scratch_directory
        self._playbooks: list[PlaybookProcess] = []

    def reset_cluster(self, workload: bool = False) -> None:
        """Kill running playbooks and restore the initial state, with the reference workload if `workload` is true."""
        self.kill_playbooks()
        cluster.reset_cluster(workload)

    def run_script(self, host: str, script: str, stdin: str = "", check: bool = True) -> str:
        """Run `script` on `host` with `bash -e`, as root, and return its standard output."""
        return hosts.run_script(get_host(host), script, stdin, check)

    def stop_host(self, host: str) -> None:
        """Power off `host`, with no shutdown."""
        hosts.stop_host(get_host(host))

    def start_host(self, host: str) -> None:
        """Start `host` if it is stopped, and wait for it to boot."""
        hosts.start_stopped_hosts([get_host(host)])

    def reboot_host(self, host: str) -> None:
        """Sync the file systems of `host`, power it off, and wait for it to boot again."""
        hosts.reboot_host(get_host(host))

    def add_gpus(self, host: str, count: int = 2) -> None:
        """Run a device plugin, as the unit rig-gpus, that advertises `count` example.com/gpu until the next reset."""
        self.run_script(host, f"systemd-run --unit=rig-gpus rig-gpus {count}")
        self.wait_until(lambda: self.get_node(host)["status"]["allocatable"].get("example.com/gpu") == str(count))

    def get_resource(self, kind: str, *args: str) -> JsonObject:
        """Return the parsed output of `kubectl get`: one object by name, or a list with `items`."""
        return controller.get_resource(kind, *args)

    def get_node(self, host: str) -> JsonObject:
        """Return the Node object of `host`."""
        return controller.get_resource("node", get_host(host).hostname)

    def apply_manifests(self, manifests: str | JsonObject | list[JsonObject]) -> None:
        """Apply YAML text, an object or a list of objects."""
        if isinstance(manifests, list):
            manifests = {"apiVersion": "v1", "kind": "List", "items": manifests}
        text = manifests if isinstance(manifests, str) else json.dumps(manifests)
        controller.run_kubectl("apply", "--filename=-", stdin=text)

    def start_playbook(
        self,
        playbook: str | Path,
        *args: str,
        limit: str | None = None,
        variables: Mapping[str, object] | None = None,
        defaults: Mapping[str, object] = DEFAULT_VARIABLES,
        env: Mapping[str, str] | None = None,
    ) -> PlaybookProcess:
        """Start one of the collection's playbooks by name, or a file by path, in a new working directory.

        `args` are passed to ansible-playbook, `variables` become `--extra-vars`, and `env` is added to the environment.
        `defaults` are `--extra-vars` too, which `args` and `variables` override.
        """
        arguments = ["--extra-vars", json.dumps(defaults), *map(str, args)]
        if limit:
            arguments += ["--limit", limit]
        if variables:
            arguments += ["--extra-vars", json.dumps(variables)]
        cwd = Path(tempfile.mkdtemp(prefix="run-", dir=self._scratch_directory))
        environment = {**os.environ, **(env or {})}
        self._playbooks.append(PlaybookProcess(playbook, arguments, variables or {}, cwd, environment))
        return self._playbooks[-1]

    def run_playbook(self, playbook: str | Path, *args: str, check: bool = True, **options) -> PlaybookResult:
        """Run a playbook and return its result. `options` are those of `start_playbook`.

        If `check`, a non-zero exit status raises AssertionError. For Ansible's check mode, pass "--check" in `args`.
        A rollout or rollback that exits 0 raises AssertionError if the watcher finds damage.
        """
        result = self.start_playbook(playbook, *args, **options).wait_for_result()
        # pytest shows this when the test fails.
        print(result.output)
        if check and result.rc:
            raise AssertionError(f"{playbook} exited with {result.rc}:\n{result.output[-4000:]}")
        return result

    def kill_playbooks(self) -> None:
        """Kill the process group of each playbook that is still running."""
        for playbook in self._playbooks:
            if playbook.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(playbook.pid, signal.SIGKILL)
                playbook.wait()
            playbook.close_watcher()
        self._playbooks.clear()
