"""A node for tests of the operations and the transaction: real files in a temporary directory, and a fake systemd.

Time is simulated, so a wait of minutes takes milliseconds. `systemd-run` runs the transaction synchronously up to its
monitoring phase, which a test resumes with `run_monitor`.
"""

import base64
import errno
import json
import math
import subprocess
from dataclasses import dataclass
from types import SimpleNamespace

from plugins.module_utils._node import (
    command,
    cri,
    files,
    jobs,
    journal,
    kubelet,
    monitoring,
    operations,
    startup,
    systemd,
    transaction,
    unloaded,
)
from plugins.module_utils._node.protocol import Operation

KUBELET_UNIT = "kubelet.service"
RUNTIME_UNIT = "containerd.service"
RUNTIME = {"name": "containerd", "socket": "/fake/containerd.sock", "built_in": False}
FATAL_LINE = 'E0101 "command failed" err="invalid configuration"'
TIMEOUT = 30
SUPERVISOR_PID = 50


def encode(text):
    """Return `text` as the protocol's file content."""
    return None if text is None else base64.b64encode(text.encode()).decode()


class TransactionKilled(BaseException):
    """SIGKILL: no handler in the transaction catches it."""


class FakeClock:
    """A replacement for the `time` module in which only `sleep` advances the time."""

    def __init__(self):
        self.elapsed = 0.0
        self._timers = []

    def time(self):
        return 1_800_000_000.25 + self.elapsed

    def monotonic(self):
        return 1000 + self.elapsed

    def sleep(self, seconds):
        self.elapsed += max(seconds, 1e-6)
        while self._timers and self._timers[0][0] <= self.elapsed:
            self._timers.pop(0)[1]()

    def call_later(self, delay, callback):
        self._timers = sorted([*self._timers, (self.elapsed + delay, callback)], key=lambda timer: timer[0])


@dataclass
class KubeletBehavior:
    """How the kubelet's unit behaves with one config. Times are in seconds from the unit's start."""

    activation_delay: float = 0
    spawn_delay: float = 0
    lifetime: float = math.inf
    can_execute: bool = True
    supervised: bool = False
    """Whether a supervisor is the main process. It keeps the unit up after the kubelet exits."""
    checkpoint: str = ""
    """What the kubelet writes to cpu_manager_state."""


