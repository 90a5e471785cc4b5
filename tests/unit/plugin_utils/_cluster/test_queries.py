from plugins.plugin_utils._cluster.queries import describe_control_plane_errors, read_pods
from plugins.plugin_utils._model.objects.pod import Pod


def test_nested_objects_with_a_spec_key_are_not_parsed_as_pods(server, api):
    volume = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"metadata": {}, "spec": {}}}}
    labels = {"spec": "containers", "metadata": "name"}
    item = {"metadata": {"name": "a", "labels": labels}, "spec": {"containers": [], "volumes": [volume]}}
    server.responses += [(200, {"metadata": {}, "items": [item]})]
    (pod,) = read_pods(api, Pod.from_api)
    assert (pod.name, pod.labels, pod.claims) == ("a", labels, ("a-data",))


def test_the_control_plane_error_names_the_failed_readyz_check(server, api):
    server.responses += [(500, "[+]ping ok\n" * 99 + "[-]etcd failed: reason withheld\nreadyz check failed\n")]
    assert "[-]etcd failed" in describe_control_plane_errors(api)
