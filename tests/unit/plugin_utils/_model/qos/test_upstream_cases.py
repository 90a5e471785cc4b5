"""The values of Kubernetes's table tests. Their pods bypass the API server, so no defaults are applied here either."""

import json
from operator import itemgetter
from pathlib import Path

import pytest

from plugins.plugin_utils._model.primitives.version import parse_version
from plugins.plugin_utils._model.qos.classification import PodResources, compute_oom_score_adj


def load_cases(file_name):
    return json.loads((Path(__file__).parents[3] / "cases" / file_name).read_text())["cases"]


@pytest.mark.parametrize("case", load_cases("upstream-qos.json"), ids=itemgetter("name"))
def test_the_qos_class_matches_the_upstream_table(case):
    assert (
        PodResources.from_spec(case["spec"], parse_version(case["version"]), is_defaulted=True).qos == case["expected"]
    )


@pytest.mark.parametrize("case", load_cases("upstream-oom-scores.json"), ids=itemgetter("name"))
def test_the_oom_scores_match_the_upstream_table_unless_the_case_names_a_difference(case):
    version = parse_version(case["version"])
    pod = PodResources.from_spec(case["spec"], version, is_defaulted=True)
    scores = [
        compute_oom_score_adj(pod, container, pod.qos, case["memory_capacity"], version) for container in pod.containers
    ]
    is_match = all(low <= score <= high for score, (low, high) in zip(scores, case["expected"], strict=True))
    assert is_match == ("difference" not in case), scores
