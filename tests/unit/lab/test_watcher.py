"""The lab's watcher detects each kind of damage in built events, and nothing else."""

import pytest

from tests.lab.harness.watcher.kubelets import MessageId, find_crashes
from tests.lab.harness.watcher.recorder import Event
from tests.lab.harness.watcher.workloads import (
    READINESS_GAP_TIMEOUT,
    SAFE_TO_EVICT_ANNOTATION,
    PodHistory,
    find_failed_jobs,
)

WEB = "Deployment default/web"


def build_pod(name, *, ready=True, container="first", terminating=False, reason=None, node="w1"):
    """Return a pod of WEB. `container` is the ID of its running container, or None if that has exited."""
    metadata = {
        "uid": name,
        "name": name,
        "namespace": "default",
        "labels": {"pod-template-hash": "5d8f"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": "web-5d8f"}],
    }
    status = {
        "conditions": [{"type": "Ready", "status": str(ready)}],
        "containerStatuses": [{"containerID": container, "state": {"running" if container else "terminated": {}}}],
    }
    return {
        "metadata": metadata | ({"deletionTimestamp": "2027-01-01T00:00:00Z"} if terminating else {}),
        "spec": {"nodeName": node},
        "status": status | ({"reason": reason} if reason else {}),
    }


def replay_pods(*pods, initial_pods=None, interval=1, ignored_nodes=()):
    """Return the history of the ready pods a and b, followed by one of `pods` every `interval` seconds."""
    events = [Event(index * interval, pod) for index, pod in enumerate(pods)]
    return PodHistory(initial_pods or [build_pod("a"), build_pod("b")], events, ignored_nodes)


def find_downtime(history, replica_count=2, announced_workload=None, code="workload-downtime"):
    problems = [{"code": code, "value": announced_workload}] if announced_workload else []
    return list(history.find_unannounced_downtime({WEB: replica_count}, {"problems": problems}))


EVICTION_OF_BOTH = (build_pod("a", terminating=True), build_pod("b", terminating=True), build_pod("c"), build_pod("d"))


def test_evictions_that_wait_for_a_replacement_are_no_damage():
    history = replay_pods(
        build_pod("a", terminating=True), build_pod("c"), build_pod("b", terminating=True), build_pod("d")
    )
    assert find_downtime(history) == list(history.find_unrecovered_workloads({WEB: 2})) == []
    assert history.rejections == {}


def test_evicting_both_replicas_is_downtime_while_they_still_read_ready():
    assert find_downtime(replay_pods(*EVICTION_OF_BOTH)) == [
        f"{WEB} had no ready pod, and no `workload-downtime` problem names it."
    ]


def test_a_deletion_without_a_grace_period_is_downtime():
    events = [Event(0, build_pod(name), is_deleted=True) for name in "ab"]
    assert find_downtime(PodHistory([build_pod("a"), build_pod("b")], events))


def test_only_a_downtime_problem_for_the_same_workload_announces_it():
    history = replay_pods(*EVICTION_OF_BOTH)
    assert not find_downtime(history, announced_workload=WEB)
    assert find_downtime(history, announced_workload=f"{WEB}-2")
    assert find_downtime(history, announced_workload=WEB, code="slow-recovery")


def test_a_single_replica_is_not_a_replicated_workload():
    history = replay_pods(build_pod("a", terminating=True), build_pod("b"), initial_pods=[build_pod("a")])
    assert (history.interrupted_workloads, find_downtime(history, replica_count=1)) == ({WEB}, [])


def test_a_readiness_gap_with_the_same_containers_is_not_downtime():
    history = replay_pods(build_pod("a", ready=False), build_pod("b", ready=False), build_pod("a"), build_pod("b"))
    assert find_downtime(history) == list(history.find_long_gaps()) == []
    assert history.gap_durations == [("default/a", 2), ("default/b", 2)]


@pytest.mark.parametrize("container", [None, "second"])
def test_unready_pods_whose_containers_exited_or_restarted_are_downtime(container):
    assert find_downtime(replay_pods(*(build_pod(name, ready=False, container=container) for name in "ab")))


def test_evicting_the_last_ready_pod_during_a_readiness_gap_of_the_other_is_downtime():
    assert find_downtime(replay_pods(build_pod("a", ready=False), build_pod("b", terminating=True), build_pod("a")))


def test_a_readiness_gap_that_is_open_or_too_long_is_damage():
    history = replay_pods(
        build_pod("a", ready=False), build_pod("a"), build_pod("b", ready=False), interval=READINESS_GAP_TIMEOUT + 1
    )
    assert history.list_open_gaps() == ["default/b"]
    assert [text.split()[1] for text in history.find_long_gaps()] == ["default/a", "default/b"]


def test_a_replacement_that_is_not_ready_is_unrecovered_unless_the_workload_was_scaled_down_or_deleted():
    history = replay_pods(build_pod("a", terminating=True), build_pod("c", ready=False, container=None, node=None))
    assert list(history.find_unrecovered_workloads({WEB: 2})) == [f"{WEB} has not recovered: 1 of 2 pods are ready."]
    assert list(history.find_unrecovered_workloads({WEB: 1})) == list(history.find_unrecovered_workloads({})) == []


def test_a_workload_that_was_degraded_before_the_run_need_not_improve():
    history = replay_pods(initial_pods=[build_pod("a"), build_pod("b", ready=False)])
    assert list(history.find_unrecovered_workloads({WEB: 2})) == []


@pytest.mark.parametrize("reason", ["OutOfcpu", "NodeAffinity", "UnexpectedAdmissionError", "Evicted"])
def test_a_pod_that_the_kubelet_ends_during_the_run_is_rejected(reason):
    old_pod, new_pod = (build_pod(name, ready=False, container=None, reason=reason) for name in ("old", "new"))
    history = replay_pods(old_pod, new_pod, new_pod, initial_pods=[old_pod])
    assert list(history.rejections.values()) == [f"Pod default/new on w1 ended with {reason}."]


def test_pods_on_a_node_that_was_down_before_the_run_are_ignored():
    assert not find_downtime(replay_pods(*EVICTION_OF_BOTH, ignored_nodes={"w1"}))


def build_job(name, condition=None, annotations=None):
    return {
        "metadata": {"uid": name, "name": name, "namespace": "default"},
        "spec": {"template": {"metadata": {"annotations": annotations or {}}}},
        "status": {"conditions": [{"type": condition, "status": "True"}]} if condition else {},
    }


def test_a_job_that_fails_during_the_run_is_reported_once_unless_it_is_safe_to_evict():
    jobs = [
        build_job("earlier", "Failed"),
        build_job("complete", "Complete"),
        build_job("evictable", "Failed", {SAFE_TO_EVICT_ANNOTATION: "true"}),
        build_job("evicted", "FailureTarget"),
        build_job("evicted", "Failed"),
    ]
    initial_jobs = [jobs[0], build_job("evicted")]
    assert list(find_failed_jobs(initial_jobs, [Event(0, job) for job in jobs])) == ["Job default/evicted failed."]


BOOT = (MessageId.JOURNAL_STARTED, "")
TRANSACTION = (MessageId.UNIT_STARTED, "headroom-3fa2.service")
FAILURE = (MessageId.UNIT_FAILED, "kubelet.service")
STOPPING, STOPPED = (MessageId.UNIT_STOPPING, "kubelet.service"), (MessageId.UNIT_STOPPED, "kubelet.service")


@pytest.mark.parametrize(
    ("entries", "crash_count"),
    [
        pytest.param([TRANSACTION, STOPPING, STOPPED], 0, id="restart"),
        pytest.param([TRANSACTION, STOPPING, FAILURE, STOPPED], 0, id="failure-while-stopping"),
        pytest.param([FAILURE, TRANSACTION], 0, id="repaired"),
        pytest.param([TRANSACTION, BOOT, FAILURE, TRANSACTION], 0, id="repaired-after-a-reboot"),
        pytest.param([(MessageId.UNIT_FAILED, "ssh.service")], 0, id="other-unit"),
        pytest.param([FAILURE], 1, id="unchanged-node"),
        pytest.param([TRANSACTION, STOPPING, STOPPED, FAILURE], 1, id="changed-node"),
        pytest.param([TRANSACTION, FAILURE, TRANSACTION], 1, id="reverted"),
        pytest.param([(MessageId.RESTART_SCHEDULED, "k3s-agent.service")], 1, id="exit-status-0"),
    ],
)
def test_crashes_are_told_from_restarts_and_from_repaired_faults(entries, crash_count):
    journal = [{"MESSAGE_ID": message_id.value, "UNIT": unit, "MESSAGE": "text"} for message_id, unit in entries]
    assert len(find_crashes(journal)) == crash_count
