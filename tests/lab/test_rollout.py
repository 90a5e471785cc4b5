"""Planning, rolling out, verifying, and reverting a node that fails."""

import json

import pytest

from tests.lab.helpers.assertions import assert_hosts_healthy
from tests.lab.helpers.faults import FAULT_TRIGGER_MEMORY, HAS_FAULT_TRIGGER, add_unit_hook, inject_kubelet_crash
from tests.lab.helpers.hosts import CONFIG_PATH, get_main_pid, read_config_checksums, read_journal, restart_kubelet
from tests.lab.helpers.manifests import build_pod
from tests.lab.helpers.node_watcher import NodeWatcher
from tests.lab.helpers.nodes import (
    get_allocatable,
    get_capacity,
    get_configz,
    get_cordoned_nodes,
    get_reserved_memory_mib,
    parse_quantities,
)
from tests.lab.helpers.playbooks import build_inventory_arguments, create_restricted_kubeconfig
from tests.lab.helpers.pods import wait_for_ready_pods
from tests.lab.helpers.reports import get_errors, get_node_reports, get_outcomes, get_problems
from tests.lab.helpers.variables import build_memory_variables, build_variables

EXPLICIT_RESERVATIONS = build_variables(
    kube={"cpu": "100m", "memory": "256Mi"}, system={"cpu": 0.2}, eviction_hard={"memory.available": "7.5%"}
)


@pytest.mark.workload
def test_a_rollout_drains_changes_and_verifies_one_node_at_a_time(lab):
    hosts = ["control1", "worker1", "worker2"]
    lab.run_kubectl("cordon", "w2")
    lab.run_script(
        "worker1", f"sed -i '1i # Größe 大小' {CONFIG_PATH}; chown 0:7 {CONFIG_PATH}; chmod 640 {CONFIG_PATH}"
    )
    restart_kubelet(lab, "worker1")
    lab.add_gpus("worker1")
    runtime_pid = get_main_pid(lab, "worker1", "containerd")
    with NodeWatcher(lab, budget=1) as watcher:
        result = lab.run_playbook("rollout", limit=",".join([*hosts, "bastion"]), variables=EXPLICIT_RESERVATIONS)

    assert watcher.cordon_order == ["w1", "cp1"]
    assert get_outcomes(result) == dict.fromkeys(hosts, "done")
    assert get_node_reports(result)["bastion"]["action"] == "skip"
    for host in hosts:
        predicted = parse_quantities(get_node_reports(result)[host]["allocatable"]["predicted"])
        actual = get_allocatable(lab, host)
        assert predicted == {name: actual[name] for name in predicted}
        assert float(actual["cpu"]) == 1.7
    assert get_allocatable(lab, "worker1")["example.com/gpu"] == 2
    assert get_configz(lab, "worker1")["evictionHard"]["nodefs.available"] == "10%"
    assert get_cordoned_nodes(lab) == {"w2"}
    assert get_main_pid(lab, "worker1", "containerd") != runtime_pid
    assert lab.run_script("worker1", f"stat -c %a:%g {CONFIG_PATH}") == "640:7\n"
    assert lab.run_script("worker1", f"grep -c Größe {CONFIG_PATH}") == "1\n"
    assert "HeadroomProved" in lab.run_kubectl("describe", "node", "w1")
    assert "skipping" not in result.output

    kubelet_pid = get_main_pid(lab, "worker1")
    equivalent_variables = EXPLICIT_RESERVATIONS | build_variables(kube={"cpu": 0.1, "memory": "0.25Gi"})
    repeated_result = lab.run_playbook("rollout", limit=",".join(hosts), variables=equivalent_variables)
    assert {node["action"] for node in repeated_result.report["nodes"]} == {"none"}
    assert get_main_pid(lab, "worker1") == kubelet_pid


