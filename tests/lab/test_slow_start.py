"""An update waits for a runtime or supervisor that starts slowly, and still reverts at once if the kubelet exits."""

import pytest

from tests.lab.helpers.assertions import assert_hosts_healthy
from tests.lab.helpers.faults import FAULT_TRIGGER_MEMORY, HAS_FAULT_TRIGGER, add_unit_hook, inject_kubelet_crash
from tests.lab.helpers.hosts import CONFIG_PATH, read_config_checksums, restart_kubelet
from tests.lab.helpers.nodes import get_reserved_memory_mib
from tests.lab.helpers.reports import get_node_reports, get_outcomes
from tests.lab.helpers.variables import build_memory_variables

HOST = "worker1"
IMAGE_TAGS = "$(seq -f 'example.invalid/app:%g' 1000)"
NOT_INITIALIZED = "server is not initialized yet"


@pytest.fixture
def image_tags(lab):
    """1,000 image tags on HOST, which containerd loads after it has notified systemd."""
    lab.run_script(HOST, f"ctr -n k8s.io images tag {lab.pod_image} {IMAGE_TAGS}")
    yield
    lab.run_script(HOST, f"systemctl start containerd; ctr -n k8s.io images remove {IMAGE_TAGS}")


def test_a_node_with_1000_image_tags_is_changed_and_reverted(lab, image_tags):
    start_time = lab.run_script(HOST, "date +%s").strip()
    result = lab.run_playbook("rollout", limit=HOST, variables=build_memory_variables("1Gi"))
    assert get_outcomes(result) == {HOST: "done"}

    # The transaction is killed as containerd starts, so that the revert begins while the images are being loaded.
    original_checksums = read_config_checksums(lab, HOST)
    add_unit_hook(
        lab, HOST, "containerd", f"if {HAS_FAULT_TRIGGER}; then systemctl kill --signal=KILL 'headroom-*'; fi"
    )
    result = lab.run_playbook(
        "rollout", limit=HOST, variables=build_memory_variables(FAULT_TRIGGER_MEMORY), check=False
    )
    assert (get_outcomes(result), read_config_checksums(lab, HOST), get_reserved_memory_mib(lab, HOST)) == (
        {HOST: "reverted"},
        original_checksums,
        1024,
    )
    assert NOT_INITIALIZED not in lab.run_script(HOST, f"journalctl --unit=kubelet --since=@{start_time}")
    assert_hosts_healthy(lab, [HOST])


def test_a_runtime_that_does_not_answer_within_proof_timeout_is_named(lab):
    suspend_runtime = (
        f'if {HAS_FAULT_TRIGGER}; then kill -STOP $MAINPID; systemd-run sh -c "sleep 8; kill -CONT $MAINPID"; fi'
    )
    add_unit_hook(lab, HOST, "containerd", suspend_runtime, "ExecStartPost")
    result = lab.run_playbook(
        "rollout", limit=HOST, variables=build_memory_variables(FAULT_TRIGGER_MEMORY, proof_timeout=5), check=False
    )
    assert get_outcomes(result) == {HOST: "reverted"}
    detail = get_node_reports(result)[HOST]["detail"]
    assert "runtime containerd did not answer CRI calls" in detail
    assert "within 5 s (kubelet_reservation_proof_timeout)" in detail
    assert_hosts_healthy(lab, [HOST])


def start_supervisor(lab, delay):
    """Run the kubelet under a Type=notify supervisor that restarts it whenever it exits.

    While the config contains FAULT_TRIGGER_MEMORY, the supervisor first sleeps for `delay` seconds.
    """
    script = f"""#!/bin/bash
if {HAS_FAULT_TRIGGER}; then sleep {delay}; fi
while :; do
  /usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --config={CONFIG_PATH} &
  sleep 1; kill -0 $! && systemd-notify --ready; wait $!; sleep 1
done"""
    lab.run_script(HOST, "cat >/usr/local/bin/supervisor; chmod +x /usr/local/bin/supervisor", stdin=script)
    unit = "Type=notify\\nNotifyAccess=all\\nTimeoutStartSec=0\\nExecStart=\\nExecStart=/usr/local/bin/supervisor"
    lab.run_script(HOST, f"printf '[Service]\\n{unit}\\n' >/etc/systemd/system/kubelet.service.d/supervisor.conf")
    lab.run_script(HOST, "systemctl daemon-reload")
    restart_kubelet(lab, HOST)


@pytest.mark.parametrize("delay", [3, pytest.param(310, marks=pytest.mark.exhaustive)])
def test_a_unit_that_starts_slowly_is_waited_for(lab, delay):
    start_supervisor(lab, delay)
    variables = build_memory_variables(
        FAULT_TRIGGER_MEMORY, strategy="auto", survive_upgrades=False, proof_timeout=delay + 30
    )
    assert get_outcomes(lab.run_playbook("rollout", limit=HOST, variables=variables)) == {HOST: "done"}
    assert get_reserved_memory_mib(lab, HOST) == 333


def test_a_kubelet_that_exits_inside_an_activating_unit_is_reverted_within_seconds(lab):
    start_supervisor(lab, 0)
    inject_kubelet_crash(lab, HOST)
    variables = build_memory_variables(FAULT_TRIGGER_MEMORY, strategy="auto", survive_upgrades=False, proof_timeout=180)
    node = get_node_reports(lab.run_playbook("rollout", limit=HOST, variables=variables, check=False))[HOST]
    assert node["outcome"] == "reverted"
    # A revert that had waited for proof_timeout would name that, and not the kubelet's own error.
    assert "the kubelet exited" in node["detail"]
    assert "cpu_manager_state" in node["detail"]
