# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later


import atexit
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._conversion import to_plain
from ..plugin_utils._run.ansible_adapter import TaskContext
from ..plugin_utils._run.live_report import write_interrupted_report
from ..plugin_utils._run.node_client import NodeClient
from ..plugin_utils._run.signals import defer_signals_during_forks, defer_signals_during_queue_writes
from ..plugin_utils._run.steps import RoleSteps

# The ansible-playbook process imports this file before it forks the workers.
atexit.register(write_interrupted_report)
defer_signals_during_forks()


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        defer_signals_during_queue_writes()
        arguments, task = to_plain(self._task.args), TaskContext(self, task_vars or {})
        client = NodeClient(task)
        result: dict[str, Any] = getattr(RoleSteps(task, client), arguments.pop("step"))(**arguments)
        facts = {"ansible_facts": client.discovered_facts} if client.discovered_facts else {}
        return {"changed": False, **facts, **result}
