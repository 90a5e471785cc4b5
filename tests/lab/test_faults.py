"""Under each injected fault, max_unavailable holds and no reachable node is left unhealthy."""

import json
import signal
import time

import pytest

from tests.lab.helpers.assertions import assert_hosts_healthy
from tests.lab.helpers.faults import (
    FAULT_TRIGGER_MEMORY,
    HAS_FAULT_TRIGGER,
    add_unit_hook,
    block_api_server,
    list_local_ports,
)
from tests.lab.helpers.hosts import CONFIG_PATH, get_main_pid, read_config_checksums, read_journal
from tests.lab.helpers.manifests import build_disruption_budget, build_pod, build_workload
from tests.lab.helpers.node_watcher import NodeWatcher
from tests.lab.helpers.nodes import get_cordoned_nodes, get_reserved_memory_mib
from tests.lab.helpers.playbooks import wait_for_output
from tests.lab.helpers.pods import wait_for_ready_pods
from tests.lab.helpers.reports import get_errors, get_node_reports, get_outcomes, get_problems
from tests.lab.helpers.variables import build_memory_variables, build_variables

HOSTS = ["worker1", "worker2"]
FAULT_MARKER_PATH = "/usr/local/fault-injected"
EXIT_UNLESS_FIRST_CALL = f"mkdir {FAULT_MARKER_PATH} 2>/dev/null || exit 0"


@pytest.fixture(autouse=True)
def _watch_nodes(lab, _reset_lab):
    with NodeWatcher(lab, budget=1):
        yield


def test_an_update_completes_when_ssh_drops_while_the_kubelet_is_stopped(lab):
    interrupt_ssh = "systemctl stop ssh; pkill -KILL sshd; systemd-run sh -c 'sleep 4; systemctl start ssh'"
    add_unit_hook(lab, "worker1", "kubelet", f"{EXIT_UNLESS_FIRST_CALL}; {interrupt_ssh}", "ExecStopPost")
    result = lab.run_playbook("rollout", limit="worker1", variables=build_memory_variables("1Gi"))
    assert get_outcomes(result) == {"worker1": "done"}
    lab.run_script("worker1", f"test -d {FAULT_MARKER_PATH}")
    assert_hosts_healthy(lab, ["worker1"])


def test_a_transaction_that_is_killed_is_reverted(lab):
    original_checksums = read_config_checksums(lab, "worker1")
    add_unit_hook(lab, "worker1", "containerd", f"{EXIT_UNLESS_FIRST_CALL}; systemctl kill --signal=KILL 'headroom-*'")
    result = lab.run_playbook("rollout", limit=",".join(HOSTS), variables=build_memory_variables("1Gi"), check=False)
    assert get_outcomes(result) == {"worker1": "reverted", "worker2": ""}
    assert read_config_checksums(lab, "worker1") == original_checksums
    assert_hosts_healthy(lab, HOSTS)


def test_the_next_run_completes_a_change_that_was_written_but_never_loaded(lab):
    add_unit_hook(lab, "worker1", "containerd", f"{EXIT_UNLESS_FIRST_CALL}; sleep 3")
    process = lab.start_playbook(
        "rollout", limit=",".join(HOSTS), variables=build_memory_variables(FAULT_TRIGGER_MEMORY)
    )
    lab.wait_until(lambda: lab.run_script("worker1", f"ls -d {FAULT_MARKER_PATH}"))
    process.kill()
    lab.run_script(
        "worker1", f"systemctl kill --signal=KILL 'headroom-*'; {HAS_FAULT_TRIGGER}; systemctl start containerd"
    )
    assert (get_main_pid(lab, "worker1"), read_journal(lab, "worker1")[-1]["state"]) == (0, "applied")
    lab.run_playbook("rollout", limit=",".join(HOSTS), variables=build_memory_variables(FAULT_TRIGGER_MEMORY))
    assert [get_reserved_memory_mib(lab, host) for host in HOSTS] == [333, 333]
    assert_hosts_healthy(lab, HOSTS)


