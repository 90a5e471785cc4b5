"""The public facts of a node."""

from dataclasses import replace
from typing import Any

from ....module_utils._node.protocol import NodeObservation
from ..config.merge import CONFIG_FLAGS, get_cgroup_driver
from ..config.schema import HEADER
from ..host.host_parser import describe_host, parse_machine
from ..primitives.version import NEWEST_VERSION, format_version
from .state import Kubelet

# Facts are cached and printed, so they contain only the fields that affect a reservation, and no credentials.
_PUBLIC_FIELDS = {"featureGates", "memorySwap"} | {
    field for flag, (field, _parser) in CONFIG_FLAGS.items() if flag != "experimental-allocatable-ignore-eviction"
}


def build_node_facts(raw: NodeObservation) -> dict[str, Any]:
    """Build the result of `node_facts` from the node's record. Without a kubelet, the kubelet's facts are None."""
    host = raw["host"]
    if not raw["kubelet"]:
        return describe_host(host, parse_machine(host, NEWEST_VERSION, {})) | dict.fromkeys(
            ("cgroup_driver", "kubelet", "runtime")
        )
    kubelet = Kubelet.from_node(raw["kubelet"])
    config = kubelet.config
    process = replace(kubelet, flags=kubelet.raw["running_flags"]) if kubelet.running else kubelet
    return describe_host(host, parse_machine(host, kubelet.version, config)) | {
        "cgroup_driver": get_cgroup_driver(config),
        "kubelet": {
            "layout": kubelet.layout.name,
            "unit": kubelet.unit,
            "running": kubelet.running,
            "version": format_version(kubelet.version),
            "node_name": raw["node_name"],
            "flags": kubelet.raw["running_flags"],
            "next_flags": kubelet.flags,
            "config_path": process.main_path or None,
            "config_dir": process.get_flag("config-dir") or None,
            "root_dir": process.get_flag("root-dir") or kubelet.layout.root_dir,
            "config": {**HEADER, **{key: value for key, value in config.items() if key in _PUBLIC_FIELDS}},
        },
        "runtime": {
            "name": kubelet.runtime.name,
            "units": kubelet.runtime_units,
            "version": kubelet.runtime_version or None,
            "cgroup_driver": kubelet.runtime_driver or None,
        },
    }
