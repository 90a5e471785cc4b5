"""The files that a change edits in each layout, planned from the node code's reading of a fake host."""

import json

import pytest
import yaml

from plugins.plugin_utils._model.config.schema import HEADER
from plugins.plugin_utils._model.kubelet.facts import build_node_facts
from tests.unit.nodes import CONFIG, DROP_IN, DROP_IN_DIRECTORY, ENV, HEAD, KUBEADM, MAIN, UNIT, Host, Run

FLAG = f"--config-dir={DROP_IN_DIRECTORY}"
KUBE = {"kube": {"memory": "1Gi"}}
RESERVED = {"kubeReserved": {"memory": "1Gi"}}
UNIT_DROP_IN = f"{UNIT}.d/zz-headroom.conf"
KUBESPRAY_MAIN = "/etc/kubernetes/kubelet-config.yaml"


def build_unit_file(command, name="kubelet"):
    return {f"/etc/systemd/system/{name}.service": f"[Service]\nExecStart={command}\n"}


def read_settings(host, path):
    return {key: value for key, value in yaml.safe_load(host.texts[path]).items() if key not in HEADER}


def test_kubeadm_change_writes_the_drop_in_the_main_file_and_then_the_flag(tmp_path):
    host = Host(tmp_path)
    run = Run(host, **KUBE).apply()
    assert (run.actions, [edit.path for edit in run.plan.edits]) == (["drain"], [DROP_IN, MAIN, ENV])
    banner = f"# headroom.kubelet: {DROP_IN} wins over this file.\n"
    assert host.texts[MAIN] == f'{banner}{CONFIG}kubeReserved:\n  memory: "1Gi"\n'
    assert read_settings(host, DROP_IN) == RESERVED
    assert Run(host, kube={"memory": "1024Mi"}).actions == ["none"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, "KUBELET_EXTRA_ARGS=@\n"),
        ("A=1", "A=1\nKUBELET_EXTRA_ARGS=@\n"),
        ("#KUBELET_EXTRA_ARGS=--v=9\r\n", "#KUBELET_EXTRA_ARGS=--v=9\r\nKUBELET_EXTRA_ARGS=@\r\n"),
        ("KUBELET_EXTRA_ARGS=\r\nA=1\r\n", "KUBELET_EXTRA_ARGS=@\r\nA=1\r\n"),
        ('KUBELET_EXTRA_ARGS=""\n', 'KUBELET_EXTRA_ARGS="@"\n'),
        ("KUBELET_EXTRA_ARGS=--v 2", "KUBELET_EXTRA_ARGS=@ --v 2"),
        ("KUBELET_EXTRA_ARGS = '--v=2'\n", "KUBELET_EXTRA_ARGS = '@ --v=2'\n"),
        ('KUBELET_EXTRA_ARGS="--v=2 \\\n  --a=\\"b c\\""\n', 'KUBELET_EXTRA_ARGS="@ --v=2 \\\n  --a=\\"b c\\""\n'),
        ('KUBELET_EXTRA_ARGS="\n--v=2\n"\n', 'KUBELET_EXTRA_ARGS="@ \n--v=2\n"\n'),
        ("KUBELET_EXTRA_ARGS=-\nKUBELET_EXTRA_ARGS=--v=2\n", "KUBELET_EXTRA_ARGS=-\nKUBELET_EXTRA_ARGS=@ --v=2\n"),
    ],
)
def test_config_dir_flag_is_added_under_any_quoting(tmp_path, before, after):
    host = Host(tmp_path, KUBEADM | {ENV: before})
    flags, texts = host.kubelet.flags, host.texts
    Run(host, **KUBE).apply()
    assert host.texts[ENV] == after.replace("@", FLAG)
    assert host.kubelet.flags == flags | {"config-dir": [DROP_IN_DIRECTORY]}
    assert Run(host, **KUBE).actions == ["none"]
    Run(host, undo="").apply()
    assert host.texts == texts


K3S = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d"
RKE2 = K3S.replace("k3s", "rke2")
K0S = {**build_unit_file("/bin/k0s worker", "k0sworker"), "/run/k0s/kubelet.yaml": CONFIG, "/var/lib/k0s/kubelet/a": ""}


