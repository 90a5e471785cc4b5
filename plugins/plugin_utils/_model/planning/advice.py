"""Settings in the format of the tool that owns a node's config."""

import json
import shlex
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import yaml

from ..config.merge import CONFIG_FLAGS, Config

_FLAG_BY_FIELD = {field: flag for flag, (field, _parse) in CONFIG_FLAGS.items()}
_KUBESPRAY_RESOURCES = {"cpu": "cpu", "memory": "memory", "ephemeral-storage": "ephemeral_storage", "pid": "pid"}


def format_flag_value(key: str, value: Any) -> str:
    """Return `value` in the syntax of the kubelet flag for the config field `key`."""
    if key == "reservedMemory":
        return ";".join(f"{node['numaNode']}:{format_flag_value('', node['limits'])}" for node in value or ())
    if isinstance(value, Mapping):
        operator = "<" if key in ("evictionHard", "evictionSoft") else "="
        return ",".join(f"{name}{operator}{item}" for name, item in value.items())
    return ",".join(value) if isinstance(value, list) else str(value or "")


def _format_flags(settings: Config) -> list[str]:
    return [f"{_FLAG_BY_FIELD[key]}={format_flag_value(key, value)}" for key, value in settings.items()]


def _render_flag_lines(settings: Config) -> str:
    return "\n".join(shlex.quote(f"--{flag}") for flag in _format_flags(settings))


def _render_yaml(data: Config, indent: int = 0) -> str:
    # Each value is one line of JSON, which keeps quantities quoted.
    return textwrap.indent("\n".join(f"{key}: {json.dumps(value)}" for key, value in data.items()), " " * indent)


def _render_kubespray(settings: Config) -> str:
    variables = {
        f"{kind}_{_KUBESPRAY_RESOURCES[name]}_reserved": amount
        for kind in ("kube", "system")
        for name, amount in (settings.get(f"{kind}Reserved") or {}).items()
    }
    other_settings = {key: value for key, value in settings.items() if not key.endswith("Reserved")}
    if "evictionHard" in other_settings:
        variables["eviction_hard"] = other_settings.pop("evictionHard")
    return _render_yaml(variables | ({"kubelet_config_extra_args": other_settings} if other_settings else {}))


def _render_nodeadm(settings: Config) -> str:
    header = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"
    return f"{header}spec:\n  kubelet:\n    config:\n{_render_yaml(settings, 6)}"


def _render_k0s(settings: Config) -> str:
    return f"spec:\n  workerProfiles:\n    - name: headroom\n      values:\n{_render_yaml(settings, 8)}"


def _render_kubelet_arg(settings: Config) -> str:
    return yaml.safe_dump({"kubelet-arg": _format_flags(settings)}, width=10_000).strip()


_FORMATS: Mapping[str, tuple[str, Callable[[Config], str]]] = {
    "kubeadm": (
        "For nodes yet to join, and upgrades with no drop-in: save as kubeletconfiguration+merge.yaml\n"
        "in a directory, and pass that with --patches to every kubeadm join and upgrade.",
        _render_yaml,
    ),
    "kubespray": ("In Kubespray's inventory, for nodes yet to join:", _render_kubespray),
    "nodeadm": (
        "In the node group's user data:",
        _render_nodeadm,
    ),
    "k0s": (
        "In the controllers' k0s.yaml; then start the worker with --profile=headroom.",
        _render_k0s,
    ),
    "kubelet-arg": (
        "In config.yaml under /etc/rancher:",
        _render_kubelet_arg,
    ),
    "microk8s": ("In /var/snap/microk8s/current/args/kubelet; then other_settingsart MicroK8s.", _render_flag_lines),
    "flags": ("As the kubelet's flags, wherever this node's tooling takes them:", _render_flag_lines),
}
"""For each `settings_format` of a layout: where the settings go, and their renderer."""


def render_advice(settings_format: str, settings: Config) -> str:
    """Return `settings` in `settings_format`, below a comment that says where to put them."""
    heading, render = _FORMATS[settings_format]
    return f"{textwrap.indent(heading, '# ')}\n{render(settings)}"
