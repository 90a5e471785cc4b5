"""What was read from each host, and the lookup of its Node."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ....module_utils._node.protocol import HostRecord, KubeletRecord, NodeObservation
from ..inputs.options import HostOptions, RunOptions
from ..objects.node import Node
from ..primitives.formatting import format_count, format_list
from ..primitives.problem import Problem, ProblemError, Severity
from ..primitives.problem_codes import ProblemCode

_MAX_LISTED_NODES = 20


@dataclass(frozen=True)
class Observation:
    """One inventory host's variables and state."""

    host: str
    address: str = ""
    groups: tuple[str, ...] = ()
    options: HostOptions | None = None
    """None if the host's variables are invalid."""
    run_options: RunOptions | None = None
    """None if the run-wide variables are invalid on this host."""
    run_values: Mapping[str, object] = field(default_factory=dict)
    """The run-wide variables before parsing."""
    problems: tuple[Problem, ...] = ()
    """The problems with the host's variables."""
    read_error: str = ""
    """The error that prevented reading the host. If it is set, `raw` is None."""
    unreachable: bool = False
    bare: bool = False
    """Whether a host with a `read_error` is known to have none of the systemd units that run a kubelet."""
    raw: NodeObservation | None = None
    """The node's reply."""

    @property
    def host_record(self) -> HostRecord:
        """The machine's part of `raw`. Raises ValueError for a host that was not read."""
        if self.raw is None:
            raise ValueError(f"{self.host} was not read: {self.read_error}")
        return self.raw["host"]

    @property
    def has_kubelet(self) -> bool:
        """Whether the host was read and has a kubelet."""
        return bool(self.raw and self.raw["kubelet"])


class NodeIndex:
    """An index that finds the Node of a host in constant time."""

    def __init__(self, nodes: Iterable[Node], cluster: str) -> None:
        self._cluster = cluster
        self._by_name: dict[str, Node] = {}
        self._by_machine: dict[tuple[str, str], list[Node]] = defaultdict(list)
        self._by_address: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            self._by_name[node.name] = node
            self._by_machine[node.machine_id, node.boot_id].append(node)
            for address in {node.name, *node.addresses}:
                self._by_address[address].append(node)

    def find_by_address(self, observation: Observation) -> Node | None:
        """Return the only Node that has the host's name or address, if there is exactly one.

        This is a heuristic for a host that could not be read. It only decides whether that host may be left out.
        """
        matches = {
            node.name: node
            for address in (observation.address, observation.host)
            for node in self._by_address.get(address.lower(), ())
        }
        return matches.popitem()[1] if len(matches) == 1 else None

    def find_by_machine(self, host: HostRecord) -> list[Node]:
        """Return the Nodes that report the machine ID and the boot ID of `host`."""
        return self._by_machine.get((host["machine_id"], host["boot_id"]), [])

    def match_kubelet(self, name: str, host: HostRecord, kubelet: KubeletRecord) -> Node:
        """Return the Node of `kubelet`, whose node name is `name`, or raise ProblemError.

        The name is checked against the machine's IDs, because two clusters may have a Node with the same name.
        """
        named, same_machine = self._by_name.get(name), self.find_by_machine(host)
        if named in same_machine:
            return named
        # The name is certain only if it comes from a certificate. Otherwise a cloud provider may have chosen another.
        if len(same_machine) == 1 and not kubelet["certificate"]:
            return same_machine[0]
        if named and named.machine_id == host["machine_id"] and not (named.ready and kubelet["pid"]):
            return named  # The host has rebooted, and its kubelet has not reported the new boot ID.
        remedy = "Check the kubeconfig and context, or exclude this host with --limit."
        if named:
            message = f"Node {name} of {self._cluster} is another machine: its machine or boot ID differs."
            raise ProblemError(Problem(ProblemCode.WRONG_CLUSTER, message, remedy))
        message = f"The kubelet's node name is {name}, and {self._cluster} has no such Node."
        raise ProblemError(Problem(ProblemCode.UNMATCHED_NODE, message, remedy))


def _get_short_name(name: str) -> str:
    """Return the first label of a DNS name in lower case, or an IP address unchanged."""
    label = name.lower().partition(".")[0]
    return name.lower() if label.isdigit() else label


def _match_unread_hosts(nodes: Collection[Node], addresses: Mapping[str, str]) -> tuple[set[str], int]:
    """Return the names of the `nodes` that match a host of `addresses`, and the number of hosts that match none."""
    by_name: dict[str, set[str]] = defaultdict(set)
    by_short_name: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        for name in (node.name, *node.addresses):
            by_name[name.lower()].add(node.name)
            by_short_name[_get_short_name(name)].add(node.name)
    matched_names, unmatched_host_count = set[str](), 0
    for host, address in addresses.items():
        candidates = (
            *(by_name.get(name.lower(), ()) for name in (address, host)),
            *(by_short_name.get(_get_short_name(name), ()) for name in (address, host)),
        )
        # An address that several Nodes share, as behind NAT, identifies none of them.
        if match := next((names for names in candidates if len(names) == 1), None):
            matched_names.update(match)
        else:
            unmatched_host_count += 1
    return matched_names, unmatched_host_count


def check_inventory(
    nodes: Collection[Node], observations: Iterable[Observation], other_hosts: Mapping[str, str]
) -> list[Problem]:
    """Return a problem that names the `nodes` for which the inventory has no host.

    `other_hosts` has the address of each inventory host outside this run. A host that was not read can be matched
    only by name and address, so the problem is a note if the unmatched hosts could account for all of those Nodes.
    """
    index, node_names = NodeIndex(nodes, ""), {node.name for node in nodes}
    read_names, unread_hosts = set[str](), dict(other_hosts)
    for observation in observations:
        if (raw := observation.raw) and raw["node_name"] in node_names:
            read_names.add(raw["node_name"])
        elif raw:
            read_names.update(node.name for node in index.find_by_machine(raw["host"]))
        elif not observation.bare:
            unread_hosts[observation.host] = observation.address
    matched_names, unmatched_host_count = _match_unread_hosts(nodes, unread_hosts)
    missing_names = sorted(node_names - read_names - matched_names)
    if not missing_names:
        return []
    message = (
        f"No inventory host matches {format_count(len(missing_names), 'Node')} of the cluster, "
        f"which this run does not cover: {format_list(missing_names, _MAX_LISTED_NODES)}."
    )
    if unmatched_host_count:
        message += (
            f" The inventory may list such a Node under another name: {format_count(unmatched_host_count, 'host')} "
            "that this run did not read matched no Node by name or address."
        )
    remedy = "Add each Node's host to the inventory, or delete the Node if its machine is gone."
    severity: Severity = "warning" if len(missing_names) > unmatched_host_count else "note"
    return [
        Problem(ProblemCode.NODE_NOT_IN_INVENTORY, message, remedy, value=",".join(missing_names), severity=severity)
    ]
