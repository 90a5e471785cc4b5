import pytest

from tests.unit.nodes import CONFIG, DROP_IN, DROP_IN_DIRECTORY, ENV, KUBEADM, MAIN, Host, Run

KUBE, LARGER_KUBE, SYSTEM = {"kube": {"memory": "1Gi"}}, {"kube": {"memory": "2Gi"}}, {"system": {"cpu": "100m"}}


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def replace_in_file(host, path, old, new):
    assert old in host.texts[path]
    host.write({path: host.texts[path].replace(old, new)})


def test_rollback_restores_the_bytes_removes_the_flag_first_and_is_idempotent(tmp_path):
    host = Host(tmp_path, KUBEADM | {MAIN: f"\ufeff{CONFIG}kubeReserved: {{memory: 1G}} # old".replace("\n", "\r\n")})
    texts, node = host.texts, host.node
    Run(host, **KUBE).apply()
    run = Run(host, undo="").apply()
    assert (run.plan.edits[0].path, run.plan.proposal.obsolete_directories) == (ENV, (DROP_IN_DIRECTORY,))
    assert (host.texts, host.node) == (texts, node)
    assert Run(host, undo="").actions == ["none"]


def test_second_rollback_does_not_undo_the_previous_change(host):
    Run(host, **KUBE).apply()
    texts = host.texts
    Run(host, **LARGER_KUBE).apply()
    Run(host, undo="").apply()
    assert host.texts == texts
    assert Run(host, undo="").actions == ["none"]


def test_rollback_preserves_unrelated_edits(host):
    Run(host, **KUBE).apply()
    replace_in_file(host, MAIN, "maxPods: 110", "maxPods: 90")
    replace_in_file(host, ENV, "\n", " --v=4\n")
    host.restart()
    Run(host, undo="").apply()
    assert (host.texts[MAIN], host.texts[ENV]) == (CONFIG.replace("110", "90"), "KUBELET_EXTRA_ARGS=--v=4\n")
    assert DROP_IN not in host.texts


@pytest.mark.parametrize("path", [MAIN, DROP_IN])
def test_later_edit_of_a_managed_key_blocks_the_rollback(host, path):
    Run(host, **KUBE).apply()
    replace_in_file(host, path, "1Gi", "3Gi")
    message = Run(host, undo="").problems["edited-since"].message
    assert message.startswith(path)
    assert "kubeReserved.memory 1Gi -> 3Gi" in message


def test_rollback_by_id_preserves_a_later_change(host):
    first = Run(host, **KUBE).apply().id
    Run(host, **SYSTEM).apply()
    Run(host, undo=first).apply()
    host.write({MAIN: CONFIG})
    config = host.kubelet.config
    assert (config.get("kubeReserved"), config["systemReserved"]) == (None, {"cpu": "100m"})


def test_rollback_is_blocked_by_a_later_change_of_the_same_key_or_an_unknown_id(host):
    first = Run(host, **KUBE).apply().id
    Run(host, **LARGER_KUBE).apply()
    assert list(Run(host, undo=first).problems) == ["edited-since"]
    assert first in Run(host, undo="yesterday").problems["unknown-change"].remedy


def test_rollback_restores_values_in_a_regenerated_main_file(host):
    Run(host, **KUBE).apply()
    texts = host.texts
    Run(host, **LARGER_KUBE).apply()
    host.write({MAIN: f"{CONFIG}failSwapOn: false\n"})
    host.restart()
    Run(host, undo="").apply()
    assert host.texts[DROP_IN] == texts[DROP_IN]
    assert host.texts[MAIN].endswith('failSwapOn: false\nkubeReserved:\n  memory: "1Gi"\n')


def test_removing_the_drop_in_preserves_values_from_earlier_changes(host):
    Run(host, **KUBE, survive_upgrades=False).apply()
    node = host.node
    Run(host, **SYSTEM).apply()
    host.write({MAIN: CONFIG})
    Run(host, undo="").apply()
    assert (host.node, DROP_IN in host.texts) == (node, False)


def test_config_dir_flag_is_kept_for_a_foreign_drop_in(host):
    Run(host, **KUBE).apply()
    host.write({f"{DROP_IN_DIRECTORY}/50.conf": CONFIG})
    host.restart()
    assert Run(host, undo="").apply().plan.proposal.obsolete_directories == ()
    assert host.kubelet.config_dir == DROP_IN_DIRECTORY


def test_rollback_skips_nodes_that_the_rollout_did_not_reach(tmp_path):
    hosts = [Host(tmp_path, name=name) for name in ("w1", "w2", "w3")]
    Run(*hosts, **KUBE).apply()
    texts = hosts[2].texts
    Run(*hosts, **LARGER_KUBE).apply(hosts[0]).apply(hosts[1], state="applied")
    assert Run(*hosts, undo="").apply().actions == ["drain", "drain", "none"]
    assert [host.texts for host in hosts] == [texts] * 3


def test_rollback_of_a_reverted_attempt_changes_nothing(host):
    Run(host, **KUBE).apply()
    Run(host, **LARGER_KUBE).apply(state="reverted")
    assert Run(host, undo="").actions == ["none"]
