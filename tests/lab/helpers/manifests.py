"""Builders of Kubernetes manifests."""

from tests.lab.harness.layout import GUEST, POD_IMAGE
from tests.lab.harness.optional_hosts import GUEST_TAINT


def build_pod(name, node=None, script="", resources=None, **spec):
    """Return a Pod labelled `app=name`, whose container runs the shell `script` and then sleeps until SIGTERM.

    `node` is a Node name for the nodeSelector. `spec` adds or replaces fields of the Pod's spec.
    """
    command = ["sh", "-c", f"trap exit TERM; {script or ':'}; sleep 99999 & wait"]
    container = {"name": "main", "image": POD_IMAGE, "imagePullPolicy": "Never", "command": command}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {
            "terminationGracePeriodSeconds": 1,
            "containers": [{**container, "resources": resources or {}}],
            **({"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}),
            **spec,
        },
    }


def build_guest_pod(name, resources):
    """Return a Pod that selects the guest's Node and tolerates its taint."""
    toleration = {"operator": "Exists", "key": GUEST_TAINT["key"]}
    return build_pod(name, GUEST.hostname, resources=resources, tolerations=[toleration])


def build_workload(pod, kind="Deployment", **spec):
    """Return an apps/v1 workload of `kind` with `pod` as its template. `spec` adds fields such as `replicas`."""
    metadata = pod["metadata"]
    spec |= {"selector": {"matchLabels": metadata["labels"]}, "template": {"metadata": metadata, "spec": pod["spec"]}}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": metadata["name"]}, "spec": spec}


def build_job(pod, **spec):
    """Return a Job with `pod` as its template, which fails with its first pod. `spec` adds or replaces fields."""
    template = {"metadata": pod["metadata"], "spec": pod["spec"] | {"restartPolicy": "Never"}}
    spec = {"backoffLimit": 0, "template": template, **spec}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": pod["metadata"]["name"]}, "spec": spec}


def build_disruption_budget(app, name=""):
    """Return a PodDisruptionBudget with minAvailable 1 for the pods of `app`. `name` defaults to `app`."""
    spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": 1}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name or app}, "spec": spec}
