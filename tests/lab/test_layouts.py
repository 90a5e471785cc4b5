"""Kubelet layouts of Kubernetes distributions. kubeadm's is real; the others are emulated around a real kubelet."""

import base64
import json

import pytest

from tests.lab.harness.layout import CONTROLLER_ADDRESS
from tests.lab.helpers.faults import FAULT_TRIGGER_MEMORY, block_api_server, inject_kubelet_crash
from tests.lab.helpers.hosts import (
    CONFIG_PATH,
    DROP_IN_PATH,
    get_main_pid,
    read_config_checksums,
    read_memory_limit,
    restart_kubelet,
)
from tests.lab.helpers.kubelets import KUBELET_COMMAND, build_supervisor_script, start_kubelets
from tests.lab.helpers.nodes import get_configz, get_reserved_memory_mib
from tests.lab.helpers.reports import get_errors, get_node_reports, get_outcomes, get_problems
from tests.lab.helpers.variables import FAST_ROLLOUT, build_memory_variables, build_variables

CONFIG_HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\\nkind: KubeletConfiguration\\n"


def build_rancher_script(name, command_prefix):
    """Return a script that emulates k3s or RKE2. `command_prefix` decides whether the kubelet is a child process."""
    directory = f"/var/lib/rancher/{name}/agent/etc/kubelet.conf.d"
    start_command = (
        f"mkdir -p {directory}; cp {CONFIG_PATH} {directory}/00-{name}-defaults.conf; "
        f"{command_prefix} {KUBELET_COMMAND} --config-dir={directory}"
    )
    return "rm -rf /var/lib/rancher" + build_supervisor_script(name, f"{name}-agent", start_command)


def build_k0s_script(flags):
    """Return a script that emulates a k0s worker whose kubelet has the additional `flags`."""
    flags += " --root-dir=/var/lib/kubelet --config=/run/k0s/kubelet/config.yaml"
    start_command = f"mkdir -p /run/k0s/kubelet; cp {CONFIG_PATH} /run/k0s/kubelet/; {KUBELET_COMMAND} {flags}; exit 1"
    return "mkdir -p /etc/k0s/kubelet.d" + build_supervisor_script("k0s", "k0sworker", start_command)


KUBESPRAY_SCRIPT = f"""
cp {CONFIG_PATH} /etc/kubernetes/kubelet-config.yaml; rm /etc/systemd/system/kubelet.service.d/*
cat >/etc/kubernetes/kubelet.env <<'END'
KUBELET_ARGS="--config=/etc/kubernetes/kubelet-config.yaml \\
--kubeconfig=/etc/kubernetes/kubelet.conf"
END
cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
EnvironmentFile=-/etc/kubernetes/kubelet.env
ExecStart=/usr/bin/kubelet \\
\t\t$KUBELET_ARGS
Restart=always
END
systemctl daemon-reload; systemctl restart kubelet"""

KIND_SCRIPT = f"""
mkdir -p /kind
echo 'evictionHard: {{nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}}' >>{CONFIG_PATH}
systemctl restart kubelet"""

MICROK8S_SCRIPT = f"""
mkdir -p /var/snap/microk8s/current/args
cat >/var/snap/microk8s/current/args/kubelet <<'END'
--root-dir=/var/lib/kubelet
--config={CONFIG_PATH}
--eviction-hard="memory.available<100Mi,nodefs.available<1Gi"
END
""" + build_supervisor_script(
    "kubelite",
    "snap.microk8s.daemon-kubelite",
    f"eval exec {KUBELET_COMMAND} $(cat /var/snap/microk8s/current/args/kubelet)",
)


def test_a_change_in_each_layout_survives_the_distributions_config_rewrite(lab):
    layouts = {
        "worker1": ("kubespray", KUBESPRAY_SCRIPT, "kubelet"),
        "worker2": ("k3s", build_rancher_script("k3s", "exec"), "k3s-agent"),
        "worker3": ("rke2", build_rancher_script("rke2", "trap : TERM;"), "rke2-agent"),
        "worker4": ("k0s", build_k0s_script("--config-dir=/etc/k0s/kubelet.d"), "k0sworker"),
        "worker5": ("kind", KIND_SCRIPT, "kubelet"),
    }
    try:
        start_kubelets(lab, {host: script for host, (_name, script, _unit) in layouts.items()})
        result = lab.run_playbook("rollout", limit=",".join(layouts), variables=build_memory_variables("1Gi", settle=1))
    finally:
        lab.run_script("worker5", "rmdir /kind")
    assert {host: node["layout"] for host, node in get_node_reports(result).items()} == {
        host: row[0] for host, row in layouts.items()
    }
    assert get_outcomes(result) == dict.fromkeys(layouts, "done")
    assert "system_memory_reserved" in get_node_reports(result)["worker1"]["advice"]

    lab.run_script("worker1", f"cp {CONFIG_PATH} /etc/kubernetes/kubelet-config.yaml")
    for host, (_name, _script, unit) in layouts.items():
        lab.run_script(host, f"systemctl restart {unit}")
    assert [get_configz(lab, host)["systemReserved"] for host in layouts] == [{"memory": "1Gi"}] * len(layouts)


