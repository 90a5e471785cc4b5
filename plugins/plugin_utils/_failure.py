"""Problems as a failed task's result."""

from typing import Any

from ._model.primitives.problem import ProblemError
from ._model.primitives.problem_codes import ProblemCode


def build_failure_result(error: ProblemError, *, include_problems: bool = False) -> dict[str, Any]:
    """Return the result for `error`. Outside the role, an unreachable host is left to Ansible's own handling."""
    unreachable = any(problem.code == ProblemCode.UNREACHABLE for problem in error.problems)
    result = {"unreachable" if unreachable else "failed": True, "msg": str(error)}
    return result | ({"problems": [problem.to_dict() for problem in error.problems]} if include_problems else {})
