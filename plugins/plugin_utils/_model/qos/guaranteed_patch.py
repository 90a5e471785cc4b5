"""The requests and limits that make a workload Guaranteed, and the `kubectl patch` command that sets them."""

import json
import math
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from ..host.machine import ResourceUsage
from ..primitives.quantity import MI, format_resources
from .add_ons import is_add_on
from .classification import (
    GUARANTEED,
    QOS_RESOURCES,
    ClassifiedPod,
    ContainerResources,
    PodResources,
    explain_not_guaranteed,
)
from .declared_resources import UNNAMED_CONTAINER_PREFIX
from .workload_kinds import BUILT_IN_SPEC_PATHS, is_custom_api

_PATCHABLE_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
"""The built-in kinds whose controller applies a patched template to its pods."""

_ADD_ON_REMEDY = (
    "This is a cluster add-on, and its installer would overwrite a patch. "
    "If it must be Guaranteed, set its resources in the installer's configuration."
)

INJECTED_CONTAINERS = frozenset(
    [
        "istio-init",
        "istio-proxy",
        "istio-validation",
        "linkerd-init",
        "linkerd-network-validator",
        "linkerd-proxy",
        "vault-agent",
        "vault-agent-init",
        "daprd",
    ]
)
"""Containers that webhooks add to pods. A patch that named one would add it to the template, without an image."""


@dataclass(frozen=True)
class QosAdvice:
    """A workload's QoS class, and how to make it Guaranteed."""

    workload: str
    qos_class: str
    reasons: tuple[str, ...] = ()
    """One reason for each container that prevents the Guaranteed class."""
    patch: str = ""
    """A shell command, or an empty string if the workload can't be patched."""
    remedy: str = ""
    """Instructions for the user. If there is a patch, it is the last line."""

    def to_dict(self) -> dict[str, Any]:
        """Return the public form, as the `qos` filter and the `qos_info` module return it."""
        return {
            "workload": self.workload,
            "qos_class": self.qos_class,
            "reasons": list(self.reasons),
            "patch": self.patch,
            "remedy": self.remedy,
        }


def _estimate_limit(usage: ResourceUsage | None, resource: str) -> Fraction:
    """Return a limit with a margin above `usage`. CPU gets a larger margin, because its usage is a lifetime average."""
    if usage is None:
        return Fraction(0)
    if resource == "cpu":
        return Fraction(max(2, math.ceil(usage.cpu * 2 * 20)), 20)
    return Fraction(max(2, math.ceil(usage.memory * 1.5 / (32 * MI))) * 32 * MI)


def _recommend_amount(
    resources: PodResources, container: ContainerResources, resource: str, usages: Mapping[str, ResourceUsage]
) -> Fraction:
    """Return the amount for both request and limit, or 0 if neither the spec nor `usages` provides one.

    An existing limit is kept, so that no container's limit is lowered.
    """
    if resource in container.limits:
        return container.limits[resource]
    if container.role in ("init container", "pod"):
        long_running = (other for other in resources.containers if other.role != "init container")
        amounts = [_recommend_amount(resources, other, resource, usages) for other in long_running]
        # An init container runs before the others, so an amount up to their maximum adds nothing to the pod's request.
        minimum = Fraction(sum(amounts)) if container.role == "pod" else max(amounts, default=Fraction(0))
    else:
        minimum = _estimate_limit(usages.get(container.name), resource)
    return max(container.requests.get(resource, minimum), minimum)


def _build_patch_command(workload: str, recommendations: list[tuple[ContainerResources, dict[str, str]]]) -> str:
    kind, _separator, key = workload.partition(" ")
    namespace, _separator, name = key.rpartition("/")
    body: dict[str, Any] = {}
    for container, quantities in recommendations:
        resources = {"resources": {"requests": quantities, "limits": quantities}}
        if container.role == "pod":
            body |= resources
        else:
            field = "containers" if container.role == "container" else "initContainers"
            body.setdefault(field, []).append({"name": container.name, **resources})
    for field in reversed(BUILT_IN_SPEC_PATHS[kind]):
        body = {field: body}
    namespace_flags = [f"--namespace={namespace}"] if namespace else []
    patch = json.dumps(body, separators=(",", ":"))
    return shlex.join(["kubectl", "patch", f"{kind.lower()}/{name}", *namespace_flags, "--patch", patch])


