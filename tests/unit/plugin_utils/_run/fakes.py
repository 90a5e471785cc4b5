"""Fakes at the two boundaries of a run: the API server's transport, and the NodeClient."""

import json
import threading
import time
from collections import defaultdict
from datetime import UTC, datetime
from email.utils import formatdate
from urllib.parse import parse_qs, urlsplit

from plugins.plugin_utils._cluster.transport import Response
from plugins.plugin_utils._model.kubelet.live_metrics import compute_kubepods_limits
from plugins.plugin_utils._model.primitives.quantity import format_resources
from plugins.plugin_utils._run import run_state

HOLDER = "operator@controller.example.com"


class FakeClock:
    """Replaces `time.monotonic` and `time.sleep`, so that a timeout passes at once."""

    def __init__(self):
        self.now = 1000.0

    def get_time(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


def _merge_patch(target, patch):
    for key, value in patch.items():
        if isinstance(value, dict):
            _merge_patch(target.setdefault(key, {}), value)
        elif value is None:
            target.pop(key, None)
        else:
            target[key] = value


def build_pod(name, node, owner_kind="ReplicaSet", **status):
    owner = {"apiVersion": "apps/v1", "kind": owner_kind, "name": name, "uid": name, "controller": True}
    return {
        "metadata": {"name": name, "namespace": "default", "uid": name, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "app"}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], **status},
    }


class FakeApiServer:
    """A Transport that holds Nodes, Pods, ReplicaSets and the Lease in memory."""

    server = "https://api.example.com"

    def __init__(self):
        self.nodes, self.pods, self.replica_sets, self.event_reasons = {}, {}, {}, defaultdict(list)
        self.holder = HOLDER
        self.on_event = {}
        """Callbacks by the reason of an Event."""
        self.errors = {}
        """Status codes by (method, end of the path). Status 0 is a connection error."""
        self._lock = threading.Lock()

    def add_node(self, node):
        self.nodes[node.name] = {
            "metadata": {"name": node.name, "labels": dict(node.labels), "resourceVersion": "1"},
            "spec": {},
            "status": {"capacity": format_resources(node.capacity)},
        }
        self.post_status(node.name, node.allocatable, heartbeat=0)

    def post_status(self, name, allocatable=None, *, heartbeat=None, ready=True):
        timestamp = datetime.fromtimestamp(time.time() if heartbeat is None else heartbeat, UTC).isoformat()
        status = self.nodes[name]["status"]
        status["conditions"] = [{"type": "Ready", "status": str(ready), "lastHeartbeatTime": timestamp}]
        if allocatable:
            status["allocatable"] = format_resources(allocatable)

    def add_pod(self, pod):
        self.pods[pod["metadata"]["name"]] = pod

    @property
    def cordoned_nodes(self):
        return {name for name, node in self.nodes.items() if node["spec"].get("unschedulable")}

    def _build_row(self, name):
        is_available = self.nodes[name]["status"]["conditions"][0]["status"] == "True"
        return {"cells": [name, "Ready" if is_available and name not in self.cordoned_nodes else "Unavailable"]}

    def _route(self, method, path, query, body):
        match method, path.strip("/").split("/"):
            case "GET", ["api", "v1", "nodes"] if "labelSelector" in query:
                return {
                    "items": [n for n in self.nodes.values() if query["labelSelector"][0] in n["metadata"]["labels"]]
                }
            case "GET", ["api", "v1", "nodes"]:
                return {"rows": [*map(self._build_row, self.nodes)]}
            case _, ["api", "v1", "nodes", name]:
                _merge_patch(self.nodes[name], body or {})
                return self.nodes[name]
            case "GET", [*_, "pods"]:
                node = query.get("fieldSelector", [""])[0].removeprefix("spec.nodeName=")
                return {"items": [pod for pod in self.pods.values() if pod["spec"]["nodeName"] == node]}
            case "POST", [*_, name, "eviction"]:
                del self.pods[name]
            case "POST", [*_, "events"]:
                self.event_reasons[body["involvedObject"]["name"]].append(body["reason"].removeprefix("Headroom"))
                self.on_event.get(body["reason"].removeprefix("Headroom"), bool)()
            case "GET", [*_, "leases", _]:
                return {"spec": {"holderIdentity": self.holder}}
            case "GET", [*_, "replicasets", name]:
                return self.replica_sets.get(name, {"spec": {"replicas": 1}, "status": {"readyReplicas": 1}})
            case "GET", [*_, "daemonsets" | "poddisruptionbudgets" | "readyz" | "version"]:
                pass
            case _:
                raise AssertionError(f"Unexpected request: {method} {path}")
        return {}

    def send(self, request):
        url, date = urlsplit(request.target), formatdate(usegmt=True)
        for (method, suffix), status in self.errors.items():
            if request.method == method and url.path.endswith(suffix):
                if not status:
                    raise ConnectionError("connection refused")
                return Response(status, date, json.dumps({"message": "injected error"}).encode())
        with self._lock:
            body = self._route(request.method, url.path, parse_qs(url.query), json.loads(request.body or "null"))
            return Response(200, date, json.dumps({"metadata": {"resourceVersion": "1"}} | body).encode())


