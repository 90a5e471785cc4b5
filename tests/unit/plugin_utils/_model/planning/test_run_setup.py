from dataclasses import replace
from datetime import UTC, datetime

import pytest

from plugins.plugin_utils._model.inputs.options import parse_run_options
from plugins.plugin_utils._model.planning.observation import Observation
from plugins.plugin_utils._model.planning.run_setup import (
    build_failed_report,
    build_initial_report,
    build_missing_observation,
    check_api_host,
    select_report_directory,
    select_run_options,
)
from plugins.plugin_utils._model.primitives.problem import Problem, ProblemError
from plugins.plugin_utils._model.primitives.problem_codes import ProblemCode
from tests.unit.nodes import build_variables

STARTED = datetime(2026, 1, 1, 12, 0, 0, 123456, UTC)
BAD_VALUE = Problem(ProblemCode.BAD_VALUE, "A variable is invalid.")


def build_observation(host, *, has_kubelet=True, problems=(), **overrides):
    values = build_variables(**overrides)
    raw = {"kubelet": {"pid": 1} if has_kubelet else None}
    return Observation(host, run_options=parse_run_options(values, []), run_values=values, problems=problems, raw=raw)


def test_run_options_of_a_host_without_a_kubelet_are_ignored():
    observations = [build_observation("bastion", has_kubelet=False, soak=1), build_observation("w1", soak=2)]
    assert select_run_options(observations).soak == 2
    assert select_run_options(observations[:1]).soak == 1


def test_hosts_with_different_run_options_are_rejected():
    with pytest.raises(ProblemError) as caught:
        select_run_options([build_observation("w1", soak=1), build_observation("w2", soak=2)])
    assert [problem.code for problem in caught.value.problems] == [ProblemCode.HOSTS_DISAGREE]


def test_invalid_run_options_on_all_hosts_fail_without_a_second_problem():
    with pytest.raises(ProblemError) as caught:
        select_run_options([replace(build_observation("w1"), run_options=None)])
    assert caught.value.problems == ()


def test_initial_report_omits_problems_of_skipped_hosts_with_valid_run_options():
    skipped = build_observation("skipped", has_kubelet=False, problems=(BAD_VALUE,))
    observations = [
        build_observation("w1", problems=(BAD_VALUE,)),
        skipped,
        replace(skipped, host="invalid", run_options=None),
        replace(skipped, host="unread", raw=None, read_error="No route."),
    ]
    report = build_initial_report("rollout", STARTED, observations)
    assert [problem.host for problem in report.problems] == ["w1", "invalid", "unread"]
    assert (report.playbook, report.applied, report.started) == ("rollout", False, "2026-01-01T12:00:00+00:00")


def test_failed_report_lists_initial_problems_unreachable_hosts_and_the_error():
    observations = [build_observation("w1", problems=(BAD_VALUE,)), build_missing_observation("w2")]
    error = ProblemError(Problem(ProblemCode.API_UNREACHABLE, "The connection was refused."))
    report = build_failed_report(build_initial_report("plan", STARTED, observations), observations, error)
    assert [(problem.host, problem.code) for problem in report.problems] == [
        ("w1", ProblemCode.BAD_VALUE),
        ("w2", ProblemCode.UNREACHABLE),
        ("", ProblemCode.API_UNREACHABLE),
    ]


def test_report_directory_falls_back_to_the_first_host_with_variables():
    missing = build_missing_observation("w0")
    observations = [missing, build_observation("w1", report_dir="/a"), build_observation("w2", report_dir="/b")]
    assert select_report_directory(observations, observations[2].run_options) == "/b"
    assert select_report_directory(observations, None) == "/a"
    assert select_report_directory([missing], None) == ""


@pytest.mark.parametrize(
    ("api_host", "has_relay", "expected"),
    [("", False, []), ("cp1", True, []), ("cp1", False, [ProblemCode.HOSTS_DISAGREE])],
)
def test_api_host_requires_a_relay(api_host, has_relay, expected):
    options = build_observation("w1", api_host=api_host).run_options
    assert [problem.code for problem in check_api_host(options, has_relay=has_relay)] == expected
