"""The state of the pods in the default namespace."""


def list_pods(lab, app):
    """Return the pods whose label `app` has this value."""
    return lab.get_resource("pods", f"--selector=app={app}")["items"]


def wait_for_ready_pods(lab, app, count=1, timeout=90):
    """Wait until the first container is ready in at least `count` pods of `app`."""

    def has_enough_ready_pods():
        statuses = [pod["status"].get("containerStatuses", [{}])[0] for pod in list_pods(lab, app)]
        return sum(bool(status.get("ready")) for status in statuses) >= count

    lab.wait_until(has_enough_ready_pods, timeout, f"{count} ready pods of {app}")


def get_container_restart_counts(lab):
    """Return the restart count of each container by container ID."""
    pods = lab.get_resource("pods")["items"]
    statuses = (status for pod in pods for status in pod["status"].get("containerStatuses", ()))
    return {status.get("containerID"): status["restartCount"] for status in statuses}
