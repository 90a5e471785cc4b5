"""The operations: their effect on the journal and the files, and their replies."""

import errno

import pytest

from plugins.module_utils._node import files, jobs, journal, kubelet, operations
from plugins.module_utils._node.protocol import Operation
from tests.unit.module_utils._node.fake_node import FATAL_LINE, KUBELET_UNIT, KubeletBehavior, encode

FINGERPRINT_ERROR = "the kubelet's config, flags or binary were edited after the plan read them."
ALL_STAGED_FILES = [".config.yaml.headroom-after", ".config.yaml.headroom-before", ".zz-headroom.conf.headroom-after"]


def build_failing_function(error):
    def raise_error(*_arguments):
        raise error

    return raise_error


def test_every_operation_has_a_handler():
    assert set(operations._HANDLERS) == set(Operation)


def test_a_permission_error_recommends_become(node, monkeypatch):
    monkeypatch.setattr(files, "read_base64", build_failing_function(PermissionError(errno.EACCES, "Denied", "/a")))
    assert node.send(Operation.READ_FILE, path="/a") == {"failed": True, "msg": "/a needs root: use `become`."}


def test_write_replaces_only_the_expected_content(node):
    request = {"path": str(node.config), "expected": encode("old"), "content": encode("new")}
    assert node.call(Operation.WRITE_FILE, **request) == {}
    result = node.send(Operation.WRITE_FILE, **request | {"content": encode("newer")})
    assert result == {"failed": True, "msg": f"{node.config} was edited after it was read."}
    assert node.call(Operation.READ_FILE, path=str(node.config)) == {"content": encode("new")}
    assert node.journal_states == []


class TestObserve:
    @pytest.fixture
    def observe_node(self, node, monkeypatch):
        def observe(*, history=False):
            monkeypatch.setattr(kubelet, "find_kubelet", lambda: None)
            monkeypatch.setattr(operations, "read_host", lambda *_arguments, pods: {})
            return node.call(
                Operation.OBSERVE_NODE, pods=False, history=history, versions=False, after_monitoring=False
            )

        return observe

    def test_creates_nothing(self, node, observe_node):
        assert observe_node() == {"host": {}, "kubelet": None, "journal": []}
        assert list(node.root.iterdir()) == [node.root_dir]

    @pytest.mark.parametrize(("history", "expected_file_counts"), [(False, [0, 2]), (True, [2, 2])])
    def test_includes_the_files_of_closed_records_only_with_history(
        self, node, observe_node, history, expected_file_counts
    ):
        node.call(Operation.COMMIT_CHANGE, **node.build_change())
        node.prepare(id="change-2")
        assert [len(record["files"]) for record in observe_node(history=history)["journal"]] == expected_file_counts


class TestPrepare:
    def test_stages_both_versions_and_changes_no_file(self, node):
        node.checkpoint.write_text("static")
        reply = node.prepare()
        assert reply == {"live_metrics": {"containers": [100]}, "checkpoints": {"cpu_manager_state": "static"}}
        assert (node.config.read_text(), node.drop_in.exists()) == ("old", False)
        assert node.staged_files == ALL_STAGED_FILES
        [record] = journal.load_records()
        assert (record["state"], record["made"]) == ("prepared", [str(node.drop_in.parent)])
        assert node.commands == []

    def test_fails_if_the_fingerprint_differs(self, node):
        result = node.send(Operation.PREPARE_CHANGE, **node.build_change() | {"fingerprint": "other"})
        assert result == {"failed": True, "msg": FINGERPRINT_ERROR}
        assert (node.journal_states, node.staged_files) == ([], [])

    def test_fails_if_the_kubelet_was_uninstalled(self, node, monkeypatch):
        monkeypatch.setattr(kubelet, "find_kubelet", lambda: None)
        assert node.send(Operation.PREPARE_CHANGE, **node.build_change())["msg"] == FINGERPRINT_ERROR

    def test_removes_what_it_staged_if_the_disk_is_full(self, node, monkeypatch):
        monkeypatch.setattr(journal, "save_records", build_failing_function(OSError(errno.ENOSPC, "No space left")))
        assert "No space left" in node.send(Operation.PREPARE_CHANGE, **node.build_change())["msg"]
        assert (node.staged_files, node.drop_in.parent.exists()) == ([], False)

    def test_replaces_a_prepared_record_and_inherits_its_directories(self, node):
        node.prepare()
        node.edits = [(node.config, "old", "newer")]
        node.prepare(id="change-2")
        [record] = journal.load_records()
        assert (record["id"], record["state"], record["made"]) == ("change-2", "prepared", [str(node.drop_in.parent)])
        assert node.staged_files == ALL_STAGED_FILES[:2]

    def test_keeps_an_unproved_change_applied_and_deletes_its_job(self, node):
        node.prepare_and_apply()
        node.prepare()
        assert (node.journal_states, jobs.load_job()) == (["applied"], None)

    def test_appends_to_closed_records(self, node):
        node.call(Operation.COMMIT_CHANGE, **node.build_change())
        node.prepare(id="change-2")
        assert node.journal_states == ["proved", "prepared"]


