"""The classification of a run's hosts into those that can be planned and those that are excluded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..host.host_parser import parse_machine
from ..kubelet.capacity import VARIABLE_SIZE_FILESYSTEMS, adopt_reported_storage
from ..kubelet.crash_loop import build_crash_loop_problem
from ..kubelet.journal import Journal, JournalRecord
from ..kubelet.state import Kubelet
from ..objects.node import Node
from ..objects.snapshot import ClusterSnapshot
from ..primitives.problem import Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from ..sizing.measured import pool_usage_by_shape
from .node_plan import NodeContext
from .observation import NodeIndex, Observation
from .report import NodeReport

PLANNING_FAILED = "planning failed for it"
"""The reason in the report of a host for which planning raised a problem."""


@dataclass
class Fleet:
    """Every host of a run, and the problems found while planning."""

    contexts: dict[str, NodeContext] = field(default_factory=dict)
    """The hosts that can be planned."""
    excluded: dict[str, NodeReport] = field(default_factory=dict)
    """The other hosts, each with its final report."""
    problems: list[Problem] = field(default_factory=list)
    latest_change_id: str = ""
    """The id of the cluster's latest change, even if it reached only nodes that are down or outside this run."""

    def add_problems(self, host: str, problems: Iterable[Problem]) -> None:
        """Add `problems`, attributed to `host`."""
        self.problems += (replace(problem, host=host) for problem in problems)


def _report_down_node(host: str, node: Node, reason: str) -> NodeReport:
    return NodeReport(host, "later", reason, node.name, control_plane=node.is_control_plane, zone=node.zone)


def _report_skipped_host(host: str) -> NodeReport:
    return NodeReport(host, "skip", "it has no kubelet")


def _classify_unread_host(observation: Observation, nodes: NodeIndex) -> NodeReport:
    """Return the report of a host that may be left out although it could not be read, or raise ProblemError."""
    node = nodes.find_by_address(observation)
    if observation.bare and not node:
        return _report_skipped_host(observation.host)
    if not observation.unreachable:
        remedy = "Fix that error, or exclude this host with --limit."
        raise ProblemError(Problem(ProblemCode.UNREADABLE_HOST, observation.read_error, remedy))
    if node and not node.ready:
        return _report_down_node(observation.host, node, "it is unreachable, and its Node is down")
    remedy = "Fix the connection, or exclude this host with --limit."
    raise ProblemError(Problem(ProblemCode.UNREACHABLE, observation.read_error, remedy))


def _classify_host(observation: Observation, nodes: NodeIndex, rollback_id: str | None) -> NodeContext | NodeReport:
    """Return the host's context, or its report if it is excluded. Raises ProblemError if it blocks the run."""
    host, raw = observation.host, observation.raw
    if raw is None:
        return _classify_unread_host(observation, nodes)
    if not raw["kubelet"]:
        if same_machine := nodes.find_by_machine(raw["host"]):
            message = f"This host is Node {same_machine[0].name}, but its kubelet runs under no known systemd unit."
            raise ProblemError(Problem(ProblemCode.UNKNOWN_LAYOUT, message, "Exclude this host with --limit."))
        return _report_skipped_host(host)
    node = nodes.match_kubelet(raw["node_name"], raw["host"], raw["kubelet"])
    if observation.options is None:
        return NodeReport(host, "none", "its variables are refused", node.name)
    kubelet = Kubelet.from_node(raw["kubelet"], node)
    journal = Journal([JournalRecord.from_node(record) for record in raw["journal"]])
    # An unverified change, or the change to roll back, may be the reason that the node is down.
    needs_recovery = journal.has_unverified_change or (
        not kubelet.is_stable and any(record.id == rollback_id for record in journal.active_rollouts)
    )
    if kubelet.is_crash_looping and not needs_recovery:
        raise ProblemError(build_crash_loop_problem(kubelet.raw))
    if not (needs_recovery or node.ready):
        return _report_down_node(host, node, "its Node is not Ready")
    if not (needs_recovery or kubelet.running):
        message = f"The kubelet is not running, although Node {node.name} is Ready: {kubelet.raw['error']}"
        remedy = "Start the kubelet, or exclude this host with --limit."
        raise ProblemError(Problem(ProblemCode.KUBELET_DOWN, message, remedy))
    base = journal.restore_last_verified(kubelet)
    machine = replace(parse_machine(raw["host"], kubelet.version, base.config), previous_gap=journal.gap)
    if machine.storage_type in VARIABLE_SIZE_FILESYSTEMS:
        machine = replace(machine, capacity=adopt_reported_storage(machine.capacity, node))
    return NodeContext(host, node, observation.options, kubelet, base, machine, journal)


def _find_latest_change_id(observations: Sequence[Observation], snapshot: ClusterSnapshot) -> str:
    # A reverted attempt counts, so that rolling it back does not undo the change before it.
    journal_ids = (
        record["id"]
        for observation in observations
        if observation.raw
        for record in observation.raw["journal"]
        if record["kind"] != "edit"
    )
    return max(["", *journal_ids, *(node.latest_change_id for node in snapshot.nodes.values())])


def _pool_measured_usage(contexts: Mapping[str, NodeContext]) -> dict[str, NodeContext]:
    """Return the contexts of the hosts with the `measured` profile, with usage pooled by machine shape."""
    measured = {host: context for host, context in contexts.items() if context.options.request.is_measured}
    machines = pool_usage_by_shape(
        {host: context.machine for host, context in measured.items()},
        {host: context.base.config for host, context in measured.items()},
    )
    return {host: replace(measured[host], machine=machine) for host, machine in machines.items()}


def build_fleet(
    observations: Sequence[Observation], snapshot: ClusterSnapshot, cluster: str, rollback_id: str | None = None
) -> Fleet:
    """Match each host to its Node and classify it. `cluster` names the cluster in messages.

    `rollback_id` is None except in a rollback, where it is the requested change id, or empty for the latest change.
    """
    fleet = Fleet(latest_change_id=_find_latest_change_id(observations, snapshot))
    if rollback_id == "":
        rollback_id = fleet.latest_change_id
    nodes = NodeIndex(snapshot.nodes.values(), cluster)
    hosts_by_node: dict[str, str] = {}
    for observation in observations:
        host = observation.host
        try:
            result = _classify_host(observation, nodes, rollback_id)
            if isinstance(result, NodeReport):
                fleet.excluded[host] = result
            elif (first_host := hosts_by_node.setdefault(result.node.name, host)) == host:
                fleet.contexts[host] = result
            else:
                message = f"This host and {first_host} are both Node {result.node.name}."
                remedy = "List each machine once in the inventory."
                raise ProblemError(Problem(ProblemCode.DUPLICATE_HOST, message, remedy))
        except ProblemError as error:
            fleet.add_problems(host, error.problems)
            fleet.excluded[host] = NodeReport(host, "none", PLANNING_FAILED)
    fleet.contexts |= _pool_measured_usage(fleet.contexts)
    return fleet
