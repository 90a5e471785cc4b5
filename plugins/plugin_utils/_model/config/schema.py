"""Constants of the KubeletConfiguration schema."""

import re

STATUS_RESOURCES = ("cpu", "memory", "ephemeral-storage")
"""The reservable resources that appear in Node status."""
RESERVABLE_RESOURCES = (*STATUS_RESOURCES, "pid")
HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
"""The type metadata that every config file and drop-in needs."""
CONFIGZ_KEY = "kubeletconfig"
"""The key under which the kubelet's `/configz` endpoint returns its config."""
PLAIN_CGROUP = re.compile(r"(/\w[\w.:@-]*)+", re.A)
"""An absolute cgroup path that needs no escaping in a systemd unit or a shell command."""
