"""A rollout's drains and the recovery after them, against a cluster in memory."""

import copy
import pickle
import threading
import time
from contextlib import suppress

import pytest

from plugins.plugin_utils._cluster import eviction_guard, polling
from plugins.plugin_utils._cluster.api import map_concurrently
from plugins.plugin_utils._cluster.drain import DrainError, drain_node
from plugins.plugin_utils._cluster.recovery import wait_for_recovery
from plugins.plugin_utils._cluster.transport import ApiError
from plugins.plugin_utils._model.inputs.drain_options import DrainOptions
from plugins.plugin_utils._model.primitives.problem import Problem, ProblemError
from plugins.plugin_utils._model.primitives.problem_codes import ProblemCode

SERVER_TIME, RECENT_TIMESTAMP, OLD_TIMESTAMP = 3600.0, "1970-01-01T01:00:00Z", "1970-01-01T00:00:01Z"
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
STARTING = {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": RECENT_TIMESTAMP}]}
LONG_UNREADY = {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": OLD_TIMESTAMP}]}
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/2 nodes are available."}]}
CRASHING = {"containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}
RESTARTED = READY | {
    "containerStatuses": [{"name": "app", "restartCount": 5, "state": {"running": {"startedAt": RECENT_TIMESTAMP}}}]
}
API_VERSIONS = {"Job": "batch/v1", "PodSet": "example.com/v1"}


class FakeCluster:
    """An ApiClient. An eviction deletes its pod at once, and then calls `on_eviction`."""

    def __init__(self):
        self.pods, self.controllers, self.down_nodes, self.evicted_names = {}, {}, set(), []
        self.on_eviction, self.eviction_latency, self._lock = lambda name: None, 0, threading.Lock()

    def add_pod(self, name, node, status=READY, owner="web", kind="ReplicaSet", labels=None):
        reference = {"apiVersion": API_VERSIONS.get(kind, "apps/v1"), "kind": kind, "name": owner, "controller": True}
        metadata = {"name": name, "uid": f"{name}-{node}", "ownerReferences": [reference], "labels": labels}
        with self._lock:
            self.pods[name] = {
                "metadata": metadata,
                "spec": {"nodeName": node},
                "status": {"phase": "Running", **status},
            }

    def add_workload(self, *nodes, kind="ReplicaSet", **spec):
        self.controllers["web"] = {
            "metadata": {"uid": "1"},
            "spec": {"replicas": len(nodes), **spec},
            "status": {"readyReplicas": len(nodes)},
        }
        for index, node in enumerate(nodes):
            self.add_pod(f"web-{index}", node, kind=kind)

    def list_items(self, path, **_query):
        with self._lock:
            return copy.deepcopy(list(self.pods.values())) if path.endswith("/pods") else []

    def get(self, path, fieldSelector="", **_query):
        name = path.rpartition("/")[2]
        if name == "pods":
            pods = [pod for pod in self.list_items(path) if fieldSelector.endswith(f"={pod['spec']['nodeName']}")]
            return {"metadata": {"resourceVersion": "1"}, "items": pods}
        if "/nodes/" in path:
            return {"metadata": {"name": name}, "status": {} if name in self.down_nodes else READY}
        if name not in self.controllers:
            raise ApiError(404, "not found")
        return self.controllers[name]

    def post(self, _path, body, **_options):
        time.sleep(self.eviction_latency)
        with self._lock:
            self.evicted_names.append(name := body["metadata"]["name"])
            del self.pods[name]
        self.on_eviction(name)

    def get_server_time(self):
        return SERVER_TIME


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(polling, "MIN_INTERVAL", 0.002)
    monkeypatch.setattr(eviction_guard, "STALL_CONFIRMATION_PERIOD", 0.01)
    return FakeCluster()


@pytest.fixture
def run_drain(cluster, tmp_path):
    """A function that drains a node as a rollout does. `actions` maps the number of a polling round to a callback."""

    def run_drain(node="w1", actions=None, timeout=5, **options):
        round_numbers = iter(range(10**6))

        def check_abort():
            (actions or {}).get(next(round_numbers), lambda: None)()

        options = {"lock_directory": tmp_path, "recovery_timeout": 0.05, **options}
        return drain_node(cluster, node, DrainOptions(timeout), check_abort=check_abort, log_progress=print, **options)

    return run_drain


def get_drain_error(run_drain, *args, **options):
    with pytest.raises(DrainError) as raised:
        run_drain(*args, **options)
    return raised.value


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "PodSet"])
def test_the_last_ready_pod_stays_until_a_replacement_is_ready(cluster, run_drain, kind):
    cluster.add_workload("w1", "w1", "w1", kind=kind)
    cluster.on_eviction = lambda name: cluster.add_pod(name, "w2", STARTING, kind=kind)

    def finish_startup():
        assert sorted(cluster.evicted_names) == ["web-1", "web-2"]
        cluster.add_pod("web-1", "w2", kind=kind)

    result = run_drain(actions={40: finish_startup})
    assert (cluster.evicted_names[2:], result.problems) == (["web-0"], ())
    [workload] = pickle.loads(pickle.dumps(result.workloads))
    assert (workload.key, workload.ready_count, workload.has_budget) == (result.workloads[0].key, 3, False)


def test_concurrent_drains_leave_one_ready_pod(cluster, run_drain):
    cluster.add_workload("w1", "w2", "w3")
    cluster.eviction_latency = 0.03

    def try_drain(node):
        try:
            return len(run_drain(node).evicted)
        except DrainError as error:
            return error.problems[0].code

    assert sorted(map_concurrently(try_drain, ["w1", "w2", "w3"]), key=str) == [1, 1, "drain-blocked"]
    assert len(cluster.pods) == 1


@pytest.mark.parametrize(
    ("node", "status", "expected"),
    [
        ("", UNSCHEDULABLE, "web-1 is Pending (0/2 nodes are available)"),
        ("w2", CRASHING, "web-1 is not ready on w2 (CrashLoopBackOff)"),
        ("w2", RESTARTED, "has just restarted"),
        ("down", READY, "web-1 is on down, which is not Ready"),
    ],
)
def test_a_stalled_replacement_blocks_the_drain_unless_downtime_is_announced(
    cluster, run_drain, node, status, expected
):
    cluster.add_workload("w1", "w1")
    cluster.down_nodes.add("down")
    cluster.on_eviction = lambda name: cluster.add_pod(name, node, status)
    error = get_drain_error(run_drain)
    assert (error.problems[0].code, cluster.evicted_names) == ("drain-blocked", ["web-1"])
    assert expected in error.problems[0].message
    assert ([pod.name for pod in error.result.evicted], len(error.result.workloads)) == (["web-1"], 1)

    result = run_drain(announced_downtime={"ReplicaSet default/web"}, recovery_timeout=600, timeout=0)
    assert (cluster.evicted_names, result.problems) == (["web-1", "web-0"], ())


def test_announced_downtime_is_avoided_while_a_replacement_starts(cluster, run_drain):
    cluster.add_workload("w1", "w2")
    cluster.add_pod("web-1", "w2", STARTING)

    def finish_startup():
        assert cluster.evicted_names == []
        cluster.add_pod("web-1", "w2")

    run_drain(actions={20: finish_startup}, announced_downtime={"ReplicaSet default/web"}, recovery_timeout=60)
    assert (list(cluster.pods), cluster.pods["web-1"]["status"]["conditions"]) == (["web-1"], READY["conditions"])


@pytest.mark.parametrize(("status", "timeout"), [(LONG_UNREADY, 0), (STARTING, 0.4)])
def test_an_unready_replica_does_not_time_out_a_drain_with_announced_downtime(cluster, run_drain, status, timeout):
    cluster.add_workload("w1", "w2")
    cluster.add_pod("web-1", "w2", status)
    run_drain(announced_downtime={"ReplicaSet default/web"}, recovery_timeout=600, timeout=timeout)
    assert cluster.evicted_names == ["web-0"]


def test_a_slow_replacement_is_awaited_until_the_drain_timeout(cluster, run_drain):
    cluster.add_workload("w1", "w2")
    cluster.add_pod("web-1", "w2", LONG_UNREADY)
    [problem] = get_drain_error(run_drain, timeout=0.2).problems
    assert (problem.code, cluster.evicted_names) == ("drain-timeout", [])
    assert "default/web-0 (the last ready pod of ReplicaSet default/web" in problem.message


def test_a_pod_that_an_ordered_stateful_set_would_not_replace_is_not_evicted(cluster, run_drain):
    cluster.add_workload("w2", "w1", kind="StatefulSet", podManagementPolicy="OrderedReady")
    cluster.add_pod("web-0", "w2", CRASHING, kind="StatefulSet")
    error = get_drain_error(run_drain, announced_downtime={"StatefulSet default/web"})
    assert ("lower ordinal" in str(error), cluster.evicted_names) == (True, [])


def test_a_deployment_with_two_replica_sets_is_one_replicated_workload(cluster, run_drain):
    for revision in ("old", "new"):
        metadata = {"annotations": {"deployment.kubernetes.io/desired-replicas": "2"}}
        cluster.controllers[f"web-{revision}"] = {"metadata": metadata, "spec": {"replicas": 1}}
        cluster.add_pod(f"web-{revision}-0", "w1", owner=f"web-{revision}", labels={"pod-template-hash": revision})
    assert "last ready pod of Deployment default/web" in str(get_drain_error(run_drain))
    assert len(cluster.evicted_names) == 1


def test_a_single_replica_that_the_plan_did_not_list_is_evicted_and_reported(cluster, run_drain):
    cluster.add_workload("w1")
    [problem] = run_drain().problems
    assert (problem.code, problem.value, cluster.pods) == ("workload-downtime", "ReplicaSet default/web", {})


def test_unready_pods_are_evicted_and_need_not_recover(cluster, run_drain):
    cluster.add_workload("w1", "w1")
    for name in list(cluster.pods):
        cluster.add_pod(name, "w1", CRASHING)
    result = run_drain()
    assert (len(result.evicted), result.workloads, result.problems) == (2, (), ())


@pytest.mark.parametrize(("status", "expected"), [(STARTING, ["web-0"]), (LONG_UNREADY, [])])
def test_a_pod_whose_kubelet_has_yet_to_probe_it_may_be_the_last_ready_pod(cluster, run_drain, status, expected):
    cluster.add_workload("w1", "w1")
    for name in list(cluster.pods):
        cluster.add_pod(name, "w1", status)
        cluster.pods[name]["spec"]["containers"] = [{"name": "app", "readinessProbe": {}}]
    with suppress(DrainError):
        run_drain()
    assert list(cluster.pods) == expected


def test_without_a_lock_directory_replicas_and_jobs_are_evicted_at_once(cluster, run_drain):
    cluster.add_workload("w1", "w1")
    cluster.add_pod("job", "w1", kind="Job")
    assert len(run_drain(lock_directory=None).evicted) == 3


def test_an_error_of_check_abort_keeps_its_type(cluster, run_drain):
    class AbortError(ProblemError):
        pass

    def abort_drain():
        raise AbortError(Problem(ProblemCode.PLAYBOOK_GONE, "Aborted."))

    cluster.add_pod("job", "w1", kind="Job")
    with pytest.raises(AbortError):
        run_drain(actions={0: abort_drain})


def test_a_job_completes_before_any_eviction_and_the_next_job_of_its_cron_job_is_not_awaited(cluster, run_drain):
    cluster.add_workload("w1", "w2")
    cluster.add_pod("first", "w1", owner="backup-29000000", kind="Job")

    def complete_job():
        assert cluster.evicted_names == []
        cluster.pods["first"]["status"]["phase"] = "Succeeded"
        cluster.add_pod("second", "w1", owner="backup-29000001", kind="Job")

    run_drain(actions={5: complete_job})
    assert cluster.evicted_names == ["web-0"]


def test_a_job_pod_that_is_bound_during_the_drain_is_awaited_until_the_timeout(cluster, run_drain):
    cluster.add_workload("w1", "w2")
    cluster.on_eviction = lambda _name: cluster.add_pod("late", "w1", owner="backup", kind="Job")
    [problem] = get_drain_error(run_drain, timeout=0.1).problems
    assert (problem.code, cluster.evicted_names) == ("drain-timeout", ["web-0"])
    assert "default/late (running for Job default/backup)" in problem.message


@pytest.mark.parametrize("kind", ["ReplicaSet", "PodSet"])
@pytest.mark.parametrize(
    ("node", "status", "expected"),
    [("", UNSCHEDULABLE, "0/2 nodes are available"), ("w2", CRASHING, "CrashLoopBackOff")],
)
def test_recovery_reports_the_reason_although_the_status_is_stale(cluster, run_drain, kind, node, status, expected):
    cluster.add_workload("w1", "w2", kind=kind)
    workloads = run_drain().workloads
    cluster.add_pod("web-2", node, status, kind=kind)
    [problem] = wait_for_recovery(cluster, workloads, 0, print)
    assert (problem.code, problem.severity, problem.value) == ("slow-recovery", "error", f"{kind} default/web")
    assert "1 of 2 ready" in problem.message
    assert expected in problem.message

    cluster.add_pod("web-2", "w2", kind=kind)
    assert wait_for_recovery(cluster, workloads, 0, print) == []


def test_recovery_reports_why_no_pod_was_created(cluster, run_drain):
    cluster.add_workload("w1", "w2")
    workloads = run_drain().workloads
    condition = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
    cluster.controllers["web"]["status"] = {"readyReplicas": 1, "conditions": [condition]}
    assert "exceeded quota" in wait_for_recovery(cluster, workloads, 0.02, print)[0].message


@pytest.mark.parametrize(
    "change",
    [
        None,
        {"spec": {"replicas": 1}},
        {"spec": {"replicas": 0}},
        {"metadata": {"uid": "2"}},
        {"metadata": {"uid": "1", "deletionTimestamp": RECENT_TIMESTAMP}},
        {"status": {"updateRevision": "new"}},
    ],
)
def test_a_workload_that_was_deleted_scaled_down_or_updated_has_recovered(cluster, run_drain, change):
    cluster.add_workload("w1", "w2")
    workloads = run_drain().workloads
    assert len(wait_for_recovery(cluster, workloads, 0, print)) == 1
    cluster.controllers = {"web": cluster.controllers["web"] | change} if change else {}
    assert wait_for_recovery(cluster, workloads, 0, print) == []
