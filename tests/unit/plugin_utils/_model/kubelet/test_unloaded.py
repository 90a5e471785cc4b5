"""Changes on disk that the running kubelet has not loaded, through a node's plan."""

from dataclasses import replace

import pytest

from plugins.module_utils._node import kubelet
from plugins.module_utils._node.unloaded import save_loaded_files
from tests.unit.nodes import CONFIG, DROP_IN_DIRECTORY, ENV, HEAD, KUBEADM, MAIN, Host, Run

KUBE = {"kube": {"memory": "1Gi"}}
LARGER_KUBE = {"kube": {"memory": "2Gi"}}


@pytest.fixture
def host(tmp_path):
    """A host with one verified change in its journal."""
    host = Host(tmp_path)
    Run(host, **KUBE).apply()
    return host


def get_message(host, **variables):
    run = Run(host, **variables)
    assert not run.fleet_plan.can_proceed
    return run.problems["unloaded-change"].message


def test_edit_of_another_key_is_named_without_its_value(host):
    host.write({MAIN: f"{host.texts[MAIN]}staticPodURL: https://user:hunter2@example.com\n"})
    assert get_message(host, **LARGER_KUBE).endswith(f": an edit of {MAIN} changes staticPodURL.")
    assert "staticPodURL" in get_message(host, undo="")
    assert Run(host, **KUBE).problems == {}
    assert (
        Run(host, **LARGER_KUBE, allow_unloaded_changes=True).apply().problems["unloaded-change"].severity == "warning"
    )


def test_edit_without_a_journal_names_the_file_and_what_the_node_shows(tmp_path):
    host = Host(tmp_path)
    host.write({MAIN: CONFIG.replace("110", "50")})
    message = get_message(host, **KUBE)
    assert f"{MAIN} was modified after the kubelet started" in message
    assert "maxPods" in message


def test_new_drop_in_is_named_with_its_keys(host):
    host.write({f"{DROP_IN_DIRECTORY}/50.conf": f"{HEAD}readOnlyPort: 10255\n"})
    message = get_message(host, **LARGER_KUBE)
    assert "50.conf was modified" in message
    assert "it sets readOnlyPort" in message


def test_inactive_drop_in_is_not_loaded(tmp_path):
    host = Host(tmp_path)
    host.write({f"{DROP_IN_DIRECTORY}/50.conf": f"{HEAD}readOnlyPort: 10255\n"})
    assert Run(host, **KUBE, survive_upgrades=False).problems == {}


@pytest.mark.parametrize("text", [CONFIG, f"# Regenerated.\n{CONFIG.replace('syncFrequency: 0s', '')}"])
def test_rewrite_with_the_same_effective_values_does_not_block(host, text):
    host.write({MAIN: text})
    assert Run(host, **LARGER_KUBE).problems == {}


def test_edit_of_a_requested_key_does_not_block_but_one_beside_it_does(tmp_path):
    host = Host(tmp_path)
    Run(host, **KUBE, survive_upgrades=False).apply()
    host.write({MAIN: f"{CONFIG}kubeReserved: {{memory: 2Gi}}\n"})
    run = Run(host, **LARGER_KUBE)
    assert (run.actions, run.problems) == (["drain"], {})
    host.write({MAIN: f"{CONFIG}kubeReserved: {{memory: 2Gi, cpu: 500m}}\n"})
    assert get_message(host, **LARGER_KUBE).endswith("changes kubeReserved.cpu.")


def test_requested_value_outside_allocatable_that_is_only_on_disk_needs_a_restart(host):
    host.write({MAIN: f"{host.texts[MAIN]}systemReserved: {{pid: '1000'}}\n"})
    run = Run(host, system={"pid": 1000})
    assert (run.actions, run.problems) == (["drain"], {})


