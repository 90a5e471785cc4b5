import os
import time
from datetime import UTC, datetime

import pytest

from plugins.plugin_utils._cluster import api
from plugins.plugin_utils._cluster.transport import ClusterAccess
from plugins.plugin_utils._model.inputs.options import parse_run_options
from plugins.plugin_utils._run import admission, crash_check, planning, reporting, run_state
from plugins.plugin_utils._run.update import node_update
from plugins.plugin_utils._run.update.final_check import check_restarted_node
from plugins.plugin_utils._run.update.update_session import UpdateSession
from tests.unit.nodes import Host, Run, build_variables
from tests.unit.plugin_utils._run.fakes import HOLDER, FakeApiServer, FakeClock, FakeNodeClient

ALL_STEPS = (node_update.prepare_node, node_update.change_node, node_update.finish_update)


class Rollout:
    """A planned rollout, whose admission and node updates run against fakes."""

    def __init__(self, api_server, hosts, variables):
        self.planned, self.log = Run(*hosts, **variables), []
        for host in hosts:
            api_server.add_node(host.node)
        run_state.RUN_INFO.put(run_state.RunInfo("rollout", True, datetime.now(UTC), os.getpid(), HOLDER))
        options = parse_run_options(build_variables(**variables), ["all"])
        planning._save_plan(self.planned.fleet_plan, options, ClusterAccess())
        self.clients = {host.name: FakeNodeClient(api_server, host.name) for host in hosts}

    def admit_wave(self):
        return admission.admit_wave(self.clients.get(run_state.CANARY_HOST.find()), self.log.append)

    def run_steps(self, host, *steps):
        session = UpdateSession(host, self.clients[host], self.log.append)
        node_update.run_steps(session, *steps or ALL_STEPS)
        return session

    def update_node(self, host="w1"):
        self.admit_wave()
        return self.run_steps(host).state

    def check_node(self, host):
        before = run_state.UPDATES.get(host).snapshot_before_restart
        return self.run_steps(host, lambda session: check_restarted_node(session, before)).state

    def build_report(self):
        return reporting.build_report(self.planned.report, "finished")


@pytest.fixture
def clock(monkeypatch):
    clock = FakeClock()
    monkeypatch.setattr(time, "monotonic", clock.get_time)
    epoch = time.time() - clock.now
    monkeypatch.setattr(time, "time", lambda: epoch + clock.now)
    monkeypatch.setattr(time, "sleep", clock.advance)
    return clock


@pytest.fixture
def api_server(monkeypatch):
    api_server = FakeApiServer()
    monkeypatch.setattr(api, "DirectTransport", lambda _access: api_server)
    return api_server


@pytest.fixture
def hosts(tmp_path):
    return [Host(tmp_path, name=name) for name in ("w1", "w2", "w3")]


@pytest.fixture
def plan_rollout(monkeypatch, tmp_path, api_server, clock, hosts):
    """Plan a reservation of 1Gi for `hosts`, with the given role variables."""
    monkeypatch.setattr(run_state, "get_state_directory", lambda: tmp_path / "state")
    monkeypatch.setattr(crash_check, "start_daemon", lambda _target: None)
    run_state.clear_state()
    return lambda **variables: Rollout(api_server, hosts, {"kube": {"memory": "1Gi"}} | variables)
