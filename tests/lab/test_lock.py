"""The fleet lock on a real API server, directly and through the relay."""

import os
import subprocess
import time

import pytest

from plugins.plugin_utils._cluster import lock
from plugins.plugin_utils._cluster.api import ApiClient, map_concurrently
from plugins.plugin_utils._cluster.queries import read_cluster_snapshot
from plugins.plugin_utils._cluster.relay_server import start_relay
from plugins.plugin_utils._cluster.transport import ClusterAccess
from plugins.plugin_utils._model.primitives.problem import ProblemError


@pytest.fixture(autouse=True)
def _shorten_lease_timings(monkeypatch):
    for name, seconds in {"RENEW_INTERVAL": 0.3, "MIN_WATCH_DURATION": 1.5, "LEASE_DURATION": 3}.items():
        monkeypatch.setattr(lock, name, seconds)


@pytest.fixture
def playbook_process():
    """A process that represents ansible-playbook to the lease renewer."""
    with subprocess.Popen(["sleep", "120"]) as process:
        yield process
        process.kill()


def get_lock_holder(api):
    """Return the holderIdentity of the Lease, or None if it is released."""
    return api.get(lock.LEASE_PATH)["spec"].get("holderIdentity")


def test_a_live_holder_is_named_and_exactly_one_run_acquires_the_lock_after_it_exits(lab, api, playbook_process):
    def try_acquire_lock(name):
        try:
            lock.acquire_lock(api, name, print)
        except ProblemError as error:
            return str(error)
        return ""

    lock.acquire_lock(api, "first", print)
    lock.start_lease_renewer(api.access, "first", playbook_process.pid)
    time.sleep(lock.LEASE_DURATION)
    assert all(
        "holds the Lease" in message and "first" in message for message in map_concurrently(try_acquire_lock, "abc")
    )
    lock.check_lock(api, "first")
    # The process is not reaped, so the renewer has to detect a zombie.
    playbook_process.kill()
    lab.wait_until(lambda: get_lock_holder(api) is None, 10, "the lease renewer to release the lock")

    resource_version = api.get(lock.LEASE_PATH)["metadata"]["resourceVersion"]
    assert sum(map_concurrently(lambda name: lock._try_acquire_lease(api, name, resource_version), "abcdef")) == 1


def test_a_lease_that_is_not_renewed_expires_regardless_of_its_renew_time(api, playbook_process):
    lock.acquire_lock(api, "dead", print)
    api.patch(lock.LEASE_PATH, {"spec": {"renewTime": "2999-01-01T00:00:00.000000Z"}})
    messages = []
    lock.acquire_lock(api, "next", messages.append)
    assert "dead has stopped renewing" in messages[0]

    with pytest.raises(ProblemError, match=r"lost the Lease \S+ to next"):
        lock.check_lock(api, "dead")
    lock.run_lease_renewer(api.access, "dead", playbook_process.pid)
    lock.release_lock(api, "dead")
    assert get_lock_holder(api) == "next"
    lock.release_lock(api, "next")
    assert get_lock_holder(api) is None


def test_the_relay_serves_a_run_and_the_lock_release_after_it_exits(lab, api, playbook_process, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def execute_command(command, stdin):
        return lab.run_script("control1", command, stdin.decode()).encode()

    start_relay(execute_command, lab.python38_path, "", "socket", playbook_process.pid)
    relayed = ApiClient(ClusterAccess(relay="socket"))
    assert read_cluster_snapshot(relayed).nodes.keys() == read_cluster_snapshot(api).nodes.keys()
    lock.acquire_lock(relayed, "relayed", print)
    initial_spec = api.get(lock.LEASE_PATH)["spec"]
    lock.start_lease_renewer(relayed.access, "relayed", playbook_process.pid)
    lab.wait_until(lambda: api.get(lock.LEASE_PATH)["spec"] != initial_spec, 10, "a Lease renewal")
    assert get_lock_holder(api) == "relayed"
    # Ansible removes its temporary directories, and so the socket, as it exits.
    os.unlink("socket")
    playbook_process.kill()
    lab.wait_until(lambda: get_lock_holder(api) is None, 10, "the lease renewer to release the lock")
