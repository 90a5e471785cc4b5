# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later


from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._failure import build_failure_result
from ..plugin_utils._model.kubelet.facts import build_node_facts
from ..plugin_utils._model.primitives.problem import ProblemError
from ..plugin_utils._run.ansible_adapter import TaskContext
from ..plugin_utils._run.node_client import NodeClient


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.validate_argument_spec({})
        client = NodeClient(TaskContext(self, task_vars or {}))
        try:
            facts = build_node_facts(client.observe_node(versions=True))
        except ProblemError as error:
            return build_failure_result(error)
        return {"changed": False, "ansible_facts": {**client.discovered_facts, "headroom": facts}}
