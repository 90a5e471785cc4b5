"""The detection of cluster add-ons, whose installer overwrites a patch at its next upgrade or reconciliation."""

import re

from ..objects.pod import Pod
from .classification import CRITICAL_PRIORITY

_INSTALLER_LABELS = (
    ("addonmanager.kubernetes.io/mode", "Reconcile"),
    ("kubernetes.azure.com/managedby", "aks"),
)
_INSTALLER_NAMESPACE_PATTERN = re.compile(r"calico-(system|apiserver)|gke-managed-.+|openshift-.+")
_ADD_ON_NAME_PATTERN = re.compile(
    r"(coredns|kube-dns|dns-autoscaler|nodelocaldns|node-local-dns|kube-proxy|konnectivity-agent|metrics-server"
    r"|etcd|kube-apiserver|kube-controller-manager|kube-scheduler"
    r"|aws-node|calico|canal|cilium|kindnet|kube-flannel|kube-router"
    r"|helm-install|local-path-provisioner|rke2|svclb|traefik)-"
)
"""The pod name prefixes of add-ons in `kube-system`. It identifies those that lack a critical priority."""


def is_add_on(pod: Pod) -> bool:
    """Return whether `pod` belongs to an add-on or a control plane component that an installer manages."""
    if pod.namespace == "kube-system" and (pod.priority >= CRITICAL_PRIORITY or _ADD_ON_NAME_PATTERN.match(pod.name)):
        return True
    has_installer_label = any(pod.labels.get(key) == value for key, value in _INSTALLER_LABELS)
    return has_installer_label or _INSTALLER_NAMESPACE_PATTERN.fullmatch(pod.namespace) is not None