def test_the_plan_prints_the_distributions_own_settings_where_no_file_would_persist(lab):
    eks_script = "mkdir /etc/eks; systemctl start kubelet"
    start_kubelets(lab, {"worker1": eks_script, "worker2": MICROK8S_SCRIPT, "worker3": build_k0s_script("")})
    hosts = "worker1,worker2,worker3"
    node_reports = get_node_reports(lab.run_playbook("plan", limit=hosts, variables=build_memory_variables("1Gi")))
    assert "kind: NodeConfig" in node_reports["worker1"]["advice"]
    assert "--system-reserved=memory=1Gi" in node_reports["worker2"]["advice"]
    assert "workerProfiles" in node_reports["worker3"]["advice"]
    assert node_reports["worker2"]["split"]["before"]["ephemeral-storage"]["eviction"] == "1Gi"

    lab.run_script("worker4", "mkdir /etc/machine-config-daemon")
    lab.run_script("worker5", "sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' /etc/containerd/config.toml")
    lab.run_script("worker6", f"echo 'kubeReserved: {{cpu: 1}}' >>{CONFIG_PATH}")
    result = lab.run_playbook("rollout", limit="workers", variables=build_memory_variables("1Gi"), check=False)
    other_errors = {
        ("worker4", "operator-owned"),
        ("worker5", "driver-mismatch"),
        ("worker5", "unloaded-change"),
        ("worker6", "malformed-config"),
    }
    assert get_errors(result) == {(host, "not-by-file") for host in node_reports} | other_errors


def test_a_drain_restarts_the_runtime_that_the_endpoint_names(lab):
    """containerd emulates CRI-O and cri-dockerd, under their unit names and socket paths."""
    runtimes = {"worker1": ("crio/crio.sock", ["crio"]), "worker2": ("cri-dockerd.sock", ["docker", "cri-docker"])}
    for host, (socket, units) in runtimes.items():
        lab.run_script(
            host,
            f"""systemctl stop kubelet containerd; mkdir -p /run/crio
ln -sf /run/containerd/containerd.sock /run/{socket}
sed -i 's|unix:///.*sock|unix:///run/{socket}|' {CONFIG_PATH} /var/lib/kubelet/kubeadm-flags.env
cd /etc/systemd/system; cp /lib/systemd/system/containerd.service {units[0]}.service
for shim in {" ".join(units[1:])}; do
  printf '[Unit]\\nRequires=docker.service\\n[Service]\\nExecStart=/bin/sleep infinity\\n' >$shim.service
done
systemctl daemon-reload; systemctl start {" ".join(units)}""",
        )
        restart_kubelet(lab, host)

    def get_runtime_pids():
        return {(host, get_main_pid(lab, host, unit)) for host, (_socket, units) in runtimes.items() for unit in units}

    original_pids = get_runtime_pids()
    lab.run_playbook("rollout", limit=",".join(runtimes), variables=build_memory_variables("1Gi", settle=1))
    assert not get_runtime_pids() & original_pids
    assert all(pid for _host, pid in get_runtime_pids())
    assert [get_main_pid(lab, host, "containerd") for host in runtimes] == [0, 0]


def test_a_reservation_survives_kubeadm_upgrade(lab):
    lab.run_script("worker2", f"echo 'systemReserved: {{memory: 1024Mi}}' >>{CONFIG_PATH}")
    restart_kubelet(lab, "worker2")
    kubelet_pid = get_main_pid(lab, "worker2")
    start_kubelets(lab, {"worker3": f"cp {lab.get_binary_path('kubelet', '1.29')} /usr/bin/; systemctl start kubelet"})
    hosts = "worker1,worker2,worker3"
    result = lab.run_playbook("rollout", limit=hosts, variables=build_memory_variables("1Gi", settle=1))
    assert [get_node_reports(result)[host]["action"] for host in hosts.split(",")] == ["drain", "write", "drain"]
    assert get_main_pid(lab, "worker2") == kubelet_pid
    assert [problem["host"] for problem in get_problems(result, "will-not-last")] == ["worker3"]

    for host in ("worker1", "worker2"):
        lab.run_script(host, f"kubeadm upgrade node phase kubelet-config 2>&1; ! grep Reserved {CONFIG_PATH}")
        restart_kubelet(lab, host)
        assert get_reserved_memory_mib(lab, host) == 1024
    plan_result = lab.run_playbook("plan", limit=hosts, variables=build_memory_variables("1Gi"))
    assert {node["action"] for node in plan_result.report["nodes"]} == {"write", "none"}

    lab.run_playbook("rollout", limit="worker1", variables=build_memory_variables("1Gi"))
    lab.run_playbook("rollback", limit="worker1", variables=FAST_ROLLOUT)
    assert get_reserved_memory_mib(lab, "worker1") == 0

    patch = get_node_reports(result)["worker3"]["advice"]
    lab.run_script("worker4", "mkdir /etc/patches; cat >/etc/patches/kubeletconfiguration+merge.yaml", stdin=patch)
    lab.run_script("worker4", "kubeadm upgrade node phase kubelet-config --patches /etc/patches 2>&1")
    restart_kubelet(lab, "worker4")
    assert get_reserved_memory_mib(lab, "worker4") == 1024


