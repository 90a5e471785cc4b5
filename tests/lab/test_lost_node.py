"""A node that loses power during a wave."""

import pytest

from tests.lab.helpers.assertions import assert_hosts_healthy
from tests.lab.helpers.node_watcher import NodeWatcher
from tests.lab.helpers.nodes import WORKER_NAMES, get_cordoned_nodes, get_reserved_memory_mib, wait_for_node_readiness
from tests.lab.helpers.playbooks import wait_for_output
from tests.lab.helpers.reports import get_node_reports, get_outcomes
from tests.lab.helpers.variables import build_memory_variables, build_variables


@pytest.mark.exhaustive
def test_the_rest_of_the_wave_completes_and_later_runs_resume(lab):
    hosts = "worker1,worker3,worker5,worker2"
    variables = build_memory_variables("1Gi", max_unavailable=2, proof_timeout=6, settle=3) | {
        "ansible_ssh_timeout": 2,
        "ansible_ssh_extra_args": "-o ServerAliveInterval=1",
    }
    with NodeWatcher(lab, budget=2):
        process = lab.start_playbook(
            "rollout", limit=hosts, variables=variables | build_variables(pools={"workers": 2})
        )
        wait_for_output(lab, process, "Wave 3")
        wait_for_output(lab, process, "worker5: restarting")
        lab.stop_host("worker5")
        result = process.wait_for_result()
        assert get_outcomes(result) == {
            "worker1": "done",
            "worker2": "done",
            "worker3": "done",
            "worker5": "stranded",
        }, result.output
        assert (result.rc, get_cordoned_nodes(lab)) == (2, {"w5"})

        wait_for_node_readiness(lab, "worker5", ready=False)
        result = lab.run_playbook(
            "rollout", limit="worker4,worker5", variables=variables | build_variables(max_unavailable=1)
        )
        assert (get_node_reports(result)["worker5"]["action"], get_outcomes(result)) == ("later", {"worker4": "done"})

        lab.start_host("worker5")
        wait_for_node_readiness(lab, "worker5", ready=True)
        lab.run_playbook("rollout", limit="worker5", variables=variables | build_variables(proof_timeout=60))
    assert get_reserved_memory_mib(lab, "worker5") == 1024
    assert_hosts_healthy(lab, WORKER_NAMES[:5])
