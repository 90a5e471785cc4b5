"""Ctrl-C ends a playbook at the two moments at which Ansible's own handlers would make it hang."""

import json

import pytest

QUEUE_WRITE_ACTION = """
import os, signal, time
from multiprocessing.connection import Connection
from ansible.plugins.action import ActionBase
from ansible_collections.headroom.kubelet.plugins.plugin_utils._run.output import print_text
from ansible_collections.headroom.kubelet.plugins.plugin_utils._run.signals import defer_signals_during_queue_writes

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        defer_signals_during_queue_writes()
        send_bytes = Connection.send_bytes
        def interrupt_and_send(*arguments):
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(0.5)
            send_bytes(*arguments)
        Connection.send_bytes = interrupt_and_send
        print_text("progress")
        time.sleep(60)
"""


FORK_ACTION = """
import os, signal, time
from ansible.plugins.action import ActionBase
from ansible_collections.headroom.kubelet.plugins.plugin_utils._run.signals import defer_signals_during_forks

defer_signals_during_forks()
os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        time.sleep(60)
"""


@pytest.mark.parametrize("action", [QUEUE_WRITE_ACTION, FORK_ACTION], ids=["queue-write", "fork"])
def test_sigint_ends_the_playbook(run_playbook, tmp_path, action):
    (tmp_path / "action_plugins").mkdir()
    (tmp_path / "action_plugins/probe.py").write_text(action)
    with pytest.raises(AssertionError, match="interrupted"):
        run_playbook(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [{"probe": {}}]}]))
