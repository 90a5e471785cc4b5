import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils._model.inputs.request import REQUEST_VARIABLES, parse_request
from plugins.plugin_utils._model.primitives.problem import ProblemError


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        (
            "kube",
            [
                {"cpu": 0.5, "memory": "1Gi", "pid": 1000},
                {"pid": "1000", "memory": " 1024Mi ", "cpu": "500m"},
                '{"cpu": 0.5, "memory": 1073741824, "pid": 1e3}',
                "{'cpu': '500m', 'memory': '1Gi', 'pid': 1000}",
            ],
        ),
        (
            "kube",
            [
                {"cpu": "10m", "memory": "100Mi"},
                "cpu=10m,memory=100Mi",
                " memory = 100Mi, cpu=10m,\n",
                ["cpu=10m", "memory=100Mi"],
                "[cpu=10m, memory=100Mi]",
                "--kube-reserved=cpu=10m,memory=100Mi",
                '--kube-reserved "cpu=10m,memory=100Mi"',
            ],
        ),
        ("allocatable", [{"cpu": 8, "memory": "90%"}, "cpu=8,memory=90%"]),
        (
            "eviction_hard",
            [
                {"memory.available": "100Mi", "nodefs.available": "10%"},
                {"memory.available": "<100Mi", "nodefs.available": "< 10%"},
                "memory.available<100Mi,nodefs.available<10%",
                "memory.available=100Mi,nodefs.available=10%",
                ["memory.available<100Mi", "nodefs.available<10%"],
                '["memory.available<100Mi", "nodefs.available<10%"]',
                "--eviction-hard='memory.available<100Mi,nodefs.available<10%'",
            ],
        ),
        ("eviction_soft", [{"memory.available": "1Gi"}, "memory.available<1Gi"]),
        (
            "profile",
            [
                {"kube": {"cpu": 1}, "eviction_hard": {"pid.available": 9}},
                {"kube": "cpu=1", "eviction_hard": "pid.available<9"},
            ],
        ),
        ("system", ["cpu=none", {"cpu": None}, {"cpu": "none"}, '{"cpu": null}', "{'cpu': None}"]),
        ("cpus", [0, "0", [0], (0,), " 0 "]),
        ("cpus", ["0-1,4", "0, 1, 4", (0, 1, 4), ["0 - 1", 4], "[4, 0, 1]"]),
        ("cpu_count", [2, "2", 2.0]),
        ("inherit_limits", [True, "true", "True", "yes", "y", "T", 1.0]),
        ("enforce", [["pods", "kube-reserved"], "kube-reserved, pods", '["pods", "kube-reserved"]']),
        (
            "eviction_soft_grace_period",
            [{"memory.available": "90s"}, {"memory.available": 90}, "memory.available=1m30s"],
        ),
        (
            "profile",
            [{"kube": {"cpu": {"tiers": [{"percent": 6}]}}}, '{"kube": {"cpu": {"tiers": {"percent": "6%"}}}}'],
        ),
    ],
)
def test_equivalent_spellings_parse_to_the_same_request(name, spellings):
    requests = [parse_request({name: value}) for value in spellings]
    assert len({repr(request) for request in requests}) == 1
    assert not requests[0].is_empty
    assert pickle.loads(pickle.dumps(requests[0])) == requests[-1]


@pytest.mark.parametrize(
    "values",
    [
        dict.fromkeys(REQUEST_VARIABLES),
        {"kube": {}, "profile": "", "enforce": [], "system": "{}"},
        {"inherit_limits": False},
        {"limits": {"memory": "1Gi"}},
    ],
)
def test_unset_variables_give_an_empty_request(values):
    assert parse_request(values).is_empty