class FakeNode:
    """A node whose config file contains `old`, and the requests for a change of it to `new`."""

    def __init__(self, root, monkeypatch):
        self.root, self.clock = root, FakeClock()
        self.root_dir = root / "kubelet"
        self.root_dir.mkdir()
        self.config, self.checkpoint = self.root_dir / "config.yaml", self.root_dir / "cpu_manager_state"
        self.drop_in = root / "kubelet.conf.d/zz-headroom.conf"
        self.config.write_text("old")
        self.edits = [(self.drop_in, None, "drop-in"), (self.config, "old", "new")]
        self.behaviors = {"old": KubeletBehavior(), "new": KubeletBehavior()}
        self.runtime_start_delay, self.cri_delay, self.cri_ready_time = 0, 0, 0
        self.system_state = "running"
        self.unit_properties = {}
        """Values for `systemctl show` by unit, which override the simulated ones."""
        self.faults = {}
        """By command line, the exceptions or exit codes of its next runs. 0 runs it normally."""
        self.commands, self.reset_cgroups, self.kubelet_starts = [], [], []
        self._pid, self._behavior, self._start_time, self._exec_time = 100, KubeletBehavior(), 0, 0
        self._is_unit_started, self._monitored_job = True, None
        self._monitor_kubelet = transaction._monitor_kubelet
        self._monkeypatch = monkeypatch
        self._install_fakes(monkeypatch)

    def _install_fakes(self, monkeypatch):
        monkeypatch.setattr(journal, "PATH", self.root / "lib/journal.json")
        monkeypatch.setattr(journal, "RUN_DIR", self.root / "run")
        for module in (monitoring, operations, startup, transaction):
            monkeypatch.setattr(module, "time", self.clock)
        fake_subprocess = SimpleNamespace(run=self._run, DEVNULL=None, TimeoutExpired=subprocess.TimeoutExpired)
        monkeypatch.setattr(systemd, "subprocess", fake_subprocess)
        monkeypatch.setattr(command, "read_process_command", self._read_process_command)
        monkeypatch.setattr(command, "find_descendant", lambda pid, _name: self.kubelet_pid if pid else 0)
        monkeypatch.setattr(cri, "is_serving", lambda _path: self.clock.elapsed >= self.cri_ready_time)
        monkeypatch.setattr(kubelet, "find_kubelet", lambda: {"fingerprint": self.config.read_text()})
        monkeypatch.setattr(unloaded, "save_loaded_files", lambda: None)
        monkeypatch.setattr(operations, "collect_live_metrics", lambda *_paths: {"containers": [self.kubelet_pid]})
        monkeypatch.setattr(operations, "_package_sources", {})
        monkeypatch.setattr(transaction, "reset_limits", self.reset_cgroups.append)
        monkeypatch.setattr(transaction, "_monitor_kubelet", lambda job: setattr(self, "_monitored_job", job))

    # The controller's side

    def send(self, operation, **request):
        """Return the module's result for `request`. Both pass through JSON."""
        sources = {"headroom_node": "", "headroom_node.transaction": "# source"}
        result = operations.handle_request(operation.value, json.loads(json.dumps(request)), sources)
        return json.loads(json.dumps(result))

    def call(self, operation, **request):
        """Return the reply to a request that must succeed."""
        result = self.send(operation, **request)
        assert "reply" in result, result
        return result["reply"]

    def build_change(self, **record_overrides):
        """Return the ChangeRequest for `edits`."""
        edits = [{"path": str(path), "before": encode(old), "after": encode(new)} for path, old, new in self.edits]
        record = {"id": "change-1", "kind": "rollout", "entry": "", "settings": {}, "gap": {}, "unmade": []}
        return {
            "record": record | {"files": edits} | record_overrides,
            "fingerprint": self.config.read_text(),
            "root_dir": str(self.root_dir),
        }

    def build_apply_request(self, *, settle=0, runtime=RUNTIME, after=None, before=None, **job_overrides):
        """Return an ApplyRequest. `after` and `before` override keys of the job's RestartSpecs."""
        restart_spec = {"rejected_checkpoints": [], "cgroups_to_reset": [], "runtime": runtime}
        job = {
            "unit": KUBELET_UNIT,
            "embedded": False,
            "root_dir": str(self.root_dir),
            "expected": {str(self.config): encode(self.config.read_text())},
            "runtime_units": [],
            "monitor_period": 0,
            "timeout": TIMEOUT,
            "timeout_option": "proof_timeout",
            "after": restart_spec | (after or {}),
            "before": restart_spec | (before or {}),
        }
        return {"job": job | job_overrides, "fingerprint": self.config.read_text(), "settle": settle}

    def prepare(self, **record_overrides):
        return self.call(Operation.PREPARE_CHANGE, **self.build_change(**record_overrides))

    def prepare_and_apply(self, **overrides):
        self.prepare()
        return self.call(Operation.APPLY_CHANGE, **self.build_apply_request(**overrides))

    def revert(self, error="verification failed"):
        return self.call(Operation.REVERT_CHANGE, error=error, settle=0)

    def get_status(self, settle=0):
        return self.call(Operation.GET_JOB_STATUS, settle=settle)

    # The node's state, and events on it

    @property
    def journal_states(self):
        return [record["state"] for record in journal.load_records()]

    @property
    def staged_files(self):
        return sorted(path.name for path in self.root.rglob(".*.headroom-*"))

    @property
    def unit_actions(self):
        """The `systemctl` commands that stopped or started a unit, without options."""
        commands = (line.replace(" --no-block", "").removeprefix("systemctl ") for line in self.commands)
        return [line for line in commands if line.startswith(("stop ", "start "))]

    @property
    def started_configs(self):
        return [start.config for start in self.kubelet_starts]

    @property
    def kubelet_pid(self):
        behavior, age = self._behavior, self.clock.elapsed - self._start_time
        is_running = self._is_unit_started and behavior.can_execute and behavior.spawn_delay <= age < behavior.lifetime
        return self._pid if is_running else 0

    def inject_config_rename_failure(self):
        """Fail each replacement of the config file. The drop-in is installed before it."""
        commit_file = files.commit_file

        def commit_or_fail(path, version):
            if path == str(self.config):
                raise OSError(errno.EIO, "I/O error")
            commit_file(path, version)

        self._monkeypatch.setattr(files, "commit_file", commit_or_fail)

    def kill_kubelet(self):
        self._is_unit_started = False

    def restart_kubelet(self):
        self._start_kubelet()

    def reboot(self):
        jobs.delete_job()
        self._monitored_job = None
        self._start_kubelet()

    def run_monitor(self):
        """Run the transaction's monitoring phase to its end."""
        self._monitor_kubelet(self._monitored_job)

    # systemd

    def _read_process_command(self, pid):
        return ["kubelet"] if pid and pid == self.kubelet_pid else []

    def _run(self, arguments, *, timeout, **_options):
        line = " ".join(arguments)
        self.commands.append(line)
        fault = self.faults[line].pop(0) if self.faults.get(line) else 0
        if isinstance(fault, BaseException):
            raise fault
        stdout = "" if fault else self._execute(arguments, timeout)
        return subprocess.CompletedProcess(arguments, fault, stdout, "Job failed.\n" if fault else "")

    def _execute(self, arguments, timeout):
        match arguments:
            case ("systemd-run", *_, token):
                try:
                    transaction.run_job(token)
                except TransactionKilled:
                    self._monitored_job = None
            case ("journalctl", unit_filter, *_):
                return f"{FATAL_LINE}\nI0101 stopping\n" if unit_filter.endswith(KUBELET_UNIT) else ""
            case ("systemctl", "show", "--property", names, "--", *units):
                return "\n\n".join(self._format_unit(unit, names.split(",")) for unit in units)
            case ("systemctl", "show", "--property=SystemState"):
                return f"SystemState={self.system_state}\n"
            case ("systemctl", "stop", *units):
                self._is_unit_started &= KUBELET_UNIT not in units
                if RUNTIME_UNIT in units:
                    self.cri_ready_time = math.inf
            case ("systemctl", "start", "--no-block", unit) if unit == KUBELET_UNIT:
                self._start_kubelet()
            case ("systemctl", "start", unit) if unit != KUBELET_UNIT:
                self.clock.sleep(min(self.runtime_start_delay, timeout))
                if self.runtime_start_delay > timeout:
                    raise subprocess.TimeoutExpired(arguments, timeout)
                if unit == RUNTIME_UNIT and self.cri_ready_time == math.inf:
                    self.cri_ready_time = self.clock.elapsed + self.cri_delay
            case ("systemctl", "reset-failed" | "daemon-reload", *_):
                pass
            case _:
                raise AssertionError(f"Unexpected command: {arguments}")
        return ""

    def _start_kubelet(self):
        config = self.config.read_text()
        self._behavior, self._start_time = self.behaviors[config], self.clock.elapsed
        self._is_unit_started, self._pid = True, self._pid + 1
        if self._behavior.can_execute:
            self._exec_time = math.ceil(self.clock.monotonic() * 1e6)
        checkpoint = self.checkpoint.read_text() if self.checkpoint.exists() else None
        self.kubelet_starts.append(SimpleNamespace(config=config, checkpoint=checkpoint, time=self.clock.time()))
        if self._behavior.checkpoint:
            self.checkpoint.write_text(self._behavior.checkpoint)

    def _format_unit(self, unit, names):
        values = {"Id": unit, "ActiveState": "inactive", "MainPID": 0, "Result": "exit-code", "ExecMainStatus": 1}
        if unit == KUBELET_UNIT:
            values |= {"ExecMainStartTimestampMonotonic": self._exec_time, "NRestarts": 0, "InvocationID": self._pid}
            main_pid = SUPERVISOR_PID if self._behavior.supervised and self._is_unit_started else self.kubelet_pid
            if main_pid and self.clock.elapsed < self._start_time + self._behavior.activation_delay:
                values |= {"MainPID": main_pid, "ActiveState": "activating", "Job": 1}
            elif main_pid:
                values |= {"MainPID": main_pid, "ActiveState": "active"}
        values |= self.unit_properties.get(unit, {})
        return "\n".join(f"{name}={values.get(name, '')}" for name in names)