def test_a_rollout_survives_a_30_second_api_server_outage(lab):
    process = lab.start_playbook("rollout", limit=",".join(HOSTS), variables=build_memory_variables("1Gi"))
    wait_for_output(lab, process, "worker1: drained")
    # NodeWatcher's connection is exempt, so that it misses no Node event.
    with block_api_server(lab, exempt_ports=list_local_ports("kubectl")):
        time.sleep(30)
        assert process.poll() is None
    assert get_outcomes(process.wait_for_result()) == dict.fromkeys(HOSTS, "done"), process.output
    assert_hosts_healthy(lab, HOSTS)


def test_a_full_disk_fails_the_update_before_any_eviction(lab):
    original_checksums = read_config_checksums(lab, "worker1")
    lab.run_script(
        "worker1",
        "mkdir /var/lib/headroom; mount -t tmpfs -o size=4k full /var/lib/headroom; echo >/var/lib/headroom/fill",
    )
    try:
        result = lab.run_playbook(
            "rollout", limit=",".join(HOSTS), variables=build_memory_variables("1Gi"), check=False
        )
    finally:
        lab.run_script("worker1", "umount /var/lib/headroom")
    assert get_outcomes(result) == {"worker1": "failed", "worker2": ""}
    assert "No space left" in get_node_reports(result)["worker1"]["detail"]
    assert "drained" not in result.output
    assert read_config_checksums(lab, "worker1") == original_checksums
    assert_hosts_healthy(lab, HOSTS)


def test_a_runtime_that_fails_to_start_leaves_the_node_cordoned_until_it_is_fixed(lab):
    original_checksums = read_config_checksums(lab, "worker1")
    add_unit_hook(lab, "worker1", "containerd", "echo 'Error: no snapshotter'; exit 1")
    result = lab.run_playbook("rollout", limit=",".join(HOSTS), variables=build_memory_variables("1Gi"), check=False)
    assert get_outcomes(result) == {"worker1": "stranded", "worker2": ""}
    problem = get_problems(result, "node-stranded")[0]
    assert "containerd" in problem["message"]
    assert "run the same command again" in problem["remedy"]
    assert (get_cordoned_nodes(lab), read_config_checksums(lab, "worker1")) == ({"w1"}, original_checksums)

    add_unit_hook(lab, "worker1", "containerd", "true")
    lab.run_script("worker1", "systemctl start containerd")
    lab.run_playbook("rollout", limit="worker1", variables=build_memory_variables("1Gi"))
    assert_hosts_healthy(lab, HOSTS)


def test_a_budget_that_allows_no_eviction_fails_or_defers_the_node(lab):
    # A budget that a controller owns is only a warning in the plan, so the rollout reaches the drain.
    lab.apply_manifests([build_workload(build_pod("db", "w1")), build_disruption_budget("db")])
    wait_for_ready_pods(lab, "db")
    owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "controller": True}
    owned_budget = build_disruption_budget("db")
    owned_budget["metadata"]["ownerReferences"] = [
        owner | {"uid": lab.get_resource("serviceaccount", "default")["metadata"]["uid"]}
    ]
    lab.apply_manifests(owned_budget)
    variables = build_memory_variables("1Gi", drain_timeout=2)
    result = lab.run_playbook("rollout", limit=",".join(HOSTS), variables=variables, check=False)
    assert get_outcomes(result) == {"worker1": "failed", "worker2": ""}
    assert "default/db" in get_problems(result, "drain-timeout")[0]["message"]
    result = lab.run_playbook(
        "rollout", limit=",".join(HOSTS), variables=variables | build_variables(max_deferred=1), check=False
    )
    assert (result.rc, get_outcomes(result)) == (2, {"worker1": "deferred", "worker2": "done"})
    assert_hosts_healthy(lab, HOSTS)


