"""The plan's checks of a node's state: crash loops, crossed thresholds, capacity and unloaded changes."""

import json

import pytest

from tests.lab.harness.process import map_concurrently
from tests.lab.helpers.faults import FAULT_TRIGGER_MEMORY
from tests.lab.helpers.hosts import CONFIG_PATH, get_main_pid, read_journal, restart_kubelet
from tests.lab.helpers.kubelets import KUBELET_COMMAND, build_supervisor_script, start_kubelets
from tests.lab.helpers.manifests import build_pod, build_workload
from tests.lab.helpers.nodes import get_allocatable, get_configz, get_cordoned_nodes
from tests.lab.helpers.playbooks import build_inventory_arguments
from tests.lab.helpers.pods import wait_for_ready_pods
from tests.lab.helpers.reports import get_errors, get_node_reports, get_outcomes, get_problems
from tests.lab.helpers.variables import FAST_ROLLOUT, build_memory_variables, build_variables

RKE2_DIRECTORY = "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d"
CRASH_MARKER_PATH = "/usr/local/crash"


def build_respawning_supervisor_script(crash_condition):
    """Return a script that emulates RKE2, whose kubelet is killed after 2 s while `crash_condition` is true."""
    start_command = (
        f"mkdir -p {RKE2_DIRECTORY}; cp {CONFIG_PATH} {RKE2_DIRECTORY}/00-rke2-defaults.conf; while :; do "
        f"lifetime=0; if {crash_condition}; then lifetime=2; fi; "
        f"timeout --foreground -s KILL $lifetime {KUBELET_COMMAND} --config-dir={RKE2_DIRECTORY}; sleep 1; done"
    )
    return "rm -rf /var/lib/rancher" + build_supervisor_script("rke2", "rke2-agent", start_command)


def build_unit_override_script(directives):
    """Return a script that restarts the kubelet with `directives` in the [Service] section of its unit."""
    path = "/etc/systemd/system/kubelet.service.d/crash.conf"
    return f"printf '[Service]\\n{directives}\\n' >{path}; systemctl daemon-reload; systemctl restart kubelet"


def build_binary_replacement_script(lab, minor):
    """Return a script that replaces the kubelet's binary by a rename, as a package manager does."""
    return f"cp -p {lab.get_binary_path('kubelet', minor)} /usr/bin/kubelet.new; mv /usr/bin/kubelet{{.new,}}"


def wait_for_restart_count(lab, host, count):
    lab.wait_until(lambda: int(lab.run_script(host, "systemctl show --value -p NRestarts kubelet")) >= count)


def get_messages(result, code):
    return {problem["host"]: problem["message"] for problem in get_problems(result, code)}


def test_a_crash_loop_fails_plan_rollout_and_audit_and_a_single_crash_does_not(lab):
    scripts = {
        "worker1": build_unit_override_script("RuntimeMaxSec=2\\nRestartSec=0"),
        "worker2": build_unit_override_script("ExecStart=\\nExecStart=/usr/bin/kubelet --unknown\\nRestartSec=1"),
        "worker3": build_respawning_supervisor_script("true"),
        "worker4": build_unit_override_script("RestartSec=0") + "; sleep 1; systemctl kill --signal=KILL kubelet",
    }
    map_concurrently(lambda host: lab.run_script(host, scripts[host]), scripts)
    wait_for_restart_count(lab, "worker1", 2)
    for playbook in ("plan", "rollout", "audit"):
        result = lab.run_playbook(playbook, limit=",".join(scripts), check=False)
        expected_errors = {(host, "kubelet-crash-loop") for host in ("worker1", "worker2", "worker3")}
        assert (result.rc, get_errors(result)) == (2, expected_errors), playbook
    assert "unknown flag" in get_messages(result, "kubelet-crash-loop")["worker2"]


@pytest.mark.exhaustive
def test_a_crash_loop_with_long_runs_is_read_from_the_log(lab):
    lab.run_script("worker1", build_unit_override_script("RuntimeMaxSec=20\\nRestartSec=0"))
    wait_for_restart_count(lab, "worker1", 2)
    result = lab.run_playbook("plan", limit="worker1", check=False)
    assert get_errors(result) == {("worker1", "kubelet-crash-loop")}
    assert "exited 15s ago" in get_messages(result, "kubelet-crash-loop")["worker1"]


@pytest.mark.exhaustive
def test_a_rollback_reaches_a_crash_looping_kubelet_under_a_supervisor(lab):
    crash_condition = f"test -e {CRASH_MARKER_PATH} && grep -qr {FAULT_TRIGGER_MEMORY} {RKE2_DIRECTORY}"
    start_kubelets(lab, {"worker1": build_respawning_supervisor_script(crash_condition)})
    original_allocatable = get_allocatable(lab, "worker1")
    lab.run_playbook("rollout", limit="worker1", variables=build_memory_variables(FAULT_TRIGGER_MEMORY) | FAST_ROLLOUT)
    lab.run_script("worker1", f"touch {CRASH_MARKER_PATH}; systemctl restart rke2-agent; sleep 3")
    result = lab.run_playbook("rollback", limit="worker1", variables=FAST_ROLLOUT)
    assert (get_outcomes(result), get_allocatable(lab, "worker1")) == ({"worker1": "done"}, original_allocatable)
    assert [problem["severity"] for problem in get_problems(result, "kubelet-crash-loop")] == ["warning"]


