"""What a rollout does to replicated workloads and Jobs."""

import pytest

from tests.lab.helpers.manifests import build_disruption_budget, build_job, build_pod, build_workload
from tests.lab.helpers.nodes import get_cordoned_nodes
from tests.lab.helpers.pods import list_pods, wait_for_ready_pods
from tests.lab.helpers.reports import get_node_reports, get_outcomes, get_problems
from tests.lab.helpers.variables import build_memory_variables

HOSTNAME_LABEL = "kubernetes.io/hostname"
COMPLETION_PATH = "/dev/shm/complete"


def build_anti_affinity(app, topology_key):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def build_movable_pod(app, nodes, **affinity):
    """Return a Pod that prefers `nodes`, can run on any worker, and takes two seconds to become ready."""
    preference = {"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": nodes}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": preference}]}
    pod = build_pod(app, affinity={"nodeAffinity": preferred, **affinity})
    probe = {"exec": {"command": ["sh", "-c", ":"]}, "initialDelaySeconds": 2, "periodSeconds": 1, "timeoutSeconds": 10}
    pod["spec"]["containers"][0]["readinessProbe"] = probe
    return pod


def build_waiting_job(name, node, backoff_limit):
    """Return a Job whose pod runs until `COMPLETION_PATH` exists in its container."""
    pod = build_pod(
        name, node, f"until [ -e {COMPLETION_PATH} ]; do sleep 0.5; done; sleep 1; exit", restartPolicy="Never"
    )
    return build_job(pod, backoffLimit=backoff_limit)


def get_pod_nodes(lab, app):
    return sorted(pod["spec"].get("nodeName", "") for pod in list_pods(lab, app))


def test_replicas_stay_available_unless_the_plan_announces_their_downtime(lab):
    """The watcher fails this test if a workload that the report does not name has no ready pod at any time."""
    permissive_budget = build_disruption_budget("spread")
    permissive_budget["spec"]["minAvailable"] = 0
    spread_pod = build_movable_pod("spread", ["w3", "w5"], **build_anti_affinity("spread", HOSTNAME_LABEL))
    lab.apply_manifests(
        [
            build_workload(build_movable_pod("together", ["w1"]), replicas=2),
            build_workload(build_movable_pod("ordered", ["w1"]), "StatefulSet", replicas=2),
            build_workload(spread_pod, replicas=2),
            permissive_budget,
            build_workload(build_pod("pinned", "w1"), replicas=2),
            build_workload(build_pod("single", "w3")),
        ]
    )
    expected_nodes = {"together": ["w1"] * 2, "ordered": ["w1"] * 2, "spread": ["w3", "w5"], "pinned": ["w1"] * 2}
    for app, nodes in (expected_nodes | {"single": ["w3"]}).items():
        wait_for_ready_pods(lab, app, len(nodes))
        assert get_pod_nodes(lab, app) == nodes

    variables = build_memory_variables("300Mi", max_unavailable=3, settle=1, drain_timeout=60)
    result = lab.run_playbook("rollout", limit="worker1,worker3,worker5", variables=variables)
    assert [node["wave"] for node in get_node_reports(result).values()] == [1, 2, 2]
    announced = sorted(problem["value"] for problem in get_problems(result, "workload-downtime"))
    assert announced == ["Deployment default/pinned", "Deployment default/single"]
    for app in expected_nodes:
        assert [pod["status"]["containerStatuses"][0]["ready"] for pod in list_pods(lab, app)] == [True, True]


def test_a_job_completes_before_the_drain_unless_drain_force_selects_it(lab):
    lab.apply_manifests([build_waiting_job("backup", "w1", 0), build_waiting_job("reindex", "w1", 6)])
    for app in ("backup", "reindex"):
        wait_for_ready_pods(lab, app)
    [backup_name], [reindex_name] = (
        [pod["metadata"]["name"] for pod in list_pods(lab, app)] for app in ("backup", "reindex")
    )

    variables = build_memory_variables("300Mi", settle=1, drain_force=[{"selector": "app=reindex"}])
    process = lab.start_playbook("rollout", limit="worker1", variables=variables)
    lab.wait_until(lambda: get_cordoned_nodes(lab) or process.poll() is not None, description="the cordon of w1")
    lab.run_kubectl("exec", backup_name, "--", "sh", "-c", f"sleep 3; : > {COMPLETION_PATH}")
    result = process.wait_for_result()

    assert result.rc == 0, result.output
    [problem] = get_problems(result, "jobs-running")
    assert backup_name in problem["message"]
    status = lab.get_resource("job", "backup")["status"]
    assert (status.get("succeeded"), status.get("failed")) == (1, None)
    assert reindex_name not in [pod["metadata"]["name"] for pod in list_pods(lab, "reindex")]


@pytest.mark.parametrize("allow_pending", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_a_replica_left_pending_after_the_last_node_fails_the_run(lab, allow_pending):
    for node in ("w1", "w2"):
        lab.run_kubectl("label", "node", node, f"rack={node}", "pool=racks")
    pod = build_pod("spread", affinity=build_anti_affinity("spread", "rack"), nodeSelector={"pool": "racks"})
    lab.apply_manifests([build_workload(pod, replicas=2), build_disruption_budget("spread")])
    wait_for_ready_pods(lab, "spread", 2)
    # Anti-affinity is ignored during execution, so this affects only the replacement.
    lab.run_kubectl("label", "node", "w1", "rack=w2", "--overwrite")

    variables = build_memory_variables("300Mi", settle=1, recovery_timeout=2, allow_pending=allow_pending)
    result = lab.run_playbook("rollout", limit="worker1", variables=variables, check=False)
    assert (result.rc == 0, get_outcomes(result)) == (allow_pending, {"worker1": "done"}), result.output
    [problem] = get_problems(result, "slow-recovery")
    assert problem["severity"] == ("warning" if allow_pending else "error")
    assert problem["message"].startswith("Deployment default/spread has not recovered")
    assert "didn't match pod anti-affinity rules" in problem["message"]