def test_an_edit_after_the_plan_is_preserved_and_a_concurrent_run_is_refused(lab):
    first_process = lab.start_playbook(
        "rollout", limit=",".join(HOSTS), variables=build_memory_variables("1Gi", settle=12)
    )
    wait_for_output(lab, first_process, "worker1: restarting")
    lab.run_script("worker2", f"echo '# manual edit' >>{CONFIG_PATH}")
    edited_checksums = read_config_checksums(lab, "worker2")
    second_result = lab.run_playbook("rollout", limit="worker3", variables=build_memory_variables("1Gi"), check=False)
    assert second_result.rc == 2
    assert f"pid {first_process.pid} " in second_result.report["problems"][0]["message"]

    result = first_process.wait_for_result()
    assert get_outcomes(result) == {"worker1": "done", "worker2": "failed"}
    assert "edited after the plan" in get_node_reports(result)["worker2"]["detail"]
    assert read_config_checksums(lab, "worker2") == edited_checksums
    assert_hosts_healthy(lab, [*HOSTS, "worker3"])


def test_a_run_that_ansible_aborts_still_reports_its_outcomes(lab, tmp_path):
    unreachable_task = {"ping": None, "vars": {"ansible_port": 1}, "when": "inventory_hostname == 'worker2'"}
    (tmp_path / "unreachable.yml").write_text(json.dumps([unreachable_task]))
    hosts, variables = "worker1,worker2,worker3", build_memory_variables("1Gi", strategy="auto", settle=1)
    result = lab.run_playbook(
        "rollout",
        limit=hosts,
        variables=variables | build_variables(before_drain=f"{tmp_path}/unreachable.yml"),
        check=False,
    )
    assert (result.rc, get_outcomes(result)) == (4, {"worker1": "done", "worker2": "stranded", "worker3": ""})

    process = lab.start_playbook("rollout", limit=hosts, variables=variables)
    wait_for_output(lab, process, "worker3: restarting")
    process.send_signal(signal.SIGINT)
    result = process.wait_for_result()
    assert get_outcomes(result) == {"worker2": "done", "worker3": "stranded"}
    assert result.report["stopped"] == "The playbook ended early."

    lab.run_playbook("rollout", limit=hosts, variables=variables)
    assert_hosts_healthy(lab, hosts.split(","))


def test_a_run_that_has_lost_its_lock_starts_no_further_node(lab):
    process = lab.start_playbook("rollout", limit=",".join(HOSTS), variables=build_memory_variables("1Gi"))
    wait_for_output(lab, process, "worker1: restarting")
    lab.run_kubectl(
        "patch", "lease", "headroom-kubelet", "-n", "kube-system", "--patch", '{"spec":{"holderIdentity":"other"}}'
    )
    result = process.wait_for_result()
    assert (result.rc, get_outcomes(result)["worker2"]) == (2, "")
    assert get_reserved_memory_mib(lab, "worker2") == 0


def test_a_kubelet_crash_after_verification_stops_the_run_and_can_be_rolled_back(lab):
    hosts = "worker1,worker2,worker3"
    lab.run_script("worker1", "printf '[Service]\\nRestartSec=300\\n' >/etc/systemd/system/kubelet.service.d/slow.conf")
    lab.run_script("worker1", "systemctl daemon-reload")
    process = lab.start_playbook("rollout", limit=hosts, variables=build_memory_variables("1Gi", settle=4))
    wait_for_output(lab, process, "worker2: restarting")
    lab.run_script("worker1", "systemctl kill --signal=KILL kubelet")
    result = process.wait_for_result()
    assert (get_errors(result), get_outcomes(result)["worker3"]) == ({("worker1", "crashed-later")}, "")
    assert get_outcomes(lab.run_playbook("rollback", limit=hosts)) == dict.fromkeys(HOSTS, "done")
    assert [get_reserved_memory_mib(lab, host) for host in HOSTS] == [0, 0]
    assert_hosts_healthy(lab, HOSTS)
