from dataclasses import replace

from plugins.plugin_utils._model.objects.pod import OwnerReference, Pod
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.planning.order import order_waves
from tests.unit.nodes import Host, Run


def test_no_wave_has_all_eligible_nodes_of_a_replicated_workload(tmp_path):
    hosts = [Host(tmp_path, name=name) for name in ("w1", "w2", "w3", "w4")]
    run = Run(*hosts, kube={"memory": "1Gi"})
    nodes = {host.name: replace(host.node, labels={"storage": str(host.name in ("w2", "w3"))}) for host in hosts}
    pod = Pod("shop", "db", owner=OwnerReference("StatefulSet", "db", "1"), node_selector={"storage": "True"})

    def get_waves(*pods):
        return [wave.hosts for wave in order_waves(run.plans, run.fleet_plan.pools, 3, 5, ClusterSnapshot(nodes, pods))]

    assert get_waves() == [("w1",), ("w2", "w3", "w4")]
    assert get_waves(replace(pod, node="w2"), replace(pod, node="w3")) == [("w1",), ("w2", "w4"), ("w3",)]
