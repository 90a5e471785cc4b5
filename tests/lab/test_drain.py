"""Cordons and drains against real kubelets and controllers."""

import pytest

from plugins.plugin_utils._cluster import polling
from plugins.plugin_utils._cluster.api import ApiClient
from plugins.plugin_utils._cluster.cordon import cordon_node, record_event, uncordon_node
from plugins.plugin_utils._cluster.drain import drain_node
from plugins.plugin_utils._cluster.permissions import find_permission_problems
from plugins.plugin_utils._cluster.queries import (
    describe_control_plane_errors,
    read_cluster_snapshot,
    read_node,
    read_node_pods,
    read_unavailable_nodes,
)
from plugins.plugin_utils._cluster.recovery import wait_for_recovery
from plugins.plugin_utils._cluster.transport import ClusterAccess
from plugins.plugin_utils._model.inputs.drain_options import DrainOptions
from plugins.plugin_utils._model.primitives.problem import ProblemError
from plugins.plugin_utils._model.scheduling.evictions import find_drain_problems
from tests.lab.helpers.manifests import build_disruption_budget, build_pod, build_workload
from tests.lab.helpers.playbooks import RBAC_EXAMPLE_PATH, write_service_account_kubeconfig


def list_ready_apps(api, node):
    """Return the sorted `app` labels of the ready pods of the default namespace on `node`."""
    return sorted(pod.labels["app"] for pod in read_node_pods(api, node) if pod.namespace == "default" and pod.ready)


def start_pods(lab, api, node, manifests):
    """Apply `manifests`, and wait for one ready pod on `node` for each that is not a disruption budget."""
    lab.apply_manifests(manifests)
    pod_count = sum(manifest["kind"] != "PodDisruptionBudget" for manifest in manifests)
    lab.wait_until(
        lambda: len(list_ready_apps(api, node)) == pod_count, description=f"{pod_count} ready pods on {node}"
    )


def drain_with_options(api, node, check_abort=lambda: None, log_progress=print, **options):
    """Drain `node`. `options` are fields of DrainOptions; `timeout` defaults to 60 s."""
    drain_options = DrainOptions(**{"timeout": 60, **options})
    return drain_node(api, node, drain_options, check_abort=check_abort, log_progress=log_progress)


def test_uncordon_removes_only_a_cordon_that_the_collection_set(lab, api):
    lab.run_kubectl("cordon", "w1")
    assert not cordon_node(api, "w1", "test")
    assert cordon_node(api, "w2", "test")
    assert cordon_node(api, "w2", "a later run")
    assert cordon_node(api, "w3", "test")
    lab.run_kubectl("uncordon", "w3")
    lab.run_kubectl("cordon", "w3")
    assert not cordon_node(api, "w3", "test")
    assert read_unavailable_nodes(api) == {"w1", "w2", "w3"}

    assert [uncordon_node(api, name) for name in ("w1", "w2", "w3")] == [False, True, False]
    assert read_unavailable_nodes(api) == {"w1", "w3"}
    assert not any(node.annotations for node in read_cluster_snapshot(api).nodes.values())


def test_drain_retries_every_pod_in_each_round_and_waits_for_deletion(lab, api):
    slow_pod = build_pod("slow", "w1", "trap '' TERM", terminationGracePeriodSeconds=2)
    start_pods(lab, api, "w1", [build_pod("protected", "w1"), slow_pod, build_disruption_budget("protected")])

    def delete_budget_after_slow_pod_exits():
        if not any(pod.name == "slow" for pod in read_node_pods(api, "w1")):
            lab.run_kubectl("delete", "pdb", "protected", "--ignore-not-found")

    cordon_node(api, "w1", "test")
    result = drain_with_options(api, "w1", delete_budget_after_slow_pod_exits, force=True)
    assert sorted(pod.name for pod in result.evicted) == ["protected", "slow"]
    assert not lab.get_resource("pods")["items"]


