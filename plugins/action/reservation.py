# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs the `reservation` module on the controller."""

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._conversion import to_plain
from ..plugin_utils._failure import build_failure_result
from ..plugin_utils._model.primitives.problem import ProblemError, filter_errors
from ..plugin_utils._model.primitives.quantity import format_resources
from ..plugin_utils._model.sizing.standalone import ARGUMENTS, compute_reservation_from_arguments

# The model reads every value itself, so that it can name all problems at once.
_SPEC = {name: {"type": "raw", "required": name == "capacity"} for name in ARGUMENTS}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _validation, arguments = self.validate_argument_spec(_SPEC)
        try:
            result = compute_reservation_from_arguments(to_plain(arguments))
        except ProblemError as error:
            return build_failure_result(error, include_problems=True)
        if errors := filter_errors(result.problems):
            return build_failure_result(ProblemError(*errors), include_problems=True)
        return {
            "changed": False,
            "settings": to_plain(result.settings),
            "allocatable": format_resources(result.allocatable),
            "reasons": list(result.reasons),
            "warnings": [str(problem) for problem in result.problems],
        }