def build_advice(
    workload: str,
    resources: PodResources,
    usages: Mapping[str, ResourceUsage],
    injected_names: frozenset[str] = frozenset(),
    api_version: str = "",
) -> QosAdvice:
    """Return the advice for `workload`, which has the form `StatefulSet shop/db`.

    `usages` has the peak usage of each container by name. Containers in `injected_names` are omitted from the patch.
    `api_version` is the workload's. A custom resource gets no patch, even if a built-in kind has the same name.
    """
    if resources.qos == GUARANTEED:
        return QosAdvice(workload, GUARANTEED)
    kind = workload.partition(" ")[0]
    mismatched = [entry for entry in resources.qos_inputs if any(map(entry.describe_mismatch, QOS_RESOURCES))]
    amounts_by_container = [
        (container, {name: _recommend_amount(resources, container, name, usages) for name in QOS_RESOURCES})
        for container in mismatched
        if container.name not in injected_names
    ]
    recommendations = [(container, format_resources(amounts)) for container, amounts in amounts_by_container]

    # A strategic merge patch identifies containers by name.
    has_names = not any(container.name.startswith(UNNAMED_CONTAINER_PREFIX) for container in resources.containers)
    is_patchable = kind in _PATCHABLE_KINDS and has_names and not is_custom_api(api_version)

    patch, sentences = "", []
    if injected := [container.name for container in mismatched if container.name in injected_names]:
        sentences.append(f"Give {', '.join(injected)} equal requests and limits in the settings of the injector.")
    if unknown := [container.name or "the pod" for container, amounts in amounts_by_container if 0 in amounts.values()]:
        sentences.append(f"Give {', '.join(unknown)} equal requests and limits for cpu and memory.")
    elif recommendations and is_patchable:
        patch = _build_patch_command(workload, recommendations)
        effect = "applies from the next job on" if kind == "CronJob" else "restarts the pods"
        sentences.append(f"This patch makes requests equal to limits, and {effect}:\n{patch}")
    elif recommendations:
        summary = "; ".join(
            f"{container.name or 'pod'}: cpu {quantities['cpu']}, memory {quantities['memory']}"
            for container, quantities in recommendations
        )
        location = "its manifest on each node" if kind == "StaticPod" else "its manifest, and recreate the pods"
        sentences.append(f"Set both requests and limits ({summary}) in {location}.")
    return QosAdvice(workload, resources.qos, tuple(explain_not_guaranteed(resources)), patch, " ".join(sentences))


def _build_pod_advice(classified: ClassifiedPod, usages: Mapping[str, ResourceUsage]) -> QosAdvice:
    workload, resources, owner = classified.workload, classified.resources, classified.pod.owner
    if is_add_on(classified.pod):
        return QosAdvice(workload, resources.qos, tuple(explain_not_guaranteed(resources)), remedy=_ADD_ON_REMEDY)
    return build_advice(workload, resources, usages, INJECTED_CONTAINERS, owner.api_version if owner else "")


def build_workload_advice(
    pods: Iterable[ClassifiedPod], usages: Mapping[str, Mapping[str, ResourceUsage]]
) -> list[QosAdvice]:
    """Return advice for each workload whose newest pod is not Guaranteed. `usages` is by workload, then container."""
    newest_pods: dict[str, ClassifiedPod] = {}
    for pod in pods:
        if not pod.pod.is_finished and pod.created >= newest_pods.get(workload := pod.workload, pod).created:
            newest_pods[workload] = pod
    return [
        _build_pod_advice(pod, usages.get(workload, {}))
        for workload, pod in sorted(newest_pods.items())
        if pod.resources.qos != GUARANTEED
    ]
