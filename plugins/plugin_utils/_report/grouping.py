"""Grouping of a report document's nodes and problems, so that the report of a large fleet stays short."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._model.config.schema import STATUS_RESOURCES
from .._model.primitives.formatting import format_approximate, format_count, format_list
from .._model.primitives.quantity import parse_quantity

type JsonObject = Mapping[str, Any]

CHANGING_ACTIONS = ("write", "restart", "drain")
UNSUCCESSFUL_OUTCOMES = ("stranded", "reverted", "failed", "deferred")
"""Most severe first."""
SEVERITIES = ("error", "warning", "note")
"""Most severe first."""
PRIMARY_RESOURCES = ("cpu", "memory")
"""The resources that reports show even if they do not change."""


def get_report_title(document: JsonObject) -> str:
    """Return the playbook's name, or `plan` for a rollout that was not applied."""
    playbook: str = document["playbook"]
    return "plan" if playbook == "rollout" and not document["applied"] else playbook


def format_summary(document: JsonObject) -> str:
    """Return the verdict, followed by the reason that the run stopped unless the verdict includes it."""
    verdict: str = document["verdict"]
    return verdict if document["stopped"] in verdict else f"{verdict} {document['stopped']}"


def group_hosts_by_text(nodes: Iterable[JsonObject], get_text: Callable[[JsonObject], str]) -> dict[str, list[str]]:
    """Map each distinct non-empty result of `get_text` to the hosts that have it."""
    hosts_by_text = defaultdict(list)
    for node in nodes:
        if text := get_text(node):
            hosts_by_text[text].append(node["host"])
    return dict(hosts_by_text)


def _format_range(quantities: Iterable[str | None]) -> str:
    """Return the exact value, or `min to max`: machines of one type differ by a few pages of memory."""
    distinct = sorted({text for text in quantities if text is not None}, key=parse_quantity)
    return f"{distinct[0]} to {distinct[-1]}" if len(distinct) > 1 else "".join(distinct)


def _format_delta(resource: str, before: str, after: str) -> str:
    """Return the signed difference of two quantities, such as `-1.5Gi (-9.9%)`."""
    old, new = parse_quantity(before), parse_quantity(after)
    if old == new:
        return "no change"
    percentage = f" ({float((new - old) / old):+.1%})" if old else ""
    return format_approximate(resource, new - old, "+") + percentage


@dataclass(frozen=True)
class NodeGroup:
    """Nodes of one shape: equal capacity, equal current reservations and the same change."""

    capacity_label: str
    action: str
    nodes: Sequence[JsonObject]

    @property
    def title(self) -> str:
        """The heading, such as `3 nodes with 4 CPUs and 15.3Gi memory`."""
        return f"{format_count(len(self.nodes), 'node')}{self.capacity_label and f' with {self.capacity_label}'}"

    @property
    def hosts(self) -> list[str]:
        """The inventory names of the nodes."""
        return [node["host"] for node in self.nodes]

    @property
    def hosts_by_action_reason(self) -> dict[str, list[str]]:
        """The hosts for each distinct reason for the action."""
        return group_hosts_by_text(self.nodes, lambda node: node["why"])

    @property
    def files(self) -> list[str]:
        """The distinct paths that change on any of the nodes."""
        return list(dict.fromkeys(path for node in self.nodes for path in node["files"]))

    @property
    def has_differing_reasons(self) -> bool:
        """Whether the sizing calculation differs between the nodes."""
        return any(node["reasons"] != self.nodes[0]["reasons"] for node in self.nodes)

    def build_allocatable_rows(self) -> list[tuple[str, str, str, str]]:
        """Return each resource with its current and predicted Allocatable, and the delta on the first node."""
        allocatables = [node["allocatable"] for node in self.nodes]
        before, predicted = allocatables[0]["before"], allocatables[0]["predicted"]
        return [
            (
                resource,
                _format_range(allocatable["before"].get(resource) for allocatable in allocatables),
                _format_range(allocatable["predicted"].get(resource) for allocatable in allocatables),
                _format_delta(resource, before[resource], predicted[resource]) if resource in predicted else "",
            )
            for resource in STATUS_RESOURCES
            if resource in before
        ]

    def build_profile_rows(self) -> list[tuple[str, ...]]:
        """Return each profile with the first node's resulting Allocatable CPU and memory, each with its delta."""
        before = self.nodes[0]["allocatable"]["before"]
        rows = []
        for profile, allocatable in self.nodes[0]["profiles"].items():
            row = [profile]
            for resource in PRIMARY_RESOURCES:
                row += allocatable[resource], _format_delta(resource, before[resource], allocatable[resource])
            rows.append(tuple(row))
        return rows


def _format_capacity(node: JsonObject) -> str:
    splits = node["split"]["before"]
    if "cpu" not in splits or "memory" not in splits:
        return ""
    cpus, memory = (parse_quantity(splits[resource]["capacity"]) for resource in PRIMARY_RESOURCES)
    return f"{float(cpus):g} CPU{'' if cpus == 1 else 's'} and {format_approximate('memory', memory)} memory"


