"""The kinds of manifest that contain a pod spec, and the path of that spec."""

from collections.abc import Mapping
from typing import Any

from ..objects.selectors import Json

_SPEC_PATH = ("spec",)
_TEMPLATE_SPEC_PATH = ("spec", "template", "spec")

BUILT_IN_SPEC_PATHS: Mapping[str, tuple[str, ...]] = {
    "Pod": _SPEC_PATH,
    "PodTemplate": ("template", "spec"),
    "ReplicationController": _TEMPLATE_SPEC_PATH,
    "ReplicaSet": _TEMPLATE_SPEC_PATH,
    "Deployment": _TEMPLATE_SPEC_PATH,
    "StatefulSet": _TEMPLATE_SPEC_PATH,
    "DaemonSet": _TEMPLATE_SPEC_PATH,
    "Job": _TEMPLATE_SPEC_PATH,
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE_SPEC_PATH),
}

_CUSTOM_SPEC_PATHS: Mapping[tuple[str, str], tuple[str, ...]] = {
    ("apps.kruise.io", "CloneSet"): _TEMPLATE_SPEC_PATH,
    ("apps.kruise.io", "DaemonSet"): _TEMPLATE_SPEC_PATH,
    ("apps.kruise.io", "StatefulSet"): _TEMPLATE_SPEC_PATH,
    ("apps.openshift.io", "DeploymentConfig"): _TEMPLATE_SPEC_PATH,
    ("argoproj.io", "Rollout"): _TEMPLATE_SPEC_PATH,
    ("keda.sh", "ScaledJob"): ("spec", "jobTargetRef", "template", "spec"),
    ("serving.knative.dev", "Configuration"): _TEMPLATE_SPEC_PATH,
    ("serving.knative.dev", "Revision"): _SPEC_PATH,
    ("serving.knative.dev", "Service"): _TEMPLATE_SPEC_PATH,
}
"""By API group and kind. In other custom resources, `containers` may be only a patch for the operator's pods."""


def _get_api_group(api_version: object) -> str:
    return str(api_version or "").rpartition("/")[0]


def is_custom_api(api_version: object) -> bool:
    """Return whether the group of `api_version`, such as `argoproj.io/v1alpha1`, is not one of Kubernetes's own."""
    group = _get_api_group(api_version)
    return "." in group and not group.endswith(".k8s.io")


def _get_spec_with_containers(manifest: Json, path: tuple[str, ...]) -> Json | None:
    spec: Any = manifest
    for field in path:
        spec = spec.get(field) if isinstance(spec, Mapping) else None
    return spec if isinstance(spec, Mapping) and spec.get("containers") else None


def _search_pod_spec(manifest: Json) -> Json | None:
    specs = (_get_spec_with_containers(manifest, path) for path in BUILT_IN_SPEC_PATHS.values())
    return next(filter(None, specs), None)


def find_pod_spec(manifest: Json) -> Json | None:
    """Return the pod spec of `manifest`, or None if its kind has no known pod template or that has no containers.

    A manifest without a `kind` is searched at the paths of all built-in kinds.
    """
    if not manifest.get("kind"):
        return _search_pod_spec(manifest)
    kind, api_version = str(manifest["kind"]), manifest.get("apiVersion")
    if is_custom_api(api_version):
        path = _CUSTOM_SPEC_PATHS.get((_get_api_group(api_version), kind))
    else:
        path = BUILT_IN_SPEC_PATHS.get(kind)
    return _get_spec_with_containers(manifest, path) if path else None


def may_create_pods(manifest: Json) -> bool:
    """Return whether `manifest` is a custom resource or has containers. It is false for a ConfigMap or a Service."""
    return is_custom_api(manifest.get("apiVersion")) or _search_pod_spec(manifest) is not None