def test_thresholds_capacity_and_unloaded_changes_block_before_any_drain(lab, tmp_path):
    forking_pod = build_pod("forks", "w2", "for index in $(seq 400); do sleep 99999 & done; :")
    lab.apply_manifests(build_workload(forking_pod))
    # The kubelet reads another MemTotal than the collection does.
    lab.run_script(
        "worker3",
        "sed 's/^MemTotal.*/MemTotal: 4194304 kB/' /proc/meminfo >/run/meminfo\n"
        "mount --bind /run/meminfo /proc/meminfo",
    )
    try:
        restart_kubelet(lab, "worker3")
    finally:
        lab.run_script("worker3", "umount /proc/meminfo; rm /run/meminfo")
    lab.run_script("worker4", build_binary_replacement_script(lab, "1.32"))
    lab.run_script(
        "worker5",
        f"""echo 'maxPods: 50' >>{CONFIG_PATH}; echo '# edit' >>/etc/containerd/config.toml
printf 'KUBELET_EXTRA_ARGS=--v=4\\nHTTPS_PROXY=hunter2\\n' >/etc/default/kubelet""",
    )
    lab.run_script("worker6", f"chmod 600 {CONFIG_PATH}; touch /etc/default/kubelet")
    wait_for_ready_pods(lab, "forks")
    pid_capacity = min(map(int, lab.run_script("worker2", "cat /proc/sys/kernel/{pid_max,threads-max}").split()))
    free_bytes = int(lab.run_script("worker1", "df -B1 --output=avail /var/lib/kubelet").split()[1])
    host_variables = {
        "worker1": build_variables(
            eviction_hard={"nodefs.available": str(free_bytes + 2**30)},
            eviction_soft={"imagefs.inodesFree": "99.99%"},
            eviction_soft_grace_period={"imagefs.inodesFree": "1h"},
        ),
        "worker2": build_variables(system={"pid": pid_capacity - 350}, strategy="auto"),
    }
    inventory = tmp_path / "hosts.json"
    inventory.write_text(json.dumps({"workers": {"hosts": host_variables}}))
    variables = build_variables(kube={"memory": "256Mi"})
    result = lab.run_playbook(
        "rollout", *build_inventory_arguments(inventory), limit="workers", variables=variables, check=False
    )
    assert get_errors(result) == {
        ("worker1", "threshold-crossed"),
        ("worker3", "capacity-mismatch"),
        ("worker4", "unloaded-change"),
        ("worker5", "unloaded-change"),
    }
    assert len(get_problems(result, "threshold-crossed")) == 2
    assert "PIDs, too near the 350" in get_node_reports(result)["worker2"]["why"]
    assert "capacity memory is 4Gi" in get_messages(result, "capacity-mismatch")["worker3"]
    messages = get_messages(result, "unloaded-change")
    assert "/usr/bin/kubelet is v1.32" in messages["worker4"]
    for text in (CONFIG_PATH, "maxPods", "--v was changed in /etc/default/kubelet", "HTTPS_PROXY", "config.toml"):
        assert text in messages["worker5"]
    assert "hunter2" not in result.output
    assert (get_cordoned_nodes(lab), read_journal(lab, "worker6")) == (set(), [])


def test_allowed_changes_are_loaded_and_own_writes_neither_block_nor_hide_an_edit(lab):
    lab.run_script("worker1", build_binary_replacement_script(lab, "1.32"))
    variables = build_memory_variables("1Gi") | FAST_ROLLOUT
    result = lab.run_playbook(
        "rollout", limit="worker1", variables=variables | build_variables(allow_unloaded_changes=True)
    )
    assert (get_node_reports(result)["worker1"]["action"], "worker1: drained" in result.output) == ("drain", True)
    assert "v1.32" in get_messages(result, "unloaded-change")["worker1"]

    # A regenerated main file with one new key, to which the rollout writes the reservation again.
    lab.run_script(
        "worker1", f"sed -i '/^systemReserved/,+1d' {CONFIG_PATH}; echo 'readOnlyPort: 10255' >>{CONFIG_PATH}"
    )
    result = lab.run_playbook("rollout", limit="worker1", variables=variables)
    assert get_node_reports(result)["worker1"]["action"] == "write"
    result = lab.run_playbook("plan", limit="worker1", variables=build_memory_variables("2Gi"), check=False)
    assert get_messages(result, "unloaded-change")["worker1"].endswith(f"{CONFIG_PATH} changes readOnlyPort.")
    lab.run_script("worker1", f"sed -i /^readOnlyPort/d {CONFIG_PATH}")
    result = lab.run_playbook("plan", limit="worker1", variables=build_memory_variables("2Gi"))
    assert not get_problems(result, "unloaded-change")


def test_a_threshold_that_is_crossed_after_the_drain_prevents_the_restart(lab, tmp_path):
    fill_path, kubelet_pid = "/var/lib/kubelet/fill", get_main_pid(lab, "worker1")
    (tmp_path / "fill.yml").write_text(json.dumps([{"raw": f"fallocate --length 1GiB {fill_path}"}]))
    free_bytes = int(lab.run_script("worker1", "df -B1 --output=avail /var/lib/kubelet").split()[1])
    variables = build_variables(
        eviction_hard={"nodefs.available": str(free_bytes - 2**29)}, while_drained=f"{tmp_path}/fill.yml"
    )
    try:
        result = lab.run_playbook("rollout", limit="worker1", variables=variables, check=False)
    finally:
        lab.run_script("worker1", f"rm -f {fill_path}")
    assert (get_outcomes(result), get_errors(result)) == ({"worker1": "failed"}, {("worker1", "threshold-crossed")})
    assert (get_main_pid(lab, "worker1"), get_cordoned_nodes(lab)) == (kubelet_pid, set())
    assert get_configz(lab, "worker1")["evictionHard"]["nodefs.available"] == "10%"
