"""The data behind every report format: terminal, JSON, HTML and Prometheus."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..config.comparison import Change
from ..host.machine import Usage
from ..kubelet.allocatable import CapacitySplit
from ..primitives.problem import Problem
from ..primitives.quantity import Resources

Playbook = Literal["plan", "rollout", "rollback", "audit"]

RunStatus = Literal["in-progress", "interrupted", "finished"]

Action = Literal["none", "write", "restart", "drain", "later", "skip"]
"""`later`: the node is down and left for another run. `skip`: the host has no kubelet."""

Outcome = Literal["", "done", "reverted", "failed", "stranded", "deferred"]
"""Empty: not started. `failed`: stopped before any change. `stranded`: left cordoned. `deferred`: not drainable."""


@dataclass(frozen=True)
class NodeReport:
    """One host's plan and outcome. Fields are named after the keys of the JSON report."""

    host: str
    action: Action
    why: str = ""
    """The reason for `action`."""
    node: str = ""
    version: str = ""
    layout: str = ""
    control_plane: bool = False
    zone: str = ""
    cordoned: bool = False
    """Whether the Node has a cordon that this collection did not set."""
    before: Mapping[str, CapacitySplit] = field(default_factory=dict)
    after: Mapping[str, CapacitySplit] = field(default_factory=dict)
    """The predicted split. In an audit, the split under the expected settings."""
    reported: Resources = field(default_factory=dict)
    """Allocatable in Node status when the run started."""
    observed: Resources = field(default_factory=dict)
    """Allocatable in Node status after the node update."""
    changes: tuple[Change, ...] = ()
    reasons: tuple[str, ...] = ()
    """How each value was computed."""
    files: tuple[str, ...] = ()
    """The paths that change."""
    advice: str = ""
    """The settings in the format of the tool that owns the config, as preformatted lines."""
    profiles: Mapping[str, Resources] = field(default_factory=dict)
    """The Allocatable under each built-in profile. Filled only if no host requests a reservation."""
    usage: Usage | None = None
    wave: int | None = None
    """The wave's number, counted from 1."""
    outcome: Outcome = ""
    detail: str = ""
    seconds: float | None = None
    audit: Mapping[str, Any] = field(default_factory=dict)
    """The audit's results as JSON data. Empty for other playbooks."""


@dataclass(frozen=True)
class Report:
    """One run's plan and outcome."""

    playbook: Playbook
    applied: bool
    """False for a plan, an audit, check mode and a blocked run."""
    started: str
    finished: str
    cluster: str
    nodes: tuple[NodeReport, ...]
    problems: tuple[Problem, ...]
    change_id: str = ""
    digest: str = ""
    stopped: str = ""
    """The reason that no further node was started, as a sentence."""
    status: RunStatus = "finished"
