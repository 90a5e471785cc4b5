"""After a SIGKILL of the controller at any step, the same command completes the rollout."""

import os
import random
import signal
import time

import pytest

from tests.lab.helpers.assertions import assert_hosts_healthy
from tests.lab.helpers.hosts import read_journal
from tests.lab.helpers.node_watcher import NodeWatcher
from tests.lab.helpers.nodes import get_reserved_memory_mib
from tests.lab.helpers.variables import build_memory_variables

HOSTS = ["worker1", "worker2", "worker3"]
STEP_MESSAGES = ("Check the fleet", "Wave 1", "drained", "restarting", "proved", "uncordoned")
"""The text that a rollout prints as it enters each step."""


def kill_at_step(process, step, delay, include_workers):
    """Send SIGKILL to `process` `delay` seconds after it prints `step`. Return False if it exits first.

    `include_workers` also kills Ansible's worker processes, which would survive a closed terminal.
    """
    while step not in process.output:
        if process.poll() is not None:
            assert process.wait_for_result().rc == 0, process.output
            return False
        time.sleep(0.02)
    time.sleep(delay)
    if process.poll() is not None:
        assert process.wait_for_result().rc == 0, process.output
        return False
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        worker_pids = [int(child) for child in children.read().split()] if include_workers else []
    for pid in (process.pid, *worker_pids):
        os.kill(pid, signal.SIGKILL)
    process.wait()
    return True


def run_kill_campaign(lab, kill_count, seed):
    """Run rollouts until `kill_count` of them have been killed, and return the number of kills.

    Each change is killed and restarted up to ten times, and then runs to completion.
    """
    rng, remaining_steps, completed_kill_count, memory_mib = random.Random(seed), [], 0, 512
    while completed_kill_count < kill_count:
        memory_mib, max_unavailable = memory_mib + 64, rng.choice((1, 2))
        strategy = rng.choice(("drain", "drain", "auto"))
        variables = build_memory_variables(
            f"{memory_mib}Mi", max_unavailable=max_unavailable, strategy=strategy, settle=1
        )
        with NodeWatcher(lab, budget=max_unavailable):
            for _attempt in range(min(kill_count - completed_kill_count, 10)):
                remaining_steps = remaining_steps or rng.sample(STEP_MESSAGES, len(STEP_MESSAGES))
                process = lab.start_playbook("rollout", limit=",".join(HOSTS), variables=variables)
                step = remaining_steps.pop()
                step = "restarting" if step == "drained" and strategy == "auto" else step
                delay = rng.uniform(0, 1.2 if step == "restarting" else 0.2)
                if not kill_at_step(process, step, delay, include_workers=rng.random() < 0.5):
                    break
                completed_kill_count += 1
            lab.run_playbook("rollout", limit=",".join(HOSTS), variables=variables)
        assert [get_reserved_memory_mib(lab, host) for host in HOSTS] == [memory_mib] * len(HOSTS)
        assert len({read_journal(lab, host)[-1]["id"] for host in HOSTS}) == 1
        assert_hosts_healthy(lab, HOSTS)
    return completed_kill_count


@pytest.mark.workload
def test_a_rollout_resumes_after_a_kill_at_each_step(lab):
    assert run_kill_campaign(lab, len(STEP_MESSAGES), seed=1) == len(STEP_MESSAGES)


@pytest.mark.exhaustive
@pytest.mark.workload
@pytest.mark.parametrize("seed", range(2, 6))
def test_a_rollout_resumes_after_each_of_25_seeded_kills(lab, seed):
    assert run_kill_campaign(lab, 25, seed) == 25
