"""The node readers and the audit, on file trees recorded from real nodes, unmodified and with injected faults."""

import json
import shlex
from dataclasses import replace

import pytest

from plugins.module_utils._node.host import read_host
from plugins.plugin_utils._model.audit.node import audit_node, audit_workloads
from plugins.plugin_utils._model.host.host_parser import describe_host, parse_machine
from plugins.plugin_utils._model.objects.pod import OwnerReference
from plugins.plugin_utils._model.primitives.quantity import GI, MI, parse_resources
from plugins.plugin_utils._model.qos.classification import ClassifiedPod
from plugins.plugin_utils._model.sizing.standalone import compute_reservation_from_arguments
from tests.unit.trees import find_pid, load_recorded_tree, unpack_tree

TREES = ["confined-v1", "guest-v2"]


class RecordedNode:
    """The file tree and API objects that were recorded from one node."""

    def __init__(self, name, root):
        self.tree, self.api, self.root = load_recorded_tree(name), load_recorded_tree(f"{name}.api"), root
        self.pods = [ClassifiedPod.from_api(pod) for pod in self.api["pods"]]
        self.is_cgroup_v2 = name.endswith("v2")

    def overwrite_files(self, suffix, text, path_contains=""):
        """Set the contents of each file whose path ends with `suffix` and contains `path_contains`."""
        paths = [path for path in self.tree if path.endswith(suffix) and path_contains in path]
        assert paths
        self.tree |= dict.fromkeys(paths, text)

    def get_container_id(self, pod_name):
        """Return the ID of the last container of the pod `pod_name`."""
        (pod,) = (classified.pod for classified in self.pods if classified.pod.name == pod_name)
        return pod.containers[-1].id

    def run_audit(self, **settings):
        """Audit the tree with `settings` applied to the recorded config. Stores the findings in `self.problems`."""
        pids = find_pid(self.tree, "kubelet"), [find_pid(self.tree, "containerd")]
        self.raw = read_host(unpack_tree(self.tree, self.root), "/var/lib/kubelet", *pids, pods=True)
        config = self.api["config"] | settings
        self.machine = parse_machine(self.raw, (1, 34, 3), config)
        audit, problems = audit_node(self.raw, self.machine, config, self.pods, host="worker")
        self.problems = {problem.code: problem for problem in problems}
        assert {(problem.host, problem.severity == "error") for problem in problems} == {("worker", False)}
        assert json.loads(json.dumps(audit)) == audit
        return audit


@pytest.fixture(params=TREES)
def node(request, tmp_path):
    return RecordedNode(request.param, tmp_path)


@pytest.fixture
def confined_node(tmp_path):
    return RecordedNode("confined-v1", tmp_path)


@pytest.fixture
def guest_node(tmp_path):
    return RecordedNode("guest-v2", tmp_path)


def test_capacity_equals_what_the_kubelet_reported(node):
    node.run_audit()
    reported = parse_resources(node.api["capacity"])
    # A recording has no filesystem to measure.
    del reported["ephemeral-storage"]
    assert reported.items() <= node.machine.capacity.items()


def test_usage_is_measured_for_each_daemon(node):
    node.run_audit()
    usage = node.machine.usage
    assert usage.pods == 4
    for daemon_usage in (usage.kubelet, usage.runtime, usage.shims, usage.system):
        assert MI < daemon_usage.memory < 512 * MI
        assert daemon_usage.cpu > 0


def test_facts_are_valid_reservation_module_arguments(confined_node):
    confined_node.run_audit()
    facts = describe_host(confined_node.raw, confined_node.machine)
    assert (facts["limits"], facts["nominal_memory"]) == ({"memory": "4Gi", "cpu": "1500m"}, "24Gi")
    arguments = {key: facts[key] for key in ("capacity", "nominal_memory", "topology", "limits", "usage")}
    result = compute_reservation_from_arguments({**arguments, "profile": "measured"})
    assert not result.problems
    assert 2 * GI < result.allocatable["memory"] < 4 * GI


def test_default_node_has_only_baseline_findings(node):
    audit = node.run_audit()
    confinement_codes = set() if node.is_cgroup_v2 else {"limit-not-reserved", "oom-score-floor"}
    assert set(node.problems) == {"reserves-nothing"} | confinement_codes
    assert audit["qos"] == {"Guaranteed": 1, "Burstable": 2, "BestEffort": 1}
    assert (audit["pods"][0]["pod"], audit["pods"][0]["eviction_rank"]) == ("default/besteffort", 1)
    assert [group["name"] for group in audit["cgroups"]["groups"]] == ["kubepods", "burstable", "besteffort"]
    assert sum(len(pod["containers"]) for pod in audit["pods"]) == 6


@pytest.mark.parametrize(
    ("memory", "verdict", "code"),
    [
        ("64Mi", "low", "reserves-too-little"),
        ("512Mi", "tight", "reserves-too-little"),
        ("3500Mi", "high", "reserves-too-much"),
    ],
)
def test_wrong_reservation_has_recommended_value_in_remedy(confined_node, memory, verdict, code):
    usage = confined_node.run_audit(kubeReserved={"memory": memory})["use"]
    assert usage["memory"]["verdict"] == verdict
    assert (
        f"kubelet_reservation_kube: {{memory: {usage['recommended']['kube']['memory']}}}"
        in confined_node.problems[code].remedy
    )


