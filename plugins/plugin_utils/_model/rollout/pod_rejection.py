"""Pods that a kubelet has refused to run."""

from collections.abc import Container, Iterable

from ..objects.pod import Pod


def describe_rejected_pod(pods: Iterable[Pod], finished_uids: Container[str]) -> str:
    """Describe the first of `pods` that did not fit its node, except those in `finished_uids`; or return ""."""
    rejected = (pod for pod in pods if pod.reason.startswith("OutOf") and pod.uid not in finished_uids)
    return next((f"The kubelet rejected pod {pod.key} with {pod.reason}: {pod.message}" for pod in rejected), "")