@pytest.mark.parametrize(
    ("values", "variable", "expected_text"),
    [
        ({"kube": {"cpu": "-200m"}}, "kube.cpu", "'-200m', which is negative"),
        ({"kube": {"memory": "aGi"}}, "kube.memory", "'aGi', which is not a quantity"),
        ({"kube": {"memory": "2GB"}}, "kube.memory", "Did you mean 2Gi?"),
        ({"kube": {"cpu": True}}, "kube.cpu", "not a quantity"),
        ({"kube": {"mem": "1Gi"}}, "kube.mem", "Did you mean memory?"),
        ({"kube": {"cpu": "101%"}}, "kube.cpu", "more than 100%"),
        ({"kube": "1Gi"}, "kube", "not a map"),
        ({"kube": ","}, "kube", "not a map"),
        ({"kube": "cpu<1"}, "kube", "cpu=200m,memory=1Gi"),
        ({"kube": "memory=1,5Gi"}, "kube", "'5Gi' is not a flag item"),
        ({"kube": "cpu=1 memory=1Gi"}, "kube", "not a flag item"),
        ({"kube": "cpu=1,cpu=2"}, "kube", "sets cpu twice"),
        ({"kube": "--system-reserved=cpu=1"}, "kube", "--system-reserved is the flag of another setting"),
        ({"kube": "cpu=-1"}, "kube.cpu", "negative"),
        ({"kube": {"memory": "<1Gi"}}, "kube.memory", "not a quantity"),
        ({"eviction_hard": "memory.available>1Gi"}, "eviction_hard", "memory.available<500Mi"),
        ({"kube": {"hugepages-2Mi": "1Gi"}}, "kube.hugepages-2Mi", "can't reserve huge pages"),
        ({"system": "cpu=1,hugepages-1Gi=2Gi"}, "system.hugepages-1Gi", "can't reserve huge pages"),
        ({"allocatable": "cpu=1", "system": "cpu=1"}, "allocatable.cpu", "only one"),
        ({"sytem": {"cpu": 1}}, "sytem", "Did you mean system?"),
        ({"profile": "gkee"}, "profile", "Did you mean gke?"),
        ({"cpus": "3-1"}, "cpus", "not a CPU list"),
        ({"cpus": 0, "cpu_count": 2}, "cpus", "only one"),
        ({"allocatable": {"cpu": 1}, "system": {"cpu": 1}}, "allocatable.cpu", "only one"),
        (
            {"eviction_soft_grace_period": {"memory.available": "1 30"}},
            "eviction_soft_grace_period.memory.available",
            "90s",
        ),
        ({"kube_cgroup": "/a/../b"}, "kube_cgroup", "not a cgroup"),
        ({"limits": {"cpu": 0}}, "limits.cpu", "zero"),
        ({"profile": {"kube": {"cpu": {"tiers": [{"percent": 1}] * 2}}}}, "profile.kube.cpu.tiers", "not ascending"),
        ({"profile": {"kube": {"cpu": {"if_pods_over": 3}}}}, "profile.kube.cpu", "without a rule"),
    ],
)
def test_invalid_value_is_reported_with_its_variable_and_a_remedy(values, variable, expected_text):
    with pytest.raises(ProblemError) as exc_info:
        parse_request(values)
    (problem,) = exc_info.value.problems
    assert problem.variable == f"kubelet_reservation_{variable}"
    assert problem.variable in problem.message
    assert expected_text in str(problem)


def test_all_problems_are_reported_together():
    with pytest.raises(ProblemError) as exc_info:
        parse_request({"kube": {"cpu": "x", "memory": "y"}, "cpus": "z", "cpu_count": 1})
    assert len(exc_info.value.problems) == 4


KEYS = st.sampled_from(["cpu", "memory", "kube", "tiers", "percent", "cpuset", "memory.available", "max", 1])
ARBITRARY_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("0123[]{}(),-%mGi'e.=<", max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(st.sampled_from(REQUEST_VARIABLES), ARBITRARY_VALUES, max_size=4))
def test_any_input_gives_a_request_or_problems_with_remedies(values):
    try:
        request, problems = parse_request(values), ()
    except ProblemError as error:
        request, problems = None, error.problems
    assert request or (problems and all(problem.remedy and problem.variable for problem in problems))