@pytest.mark.parametrize(
    ("layout", "texts", "child", "expected_paths"),
    [
        ("kind", KUBEADM | {"/kind/version": ""}, "", [DROP_IN, MAIN, ENV]),
        ("kubeadm", KUBEADM | {MAIN: json.dumps(HEADER)}, "", [DROP_IN, MAIN, ENV]),
        (
            "kubeadm",
            KUBEADM | {ENV: None, f"{UNIT}.d/20.conf": "Environment=KUBELET_EXTRA_ARGS=--v=2\n"},
            "",
            [DROP_IN, MAIN, UNIT_DROP_IN],
        ),
        (
            "kubespray",
            build_unit_file(f"/bin/kubelet --config {KUBESPRAY_MAIN}") | {KUBESPRAY_MAIN: CONFIG},
            "",
            [DROP_IN, KUBESPRAY_MAIN, UNIT_DROP_IN],
        ),
        ("systemd", build_unit_file(f"/bin/kubelet --config={MAIN}") | {MAIN: CONFIG}, "", [MAIN]),
        (
            "k3s",
            build_unit_file("/bin/k3s agent", "k3s-agent") | {f"{K3S}/00.conf": CONFIG},
            "",
            [f"{K3S}/zz-headroom.conf"],
        ),
        (
            "rke2",
            build_unit_file("/bin/rke2 agent", "rke2-agent") | {f"{RKE2}/00.conf": CONFIG},
            f"kubelet --config-dir={RKE2}",
            [f"{RKE2}/zz-headroom.conf"],
        ),
        (
            "k0s",
            K0S | {"/etc/k0s/d/README": ""},
            "kubelet --config=/run/k0s/kubelet.yaml --config-dir=/etc/k0s/d/",
            ["/etc/k0s/d/zz-headroom.conf"],
        ),
    ],
)
def test_change_is_idempotent_and_reversible_in_each_layout(tmp_path, layout, texts, child, expected_paths):
    host = Host(tmp_path, texts, child=child)
    before, thresholds = host.texts, host.kubelet.config["evictionHard"]
    run = Run(host, **KUBE).apply()
    assert (host.kubelet.layout.name, [edit.path for edit in run.plan.edits], run.problems) == (
        layout,
        expected_paths,
        {},
    )
    assert host.kubelet.config["kubeReserved"] == {"memory": "1Gi"}
    assert host.kubelet.config["evictionHard"] == thresholds
    assert Run(host, **KUBE).actions == ["none"]
    Run(host, undo="").apply()
    assert host.texts == before


MICROK8S = {
    **build_unit_file("/snap/bin/run", "snap.microk8s.daemon-kubelite"),
    "/var/snap/microk8s/common/var/lib/kubelet/a": "",
    "/var/snap/microk8s/current/args/kubelet": '--eviction-hard="memory.available<100Mi"\n',
}


@pytest.mark.parametrize(
    ("texts", "child", "advice"),
    [
        (KUBEADM | {"/etc/eks/a": ""}, "", '      kubeReserved: {"memory": "1Gi"}'),
        (KUBEADM | {"/opt/azure/containers/a": ""}, "", "--kube-reserved=memory=1Gi"),
        (KUBEADM | {"/home/kubernetes/kubelet-config.yaml": ""}, "", "--kube-reserved=memory=1Gi"),
        (MICROK8S, "", "--kube-reserved=memory=1Gi"),
        (K0S, "kubelet --config=/run/k0s/kubelet.yaml", '        kubeReserved: {"memory": "1Gi"}'),
        (build_unit_file("/bin/k3s server", "k3s"), "", "- kube-reserved=memory=1Gi"),
    ],
)
def test_node_without_a_persistent_config_file_gets_advice_for_its_tool(tmp_path, texts, child, advice):
    run = Run(Host(tmp_path, texts, child=child), **KUBE)
    assert (run.actions, list(run.problems), run.plan.edits) == (["none"], ["not-by-file"], ())
    assert run.report.nodes[0].advice.splitlines()[-1] == advice


