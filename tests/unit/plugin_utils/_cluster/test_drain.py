"""Race conditions and unusual responses. tests/lab/test_drain.py drains the nodes of a real cluster."""

import pytest

from plugins.plugin_utils._cluster import polling
from plugins.plugin_utils._cluster.drain import drain_node
from plugins.plugin_utils._model.inputs.drain_options import DrainOptions
from plugins.plugin_utils._model.primitives.problem import ProblemError


def build_pod(name, job_name, ready=False):
    owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": job_name, "controller": True}]
    return {
        "metadata": {"namespace": "a", "name": name, "uid": f"uid-{name}", "ownerReferences": owners},
        "status": {"conditions": [{"type": "Ready", "status": str(ready)}]},
    }


@pytest.fixture
def run_drain(server, api, monkeypatch):
    """A function that drains a node and returns the names of the evicted pods.

    Each up-to-date list request consumes one of `pod_lists`. A request that accepts a stale list gets an empty one.
    """
    monkeypatch.setattr(polling, "MIN_INTERVAL", 0.001)

    def run_drain(pod_lists, eviction_responses=(), check_abort=lambda: None, budgets=()):
        eviction_responses = list(eviction_responses)

        def handle_api(request):
            if request.method == "POST":
                return eviction_responses.pop(0) if eviction_responses else (201, {})
            is_current = request.path == "/api/v1/pods" and request.query.get("resourceVersion", "7") == "7"
            items = pod_lists.pop(0) if is_current else budgets if request.path.endswith("budgets") else []
            return 200, {"metadata": {"resourceVersion": "7"}, "items": items}

        server.handle_api = handle_api
        result = drain_node(api, "w1", DrainOptions(), check_abort=check_abort, log_progress=print)
        return [pod.name for pod in result.evicted]

    return run_drain


def get_eviction_uids(server):
    evictions = (request.body for request in server.requests if request.method == "POST")
    return [eviction["deleteOptions"]["preconditions"]["uid"] for eviction in evictions]


def test_a_stale_list_does_not_end_the_drain_and_a_pod_is_evicted_once(run_drain, server):
    pod_lists = [[build_pod("p", "j")]] * 3 + [[]]
    assert run_drain(pod_lists) == ["p"]
    assert (pod_lists, get_eviction_uids(server)) == ([], ["uid-p"])


def test_only_the_first_list_bypasses_the_watch_cache(run_drain, server):
    run_drain([[build_pod("p", "j")]] * 3 + [[]])
    queries = [request.query for request in server.requests if request.path == "/api/v1/pods"]
    assert [query.get("resourceVersionMatch") for query in queries] == [None] + ["NotOlderThan"] * 6
    assert not any("limit" in query for query in queries)


def test_a_budget_rejection_skips_its_other_ready_pods_but_not_unready_pods(run_drain, server):
    budget = {"metadata": {"namespace": "a", "name": "all"}, "spec": {"selector": {}}}
    rejection = (429, {"message": "Cannot evict pod as it would violate the pod's disruption budget."})
    pods = [build_pod(name, "j", ready=True) for name in "pqr"]
    run_drain([pods, [*pods[:2], build_pod("r", "j")], []], [rejection] * 3, budgets=[budget])
    assert sorted(get_eviction_uids(server)) == ["uid-p", "uid-p", "uid-r"]


def test_a_newly_bound_pod_is_evicted_but_a_replacement_that_tolerates_the_cordon_is_not(run_drain):
    replacement = build_pod("replacement", "j")
    assert run_drain([[build_pod("p", "j")], [build_pod("new", "k"), replacement], [replacement]]) == ["p", "new"]


@pytest.mark.parametrize(
    ("status", "message"),
    [(400, 'admission webhook "x" denied the request'), (500, "etcdserver: leader changed"), (429, "migrating")],
)
def test_a_transient_rejection_is_retried(run_drain, server, status, message):
    run_drain([[build_pod("p", "j")]] * 2 + [[]], [(status, {"message": message})])
    assert get_eviction_uids(server) == ["uid-p", "uid-p"]


def test_a_missing_permission_fails_immediately(run_drain):
    with pytest.raises(ProblemError, match="403: cannot create"):
        run_drain([[build_pod("p", "j")]], [(403, {"message": "cannot create pods/eviction"})])


def test_check_abort_is_called_before_the_first_eviction(run_drain, server):
    with pytest.raises(ZeroDivisionError):
        run_drain([[build_pod("p", "j")]], check_abort=lambda: 1 / 0)
    assert get_eviction_uids(server) == []
