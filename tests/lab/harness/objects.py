"""Resetting API objects: deleting those that tests added, and running the reference workload."""

import json
from collections import defaultdict

from .controller import JsonObject, get_resource, run_kubectl
from .layout import FILES_DIRECTORY, STATE_DIRECTORY, WORKERS
from .process import LabError, wait_until

RESET_KINDS = (
    "namespaces,deployments,daemonsets,statefulsets,replicasets,jobs,pods,poddisruptionbudgets,"
    "persistentvolumeclaims,persistentvolumes,priorityclasses,runtimeclasses,limitranges,resourcequotas,"
    "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
)
WORKLOAD_FILE = FILES_DIRECTORY / "workload.yml"
WORKLOAD_KEYS = {("default", "Deployment/web"), ("default", "PodDisruptionBudget/web"), ("default", "DaemonSet/agent")}
WEB_PODS_PER_WORKER = 2
INITIAL_OBJECTS_PATH = STATE_DIRECTORY / "objects.json"

type ObjectKey = tuple[str, str]
"""An object's namespace and its Kind/name."""


def find_ready_condition(resource: JsonObject) -> JsonObject | None:
    """Return the Ready condition of a Node or Pod if its status is True, and None otherwise."""
    for condition in resource["status"].get("conditions", []):
        if condition["type"] == "Ready" and condition["status"] == "True":
            return condition
    return None


def _read_unowned_generations() -> dict[ObjectKey, str]:
    """Return the generation of each object that has no owner, and so is not garbage-collected."""
    fields = ("metadata.namespace", "kind", "metadata.name", "metadata.generation", "metadata.ownerReferences[0].kind")
    output = "--output=custom-columns=" + ",".join(f":.{field}" for field in fields)
    rows = (
        line.split()
        for line in run_kubectl("get", RESET_KINDS, "--all-namespaces", "--no-headers", output).splitlines()
    )
    return {
        (namespace.replace("<none>", "default"), f"{kind}/{name}"): generation
        for namespace, kind, name, generation, owner in rows
        if owner == "<none>"
    }


def save_initial_objects() -> None:
    """Record the objects of a new cluster, which a reset keeps."""
    wait_until(lambda: get_resource("serviceaccount", "default"), description="the default service account")
    INITIAL_OBJECTS_PATH.write_text(json.dumps(list(_read_unowned_generations())))


def _delete_objects(keys: list[ObjectKey]) -> None:
    names_by_namespace = defaultdict(list)
    for namespace, name in keys:
        names_by_namespace[namespace].append(name)
    for namespace, names in names_by_namespace.items():
        run_kubectl(
            "delete", f"--namespace={namespace}", "--ignore-not-found", "--wait=false", "--grace-period=1", *names
        )


def delete_added_objects(workload: bool) -> None:
    """Start to delete all added objects. If `workload`, keep the reference workload if it is complete and unedited."""
    generations = _read_unowned_generations()
    kept_keys = {tuple(key) for key in json.loads(INITIAL_OBJECTS_PATH.read_text())}
    if workload and all(generations.get(key) == "1" for key in WORKLOAD_KEYS):
        kept_keys |= WORKLOAD_KEYS
    # kube-controller-manager creates its controllers' service accounts lazily, so they may be newer than the record.
    _delete_objects([key for key in generations if key not in kept_keys and not _is_controller_account(key)])
    run_kubectl("delete", "lease", "headroom-kubelet", "--namespace=kube-system", "--ignore-not-found")
    run_kubectl("delete", "--raw=/api/v1/namespaces/default/events")


def _is_controller_account(key: ObjectKey) -> bool:
    namespace, name = key
    return (
        namespace == "kube-system"
        and name.startswith("ServiceAccount/")
        and name.endswith(("-controller", "-cleaner", "-publisher"))
    )


def _list_non_static_pods() -> list[JsonObject]:
    pods = get_resource("pods", "--all-namespaces")["items"]
    return [pod for pod in pods if "kubernetes.io/config.mirror" not in pod["metadata"].get("annotations", {})]


def _get_pod_key(pod: JsonObject) -> ObjectKey:
    return pod["metadata"]["namespace"], f"Pod/{pod['metadata']['name']}"


def _get_app_label(pod: JsonObject) -> str:
    return pod["metadata"].get("labels", {}).get("app", "") if pod["metadata"]["namespace"] == "default" else ""


def _check_added_objects_deleted() -> bool:
    """Return True if no namespace is terminating and all pods belong to the current reference workload.

    Otherwise delete the other pods and raise `LabError`.
    """
    if terminating_namespaces := run_kubectl(
        "get", "namespaces", "--field-selector=status.phase=Terminating", "--output=name"
    ):
        raise LabError(f"Namespaces are still terminating: {terminating_namespaces}")
    owners = get_resource("replicasets,daemonsets")["items"]
    workload_uids = {
        owner["metadata"]["uid"] for owner in owners if owner["metadata"]["name"].startswith(("web-", "agent"))
    }
    added_pods = [
        _get_pod_key(pod)
        for pod in _list_non_static_pods()
        if not any(owner["uid"] in workload_uids for owner in pod["metadata"].get("ownerReferences", []))
    ]
    if added_pods:
        # Their owners are deleted, but the garbage collector would give each its whole grace period.
        _delete_objects(added_pods)
        raise LabError(f"Added pods still exist: {added_pods}")
    return True


def _check_workload_balanced() -> bool:
    """Return True if each worker runs its expected number of pods, all Ready.

    Otherwise delete failed and surplus pods and raise `LabError`.
    """
    pods = _list_non_static_pods()
    pods_by_group = defaultdict(list)
    for pod in pods:
        if "deletionTimestamp" not in pod["metadata"]:
            pods_by_group[pod["spec"].get("nodeName"), _get_app_label(pod)].append(pod)
    expected_counts = {
        (worker.hostname, app): count
        for worker in WORKERS
        for app, count in (("web", WEB_PODS_PER_WORKER), ("agent", 1))
    }
    surplus_pods = [pod for group, count in expected_counts.items() for pod in pods_by_group[group][count:]]
    _delete_objects([_get_pod_key(pod) for pod in pods if pod in surplus_pods or pod["status"]["phase"] == "Failed"])
    unready_pods = [
        pod["metadata"]["name"]
        for pod in pods
        if "deletionTimestamp" in pod["metadata"] or not find_ready_condition(pod)
    ]
    unbalanced_groups = [group for group, count in expected_counts.items() if len(pods_by_group[group]) != count]
    if unready_pods or unbalanced_groups:
        raise LabError(f"Pods not Ready: {unready_pods}. Wrong pod count for (node, app): {unbalanced_groups}.")
    return True


def wait_for_initial_objects(workload: bool) -> None:
    """Wait until the added objects are deleted. If `workload`, apply the reference workload and wait until Ready."""
    wait_until(_check_added_objects_deleted, 120, "added objects to be deleted")
    if workload:
        run_kubectl("apply", "--validate=false", "--filename", WORKLOAD_FILE)
        wait_until(_check_workload_balanced, 120, "the reference workload")
