"""Each part of Ansible that the adapter uses, in a real play on a local connection."""

import json

ACTION = """
from ansible.plugins.action import ActionBase
from ansible_collections.headroom.kubelet.plugins.plugin_utils._run.ansible_adapter import TaskContext
from ansible_collections.headroom.kubelet.plugins.plugin_utils._run.node_client import NodeClient
import inspect, json, pathlib
from ansible.plugins.connection import ssh

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        task, no_log_values = TaskContext(self, task_vars), []
        exec_command = self._connection.exec_command
        def record_no_log(*args, **kwargs):
            no_log_values.append(self._connection._play_context.no_log)
            return exec_command(*args, **kwargs)
        self._connection.exec_command = record_no_log
        client = NodeClient(task)
        with task.use_own_temporary_directory():
            client.read_file("absent")
        content = client.read_file("absent")
        no_log_in_module = no_log_values[-1]
        results = {
            "context": [task.host, task.check_mode, task.diff_mode, task.strategy],
            "template": task.evaluate_template(task_vars["expression"]),
            "yaml": task.load_yaml("play.yml")[0]["hosts"],
            "command": task.execute_command("cat", b"input"),
            "module": [content, list(client.discovered_facts)],
            "no_log": [no_log_in_module, bool(no_log_values[-1])],
            "ssh_reads_no_log": "self._play_context.no_log" in inspect.getsource(ssh),
        }
        pathlib.Path("results.json").write_text(json.dumps(results))
        return {}
"""


def test_the_adapter_works_with_this_ansible_release(run_playbook, tmp_path):
    (tmp_path / "action_plugins").mkdir()
    (tmp_path / "action_plugins/probe.py").write_text(ACTION)
    play = {"hosts": "all", "gather_facts": False, "vars": {"expression": "{{ [1 + 1] }}"}, "tasks": [{"probe": {}}]}
    run_playbook(json.dumps([play]), "--connection=local", "--check", "-vvv")
    assert json.loads((tmp_path / "results.json").read_text()) == {
        "context": ["localhost", True, False, "linear"],
        "template": [2],
        "yaml": "all",
        "command": "input",
        "module": [None, ["discovered_interpreter_python"]],
        "no_log": [True, False],
        "ssh_reads_no_log": True,
    }
