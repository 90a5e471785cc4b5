"""The node's detection of modified files and of crashes, on real files and child processes."""

import os
import subprocess
import time

import pytest

from plugins.module_utils._node import command, journal, monitoring, systemd, unloaded
from plugins.module_utils._node.layouts import LAYOUTS

LAYOUTS_BY_NAME = {layout.name: layout for layout in LAYOUTS}


def take_timestamp():
    """Return a time that is between earlier and later file timestamps, which come from a coarse clock."""
    time.sleep(0.05)
    timestamp = time.time()
    time.sleep(0.05)
    return timestamp


@pytest.mark.parametrize(
    ("script", "expected"),
    [("true", False), ("chmod 600 a", False), ("echo >>a", True), ("mv b a", True), ("ln -sf b a", True)],
)
def test_file_is_modified_by_a_write_or_a_replacement(tmp_path, script, expected):
    for name in "ab":
        (tmp_path / name).write_text(name)
    since = take_timestamp()
    subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True)
    assert unloaded.is_modified_since(str(tmp_path / "a"), since) == expected


@pytest.mark.parametrize(("script", "expected"), [("rm d/a", True), ("touch d/c", False), ("rm d/a; touch j", False)])
def test_deletion_is_detected_unless_the_journal_explains_it(tmp_path, monkeypatch, script, expected):
    monkeypatch.setattr(journal, "PATH", tmp_path / "j")
    subprocess.run(["sh", "-c", "mkdir d; touch d/a d/b"], cwd=tmp_path, check=True)
    since = take_timestamp()
    subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True)
    assert unloaded._has_lost_entry_since(str(tmp_path / "d"), since) == expected


def test_changed_variables_exclude_those_that_expand_to_flags():
    unit = {"Environment": "SAME=1 PROXY=new ARGS=--v=4", "EnvironmentFiles": "", "ExecStart": "kubelet $ARGS"}
    environment = {"SAME": "1", "PROXY": "old"}
    with subprocess.Popen(["/bin/sh", "-c", "echo; read line"], stdin=-1, stdout=-1, env=environment) as process:
        process.stdout.readline()
        assert command.list_changed_variables(unit, process.pid) == ["PROXY"]


def read_history(pid, main_pid, layout="kubeadm", **unit):
    installation = {"unit": "kubelet.service", "pid": pid, "main_pid": main_pid}
    return monitoring.read_crash_history(installation, LAYOUTS_BY_NAME[layout], {"NRestarts": "0"} | unit)


def test_restarted_kubelet_is_observed_until_it_exits():
    with subprocess.Popen(["sleep", "0.3"]) as process:
        history = read_history(process.pid, process.pid, NRestarts="1")
    assert history == {"uptime": None, "crash_ages": [0, pytest.approx(0.3, abs=2)]}


def test_kubelet_that_was_started_by_a_command_has_no_history(monkeypatch):
    monkeypatch.delattr(systemd, "run_command")
    assert read_history(os.getpid(), os.getpid())["crash_ages"] == []


@pytest.mark.parametrize(("state", "expected_ages"), [("activating", [2, 9]), ("failed", [2, 9]), ("inactive", [])])
def test_kubelet_that_is_down_has_crashed_unless_it_was_stopped(state, expected_ages):
    timestamps = {
        f"ExecMain{event}TimestampMonotonic": str(int((time.monotonic() - age) * 1e6))
        for event, age in (("Start", 9), ("Exit", 2))
    }
    history = read_history(0, 0, NRestarts="3", ActiveState=state, **timestamps)
    assert history["crash_ages"] == pytest.approx(expected_ages, abs=1)


@pytest.mark.parametrize(
    ("layout", "line", "expected_ages"),
    [
        ("rke2", 'level=error msg="Kubelet exited: exit status 1"', [65, 165, 265]),
        ("k0s", 'level=info msg="respawning in 5s" component=kubelet', [65, 165, 265]),
        ("k0s", 'level=info msg="respawning in 5s" component=containerd', []),
        ("systemd", 'server.go:529] "Kubelet version" kubeletVersion="v1.34.3"', [65, 165]),
    ],
)
def test_crashes_under_a_supervisor_come_from_its_log(monkeypatch, layout, line, expected_ages):
    now = time.time()
    log = "".join(f"{now - age:.6f} w1 supervisor[1]: {line}\n" for age in (265, 165, 65))
    monkeypatch.setattr(systemd, "run_command", lambda *_command: log)
    monkeypatch.setattr(command, "read_start_time", lambda pid: now - (60 if pid == os.getpid() else 1000))
    assert read_history(os.getpid(), os.getppid(), layout)["crash_ages"] == pytest.approx(expected_ages, abs=1)
