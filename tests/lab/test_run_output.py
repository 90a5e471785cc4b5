"""What the operator is told during a run and after its interruption."""

import json
import os
import random
import signal
import time

import pytest

from tests.lab.helpers.playbooks import wait_for_output
from tests.lab.helpers.variables import FAST_ROLLOUT, build_memory_variables, build_variables

JSON_CALLBACK = """
import json
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "json_stats"

    def v2_playbook_on_stats(self, stats):
        self._display.display(json.dumps({host: stats.summarize(host) for host in stats.processed}))
"""


def read_report(path):
    report = json.loads(path.read_text())
    return report["status"], [node["outcome"] for node in report["nodes"]]


def test_the_report_follows_the_run_and_says_when_sigterm_ends_it(lab, tmp_path):
    path, hosts = tmp_path / "rollout.json", "worker1,worker2,worker3"
    path.write_text(json.dumps({"status": "finished", "nodes": []}))
    variables = build_memory_variables("1Gi", strategy="auto", settle=3, report_dir=str(tmp_path))
    process = lab.start_playbook("rollout", limit=hosts, variables=variables)
    lab.wait_until(lambda: read_report(path)[0] == "in-progress")
    lab.wait_until(lambda: read_report(path) == ("in-progress", ["done", "", ""]))
    wait_for_output(lab, process, "worker2: restarting")
    process.terminate()
    lab.wait_until(lambda: read_report(path) == ("interrupted", ["done", "stranded", ""]), 10)
    assert json.loads(path.read_text())["verdict"].startswith("Interrupted: 1 of 3 nodes done")


def test_stdout_holds_only_the_output_of_a_json_callback(lab, tmp_path):
    (tmp_path / "json_stats.py").write_text(JSON_CALLBACK)
    (tmp_path / "ansible-playbook").write_text(
        f'#!/bin/sh\nPATH="${{PATH#*:}}" exec ansible-playbook "$@" >{tmp_path}/stdout\n'
    )
    (tmp_path / "ansible-playbook").chmod(0o755)
    environment = {
        "ANSIBLE_CALLBACK_PLUGINS": str(tmp_path),
        "ANSIBLE_STDOUT_CALLBACK": "json_stats",
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
    }
    result = lab.run_playbook(
        "rollout", limit="worker1", variables=build_memory_variables("1Gi") | FAST_ROLLOUT, env=environment
    )
    assert json.loads((tmp_path / "stdout").read_text())["worker1"]["changed"] == 1
    assert "worker1: proved" in result.output


@pytest.mark.exhaustive
def test_sigint_ends_a_plan_at_any_moment(lab, tmp_path):
    generator, variables = (
        random.Random(0),
        build_memory_variables("1Gi") | build_variables(report_dir=str(tmp_path)),
    )
    start_time = time.monotonic()
    lab.run_playbook("plan", variables=variables)
    duration = time.monotonic() - start_time
    for index in range(30):
        process = lab.start_playbook("plan", variables=variables)
        time.sleep(generator.uniform(0.3, 1) * duration)
        # A terminal signals the process group, and a CI runner only the process.
        (os.killpg if index % 2 else os.kill)(process.pid, signal.SIGINT)
        process.wait(30)
        lab.wait_until(lambda: read_report(tmp_path / "plan.json")[0] in ("interrupted", "finished"), 10)