class FakeNodeClient:
    """A node whose kubelet loads each config, unless `script` holds other results.

    `script[method]` lists the results of that method's next calls. An exception is raised, a callable is called for
    the result, and a dict is merged into the normal reply.
    """

    def __init__(self, api_server, host):
        self._api_server, self._plan = api_server, run_state.PLANS.get(host)
        self.calls, self.script, self.job = [], defaultdict(list), None
        self._state, self._config, self._started = "started", self._plan.context.base.config, 0

    def _reply(self, method, normal_reply=None):
        self.calls.append(method)
        result = self.script[method].pop(0) if self.script[method] else None
        result = result() if callable(result) else result
        if isinstance(result, Exception):
            raise result
        return (normal_reply or {}) | result if isinstance(result, dict) else result or normal_reply

    def _build_metrics(self):
        limit = compute_kubepods_limits(self._plan.context.machine.capacity, self._config)["memory"]
        metrics = {"kubepods": "/kubepods", "page": 1, "limit": int(limit), "working_set": 0, "oom": 0, "pids": 0}
        return {"live_metrics": metrics | {"signals": {}, "containers": []}, "checkpoints": {}}

    def build_status(self):
        metrics = self._build_metrics()
        status = {"state": self._state, "error": "", "revert_error": "", "exit_reason": "", "age": 60}
        return status | metrics | {"started": self._started, "metrics_before": metrics["live_metrics"]}

    def _start_kubelet(self, state, config, allocatable):
        self._state, self._config, self._started = state, config, time.time()
        self._api_server.post_status(self._plan.context.node.name, allocatable)

    def prepare_change(self, record, kubelet):
        return self._reply("prepare_change", self._build_metrics())

    def read_live_metrics(self, kubelet):
        return self._reply("read_live_metrics", self._build_metrics())

    def commit_change(self, record, kubelet):
        self._reply("commit_change")

    def abandon_change(self):
        self._reply("abandon_change")

    def apply_change(self, job, kubelet, settle):
        self.job = job
        self._start_kubelet("started", self._plan.proposal.config, self._plan.predicted)
        return self._reply("apply_change", self.build_status())

    def revert_change(self, error, settle):
        self._start_kubelet("reverted", self._plan.context.base.config, self._plan.context.node.allocatable)
        return self._reply("revert_change", self.build_status())

    def resume_change(self, job, error, settle):
        return self._reply("resume_change", self.build_status())

    def monitor_kubelet(self, kubelet):
        return self._reply("monitor_kubelet", "")

    def get_job_status(self, settle=0):
        return self._reply("get_job_status", self.build_status())

    def prove_change(self):
        return self._reply("prove_change")

    def check_kubelet(self, kubelet):
        return self._reply("check_kubelet", "")