@pytest.mark.parametrize(
    ("texts", "version", "code", "expected_text"),
    [
        ({"/etc/machine-config-daemon/a": ""}, "1.34", "operator-owned", "Machine Config Operator"),
        ({}, "1.23.17", "kubelet-too-old", "1.23.17"),
        ({ENV: "KUBELET_EXTRA_ARGS=--kube-reserved=cpu=1\n"}, "1.34", "flag-overrides", f"cpu=1 in {ENV}"),
        ({f"{DROP_IN_DIRECTORY}/old.conf": HEAD}, "1.34", "dormant-drop-in", "old.conf would take effect"),
        (
            {
                ENV: f"KUBELET_EXTRA_ARGS={FLAG}\n",
                f"{DROP_IN_DIRECTORY}/zzz.conf": f"{HEAD}kubeReserved: {{memory: 2Gi}}",
            },
            "1.34",
            "drop-in-overrides",
            "zzz.conf would override",
        ),
        ({ENV: "KUBELET_EXTRA_ARGS=--config-dir=/gone\n"}, "1.34", "config-dir-missing", "/gone"),
        ({"/etc/containerd/config.toml": "SystemdCgroup = false"}, "1.34", "driver-mismatch", "cgroupfs"),
    ],
)
def test_each_blocking_condition_is_reported_with_its_cause(tmp_path, texts, version, code, expected_text):
    run = Run(Host(tmp_path, KUBEADM | texts, version=version), **KUBE)
    assert list(run.problems) == [code]
    assert expected_text in run.problems[code].message


@pytest.mark.parametrize(
    "line",
    [
        "systemReserved: {memory: aGi}",
        "systemReserved: {memory: }",
        "systemReserved: {cpu: 1}",
        "kubeReserved: 5",
        "evictionHard: [a]",
        "maxPods: many",
        "reservedSystemCPUs: first",
    ],
)
def test_malformed_unloaded_edit_blocks_the_plan(tmp_path, line):
    host = Host(tmp_path)
    host.write({MAIN: f"{HEAD}{line}\n"})
    assert line.partition(":")[0] in Run(host, **KUBE).problems["malformed-config"].message


def test_unquoted_number_is_fixed_when_its_key_is_requested(tmp_path):
    host = Host(tmp_path)
    host.write({MAIN: f"{CONFIG}kubeReserved:\n  cpu: 1\n"})
    Run(host, kube={"cpu": 1}, allow_unloaded_changes=True).apply()
    assert read_settings(host, MAIN)["kubeReserved"] == {"cpu": "1"}


def test_kubelet_without_drop_in_support_gets_a_warning_and_a_patch(tmp_path):
    run = Run(Host(tmp_path, version="v1.29.4"), **KUBE).apply()
    assert ([edit.path for edit in run.plan.edits], list(run.problems)) == ([MAIN], ["will-not-last"])
    assert yaml.safe_load(run.report.nodes[0].advice) == RESERVED


def test_drop_in_is_added_and_removed_without_a_drain(tmp_path):
    host = Host(tmp_path)
    Run(host, **KUBE, survive_upgrades=False).apply()
    without_drop_in = host.texts
    assert (DROP_IN in without_drop_in, without_drop_in[ENV]) == (False, KUBEADM[ENV])
    assert Run(host, **KUBE).apply().actions == ["write"]
    with_drop_in = host.texts
    assert Run(host, **KUBE, survive_upgrades=False).apply().actions == ["write"]
    assert (DROP_IN in host.texts, host.texts[MAIN]) == (False, without_drop_in[MAIN])
    assert Run(host, **KUBE, survive_upgrades=False).actions == ["none"]
    assert Run(host, **KUBE).apply().actions == ["write"]
    assert host.texts == with_drop_in


def test_foreign_drop_in_is_overridden_and_not_edited(tmp_path):
    foreign_drop_in = {"/etc/k.d/50.conf": f"{HEAD}kubeReserved: {{cpu: 100m, memory: 2Gi, pid: '500'}}\n"}
    host = Host(tmp_path, KUBEADM | foreign_drop_in | {ENV: "KUBELET_EXTRA_ARGS=--config-dir /etc/k.d\n"})
    run = Run(host, kube={"memory": "1Gi", "pid": None}, survive_upgrades=False).apply()
    assert [edit.path for edit in run.plan.edits] == ["/etc/k.d/zz-headroom.conf", MAIN]
    assert host.kubelet.config["kubeReserved"] == {"cpu": "100m", "memory": "1Gi", "pid": "0"}