@pytest.mark.workload
def test_a_1_25_kubelet_is_drained_changed_and_rolled_back(lab):
    runtime_flag = "--container-runtime-endpoint=unix:///run/containerd/containerd.sock"
    script = (
        f"cp {lab.get_binary_path('kubelet', '1.25')} /usr/bin/; echo KUBELET_EXTRA_ARGS={runtime_flag}"
        " >/etc/default/kubelet"
    )
    start_kubelets(lab, {"worker1": f"{script}; systemctl start kubelet"})
    original_checksums = read_config_checksums(lab, "worker1")
    result = lab.run_playbook("rollout", limit="worker1", variables=build_memory_variables("1Gi"))
    node = get_node_reports(result)["worker1"]
    assert (node["version"][:4], node["action"], get_reserved_memory_mib(lab, "worker1")) == ("1.25", "drain", 1024)
    lab.run_playbook("rollback", limit="worker1", variables=FAST_ROLLOUT)
    assert (read_config_checksums(lab, "worker1"), get_reserved_memory_mib(lab, "worker1")) == (original_checksums, 0)


def test_the_effective_config_matches_configz_and_the_change_takes_precedence(lab, tmp_path):
    directory = "/etc/kubelet.d"
    lab.run_script(
        "worker1",
        f"""mkdir -p {directory}/sub
printf '\\xef\\xbb\\xbf---\\n# 予約\\n' | cat - {CONFIG_PATH} | sed 's/$/\\r/' >/etc/real.yaml
printf 'systemReserved: {{cpu: 100m, memory: 200Mi}}' >>/etc/real.yaml; ln -sf /etc/real.yaml {CONFIG_PATH}
printf '{CONFIG_HEADER}systemReserved: {{memory: 300Mi}}\\nmaxPods: 50' >{directory}/9.conf
printf '{CONFIG_HEADER}maxPods: 60\\nevictionHard: {{memory.available: 1%%}}' >{directory}/10.conf
printf '{CONFIG_HEADER}evictionHard: {{nodefs.available: 2Gi}}' >{directory}/sub/a.conf
echo 'KUBELET_EXTRA_ARGS="--config-dir {directory} --kube-reserved=cpu=50m"' >/etc/default/kubelet""",
    )
    restart_kubelet(lab, "worker1")
    user_variables = {
        "ansible_user": "operator",
        "ansible_python_interpreter": lab.python38_path,
        "ansible_pipelining": False,
    }
    lab.run_playbook(
        "rollout", limit="worker1", variables=build_memory_variables("1Gi") | FAST_ROLLOUT | user_variables
    )
    running_config = get_configz(lab, "worker1")
    assert running_config["systemReserved"] == {"cpu": "100m", "memory": "1Gi"}
    byte_order_mark = lab.run_script("worker1", f"test -L {CONFIG_PATH}; od -An -N3 -tx1 /etc/real.yaml")
    assert byte_order_mark.split() == ["ef", "bb", "bf"]
    assert lab.run_script("worker1", "grep -vc $'\\r$' /etc/real.yaml").strip() == "1"

    play = tmp_path / "facts.yml"
    debug_task = {"debug": {"msg": "FACTS {{ ansible_facts.headroom.kubelet.config | to_json | b64encode }} END"}}
    tasks = [{"headroom.kubelet.node_facts": {}}, debug_task]
    play.write_text(json.dumps([{"hosts": "worker1", "gather_facts": False, "tasks": tasks}]))
    reported_config = json.loads(base64.b64decode(lab.run_playbook(play).output.split("FACTS ")[1].split(" END")[0]))
    keys = ("systemReserved", "kubeReserved", "evictionHard", "maxPods", "cgroupDriver")
    assert {key: reported_config[key] for key in keys} == {key: running_config[key] for key in keys}


