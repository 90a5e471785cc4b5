import os
import time

from plugins.plugin_utils._cluster.process import is_process_alive, start_daemon


def test_a_zombie_is_not_alive(playbook_process):
    assert is_process_alive(playbook_process.pid)
    playbook_process.kill()
    os.waitid(os.P_PID, playbook_process.pid, os.WEXITED | os.WNOWAIT)
    assert not is_process_alive(playbook_process.pid)


def test_a_daemon_does_not_keep_an_inherited_pipe_open(playbook_process):
    def wait_for_playbook():
        while is_process_alive(playbook_process.pid):
            time.sleep(0.05)

    read_descriptor, write_descriptor = os.pipe()
    start_daemon(wait_for_playbook)
    os.close(write_descriptor)
    os.set_blocking(read_descriptor, False)
    assert os.read(read_descriptor, 1) == b""
    os.close(read_descriptor)
