"""The watcher detects real damage, and records across a lost connection."""

import json
from contextlib import closing

import pytest

from tests.lab.harness.layout import SSH_CONFIG
from tests.lab.harness.watcher.recorder import EventRecorder
from tests.lab.helpers.manifests import build_job, build_pod, build_workload
from tests.lab.helpers.pods import wait_for_ready_pods
from tests.lab.helpers.variables import build_variables

DAMAGE_SCRIPT = """
set -e
kubectl apply --filename={pod_path}
kubectl cordon w1
kubectl delete pods --selector='app in (pair, batch)' --grace-period=1
kubectl wait job/batch --for=condition=Failed
kubectl wait pod/oversized --for=jsonpath={{.status.phase}}=Failed
ssh -F {ssh_config} worker3 systemctl kill --signal=KILL kubelet
ssh -F {ssh_config} worker4 'systemctl kill --signal=KILL kubelet; sleep 0.2; systemctl restart kubelet'
ssh -F {ssh_config} worker5 systemctl restart kubelet
"""


def test_a_run_that_exits_0_fails_the_test_for_each_kind_of_damage(lab, tmp_path):
    """The playbook does the damage itself, beside the report of a successful rollout."""
    lab.apply_manifests([build_workload(build_pod("pair", "w1"), replicas=2), build_job(build_pod("batch", "w2"))])
    wait_for_ready_pods(lab, "pair", 2)
    wait_for_ready_pods(lab, "batch")
    pod_path, report_path, play_path = tmp_path / "pod.json", tmp_path / "rollout.json", tmp_path / "damage.yml"
    pod_path.write_text(json.dumps(build_pod("oversized", resources={"requests": {"cpu": 1000}}, nodeName="w2")))
    nodes = [{"host": f"worker{number}", "node": f"w{number}", "action": "drain"} for number in range(1, 6)]
    report_path.write_text(json.dumps({"nodes": nodes, "problems": []}))
    script = DAMAGE_SCRIPT.format(pod_path=pod_path, ssh_config=SSH_CONFIG)
    play_path.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [{"shell": script}]}]))

    with pytest.raises(AssertionError, match="The run exited 0, but the watcher found damage") as raised:
        lab.run_playbook(play_path, variables=build_variables(report_dir=str(tmp_path)))
    assert str(raised.value).partition("\n\n")[0].splitlines()[1:] == [
        "  The kubelet of worker3 is down.",
        "  The kubelet of worker3 crashed: kubelet.service: Failed with result 'signal'.",
        "  The kubelet of worker4 crashed: kubelet.service: Failed with result 'signal'.",
        "  Pod default/oversized on w2 ended with OutOfcpu.",
        "  Job default/batch failed.",
        "  Deployment default/pair had no ready pod, and no `workload-downtime` problem names it.",
        "  Deployment default/pair has not recovered: 0 of 2 pods are ready.",
    ]


def test_the_recorder_misses_no_event_while_it_is_disconnected(lab):
    with closing(EventRecorder("/api/v1/namespaces/default/serviceaccounts")) as recorder:
        lab.wait_until(lambda: recorder._connection).interrupt_watch()
        lab.run_kubectl("create", "serviceaccount", "transient")
        lab.run_kubectl("delete", "serviceaccount", "transient")
        lab.wait_until(lambda: len(recorder._events) == 2, 5)
        events = recorder.read_events()
    assert [(event.resource["metadata"]["name"], event.is_deleted) for event in events] == [
        ("transient", False),
        ("transient", True),
    ]