def test_with_only_ssh_the_api_is_reached_through_a_control_plane_host(lab, tmp_path):
    variables = build_memory_variables("1Gi", api_host="control1", settle=1) | {
        "ansible_user": "operator",
        "ansible_ssh_common_args": "-J bastion",
    }
    environment = {"KUBECONFIG": str(tmp_path / "absent")}
    with block_api_server(lab, source=CONTROLLER_ADDRESS):
        assert lab.run_playbook("plan", limit="worker1", variables=build_memory_variables("1Gi"), check=False).rc == 2
        result = lab.run_playbook("rollout", limit="worker1,control1", variables=variables, env=environment)
    assert get_outcomes(result) == {"worker1": "done", "control1": "done"}
    assert get_reserved_memory_mib(lab, "worker1") == 1024


@pytest.fixture(params=["systemd", "cgroupfs"])
def cgroup(request, lab):
    """The name in the kubelet config and the real path of a daemon's cgroup, with worker1 under each cgroup driver."""
    if request.param == "systemd":
        lab.run_script("worker1", "systemd-run --unit=headroom-test-daemon --slice=kube-daemons.slice sleep infinity")
        yield "/kube-daemons.slice", "/kube.slice/kube-daemons.slice"
        return
    lab.run_script(
        "worker1",
        f"""systemctl stop kubelet; sed -i 's/^cgroupDriver.*/cgroupDriver: cgroupfs/' {CONFIG_PATH}
sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' /etc/containerd/config.toml; systemctl restart containerd
for procs in /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/*/tasks; do
  [ ! -e $procs ] || mkdir -p ${{procs%/*}}/daemons
done
systemd-run --unit=headroom-test-daemon sleep infinity
cd /sys/fs/cgroup; [ ! -d memory ] || cd memory
systemctl show --value --property=MainPID headroom-test-daemon >daemons/cgroup.procs""",
    )
    restart_kubelet(lab, "worker1")
    yield "/daemons", "/daemons"
    lab.run_script(
        "worker1",
        "systemctl stop kubelet headroom-test-daemon\n"
        "cd /sys/fs/cgroup; find . -depth -type d -path '*/kubepods/*' -delete\n"
        "find . -maxdepth 2 -name kubepods -delete -o -name daemons -delete",
    )


def test_enforcement_limits_a_cgroup_and_rollback_removes_the_limit(lab, cgroup):
    name, path = cgroup
    original_checksums = read_config_checksums(lab, "worker1")
    undersized_variables = build_variables(
        system={"memory": "10Mi"}, enforce=["pods", "system-reserved"], system_cgroup="/system.slice"
    )
    assert lab.run_playbook("plan", limit="worker1", variables=undersized_variables, check=False).rc == 2
    variables = build_variables(
        system={"cpu": "200m", "memory": "512Mi"}, enforce=["pods", "system-reserved"], system_cgroup=name
    )
    lab.run_playbook("rollout", limit="worker1", variables=variables | FAST_ROLLOUT)
    assert read_memory_limit(lab, "worker1", path) == 512 * 2**20
    lab.run_playbook("rollback", limit="worker1", variables=FAST_ROLLOUT)
    assert read_memory_limit(lab, "worker1", path) is None
    assert read_config_checksums(lab, "worker1") == original_checksums


def test_reserved_memory_of_the_static_memory_manager_tracks_the_reservation(lab):
    lab.run_script(
        "worker1",
        f"""systemctl stop kubelet; rm /var/lib/kubelet/memory_manager_state
printf 'memoryManagerPolicy: Static\\nreservedMemory:\\n- numaNode: 0\\n  limits:\\n    memory: 100Mi\\n' \
>>{CONFIG_PATH}""",
    )
    restart_kubelet(lab, "worker1")
    result = lab.run_playbook("rollout", limit="worker1", variables=build_memory_variables("1Gi") | FAST_ROLLOUT)
    assert "memory_manager_state must be removed" in get_node_reports(result)["worker1"]["why"]
    assert get_configz(lab, "worker1")["reservedMemory"] == [{"numaNode": 0, "limits": {"memory": "1124Mi"}}]

    # The revert has to restore the checkpoint that the update renamed.
    inject_kubelet_crash(lab, "worker1")
    result = lab.run_playbook(
        "rollout", limit="worker1", variables=build_memory_variables(FAULT_TRIGGER_MEMORY) | FAST_ROLLOUT, check=False
    )
    assert (get_outcomes(result), get_reserved_memory_mib(lab, "worker1")) == ({"worker1": "reverted"}, 1024)
    assert "1124Mi" in lab.run_script("worker1", f"cat {DROP_IN_PATH}")