def test_check_mode_reports_the_plan_and_changes_nothing(lab):
    original_state = read_config_checksums(lab, "worker1"), get_main_pid(lab, "worker1")
    result = lab.run_playbook("rollout", "--check", "--diff", limit="worker1", variables=build_memory_variables("1Gi"))
    assert '+  memory: "1Gi"' in result.output
    assert "+KUBELET_EXTRA_ARGS=--config-dir=" in result.output
    assert (get_node_reports(result)["worker1"]["action"], result.report["applied"]) == ("drain", False)
    assert (read_config_checksums(lab, "worker1"), get_main_pid(lab, "worker1")) == original_state
    assert lab.run_script("worker1", "ls -d /var/lib/headroom /run/headroom 2>/dev/null || true") == ""


def test_a_host_without_sudo_is_skipped_only_if_it_has_no_kubelet(lab):
    for host in ("bastion", "worker1"):
        lab.run_script(host, "rm /etc/sudoers.d/*")
    user_variables = {"ansible_user": "operator", "ansible_python_interpreter": "auto_silent"}
    result = lab.run_playbook(
        "plan", limit="bastion,worker1,worker2", variables=build_memory_variables("1Gi") | user_variables, check=False
    )
    assert get_errors(result) == {("worker1", "unreadable-host")}
    assert [get_node_reports(result)[host]["action"] for host in ("bastion", "worker2")] == ["skip", "drain"]


def test_all_invalid_input_is_reported_in_one_run(lab, tmp_path):
    inventory = tmp_path / "hosts.ini"
    inventory.write_text(
        """[workers]
worker1 kubelet_reservation_kube='{"cpu": "-200m", "memory": "aGi"}'
worker2 kubelet_reservation_kube='{"gpu": 1}' kubelet_reservation_stratgy=auto
worker3 kubelet_reservation_system='{"cpu": "3000m"}'
worker4 kubelet_reservation_kube='{"memory": "1Gi"}'
worker5 kubelet_reservation_kube='{"memory": "1Gi"}'
worker6 ansible_port=1
"""
    )
    lab.run_script("worker4", "echo KUBELET_EXTRA_ARGS=--kube-reserved=memory=1355Mi >/etc/default/kubelet")
    original_checksums = read_config_checksums(lab, "worker5")
    result = lab.run_playbook("rollout", *build_inventory_arguments(inventory), limit="workers", check=False)
    assert result.rc == 2
    assert get_errors(result) == {
        ("worker1", "bad-value"),
        ("worker2", "unknown-key"),
        ("worker2", "unknown-variable"),
        ("worker3", "exceeds-capacity"),
        ("worker4", "flag-overrides"),
        ("worker6", "unreachable"),
    }
    assert {problem["value"] for problem in get_problems(result, "bad-value")} == {"-200m", "aGi"}
    assert "/etc/default/kubelet" in get_problems(result, "flag-overrides")[0]["message"]
    assert read_config_checksums(lab, "worker5") == original_checksums


def test_a_wrong_cluster_or_a_missing_permission_stops_the_run(lab, tmp_path):
    lab.run_script("worker1", "echo 0123456789abcdef0123456789abcdef >/etc/machine-id")
    lab.run_script("worker2", "systemctl stop kubelet")
    lab.run_kubectl("delete", "node", "w2")
    result = lab.run_playbook("plan", limit="worker1,worker2", variables=build_memory_variables("1Gi"), check=False)
    assert get_errors(result) == {("worker1", "wrong-cluster"), ("worker2", "unmatched-node")}

    variables = build_memory_variables("1Gi", kubeconfig=create_restricted_kubeconfig(lab, tmp_path, "read"))
    lab.run_playbook("plan", limit="worker3", variables=variables)
    result = lab.run_playbook(
        "rollout",
        limit="worker3",
        variables=variables,
        check=False,
    )
    assert "patch nodes" in json.dumps(result.report["problems"])
    assert not read_journal(lab, "worker3")