def test_recommendation_above_capacity_is_not_in_remedy(guest_node):
    # Recorded just after an emulated boot, when the daemons were busy.
    assert guest_node.run_audit(maxPods=1000)["use"]["cpu"]["needed"] > guest_node.machine.capacity["cpu"]
    assert "Lower maxPods" in guest_node.problems["reserves-nothing"].remedy


def test_memory_pressure_and_kubepods_ooms_are_reported(guest_node):
    guest_node.overwrite_files("proc/pressure/memory", "some avg10=0.00 avg60=1.00 avg300=12.50 total=9\n")
    guest_node.overwrite_files("/kubepods.slice/memory.events.local", "max 9\noom 3\noom_kill 0\n")
    guest_node.run_audit()
    assert "12.5%" in guest_node.problems["memory-pressure"].message
    assert "3 times" in guest_node.problems["kubepods-oom"].message


def test_recommended_value_clears_the_finding(confined_node):
    recommended = confined_node.run_audit()["use"]["recommended"]
    usage = confined_node.run_audit(kubeReserved=recommended["kube"], systemReserved=recommended["system"])["use"]
    assert (usage["cpu"]["verdict"], usage["memory"]["verdict"]) == ("ok", "ok")
    # The recorded kubelet ran without this reservation.
    assert "kubepods-limit" in confined_node.problems


def test_inherited_limit_gap_does_not_count_as_daemon_reservation(confined_node):
    confined_node.run_audit()
    gap = {"memory": str(confined_node.raw["memory"] - 4 * GI), "cpu": "500m"}
    confined_node.run_audit(systemReserved=gap)
    assert "reserves-nothing" in confined_node.problems
    assert "limit-not-reserved" not in confined_node.problems


def test_missing_container_memory_limit_is_reported(node):
    override = ("/memory.max", "max") if node.is_cgroup_v2 else ("/memory.limit_in_bytes", "9223372036854771712")
    node.overwrite_files(*override, path_contains=node.get_container_id("guaranteed"))
    node.run_audit()
    assert "guaranteed (app) has memory limit none in place of 104857600" in node.problems["container-limit"].message


@pytest.mark.parametrize(("quota", "is_reported"), [(13000, False), (25000, True)])
def test_cpu_quota_may_differ_only_by_systemd_rounding(node, quota, is_reported):
    override = ("/cpu.max", f"{quota} 100000") if node.is_cgroup_v2 else ("/cpu.cfs_quota_us", str(quota))
    node.overwrite_files(*override, path_contains=node.get_container_id("guaranteed"))
    node.run_audit()
    assert ("container-limit" in node.problems) == is_reported


def test_wrong_oom_scores_are_one_finding(node):
    node.overwrite_files("/oom_score_adj", "5")
    node.run_audit()
    assert "besteffort (app) has oom_score_adj 5 in place of 1000" in node.problems["oom-score"].message
    assert node.problems["oom-score"].message.endswith("and 2 more.")


def test_oom_kills_are_reported_inside_and_outside_pods(node):
    file_name = "memory.events" if node.is_cgroup_v2 else "memory.oom_control"
    node.overwrite_files(f"/system.slice/{file_name}", "oom_kill_disable 0\noom_kill 2\n")
    node.overwrite_files(f"/{file_name}", "oom_kill 1\n", path_contains=node.get_container_id("burstable"))
    assert node.run_audit()["distress"]["system_oom_kills"] == 2
    assert "2 OOM kills" in node.problems["daemon-oom-killed"].message
    assert "default/burstable (app)" in node.problems["container-oom-killed"].message


def test_wrong_qos_cgroup_weight_is_reported(node):
    node.overwrite_files(f"besteffort.slice/cpu.{'weight' if node.is_cgroup_v2 else 'shares'}", "100")
    node.run_audit()
    assert "kubepods-besteffort.slice has cpu weight 100" in node.problems["qos-cgroup"].message


def test_cgroup_driver_mismatch_is_reported(node):
    misplaced_cgroup = f"system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:{'a' * 64}"
    node.tree[f"sys/fs/cgroup/{'' if node.is_cgroup_v2 else 'memory/'}{misplaced_cgroup}"] = None
    node.run_audit()
    assert "systemd cgroup driver and the runtime cgroupfs" in node.problems["cgroup-driver"].message


def test_static_pod_is_matched_by_config_hash_and_has_no_eviction_rank(node):
    static = node.pods[0]
    node.pods[0] = replace(static, pod=replace(static.pod, mirror=True, config_hash=static.pod.uid, uid="mirror"))
    last_entry = node.run_audit()["pods"][-1]
    assert (last_entry["pod"], last_entry["eviction_rank"]) == (static.pod.key, None)


def test_workload_gets_one_note_with_patch_based_on_usage(node):
    owner = OwnerReference("StatefulSet", "db", "")
    node.pods = [
        replace(classified, pod=replace(classified.pod, owner=owner))
        for classified in node.pods
        if classified.qos == "BestEffort"
    ]
    node.overwrite_files(
        "/memory.current" if node.is_cgroup_v2 else "/memory.usage_in_bytes",
        str(GI),
        path_contains=node.get_container_id("besteffort"),
    )
    (note,) = audit_workloads(node.pods * 2, [node.run_audit()])
    assert note.message == "StatefulSet default/db is BestEffort: container app has no requests or limits."
    patch = json.loads(shlex.split(note.remedy.splitlines()[-1])[-1])
    assert patch["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"] == "1536Mi"
