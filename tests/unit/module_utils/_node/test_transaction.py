"""The state transitions of a job, and the files, units and checkpoints after each."""

import errno
import math

import pytest

from plugins.module_utils._node import files, jobs, journal, staging, transaction
from plugins.module_utils._node.protocol import Operation
from tests.unit.module_utils._node.fake_node import (
    FATAL_LINE,
    KUBELET_UNIT,
    RUNTIME_UNIT,
    KubeletBehavior,
    TransactionKilled,
    encode,
)

STOP_KUBELET, START_KUBELET = f"stop {KUBELET_UNIT}", f"start {KUBELET_UNIT}"
START_KUBELET_COMMAND = f"systemctl start --no-block {KUBELET_UNIT}"
REJECT_CHECKPOINT = {"rejected_checkpoints": ["cpu_manager_state"]}


def assert_reverted(node):
    assert (node.config.read_text(), node.drop_in.parent.exists(), node.staged_files) == ("old", False, [])
    assert (node.journal_states, node.started_configs[-1]) == (["reverted"], "old")
    status = node.get_status()
    assert (status["state"], status["exit_reason"], status["revert_error"]) == ("reverted", "", "")


def assert_refused(node, status, expected_error):
    assert (status["state"], expected_error in status["error"]) == ("refused", True)
    assert (node.unit_actions, node.drop_in.exists(), node.kubelet_pid) == ([], False, 100)


class TestApply:
    def test_restarts_the_kubelet_with_the_new_files(self, node):
        status = node.prepare_and_apply()
        assert (status["state"], status["error"], status["exit_reason"]) == ("started", "", "")
        assert (node.unit_actions, node.started_configs) == ([STOP_KUBELET, START_KUBELET], ["new"])
        assert (node.drop_in.read_text(), node.journal_states) == ("drop-in", ["applied"])
        assert (status["metrics_before"], status["live_metrics"]) == ({"containers": [100]}, {"containers": [101]})
        assert status["started"] == node.kubelet_starts[0].time

    def test_writes_the_package_for_the_transaction_unit(self, node):
        node.prepare_and_apply()
        sources = {path.name: path.read_text() for path in (journal.RUN_DIR / "headroom_node").iterdir()}
        assert sources == {"__init__.py": "", "transaction.py": "# source"}

    @pytest.mark.parametrize(("status_differs", "expected_difference"), [(False, 1), (True, 0)])
    def test_starts_in_a_later_second_unless_the_status_differs(self, node, status_differs, expected_difference):
        stop_second = int(node.clock.time())
        node.prepare_and_apply(status_differs=status_differs)
        assert int(node.kubelet_starts[0].time) - stop_second == expected_difference

    def test_restarts_the_runtime_and_its_active_dependents(self, node):
        node.unit_properties = {
            RUNTIME_UNIT: {"RequiredBy": f"docker.service stopped.service multi-user.target {KUBELET_UNIT}"},
            "docker.service": {"ActiveState": "active"},
            "multi-user.target": {"ActiveState": "active"},
        }
        node.prepare_and_apply(runtime_units=[RUNTIME_UNIT])
        assert node.unit_actions == [
            STOP_KUBELET,
            f"stop docker.service {RUNTIME_UNIT}",
            f"start {RUNTIME_UNIT}",
            "start docker.service",
            START_KUBELET,
        ]

    def test_resets_the_cgroups_of_each_version(self, node):
        node.prepare_and_apply(after={"cgroups_to_reset": ["/a.slice"]}, before={"cgroups_to_reset": ["/b.slice"]})
        assert node.reset_cgroups == ["/a.slice"]
        node.revert()
        assert node.reset_cgroups == ["/a.slice", "/b.slice"]

    def test_ignores_a_job_with_another_token(self, node):
        node.prepare_and_apply()
        node.commands.clear()
        transaction.run_job("stale-token")
        assert node.commands == []


class TestRefusal:
    def test_if_the_fingerprint_differs(self, node):
        node.prepare()
        status = node.call(Operation.APPLY_CHANGE, **node.build_apply_request() | {"fingerprint": "other"})
        assert_refused(node, status, "were edited after the plan read them")

    def test_if_a_file_differs(self, node):
        status = node.prepare_and_apply(expected={str(node.config): encode("other")})
        assert_refused(node, status, f"{node.config} was edited after it was read")
        assert node.journal_states == ["prepared"]

    def test_if_the_change_was_abandoned(self, node):
        node.prepare()
        node.call(Operation.ABANDON_CHANGE)
        status = node.call(Operation.APPLY_CHANGE, **node.build_apply_request())
        assert_refused(node, status, "change change-1 is already reverted")

    def test_if_the_disk_is_full(self, node, monkeypatch):
        def fail_to_stage(_record):
            raise OSError(errno.ENOSPC, "No space left")

        node.prepare()
        monkeypatch.setattr(staging, "stage_record", fail_to_stage)
        assert_refused(node, node.call(Operation.APPLY_CHANGE, **node.build_apply_request()), "No space left")