def test_a_kubelet_that_crashes_is_reverted_and_the_run_stops(lab):
    inject_kubelet_crash(lab, "worker2")
    original_checksums = read_config_checksums(lab, "worker2")
    result = lab.run_playbook(
        "rollout", limit="worker1,worker2,worker3", variables=build_memory_variables(FAULT_TRIGGER_MEMORY), check=False
    )
    assert result.rc == 2
    assert get_outcomes(result) == {"worker1": "done", "worker2": "reverted", "worker3": ""}
    assert "cpu_manager_state" in get_problems(result, "node-reverted")[0]["message"]
    assert read_config_checksums(lab, "worker2") == original_checksums
    assert [get_reserved_memory_mib(lab, f"worker{number}") for number in (1, 2, 3)] == [333, 0, 0]
    assert_hosts_healthy(lab, ["worker1", "worker2", "worker3"])


def test_a_kubelet_that_reports_an_unexpected_allocatable_is_reverted(lab):
    overriding_drop_in = "/etc/kubernetes/kubelet.conf.d/zzz.conf"
    text = "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, kubeReserved: {memory: 1Mi}}"
    add_unit_hook(
        lab,
        "worker1",
        "kubelet",
        f"rm -f {overriding_drop_in}; if {HAS_FAULT_TRIGGER}; then printf -- '---\\n{text}' >{overriding_drop_in}; fi",
    )
    result = lab.run_playbook(
        "rollout", limit="worker1", variables=build_memory_variables(FAULT_TRIGGER_MEMORY, proof_timeout=4), check=False
    )
    assert get_outcomes(result) == {"worker1": "reverted"}
    assert "was predicted" in get_node_reports(result)["worker1"]["detail"]
    assert get_reserved_memory_mib(lab, "worker1") == 0


@pytest.mark.exhaustive
def test_a_change_that_gets_a_pod_evicted_is_reverted(lab):
    """The pod allocates memory only after the kubelet restarts, and exits with status 0 when it is evicted."""
    spec = {"volumes": [{"name": "flag", "hostPath": {"path": "/usr/local/share"}}], "restartPolicy": "Never"}
    script = "until [ -e /flag/grow ]; do sleep 0.1; done; dd if=/dev/zero bs=400M count=1 | sleep 99999 & :"
    growing_pod = build_pod("growing", "w1", script, **spec)
    growing_pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "flag", "mountPath": "/flag"}]
    lab.apply_manifests(growing_pod)
    wait_for_ready_pods(lab, "growing")
    add_unit_hook(lab, "worker1", "kubelet", "touch /usr/local/share/grow; sleep 1")
    variables = build_variables(
        allocatable={"memory": "300Mi"}, eviction_hard={"memory.available": "1Gi"}, strategy="auto", settle=20
    )
    result = lab.run_playbook("rollout", limit="worker1", variables=variables, check=False)
    assert get_outcomes(result) == {"worker1": "reverted"}
    assert "default/growing ended with Evicted" in get_node_reports(result)["worker1"]["detail"]


@pytest.mark.exhaustive
def test_a_node_whose_gpus_do_not_register_again_is_reverted(lab):
    lab.add_gpus("worker1")
    script = f"if {HAS_FAULT_TRIGGER}; then signal=STOP; else signal=CONT; fi; systemctl kill --signal=$signal rig-gpus"
    add_unit_hook(lab, "worker1", "kubelet", script)
    variables = build_memory_variables(FAULT_TRIGGER_MEMORY, proof_timeout=12)
    result = lab.run_playbook("rollout", limit="worker1", variables=variables, check=False)
    assert get_outcomes(result) == {"worker1": "reverted"}
    assert "Allocatable example.com/gpu is 0," in get_node_reports(result)["worker1"]["detail"]


def test_the_role_in_another_play_keeps_the_order_and_the_budget(lab, tmp_path):
    play = tmp_path / "rollout.yml"
    play.write_text("[{hosts: all, gather_facts: false, roles: [headroom.kubelet.kubelet_reservation]}]")
    inject_kubelet_crash(lab, "worker2")
    variables = build_memory_variables(FAULT_TRIGGER_MEMORY, max_unavailable=2)
    with NodeWatcher(lab, budget=2) as watcher:
        result = lab.run_playbook(play, limit="all,!worker6", variables=variables, check=False)
    assert result.rc == 2
    assert watcher.concurrent_cordons == [{"w2", "w4"}]
    assert (watcher.cordon_order[0], len(watcher.cordon_order)) == ("w1", 3)
    started_outcomes = {host: outcome for host, outcome in get_outcomes(result).items() if outcome}
    assert started_outcomes == {"worker1": "done", "worker2": "reverted", "worker4": "done"}
    # The nodes of a wave are updated concurrently.
    assert result.output.index("worker4: restarting") < result.output.index("worker2: uncordoned")


