from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils._model.inputs.drain_options import DrainOptions, parse_drain_options
from plugins.plugin_utils._model.objects.disruption_budget import DisruptionBudget
from plugins.plugin_utils._model.objects.node import Node
from plugins.plugin_utils._model.objects.pod import ContainerStatus, OwnerReference, Pod
from plugins.plugin_utils._model.objects.selectors import NodeAffinity, Requirement, Selector, parse_selector
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.primitives.problem import ProblemError
from plugins.plugin_utils._model.scheduling.disruption_budgets import BudgetIndex
from plugins.plugin_utils._model.scheduling.evictions import classify_pods, find_drain_problems

WEB_POD = Pod("shop", "web-0", node="w1", labels={"app": "web"}, owner=OwnerReference("StatefulSet", "web", "1"))
NODES = {name: Node(name, labels={"host": name}) for name in ("w1", "w2")}
BUDGET = DisruptionBudget("shop", "web", parse_selector("app=web"))
DAEMON_SET, DELETED_DAEMON_SET = OwnerReference("DaemonSet", "agent", "2"), OwnerReference("DaemonSet", "gone", "3")


@pytest.mark.parametrize(
    ("fields", "options", "expected"),
    [
        ({}, {}, "evictable"),
        ({"mirror": True, "empty_dir": ("a",)}, {"force": True}, "ignored"),
        ({"owner": DAEMON_SET, "empty_dir": ("a",), "safe_to_evict": False}, {}, "ignored"),
        ({"owner": DAEMON_SET, "phase": "Failed"}, {}, "evictable"),
        ({"owner": DELETED_DAEMON_SET}, {}, "blocked"),
        ({"owner": DELETED_DAEMON_SET}, {"force": True}, "evictable"),
        ({"owner": None}, {"delete_emptydir_data": True}, "blocked"),
        ({"owner": None}, {"force": ["shop"]}, "evictable"),
        ({"owner": None}, {"force": ["ci"]}, "blocked"),
        ({"owner": None}, {"force": [{"selector": "app=web"}]}, "evictable"),
        ({"owner": None}, {"force": [{"namespace": "shop", "selector": "app=db"}]}, "blocked"),
        ({"owner": None, "phase": "Succeeded", "empty_dir": ("a",)}, {}, "evictable"),
        ({"owner": None, "terminating": True}, {}, "evictable"),
        ({"owner": None, "empty_dir": ("a",), "safe_to_evict": True}, {}, "evictable"),
        ({"safe_to_evict": False}, {}, "blocked"),
        ({"safe_to_evict": False}, {"force": True}, "evictable"),
        ({"empty_dir": ("a",)}, {"force": True}, "blocked"),
        ({"empty_dir": ("a",)}, {"delete_emptydir_data": True}, "evictable"),
        ({"empty_dir": ("a",), "safe_volumes": ("a",)}, {}, "evictable"),
        ({"empty_dir": ("a", "b"), "safe_volumes": ("a",)}, {}, "blocked"),
    ],
)
def test_a_pod_is_classified_by_its_fields_and_the_options(fields, options, expected):
    drain_options = parse_drain_options(600, **{"force": False, "delete_emptydir_data": False, **options})
    classification = classify_pods([replace(WEB_POD, **fields)], {"shop/agent"}, drain_options)
    assert [name for name, pods in vars(classification).items() if pods] == (
        [] if expected == "ignored" else [expected]
    )


@pytest.mark.parametrize(
    "spellings",
    [
        [True, "true", "True", "yes", 1],
        [False, "false", "no", 0, "", None],
        [["ci", 2024], "ci, 2024", "['ci', '2024']", "[ci, 2024]", [{"namespace": "ci"}, "2024"]],
        [[{"selector": "a=b,c"}], {"selector": "a=b,c"}, '[{"selector": "a=b,c"}]'],
    ],
)
def test_options_parse_equally_from_yaml_ini_and_extra_vars(spellings):
    timeouts = (600, "600", 600.0, "10m", "600s", " 600 ")
    assert len({parse_drain_options(timeout, value, value) for value in spellings for timeout in timeouts}) == 1