class TestAutomaticRevert:
    def test_if_the_kubelet_cannot_be_executed(self, node):
        node.behaviors["new"] = KubeletBehavior(can_execute=False)
        assert node.prepare_and_apply()["error"] == f"{KUBELET_UNIT} did not start: {FATAL_LINE}"
        assert_reverted(node)

    def test_if_the_runtime_fails_to_start(self, node):
        node.faults[f"systemctl start {RUNTIME_UNIT}"] = [1]
        assert node.prepare_and_apply(runtime_units=[RUNTIME_UNIT])["error"] == (
            f"{RUNTIME_UNIT} did not start: systemd's result is exit-code with status 1, and it logged nothing"
        )
        assert node.started_configs == ["old"]
        assert_reverted(node)

    def test_if_only_some_files_were_installed(self, node):
        node.inject_config_rename_failure()
        assert "I/O error" in node.prepare_and_apply()["error"]
        assert_reverted(node)

    @pytest.mark.parametrize("lifetime", [0, 5])
    def test_within_seconds_if_the_monitored_kubelet_exits(self, node, lifetime):
        node.behaviors["new"] = KubeletBehavior(lifetime=lifetime)
        assert node.prepare_and_apply()["state"] == "started"
        node.run_monitor()
        assert node.get_status()["error"] == f"the kubelet exited: {FATAL_LINE}"
        assert node.clock.elapsed < lifetime + 3
        assert_reverted(node)

    def test_is_not_repeated_by_a_revert_request(self, node):
        node.behaviors["new"] = KubeletBehavior(can_execute=False)
        original_error = node.prepare_and_apply()["error"]
        assert (node.revert()["error"], node.started_configs) == (original_error, ["new", "old"])


class TestMonitor:
    def test_ends_when_the_change_is_proved(self, node):
        node.prepare_and_apply()
        node.clock.call_later(3, lambda: node.call(Operation.PROVE_CHANGE))
        node.run_monitor()
        assert (node.journal_states, node.clock.elapsed < 5) == (["proved"], True)

    def test_does_not_revert_a_proved_change(self, node):
        node.prepare_and_apply()
        node.call(Operation.PROVE_CHANGE)
        node.kill_kubelet()
        node.run_monitor()
        assert (node.journal_states, node.started_configs) == (["proved"], ["new"])

    def test_does_not_repeat_a_requested_revert(self, node):
        node.prepare_and_apply()
        node.clock.call_later(3, node.revert)
        node.run_monitor()
        assert node.started_configs == ["new", "old"]

    def test_leaves_a_running_kubelet_unproved_after_its_timeout(self, node):
        node.prepare_and_apply()
        node.run_monitor()
        assert node.clock.elapsed == pytest.approx(transaction.MONITOR_TIMEOUT, abs=2)
        assert (node.get_status()["state"], node.journal_states) == ("started", ["applied"])


class TestRequestedRevert:
    def test_restores_the_files_and_does_not_stop_the_runtime(self, node):
        node.prepare_and_apply(runtime_units=[RUNTIME_UNIT])
        node.commands.clear()
        assert node.revert("Allocatable differs")["error"] == "Allocatable differs"
        assert node.unit_actions == [STOP_KUBELET, f"start {RUNTIME_UNIT}", START_KUBELET]
        assert_reverted(node)

    def test_starts_in_a_later_second_even_if_the_status_differs(self, node):
        node.prepare_and_apply(status_differs=True)
        node.revert()
        assert int(node.kubelet_starts[1].time) > int(node.kubelet_starts[0].time)

    def test_restores_the_files_in_reverse_order(self, node, monkeypatch):
        node.prepare_and_apply()
        commit_file, drop_in_existence = files.commit_file, {}

        def record_drop_in_existence(path, version):
            drop_in_existence[path] = node.drop_in.exists()
            commit_file(path, version)

        monkeypatch.setattr(files, "commit_file", record_drop_in_existence)
        node.revert()
        assert drop_in_existence[str(node.config)]

    def test_reports_the_exit_of_the_restored_kubelet(self, node):
        node.behaviors["old"] = KubeletBehavior(lifetime=0)
        node.prepare_and_apply()
        status = node.revert()
        assert (status["state"], status["exit_reason"]) == ("reverted", f"the kubelet exited: {FATAL_LINE}")

    def test_reopens_and_undoes_a_proved_change(self, node):
        node.prepare_and_apply()
        node.call(Operation.PROVE_CHANGE)
        node.revert()
        assert_reverted(node)