def test_provisioning_writes_only_for_a_kubelet_that_has_not_joined(lab, tmp_path):
    play = tmp_path / "provision.yml"
    task = {"import_role": {"name": "headroom.kubelet.kubelet_reservation", "tasks_from": "provision"}}
    play.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [task]}]))
    lab.run_script("worker1", "systemctl stop kubelet")
    use_empty_root_directory = (
        "systemctl stop kubelet; echo KUBELET_EXTRA_ARGS=--root-dir=/var/lib/fresh >/etc/default/kubelet"
    )
    lab.run_script("worker2", use_empty_root_directory)
    lab.run_script("worker3", f"{use_empty_root_directory}; mv {CONFIG_PATH} /etc/from-kubeadm-join")
    original_checksums = read_config_checksums(lab, "worker1")
    result = lab.run_playbook(
        play, limit="worker1,worker2,worker3", variables=build_memory_variables("1Gi"), check=False
    )
    assert "has joined a cluster" in result.output
    assert read_config_checksums(lab, "worker1") == original_checksums
    assert "changed=0" in lab.run_playbook(play, limit="worker3", variables=build_memory_variables("1Gi")).output
    lab.run_script("worker3", f"test ! -e {CONFIG_PATH}; mv /etc/from-kubeadm-join {CONFIG_PATH}")
    for host in ("worker2", "worker3"):
        assert get_main_pid(lab, host) == 0
        lab.run_script(host, "sed -i 's|--root-dir=/var/lib/fresh||' /etc/default/kubelet")
        restart_kubelet(lab, host)
        assert get_reserved_memory_mib(lab, host) == 1024


def test_the_modules_work_without_the_role(lab, tmp_path):
    facts_expression, play = "ansible_facts.headroom", tmp_path / "modules.yml"
    play.write_text(f"""
- hosts: worker6
  gather_facts: false
  tasks:
    - headroom.kubelet.node_facts:
    - copy: {{content: "{{{{ {facts_expression} | to_json }}}}", dest: {tmp_path}/facts.json}}
      delegate_to: localhost
      vars: {{ansible_python_interpreter: "{{{{ ansible_playbook_python }}}}"}}
    - headroom.kubelet.reservation:
        capacity: "{{{{ {facts_expression}.capacity }}}}"
        current: "{{{{ {facts_expression}.kubelet.config }}}}"
        limits: "{{{{ {facts_expression}.limits }}}}"
        allocatable: {{memory: 3Gi}}
      register: sized
    - headroom.kubelet.kubelet_config:
        path: "{{{{ {facts_expression}.kubelet.config_path }}}}"
        settings: "{{{{ sized.settings }}}}"
        restart: true
    - headroom.kubelet.kubelet_config: {{path: {CONFIG_PATH}, settings: {{kubeReserved: {{cpu: 64}}}}, restart: true}}
""")
    result = lab.run_playbook(play, check=False)
    node_facts = json.loads((tmp_path / "facts.json").read_text())
    capacity = {name: amount for name, amount in parse_quantities(node_facts["capacity"]).items() if name != "pid"}
    assert capacity == get_capacity(lab, "worker6")
    assert node_facts["limits"] == {"memory": "4Gi", "cpu": "1500m"}
    assert (node_facts["kubelet"]["node_name"], node_facts["cgroup_driver"], node_facts["runtime"]["name"]) == (
        "w6",
        "systemd",
        "containerd",
    )
    assert "invalid Node Allocatable configuration" in result.output
    assert "The previous file was restored" in result.output
    assert get_allocatable(lab, "worker6")["memory"] == 3 * 2**30
    assert_hosts_healthy(lab, ["worker6"])
