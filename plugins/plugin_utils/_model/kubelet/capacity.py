"""The comparison of the modelled capacity and Allocatable with those that a Node reports."""

from ..config.merge import Config
from ..host.host_parser import compute_pod_capacity
from ..host.machine import Machine
from ..objects.node import Node
from ..primitives.problem import Problem
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import Resources, format_quantity
from .allocatable import compute_allocatable

STORAGE = "ephemeral-storage"

VARIABLE_SIZE_FILESYSTEMS = ("zfs",)
"""File systems whose size varies with the usage of their pool, and which the kubelet does not measure by statvfs."""
_GROWABLE_FILESYSTEMS = ("ext3", "ext4", "xfs", "btrfs")
"""File systems that can grow while they are mounted, and which the kubelet measures by statvfs."""


def adopt_reported_storage(capacity: Resources, node: Node) -> Resources:
    """Return `capacity` with the storage capacity of `node`, which a kubelet samples once, when it starts."""
    reported = node.capacity.get(STORAGE)
    return {**capacity, STORAGE: reported} if reported and STORAGE in capacity else capacity


def list_differing_resources(modelled: Resources, reported: Resources) -> list[str]:
    """Return the resources in `modelled` for which a Node's status has another amount. It never reports `pid`."""
    return [name for name, amount in modelled.items() if name != "pid" and reported.get(name, 0) != amount]


def _describe_differences(field: str, modelled: Resources, reported: Resources) -> dict[str, str]:
    return {
        name: f"{field} {name} is {format_quantity(name, reported.get(name, 0))}, "
        f"not the modelled {format_quantity(name, modelled[name])}"
        for name in list_differing_resources(modelled, reported)
    }


def check_capacity(machine: Machine, node: Node, config: Config | None) -> list[Problem]:
    """Return an error if `node` reports a capacity or an Allocatable that the model does not explain.

    Such a node would fail the verification of both its change and its revert. `config` is the config of the running
    kubelet. If that is None because it is not known, the values that depend on it are not compared.
    """
    capacity, problems = dict(machine.capacity), []
    del capacity["pods"]
    if config is not None:
        capacity["pods"] = compute_pod_capacity(capacity["cpu"], config)
    if STORAGE not in node.capacity and (config is None or config.get("localStorageCapacityIsolation") is False):
        capacity.pop(STORAGE, None)
    differences = _describe_differences("capacity", capacity, node.capacity)
    has_grown = 0 < node.capacity.get(STORAGE, 0) < capacity.get(STORAGE, 0)
    if has_grown and machine.storage_type in _GROWABLE_FILESYSTEMS:
        message = (
            f"The {machine.storage_type} file system has grown since the kubelet started: "
            f"Node {node.name}'s {differences.pop(STORAGE)}. The prediction uses the new size."
        )
        problems.append(Problem(ProblemCode.CAPACITY_MISMATCH, message, severity="warning"))
    if config is not None and not differences:
        allocatable = compute_allocatable(adopt_reported_storage(capacity, node), config)
        differences = _describe_differences("Allocatable", allocatable, node.allocatable)
    if differences:
        message = (
            f"Node {node.name}'s {'; '.join(differences.values())}. "
            "Neither a change nor its revert could be verified on this node."
        )
        remedy = (
            "If the machine or the config changed after the kubelet started, restart the kubelet and run this again. "
            "Otherwise exclude this host with --limit."
        )
        problems.append(Problem(ProblemCode.CAPACITY_MISMATCH, message, remedy))
    return problems
