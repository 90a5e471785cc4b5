from plugins.plugin_utils._cluster.cordon import cordon_node, record_event
from plugins.plugin_utils._model.objects.node import Node


def test_a_concurrent_cordon_by_another_client_is_not_claimed(server, api):
    node = {"metadata": {"name": "w1", "resourceVersion": "7"}}
    server.responses += [(200, node), (409, {"message": "modified"}), (200, node | {"spec": {"unschedulable": True}})]
    assert cordon_node(api, "w1", "test") is False
    patches = [request.body for request in server.requests if request.method == "PATCH"]
    assert [patch["metadata"]["resourceVersion"] for patch in patches] == ["7"]


def test_a_failed_event_is_neither_retried_nor_raised(server, api):
    server.responses += [(200, {}), (429, "slow down")]
    record_event(api, Node("w1"), "Reason", "text")
    assert [request.method for request in server.requests] == ["GET", "POST"]