def test_changed_flag_is_named_with_its_file(tmp_path):
    host = Host(tmp_path)
    host.write({ENV: "KUBELET_EXTRA_ARGS=--v=4\n"})
    assert get_message(host, **KUBE).endswith(f": --v was changed in {ENV}.")


def test_reservation_flag_can_be_replaced_by_a_request_for_all_its_values(tmp_path):
    host = Host(tmp_path, KUBEADM | {ENV: "KUBELET_EXTRA_ARGS=--kube-reserved=cpu=100m,memory=1Gi\n"})
    host.write({ENV: KUBEADM[ENV]})
    assert Run(host, kube={"cpu": "100m", "memory": "2Gi"}).problems == {}
    assert get_message(host, **LARGER_KUBE).endswith(
        "--kube-reserved was removed from kubelet.service, which changes kubeReserved.cpu."
    )


@pytest.mark.parametrize("survive_upgrades", [True, False])
def test_own_write_does_not_block(tmp_path, survive_upgrades):
    host = Host(tmp_path)
    Run(host, **KUBE, survive_upgrades=not survive_upgrades).apply()
    assert Run(host, **KUBE, survive_upgrades=survive_upgrades).apply().actions == ["write"]
    assert Run(host, **LARGER_KUBE).problems == {}


def test_own_unverified_change_does_not_block(host):
    Run(host, **LARGER_KUBE, system={"cpu": "100m"}).apply(state="applied")
    assert Run(host, **LARGER_KUBE).problems == {}
    host.restart()
    assert Run(host, **LARGER_KUBE).problems == Run(host, undo="").problems == {}


def test_own_write_does_not_hide_an_earlier_edit(host):
    host.write({MAIN: f"{CONFIG}readOnlyPort: 10255\n"})
    run, record = Run(host, **KUBE), host.observe().raw["kubelet"]
    host.resolve_path("/run/headroom").mkdir()
    run.apply(state="prepared")
    host.journal[-1]["state"] = "applied"
    with host.simulate_history(record) as patch:
        patch.setattr(kubelet, "find_kubelet", lambda: record)
        save_loaded_files()
    assert run.apply().actions == ["write"]
    assert get_message(host, **LARGER_KUBE).endswith("changes readOnlyPort.")


@pytest.mark.parametrize(("version", "expected_action"), [("v1.34.30", "restart"), ("v1.33.0", "drain")])
def test_new_binary_blocks_and_a_new_minor_version_is_drained(host, version, expected_action):
    host.version = f"Kubernetes {version}"
    assert f"/usr/bin/kubelet is {version}, and the running kubelet is v1.34.3" in get_message(host, **LARGER_KUBE)
    run = Run(host, kube={"cpu": "100m"}, strategy="auto", allow_unloaded_changes=True)
    assert (run.actions, run.fleet_plan.can_proceed) == ([expected_action], True)


@pytest.mark.parametrize(
    ("installed", "reported", "expected_codes"),
    [("v1.34.3+k0s.0", "v1.34.3+k0s", []), ("k3s version v1.34.3+k3s2 (abc)", "v1.34.3+k3s1", ["unloaded-change"])],
)
def test_distribution_revision_is_compared(host, installed, reported, expected_codes):
    host.version, host.node = installed, replace(host.node, version=reported)
    assert list(Run(host, **LARGER_KUBE).problems) == expected_codes


@pytest.mark.parametrize(
    ("variables", "expected_codes"),
    [({}, ["unloaded-change"]), ({"restart_runtime": False}, []), ({"strategy": "auto"}, [])],
)
def test_runtime_edit_blocks_only_a_restart_of_the_runtime(host, monkeypatch, variables, expected_codes):
    runtimes = {"containerd": {"pids": {}, "drivers": [], "edited": ["/etc/containerd/config.toml"]}}
    monkeypatch.setattr(kubelet, "_read_runtimes", lambda _units: runtimes)
    assert list(Run(host, kube={"cpu": "100m"}, **variables).problems) == expected_codes
