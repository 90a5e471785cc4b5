"""The current code resumes and rolls back a rollout that release 0.2.0 started."""

import io
import os
import signal
import subprocess
import tarfile

import pytest

from tests.lab.harness.layout import REPOSITORY
from tests.lab.helpers.assertions import assert_hosts_healthy
from tests.lab.helpers.hosts import read_config_checksums, read_journal
from tests.lab.helpers.nodes import get_cordoned_nodes, get_reserved_memory_mib
from tests.lab.helpers.playbooks import wait_for_output
from tests.lab.helpers.reports import get_outcomes
from tests.lab.helpers.variables import FAST_ROLLOUT, build_memory_variables, build_variables

RELEASE_COMMIT = "caa6901"
HOSTS = ["worker1", "worker2", "worker3"]


@pytest.fixture
def released_collections_path(tmp_path):
    """A collections path that holds the released version. It needs a clone with the full history."""
    archive = subprocess.run(["git", "archive", RELEASE_COMMIT], cwd=REPOSITORY, stdout=subprocess.PIPE, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(tmp_path / "ansible_collections/headroom/kubelet", filter="data")
    return tmp_path


def read_records(lab, host):
    return [(record["id"], record["kind"], record["state"]) for record in read_journal(lab, host)]


def test_killed_rollout_of_the_released_version_resumes_and_rolls_back_as_one_change(lab, released_collections_path):
    limit, variables = ",".join(HOSTS), build_memory_variables("512Mi") | FAST_ROLLOUT
    checksums = [read_config_checksums(lab, host) for host in HOSTS]

    # A longer `settle` keeps the record of worker2 in the state `applied` until the kill.
    process = lab.start_playbook(
        "rollout",
        "-vv",
        limit=limit,
        variables=variables | build_variables(settle=4),
        # The released version refuses variables that it does not know.
        defaults={},
        env={"ANSIBLE_COLLECTIONS_PATH": str(released_collections_path)},
    )
    wait_for_output(lab, process, "Wave 2 of 3")
    lab.wait_until(lambda: any(state == "applied" for _id, _kind, state in read_records(lab, "worker2")))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert f"task path: {released_collections_path}" in process.output
    change_id = read_journal(lab, "worker1")[0]["id"]
    assert [read_records(lab, host) for host in HOSTS] == [
        [(change_id, "rollout", "proved")],
        [(change_id, "rollout", "applied")],
        [],
    ]
    assert get_cordoned_nodes(lab) == {"w2"}
    open_entry = read_journal(lab, "worker2")[0]["entry"]

    resumed = lab.run_playbook("rollout", limit=limit, variables=variables)
    assert (resumed.report["change_id"], get_outcomes(resumed)) == (change_id, {"worker2": "done", "worker3": "done"})
    assert [read_records(lab, host) for host in HOSTS] == [[(change_id, "rollout", "proved")]] * 3
    assert read_journal(lab, "worker2")[0]["entry"] == open_entry
    assert [get_reserved_memory_mib(lab, host) for host in HOSTS] == [512] * 3
    assert_hosts_healthy(lab, HOSTS)

    rollback = lab.run_playbook("rollback", limit=limit, variables=FAST_ROLLOUT)
    assert (rollback.report["change_id"], get_outcomes(rollback)) == (change_id, dict.fromkeys(HOSTS, "done"))
    assert [read_config_checksums(lab, host) for host in HOSTS] == checksums
    assert [get_reserved_memory_mib(lab, host) for host in HOSTS] == [0] * 3
    assert_hosts_healthy(lab, HOSTS)