def test_a_budget_that_allows_no_eviction_is_predicted_and_named_on_timeout(lab, api, monkeypatch):
    start_pods(lab, api, "w2", [build_workload(build_pod("db", "w2")), build_disruption_budget("db", "only-db")])
    [predicted] = find_drain_problems(read_cluster_snapshot(api), {"w2": DrainOptions()})
    assert (predicted.code, predicted.severity) == ("budget-never-passes", "error")

    monkeypatch.setattr(polling, "LOG_INTERVAL", 0.3)
    messages = []
    cordon_node(api, "w2", "test")
    with pytest.raises(ProblemError, match=r"default/db-\S+ \(held by disruption budget default/only-db") as raised:
        drain_with_options(api, "w2", log_progress=messages.append, timeout=1)
    assert raised.value.problems[0].code == "drain-timeout"
    assert "default/only-db" in messages[0]

    lab.apply_manifests(build_disruption_budget("db", "second"))
    problems = find_drain_problems(read_cluster_snapshot(api), {"w2": DrainOptions()})
    assert [problem.code for problem in problems] == ["budget-overlap"]
    with pytest.raises(ProblemError, match="more than one disruption budget"):
        drain_with_options(api, "w2")
    assert uncordon_node(api, "w2")
    assert list_ready_apps(api, "w2") == ["db"]


def test_the_example_rbac_roles_suffice_to_drain_and_wait_for_recovery(lab, api, tmp_path):
    lab.apply_manifests(RBAC_EXAMPLE_PATH.read_text())
    lab.run_kubectl("create", "serviceaccount", "ops")
    restricted_api = ApiClient(ClusterAccess(write_service_account_kubeconfig(lab, tmp_path, "ops")))

    def bind_role(kind, name, *flags):
        account = "--serviceaccount=default:ops"
        lab.run_kubectl("create", f"{kind}binding", f"ops-{name}", f"--{kind}=headroom-kubelet-{name}", account, *flags)

    assert "list pods" in find_permission_problems(restricted_api, needs_write=False)[0].message
    bind_role("clusterrole", "read")
    lab.wait_until(lambda: not find_permission_problems(restricted_api, needs_write=False))
    assert "create pods/eviction" in find_permission_problems(restricted_api, needs_write=True)[0].message
    assert "w3" in read_cluster_snapshot(restricted_api).nodes
    assert describe_control_plane_errors(restricted_api) == ""
    bind_role("clusterrole", "rollout")
    bind_role("role", "lock", "--namespace=kube-system")
    bind_role("role", "events")
    start_pods(lab, api, "w3", [build_workload(build_pod("single", "w3"))])
    assert find_permission_problems(restricted_api, needs_write=True) == []

    cordon_node(restricted_api, "w3", "test")
    workloads = drain_node(
        restricted_api, "w3", DrainOptions(60), check_abort=lambda: None, log_progress=print, lock_directory=tmp_path
    ).workloads
    [problem] = wait_for_recovery(restricted_api, workloads, 0.3, print)
    assert (problem.code, problem.value) == ("slow-recovery", "Deployment default/single")
    uncordon_node(restricted_api, "w3")
    assert wait_for_recovery(restricted_api, workloads, 60, print) == []
    assert list_ready_apps(api, "w3") == ["single"]
    record_event(restricted_api, read_node(restricted_api, "w3"), "Drained", "Recorded by a test")
    assert "Recorded by a test" in lab.run_kubectl("describe", "node", "w3")


DRAIN_PLAYBOOK = """
- hosts: localhost
  gather_facts: false
  module_defaults:
    headroom.kubelet.drain: {name: w4, force: [{selector: app=bare}], delete_emptydir_data: default}
  tasks:
    - {headroom.kubelet.drain: {}, check_mode: true, register: checked}
    - {headroom.kubelet.drain: {force: false}, ignore_errors: true, register: blocked}
    - {headroom.kubelet.drain: {}, register: drained}
    - {headroom.kubelet.drain: {}, register: repeated}
    - {headroom.kubelet.drain: {state: uncordoned}, register: uncordoned}
    - {headroom.kubelet.drain: {name: absent}, ignore_errors: true, register: absent}
    - ansible.builtin.assert:
        that:
          - checked.changed and checked.evicted | length == 2
          - blocked.failed and blocked.changed and blocked.problems[0].code == 'drain-blocked'
          - drained.evicted == checked.evicted
          - not repeated.changed and uncordoned.changed
          - absent.failed and 'not found' in absent.msg
"""


def test_the_drain_module_supports_check_mode_and_is_idempotent(lab, api, tmp_path):
    cache_pod = build_pod("cache", "w4", volumes=[{"name": "scratch", "emptyDir": {}}])
    start_pods(lab, api, "w4", [build_pod("bare", "w4"), build_workload(cache_pod)])
    (tmp_path / "drain.yml").write_text(DRAIN_PLAYBOOK)
    lab.run_playbook(tmp_path / "drain.yml")
    assert "bare" not in list_ready_apps(api, "w4")
    assert read_unavailable_nodes(api) == set()
