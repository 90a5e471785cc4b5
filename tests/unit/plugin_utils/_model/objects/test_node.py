import pytest

from plugins.plugin_utils._model.objects.node import CORDON_ANNOTATION, Node
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot


@pytest.mark.parametrize(
    ("annotated", "cordoned", "manager", "expected"),
    [
        (True, True, "headroom-kubelet", True),
        (True, True, "kubectl", False),
        (True, False, "headroom-kubelet", False),
        (False, True, "headroom-kubelet", False),
    ],
)
def test_an_own_cordon_requires_the_annotation_and_the_field_manager(annotated, cordoned, manager, expected):
    fields = [{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}, {"manager": "kubelet"}]
    metadata = {"name": "w1", "annotations": {CORDON_ANNOTATION: "{}"} if annotated else {}, "managedFields": fields}
    assert Node.from_api({"metadata": metadata, "spec": {"unschedulable": cordoned}}).has_own_cordon is expected


def test_node_conditions_and_annotations_are_parsed():
    conditions = [
        {"type": "Ready", "status": "Unknown", "lastHeartbeatTime": "1970-01-01T00:01:40Z"},
        {"type": "DiskPressure", "status": "True"},
        {"type": "MemoryPressure", "status": "False"},
    ]
    metadata = {"name": "w1", "annotations": {"talos.dev/owned-labels": "x", "other": "y"}}
    node = Node.from_api({"metadata": metadata, "status": {"conditions": conditions}})
    assert (node.ready, node.heartbeat, node.pressure, node.operator) == (False, 100, ("DiskPressure",), "Talos")
    assert list(node.annotations) == ["talos.dev/owned-labels"]
    assert ClusterSnapshot({"w1": node}).pods_by_node == {"w1": ()}
