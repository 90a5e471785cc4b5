import json
import os

import pytest

from plugins.plugin_utils._cluster import api as api_module
from plugins.plugin_utils._cluster.api import ApiClient
from plugins.plugin_utils._cluster.transport import ApiError, ClusterAccess


def test_an_expired_token_is_reloaded(server, write_kubeconfig, monkeypatch):
    api = ApiClient(ClusterAccess(write_kubeconfig(user={"token": "old"})))
    write_kubeconfig(user={"token": "new"})
    monkeypatch.setattr(api_module, "CREDENTIALS_MIN_AGE", 0)
    server.handle_api = lambda request: (
        (200, {"ok": 1}) if request.authorization == "Bearer new" else (401, {"message": "Unauthorized"})
    )
    assert api.get("/x") == {"ok": 1}


def test_a_list_resumes_after_its_continue_token_expires(server, api):
    server.responses += [
        (200, {"metadata": {"continue": "stale"}, "items": [1]}),
        (410, {"message": "too old", "metadata": {"continue": "fresh"}}),
        (200, {"metadata": {}, "items": [2]}),
    ]
    assert list(api.list_items("/x")) == [1, 2]
    assert [request.query.get("continue") for request in server.requests] == [None, "stale", "fresh"]


def test_retry_timeout_covers_a_server_restart_but_not_a_missing_permission(server, api):
    server.responses += [(503, "down")]
    with pytest.raises(ApiError, match="503: down"):
        api.get("/x")
    server.responses += [(503, "down"), (403, {"message": "caches are empty"})]
    assert ApiClient(api.access, retry_timeout=60).get("/x") == {"path": "/x"}
    server.responses += [(403, {"message": "forbidden"})]
    with pytest.raises(ApiError, match=r"rbac\.yml"):
        ApiClient(api.access, retry_timeout=60).get("/x")


def test_status_429_is_retried_unless_it_is_in_no_retry(server, api):
    server.responses += [(429, "slow down")]
    assert api.get("/x") == {"path": "/x"}
    server.responses += [(429, {"message": "budget"})]
    with pytest.raises(ApiError, match="budget"):
        api.post("/x", {}, no_retry=(429,))


def test_the_server_time_comes_from_the_date_header(api):
    assert 3600 <= api.get_server_time() < 3700


def test_a_forked_process_opens_its_own_connection(server, api):
    api.get("/parent")
    if not (child_pid := os.fork()):
        try:
            api.get("/child")
        finally:
            os._exit(0)
    os.waitpid(child_pid, 0)
    api.get("/parent")
    first_port, child_port, last_port = (request.client_port for request in server.requests)
    assert first_port == last_port != child_port


def test_managed_fields_are_removed_only_from_pod_metadata(server, api):
    def to_compact_json(value):
        return json.dumps(value, separators=(",", ":"))

    item = {"metadata": {"name": "a", "managedFields": [{"fieldsV1": {}}]}, "spec": {}}
    quoted = {"metadata": {"name": "b", "annotations": {"copy": to_compact_json(item)}}, "spec": {}}
    reordered = {"metadata": {"uid": "c", "managedFields": [{}], "ownerReferences": [{}]}, "spec": {}}
    server.handle_api = lambda request: (200, to_compact_json({"metadata": {}, "items": [item, quoted, reordered]}))
    assert list(api.list_items("/api/v1/pods")) == [{"metadata": {"name": "a"}, "spec": {}}, quoted, reordered]
    assert next(api.list_items("/api/v1/nodes")) == item


@pytest.mark.parametrize("body", ["<html>", "[]", "7"])
def test_a_response_that_is_not_a_json_object_is_rejected(server, api, body):
    server.responses += [(200, body)]
    with pytest.raises(ApiError, match="is not a Kubernetes API server"):
        api.get("/x")