class TestStrandedRevert:
    def test_keeps_both_errors_and_the_open_record(self, node):
        node.behaviors["old"] = KubeletBehavior(can_execute=False)
        node.prepare_and_apply()
        status = node.revert("Allocatable differs")
        assert (status["state"], status["error"]) == ("stranded", "Allocatable differs")
        assert status["revert_error"] == f"{KUBELET_UNIT} did not start: {FATAL_LINE}"
        assert (node.config.read_text(), node.journal_states) == ("old", ["applied"])

    def test_still_starts_the_kubelet_unit_if_the_runtime_is_down(self, node):
        node.cri_delay = math.inf
        assert node.prepare_and_apply(runtime_units=[RUNTIME_UNIT])["state"] == "stranded"
        assert (node.unit_actions[-1], node.started_configs) == (START_KUBELET, ["old"])

    def test_can_be_resumed_by_a_later_run(self, node):
        node.faults[START_KUBELET_COMMAND] = [1, 1]
        assert node.prepare_and_apply()["state"] == "stranded"
        assert node.prepare_and_apply()["state"] == "started"
        assert (node.call(Operation.PROVE_CHANGE), node.journal_states) == ({"proved": True}, ["proved"])


class TestKilledTransaction:
    def apply_and_kill(self, node, command_line, **job_overrides):
        node.faults[command_line] = [TransactionKilled()]
        node.prepare()
        result = node.send(Operation.APPLY_CHANGE, **node.build_apply_request(**job_overrides))
        assert result["msg"].startswith("the transaction ended early: ")
        assert node.get_status()["state"] == "to-apply"

    @pytest.mark.parametrize("command_line", [f"systemctl stop {KUBELET_UNIT}", START_KUBELET_COMMAND])
    def test_is_reverted_if_the_record_is_applied(self, node, command_line):
        self.apply_and_kill(node, command_line)
        node.revert()
        assert_reverted(node)

    def test_is_refused_if_the_record_is_prepared(self, node):
        show_dependents = f"systemctl show --property Id,RequiredBy,BoundBy,ConsistsOf -- {RUNTIME_UNIT}"
        self.apply_and_kill(node, show_dependents, runtime_units=[RUNTIME_UNIT])
        assert_refused(node, node.revert("killed"), "killed")

    def test_during_a_revert_is_reverted_again(self, node):
        node.prepare_and_apply()
        node.faults[START_KUBELET_COMMAND] = [TransactionKilled()]
        assert node.send(Operation.REVERT_CHANGE, error="failed", settle=0)["failed"]
        assert jobs.load_job()["state"] == "to-revert"
        node.revert()
        assert_reverted(node)


class TestCheckpoints:
    @pytest.fixture(autouse=True)
    def _write_checkpoint(self, node):
        node.checkpoint.write_text("old state")
        node.behaviors["new"] = KubeletBehavior(checkpoint="new state")

    @pytest.mark.parametrize(
        ("after", "before", "expected_checkpoints"),
        [
            pytest.param(None, None, ["old state", "old state"], id="valid for both configs"),
            pytest.param(REJECT_CHECKPOINT, None, [None, "old state"], id="rejected by the new config"),
            pytest.param(None, REJECT_CHECKPOINT, ["old state", None], id="rejected by the old config"),
            pytest.param(REJECT_CHECKPOINT, REJECT_CHECKPOINT, [None, None], id="rejected by both configs"),
        ],
    )
    def test_each_kubelet_starts_with_a_checkpoint_that_it_accepts(self, node, after, before, expected_checkpoints):
        node.prepare_and_apply(after=after, before=before)
        node.revert()
        assert [start.checkpoint for start in node.kubelet_starts] == expected_checkpoints

    def test_a_rejected_checkpoint_is_kept_as_a_backup(self, node):
        node.prepare_and_apply(after=REJECT_CHECKPOINT)
        assert node.checkpoint.with_suffix(".headroom-old").read_text() == "old state"

    def test_a_rejected_checkpoint_may_be_missing(self, node):
        assert node.prepare_and_apply(after={"rejected_checkpoints": ["memory_manager_state"]})["state"] == "started"
