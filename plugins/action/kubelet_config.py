# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later


from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._conversion import to_plain
from ..plugin_utils._failure import build_failure_result
from ..plugin_utils._model.inputs.config_arguments import parse_settings_argument
from ..plugin_utils._model.planning.diffs import render_diff
from ..plugin_utils._model.primitives.parsing import parse_timeout
from ..plugin_utils._model.primitives.problem import ProblemError
from ..plugin_utils._run.ansible_adapter import TaskContext
from ..plugin_utils._run.config_edit import plan_edit, write_and_restart
from ..plugin_utils._run.node_client import NodeClient

ARGUMENTS = {
    "path": {"type": "str", "required": True},
    "settings": {"type": "dict", "required": True},
    "restart": {"type": "bool", "default": False},
    "timeout": {"type": "raw", "default": 300},
}


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = to_plain(self.validate_argument_spec(ARGUMENTS)[1])
        client = NodeClient(TaskContext(self, task_vars or {}))
        try:
            timeout = parse_timeout("timeout", arguments["timeout"])
            edit = plan_edit(client, arguments["path"], parse_settings_argument("settings", arguments["settings"]))
            changed = edit.before != edit.after
            if changed and not self._task.check_mode:
                if arguments["restart"]:
                    write_and_restart(client, edit, timeout)
                else:
                    client.write_file(edit)
        except ProblemError as error:
            return build_failure_result(error)
        return {
            "changed": changed,
            **({"ansible_facts": client.discovered_facts} if client.discovered_facts else {}),
            **({"diff": {"prepared": render_diff(edit)}} if self._task.diff else {}),
        }
