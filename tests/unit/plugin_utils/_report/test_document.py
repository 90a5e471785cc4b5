import json
from dataclasses import replace

import pytest

from plugins.plugin_utils._model.planning.report import NodeReport
from plugins.plugin_utils._model.primitives.problem import Problem
from plugins.plugin_utils._model.primitives.problem_codes import ProblemCode
from plugins.plugin_utils._report.document import format_verdict, to_document, write_reports
from tests.reports import HOSTILE_TEXT, make_hostile_report, make_node_report, make_report, mark_done

NODE_A, NODE_B = make_node_report("a"), make_node_report("b", wave=2)
ERROR = Problem(ProblemCode.BAD_VALUE, "Bad.")


def test_document_serializes_quantities_as_exact_strings():
    document = to_document(make_report([mark_done(NODE_A), NODE_B]))
    assert json.loads(json.dumps(document)) == document
    assert document["schema_version"] == 1
    first_node = document["nodes"][0]
    assert first_node["allocatable"]["before"] == {"cpu": "3800m", "memory": "15902404Ki", "ephemeral-storage": "100Gi"}
    assert first_node["allocatable"]["predicted"] == {
        "cpu": "3900m",
        "memory": "14329540Ki",
        "ephemeral-storage": "100Gi",
    }
    assert first_node["allocatable"]["observed"]["memory"] == "14329540Ki"
    assert first_node["changes"][1] == {"key": "kubeReserved.memory", "old": None, "new": "1Gi", "decrease": False}
    assert document["allocatable"]["predicted"]["cpu"] == "7800m"


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (make_report([NODE_A, NODE_B]), "2 nodes would change, in 2 waves."),
        (
            make_report([NODE_A], [ERROR, ERROR, Problem(ProblemCode.UNIT_SLIP, "", severity="warning")]),
            "Blocked by 2 problems; nothing was changed.",
        ),
        (make_report([replace(NODE_A, action="none")], applied=True), "Nothing to change."),
        (make_report([mark_done(NODE_A), mark_done(NODE_B)], applied=True), "All done: 2 nodes changed."),
        (make_report([mark_done(NODE_A)], [ERROR], applied=True), "1 of 1 node done, with 1 problem."),
        (
            make_report([mark_done(NODE_A), NodeReport("c", "later")], applied=True),
            "1 of 1 node done, 1 node down and postponed.",
        ),
        (
            make_report([mark_done(NODE_A), NODE_B], applied=True, stopped="It is late."),
            "1 of 2 nodes done; 1 node not started. It is late.",
        ),
        (
            make_report([replace(NODE_A, outcome="reverted"), NODE_B], [ERROR], applied=True, stopped="a failed."),
            "0 of 2 nodes done, 1 reverted; 1 node not started. a failed.",
        ),
        (make_report([NODE_A, NodeReport("c", "skip")], playbook="audit"), "The audit of 1 node has no findings."),
        (make_report([NODE_A], [ERROR], playbook="audit"), "The audit of 1 node has 1 error."),
    ],
)
def test_verdict_summarizes_the_run(report, expected):
    assert format_verdict(report) == expected


@pytest.mark.parametrize(("playbook", "suffixes"), [("plan", ["json", "html"]), ("audit", ["json", "html", "prom"])])
def test_write_reports_creates_one_file_per_format(tmp_path, playbook, suffixes):
    paths = write_reports(make_hostile_report(playbook=playbook), tmp_path / "new")
    assert [path.name for path in paths] == [f"{playbook}.{suffix}" for suffix in suffixes]
    assert set((tmp_path / "new").iterdir()) == set(paths)
    assert json.loads(paths[0].read_text())["cluster"] == HOSTILE_TEXT


def test_write_reports_does_not_affect_an_open_reader(tmp_path):
    with write_reports(make_report([NODE_A]), tmp_path)[0].open() as reader:
        write_reports(make_report([NODE_B]), tmp_path)
        assert json.load(reader)["nodes"][0]["host"] == "a"


def test_failed_write_leaves_no_temporary_file(tmp_path):
    (tmp_path / "plan.json").mkdir()
    with pytest.raises(IsADirectoryError):
        write_reports(make_report([NODE_A]), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["plan.json"]