class TestAbandon:
    def test_closes_a_prepared_record_and_removes_its_files(self, node):
        node.prepare()
        assert node.call(Operation.ABANDON_CHANGE) == {}
        assert (node.journal_states, node.staged_files, node.drop_in.parent.exists()) == (["reverted"], [], False)

    def test_keeps_a_directory_that_contains_another_file(self, node):
        node.prepare()
        other_file = node.drop_in.with_name("10-other.conf")
        other_file.touch()
        node.call(Operation.ABANDON_CHANGE)
        assert list(node.drop_in.parent.iterdir()) == [other_file]

    def test_leaves_an_applied_record_open(self, node):
        node.prepare_and_apply()
        node.call(Operation.ABANDON_CHANGE)
        assert (node.journal_states, node.config.read_text()) == (["applied"], "new")

    def test_creates_no_journal(self, node):
        node.call(Operation.ABANDON_CHANGE)
        assert not journal.PATH.exists()


class TestCommit:
    def test_installs_the_files_without_a_restart(self, node):
        assert node.call(Operation.COMMIT_CHANGE, **node.build_change()) == {}
        assert (node.config.read_text(), node.drop_in.read_text()) == ("new", "drop-in")
        assert (node.journal_states, node.staged_files, node.commands) == (["proved"], [], [])

    def test_deletes_files_and_directories(self, node):
        node.call(Operation.COMMIT_CHANGE, **node.build_change())
        node.edits = [(node.drop_in, "drop-in", None)]
        node.call(Operation.COMMIT_CHANGE, **node.build_change(unmade=[str(node.drop_in.parent)]))
        assert not node.drop_in.parent.exists()

    def test_reloads_systemd_after_a_unit_file_changes(self, node):
        node.edits = [(node.root / "systemd/kubelet.service.d/zz-headroom.conf", None, "[Service]")]
        node.call(Operation.COMMIT_CHANGE, **node.build_change())
        assert node.commands == ["systemctl daemon-reload"]

    def test_leaves_the_record_applied_if_the_installation_fails(self, node):
        node.inject_config_rename_failure()
        assert node.send(Operation.COMMIT_CHANGE, **node.build_change())["failed"]
        assert (node.journal_states, node.drop_in.exists()) == (["applied"], True)


class TestJobStatus:
    def test_waits_until_the_kubelet_has_run_for_settle_seconds(self, node):
        node.prepare_and_apply()
        assert node.get_status(settle=20)["age"] == pytest.approx(20, abs=0.01)

    def test_returns_as_soon_as_the_kubelet_exits(self, node):
        node.behaviors["new"] = KubeletBehavior(lifetime=2)
        status = node.prepare_and_apply(settle=60)
        assert (status["state"], status["exit_reason"]) == ("started", f"the kubelet exited: {FATAL_LINE}")
        assert node.clock.elapsed < 4

    def test_is_lost_after_a_reboot_with_an_applied_change(self, node):
        node.prepare_and_apply()
        node.reboot()
        node.commands.clear()
        status = node.get_status()
        assert (status["state"], "rebooted" in status["error"]) == ("lost", True)
        assert node.revert() == status
        assert node.call(Operation.PROVE_CHANGE) == status | {"proved": False}
        assert (node.journal_states, node.commands) == (["applied"], [])

    def test_is_refused_if_no_job_was_received(self, node):
        assert node.get_status()["state"] == "refused"
        node.prepare()
        assert node.get_status()["state"] == "refused"


class TestProve:
    def test_closes_the_record_and_is_idempotent(self, node):
        node.prepare_and_apply()
        assert [node.call(Operation.PROVE_CHANGE) for _ in range(2)] == [{"proved": True}] * 2
        assert (node.journal_states, node.staged_files, node.get_status()["state"]) == (["proved"], [], "proved")

    @pytest.mark.parametrize("event", ["kill_kubelet", "restart_kubelet"])
    def test_requires_the_process_that_the_job_started(self, node, event):
        node.prepare_and_apply()
        getattr(node, event)()
        reply = node.call(Operation.PROVE_CHANGE)
        assert (reply["proved"], reply["state"], FATAL_LINE in reply["exit_reason"]) == (False, "started", True)
        assert node.journal_states == ["applied"]

    def test_fails_for_a_reverted_job_whose_kubelet_is_running(self, node):
        node.prepare_and_apply()
        node.revert()
        reply = node.call(Operation.PROVE_CHANGE)
        assert (reply["proved"], reply["state"], node.journal_states) == (False, "reverted", ["reverted"])


class TestCheckKubelet:
    @pytest.fixture(autouse=True)
    def _prove_change(self, node):
        node.prepare_and_apply()
        node.call(Operation.PROVE_CHANGE)

    @pytest.mark.parametrize("event", ["get_status", "restart_kubelet", "reboot"])
    def test_reports_no_crash_for_an_active_unit(self, node, event):
        getattr(node, event)()
        assert node.call(Operation.CHECK_KUBELET, unit=KUBELET_UNIT) == {"exit_reason": ""}

    @pytest.mark.parametrize("properties", [{"ActiveState": "failed"}, {"NRestarts": 1}])
    def test_reports_a_crash_with_the_log_since_the_start(self, node, properties):
        node.unit_properties[KUBELET_UNIT] = properties
        assert node.call(Operation.CHECK_KUBELET, unit=KUBELET_UNIT) == {"exit_reason": FATAL_LINE}
        assert f"--since=@{int(node.kubelet_starts[0].time)}" in node.commands[-1]