CONFIG_WITH_RESERVATIONS = f"""{CONFIG}kubeReservedCgroup: /system.slice
systemReserved: {{cpu: 100m}}
evictionSoft: {{memory.available: 1Gi}}
evictionSoftGracePeriod: {{memory.available: 1m}}
"""
REQUESTS = [
    KUBE,
    {"profile": "gke"},
    {"cpus": 0},
    {"system": "none"},
    {"eviction_hard": {"memory.available": "200Mi", "nodefs.available": None}},
    {"eviction_soft": "none"},
    {"eviction_soft_grace_period": {"memory.available": "2m"}},
    {"allocatable": {"memory": "8Gi"}},
]


@pytest.mark.parametrize("version", ["v1.30.3", "v1.34.3"])
@pytest.mark.parametrize("variables", REQUESTS, ids=str)
def test_values_survive_an_upgrade_and_later_plans_do_not_drain(tmp_path, variables, version):
    host = Host(tmp_path, KUBEADM | {MAIN: CONFIG_WITH_RESERVATIONS}, version=version)
    assert Run(host, **variables).apply().actions == ["drain"]
    assert Run(host, **variables).plan.edits == ()
    assert Run(host, **variables).actions == ["none"]
    node, main = host.node, read_settings(host, MAIN)
    host.write({MAIN: CONFIG_WITH_RESERVATIONS})
    host.restart()
    assert host.node == node
    assert Run(host, **variables).apply().actions == ["write"]
    assert Run(host, **variables).actions == ["none"]
    assert read_settings(host, MAIN).keys() == main.keys()


def test_drop_in_holds_the_settings_of_all_earlier_changes(tmp_path):
    host = Host(tmp_path, KUBEADM | {MAIN: CONFIG_WITH_RESERVATIONS})
    Run(host, system="none", survive_upgrades=False).apply()
    Run(host, **KUBE).apply()
    assert read_settings(host, DROP_IN) == RESERVED | {"systemReserved": {}}
    assert "systemReserved" not in read_settings(host, MAIN)


@pytest.mark.parametrize("enforced_first", [True, False])
def test_removed_cpu_reservation_is_not_written_as_zero_for_an_enforced_cgroup(tmp_path, enforced_first):
    host = Host(tmp_path)
    Run(host, system={"cpu": "200m", "memory": "4Gi"}).apply()
    steps = [{"system": {"cpu": None}}, {"enforce": "pods,system-reserved", "system_cgroup": "/system.slice"}]
    for variables in reversed(steps) if enforced_first else steps:
        Run(host, **variables).apply()
    assert host.kubelet.config["systemReserved"] == {"memory": "4Gi"}


def test_setting_a_threshold_preserves_disabled_thresholds(tmp_path):
    host = Host(tmp_path, KUBEADM | {MAIN: f"{CONFIG}evictionHard:\n  nodefs.available: 0%\n"})
    Run(host, eviction_hard={"memory.available": "200Mi"}).apply()
    host.write({MAIN: CONFIG})
    enabled = {name: text for name, text in host.kubelet.config["evictionHard"].items() if text != "0%"}
    assert enabled == {"memory.available": "200Mi"}


def test_facts_contain_no_credentials(tmp_path):
    texts = {
        MAIN: f"{CONFIG}staticPodURLHeader: {{X-Key: [hunter2]}}\nfeatureGates: {{A: true}}\n",
        ENV: "KUBELET_EXTRA_ARGS=--manifest-url-header=X-Key:hunter2 --max-pods=50\n",
    }
    facts = build_node_facts(Host(tmp_path, KUBEADM | texts).observe().raw)
    assert "hunter2" not in json.dumps(facts)
    assert (facts["capacity"]["pods"], facts["kubelet"]["config"]["featureGates"]) == ("50", {"A": True})