@pytest.mark.parametrize(
    "value", [[{}], [{"namespace": ""}], [{"selector": ""}], [{"selector": None}], [{"name": "a"}], [True], "[a", "A b"]
)
def test_options_reject_a_malformed_opt_in_and_report_all_problems(value):
    with pytest.raises(ProblemError) as raised:
        parse_drain_options(-1, value, False, "x_")
    assert [problem.variable for problem in raised.value.problems] == ["x_timeout", "x_force"]


def find_problems(pods, *budgets, nodes=NODES, volumes=None, timeout=600):
    snapshot = ClusterSnapshot(nodes, tuple(pods), budgets, volumes=volumes or {})
    return find_drain_problems(snapshot, {"w1": DrainOptions(timeout), "w2": DrainOptions(timeout)})


def find_codes_and_severities(*args, **options):
    return [(problem.code, problem.severity) for problem in find_problems(*args, **options)]


def build_replicas(*nodes, **fields):
    return [replace(WEB_POD, name=f"web-{index}", node=node, **fields) for index, node in enumerate(nodes)]


NEVER_PASSES, MAY_STALL = [("budget-never-passes", "error")], [("budget-may-stall", "warning")]


def test_blocking_pods_are_grouped_by_workload():
    [problem] = find_problems(build_replicas("w1", "w1", "w2", empty_dir=("cache",)))
    assert "StatefulSet shop/web has emptyDir data" in problem.message
    assert "w1 and w2" in problem.message
    assert problem.variable == "kubelet_reservation_drain_delete_emptydir_data"


def test_a_grace_period_longer_than_the_timeout_warns():
    assert find_codes_and_severities(build_replicas("w1", "w2", grace_period=601)) == [("drain-grace", "warning")]
    assert (
        find_codes_and_severities(build_replicas("w1", grace_period=600))
        == find_codes_and_severities(build_replicas("w1", grace_period=601), timeout=0)
        == []
    )


@pytest.mark.parametrize(
    ("replica_count", "fields", "expected"),
    [
        (1, {"min_available": 1}, NEVER_PASSES),
        (2, {"min_available": 1}, []),
        (3, {"min_available": "67%"}, NEVER_PASSES),
        (3, {"min_available": "66%"}, []),
        (3, {"max_unavailable": 0}, NEVER_PASSES),
        (3, {"max_unavailable": "1%"}, []),
        (1, {"min_available": 1, "operator": "Longhorn"}, [("budget-never-passes", "warning")]),
        (2, {"max_unavailable": 1, "failure": "no scale subresource"}, NEVER_PASSES),
        (2, {"max_unavailable": 1, "expected": 3, "healthy": 2, "desired": 2}, MAY_STALL),
    ],
)
def test_a_budget_that_allows_no_disruption_is_reported(replica_count, fields, expected):
    assert find_codes_and_severities(build_replicas(*["w1"] * replica_count), replace(BUDGET, **fields)) == expected


def test_a_budget_that_the_server_would_not_check_is_not_reported():
    strict = replace(BUDGET, max_unavailable=0)
    assert find_codes_and_severities(build_replicas("w1", phase="Pending"), strict) == []
    assert find_codes_and_severities(build_replicas("w3"), strict) == []
    assert (
        find_codes_and_severities(build_replicas("w1", ready=False), replace(strict, always_evicts_unhealthy=True))
        == []
    )
    assert find_codes_and_severities(build_replicas("w1", ready=False), strict) == NEVER_PASSES


