# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later


import os
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._cluster.api import ApiClient
from ..plugin_utils._cluster.cordon import set_user_cordon
from ..plugin_utils._cluster.drain import drain_node, list_pods_to_evict
from ..plugin_utils._cluster.transport import ACCESS_ARGUMENTS, ClusterAccess
from ..plugin_utils._conversion import to_plain
from ..plugin_utils._failure import build_failure_result
from ..plugin_utils._model.inputs.drain_options import parse_drain_options
from ..plugin_utils._model.primitives.problem import Problem, ProblemError
from ..plugin_utils._model.primitives.problem_codes import ProblemCode
from ..plugin_utils._run.lock_check import check_playbook_alive
from ..plugin_utils._run.output import log_progress
from ..plugin_utils._run.signals import defer_signals_during_queue_writes

ARGUMENTS = {
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["cordoned", "drained", "uncordoned"], "default": "drained"},
    "timeout": {"type": "raw", "default": 600},
    "force": {"type": "raw", "default": False},
    "delete_emptydir_data": {"type": "raw", "default": False},
    **ACCESS_ARGUMENTS,
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        defer_signals_during_queue_writes()
        arguments, playbook_pid = to_plain(self.validate_argument_spec(ARGUMENTS)[1]), os.getppid()
        name, check_mode, changed = arguments["name"], self._task.check_mode, False
        try:
            if not name:
                raise ProblemError(Problem(ProblemCode.BAD_VALUE, "name is empty.", "Give the name of a Node.", "name"))
            options = parse_drain_options(arguments["timeout"], arguments["force"], arguments["delete_emptydir_data"])
            api = ApiClient(ClusterAccess(arguments["kubeconfig"] or "", arguments["context"] or ""))
            changed = set_user_cordon(api, name, arguments["state"] != "uncordoned", check=check_mode)
            if arguments["state"] != "drained":
                return {"changed": changed, "evicted": []}
            if check_mode:
                pods = list_pods_to_evict(api, name, options)
            else:
                pods = drain_node(
                    api,
                    name,
                    options,
                    check_abort=lambda: check_playbook_alive(playbook_pid),
                    log_progress=lambda message: log_progress(f"{name}: {message}"),
                ).evicted
        except ProblemError as error:
            return build_failure_result(error, include_problems=True) | {"changed": changed}
        return {"changed": changed or bool(pods), "evicted": sorted(pod.key for pod in pods)}
