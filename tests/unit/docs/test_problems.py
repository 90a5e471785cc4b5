"""ProblemCode, the code that reports problems, and docs/problems.md must agree."""

import re
from typing import get_args

from plugins.plugin_utils._model.primitives.problem import Severity
from plugins.plugin_utils._model.primitives.problem_codes import ProblemCode
from tests.packaging.artifacts import REPOSITORY
from tests.packaging.problems import PAGE_PATH, load_sections, render_page

ENTRIES = [entry for section in load_sections().values() for entry in section["problems"].items()]


def test_page_is_current():
    assert PAGE_PATH.read_text() == render_page(), "Run `make docs`."


def test_each_code_is_documented_exactly_once():
    assert sorted(code for code, _entry in ENTRIES) == sorted(ProblemCode)


def test_each_entry_has_a_severity_a_cause_and_a_remedy():
    for code, entry in ENTRIES:
        assert entry.keys() - {"exception"} == {"severity", "cause", "remedy"}, code
        assert entry["severity"] in get_args(Severity), code
        assert all(entry.values()), code


def test_each_code_is_used_in_the_plugins():
    source = "\n".join(path.read_text() for path in (REPOSITORY / "plugins").rglob("*.py"))
    assert set(re.findall(r"\bProblemCode\.([A-Z_]+)\b", source)) == set(ProblemCode.__members__)


def test_each_member_is_named_after_its_value():
    for name, code in ProblemCode.__members__.items():
        assert name == code.upper().replace("-", "_")