def test_a_budget_blocks_if_replacements_have_no_other_node():
    one_unavailable = replace(BUDGET, max_unavailable=1)
    only_w1 = NodeAffinity(((parse_selector("host=w1"), Selector()),))
    assert find_codes_and_severities(build_replicas("w1", "w1"), one_unavailable) == []
    assert (
        find_codes_and_severities(
            build_replicas("w1", "w1"), one_unavailable, nodes=NODES | {"w2": Node("w2", unschedulable=True)}
        )
        == NEVER_PASSES
    )
    assert (
        find_codes_and_severities(build_replicas("w1", "w1", node_selector={"host": "w1"}), one_unavailable)
        == NEVER_PASSES
    )
    assert (
        find_codes_and_severities(
            build_replicas("w1", "w1", claims=("d",)), one_unavailable, volumes={("shop", "d"): only_w1}
        )
        == NEVER_PASSES
    )
    assert find_codes_and_severities(build_replicas("w1", affinity=only_w1), one_unavailable) == []
    assert (
        find_codes_and_severities(
            [*build_replicas("w1", affinity=only_w1), replace(WEB_POD, name="unpinned")], one_unavailable
        )
        == MAY_STALL
    )


def test_overlapping_budgets_are_reported():
    [problem] = find_problems(build_replicas("w1", "w2"), BUDGET, DisruptionBudget("shop", "all", Selector()))
    assert problem.code == "budget-overlap"
    assert "shop/all, shop/web" in problem.message


LABEL_STRINGS = st.sampled_from("abc")
REQUIREMENTS = st.builds(
    Requirement,
    LABEL_STRINGS,
    st.sampled_from(["In", "NotIn", "Exists"]),
    st.lists(LABEL_STRINGS, min_size=1).map(tuple),
)


@given(
    st.lists(st.none() | st.lists(REQUIREMENTS, max_size=3).map(tuple).map(Selector)),
    st.dictionaries(LABEL_STRINGS, LABEL_STRINGS),
)
def test_the_budget_index_matches_a_linear_scan(selectors, labels):
    budgets = [DisruptionBudget("shop", str(index), selector) for index, selector in enumerate(selectors)]
    pod = replace(WEB_POD, labels=labels)
    assert sorted(budget.name for budget in BudgetIndex(budgets).find_budgets(pod)) == sorted(
        budget.name for budget in budgets if budget.matches(pod)
    )


JOB_POD = replace(WEB_POD, name="backup-x", owner=OwnerReference("Job", "backup", "4", "batch/v1"))


@pytest.mark.parametrize(
    ("fields", "force", "expected"),
    [
        ({}, False, ["awaited"]),
        (
            {"phase": "Pending", "containers": (ContainerStatus("a", waiting_reason="PodInitializing"),)},
            False,
            ["awaited"],
        ),
        ({"phase": "Pending", "containers": (ContainerStatus("a", waiting_reason="ImagePullBackOff"),)}, False, []),
        ({"containers": (ContainerStatus("a", waiting_reason="CrashLoopBackOff"),)}, False, ["awaited"]),
        ({"empty_dir": ("a",), "safe_to_evict": False}, False, ["awaited"]),
        ({}, ["ci"], ["awaited"]),
        ({}, ["shop"], ["evictable"]),
        ({}, [{"selector": "app=web"}], ["evictable"]),
        ({"empty_dir": ("a",)}, True, ["blocked"]),
        ({"safe_to_evict": True}, False, ["evictable"]),
        ({"phase": "Succeeded"}, False, ["evictable"]),
        ({"terminating": True}, False, ["evictable"]),
    ],
)
def test_a_rollout_awaits_a_job_pod_unless_its_eviction_is_allowed(fields, force, expected):
    options = parse_drain_options(600, force, False)
    classification = classify_pods([replace(JOB_POD, **fields)], (), options, wait_for_jobs=True)
    assert [name for name, pods in vars(classification).items() if pods] == expected


def test_the_plan_lists_a_running_job_and_ignores_its_budget():
    [problem] = find_problems([JOB_POD], replace(BUDGET, max_unavailable=0))
    assert (problem.code, problem.severity) == ("jobs-running", "warning")
    assert problem.message == "Job shop/backup is running, so the drain of w1 waits for backup-x to complete."


def test_the_plan_names_a_job_that_drain_force_evicts():
    [problem] = find_drain_problems(ClusterSnapshot(NODES, (JOB_POD,)), {"w1": DrainOptions(force=True)})
    assert problem.code == "drain-opted-in"
    assert problem.message.startswith("Job shop/backup is running")
