import re

from plugins.plugin_utils._model.planning.report import NodeReport
from plugins.plugin_utils._model.primitives.problem import Problem
from plugins.plugin_utils._model.primitives.problem_codes import ProblemCode
from plugins.plugin_utils._report.document import to_document
from plugins.plugin_utils._report.prometheus import render_prometheus
from tests.reports import add_audit_data, make_hostile_report, make_node_report, make_report

SAMPLE_PATTERN = re.compile(r'(\w+)\{(?:\w+="(?:[^"\\\n]|\\["\\n])*",?)+\} [\d.e+-]+')


def test_audit_is_exported_as_labelled_gauges():
    problems = [Problem(ProblemCode.BAD_VALUE, "One.", host="a"), Problem(ProblemCode.BAD_VALUE, "Two.", host="a")]
    text = render_prometheus(
        to_document(make_report([add_audit_data(make_node_report("a")), NodeReport("b", "later")], problems, "audit"))
    )
    assert {
        "headroom_audit_timestamp_seconds{} 1893881400",
        'headroom_audit_problems{severity="warning"} 0',
        'headroom_audit_findings{host="a",severity="error",code="bad-value"} 2',
        'headroom_node_audited{host="b",node=""} 0',
        'headroom_node_allocatable{host="a",node="a",resource="cpu"} 3.8',
        'headroom_node_reserved{host="a",node="a",resource="memory",part="eviction"} 104857600',
        'headroom_node_use{host="a",node="a",resource="cpu",part="kubelet"} 0.04',
        'headroom_node_memory_pressure_ratio{host="a",node="a",scope="node"} 0.125',
        'headroom_node_pods{host="a",node="a",qos_class="Burstable"} 3',
    } <= set(re.sub('cluster="production",?', "", text).splitlines())


def test_hostile_label_values_are_escaped():
    family, series = None, []
    for line in render_prometheus(to_document(make_hostile_report(playbook="audit"))).removesuffix("\n").split("\n"):
        if line.startswith("# "):
            family = line.split()[2]
        else:
            assert SAMPLE_PATTERN.fullmatch(line)[1] == family
            series.append(line.rpartition(" ")[0])
    assert len(set(series)) == len(series) > 20