def group_by_shape(nodes: Iterable[JsonObject]) -> list[NodeGroup]:
    """Group `nodes` by shape: changing groups first, then by descending size. Unreadable hosts are omitted."""
    nodes_by_shape = defaultdict(list)
    for node in nodes:
        if node["action"] in CHANGING_ACTIONS or (node["action"] == "none" and node["split"]["before"]):
            changes = tuple(tuple(change.values()) for change in node["changes"])
            # Nodes without a change are distinguished by their current reservations.
            reserved = [split[part] for split in node["split"]["before"].values() for part in ("system", "kube")]
            nodes_by_shape[_format_capacity(node), node["action"], changes, tuple(reserved)].append(node)
    groups = [NodeGroup(label, action, members) for (label, action, *_), members in nodes_by_shape.items()]
    return sorted(groups, key=lambda group: (group.action == "none", -len(group.nodes)))


@dataclass(frozen=True)
class Finding:
    """Problems with identical text, merged across hosts."""

    message: str
    remedy: str
    variable_note: str
    """The variable and its value, if the message and the remedy do not name them."""
    hosts: Sequence[str]


@dataclass(frozen=True)
class ProblemGroup:
    """The findings that share a severity and a problem code."""

    severity: str
    code: str
    findings: Sequence[Finding]


def _format_variable_note(problem: JsonObject) -> str:
    variable, value = problem["variable"], problem["value"]
    text = f"{problem['message']} {problem['remedy']}"
    return f"{variable} is {value}" if variable and value and not (variable in text and value in text) else ""


def group_problems(problems: Iterable[JsonObject]) -> list[ProblemGroup]:
    """Group `problems` by severity and code, preserving their order, and merge those with identical text."""
    groups: dict[tuple[str, str], dict[tuple[str, str, str], dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for problem in problems:
        texts = problem["message"], problem["remedy"], _format_variable_note(problem)
        groups[problem["severity"], problem["code"]][texts][problem["host"]] = None
    return [
        ProblemGroup(*key, [Finding(*texts, list(filter(None, hosts))) for texts, hosts in findings.items()])
        for key, findings in groups.items()
    ]


def summarize_waves(nodes: Iterable[JsonObject]) -> list[tuple[str, str]]:
    """Return a label and a host list for each wave. Consecutive single-node waves share one entry."""
    waves = defaultdict(list)
    for node in nodes:
        if node["wave"] is not None:
            waves[node["wave"]].append(node)
    entries: list[tuple[str, list[int]]] = []
    for number, members in sorted(waves.items()):
        serial_mode = "control plane, one at a time" if members[0]["control_plane"] else "one at a time"
        if len(members) == 1 and entries and entries[-1][0] == serial_mode:
            entries[-1][1].append(number)
        else:
            zones = {node["zone"] for node in members}
            zone = f" in zone {zones.pop()}" if len(zones) == 1 and members[0]["zone"] else ""
            entries.append((serial_mode if len(members) == 1 else f"{len(members)} nodes in parallel{zone}", [number]))
    return [
        (
            f"Waves {numbers[0]}-{numbers[-1]}, {mode}"
            if len(numbers) > 1
            else f"Wave {numbers[0]}, {mode}".removesuffix(", one at a time"),
            format_list([node["host"] for number in numbers for node in waves[number]], 10),
        )
        for mode, numbers in entries
    ]


def group_special_hosts(nodes: Sequence[JsonObject]) -> list[tuple[str, dict[str, list[str]]]]:
    """Return the skipped, postponed and already cordoned hosts, as a heading and the hosts for each reason."""

    def group_by_reason(action: str, default_reason: str) -> dict[str, list[str]]:
        matching_nodes = (node for node in nodes if node["action"] == action)
        return group_hosts_by_text(matching_nodes, lambda node: node["why"] or default_reason)

    cordoned = group_hosts_by_text(nodes, lambda node: "stays cordoned" if node["cordoned"] else "")
    sections = [
        ("Skipped hosts", group_by_reason("skip", "no kubelet")),
        ("Postponed to a later run", group_by_reason("later", "the node is down")),
        ("Cordoned by another user or controller", cordoned),
    ]
    return [(heading, hosts_by_reason) for heading, hosts_by_reason in sections if hosts_by_reason]


def sort_by_outcome(nodes: Iterable[JsonObject]) -> list[JsonObject]:
    """Sort `nodes` by outcome, most severe first, and then by wave."""
    ranks = {outcome: index for index, outcome in enumerate((*UNSUCCESSFUL_OUTCOMES, "done", ""))}
    return sorted(nodes, key=lambda node: (ranks[node["outcome"]], node["wave"] is None, node["wave"] or 0))


def build_fleet_rows(document: JsonObject) -> list[tuple[str, str, str, str]]:
    """Return each resource whose total Allocatable changes, with its current value, predicted value and delta."""
    before, predicted = document["allocatable"]["before"], document["allocatable"]["predicted"]
    return [
        (
            resource,
            format_approximate(resource, parse_quantity(old)),
            format_approximate(resource, parse_quantity(new)),
            _format_delta(resource, old, new),
        )
        for resource, old in before.items()
        if (new := predicted[resource]) != old
    ]
