"""One node's change: its files, its action, and the checks that can block it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from ....module_utils._node.protocol import LiveMetrics
from ..config.comparison import Change, diff_configs
from ..config.merge import Config, get_cgroup_driver
from ..config.schema import STATUS_RESOURCES
from ..host.machine import Machine
from ..inputs.options import HostOptions
from ..kubelet.allocatable import compute_allocatable
from ..kubelet.checkpoints import CPU_STATE, find_pinned_pods, find_rejected_checkpoints
from ..kubelet.enforcement import get_enforced_limits
from ..kubelet.eviction import RaisedThreshold, find_crossed_thresholds, find_pod_overuse, find_restart_risk
from ..kubelet.journal import FileEdit, Journal
from ..kubelet.state import Kubelet
from ..kubelet.unloaded import UnloadedChanges
from ..objects.node import Node
from ..objects.pod import Pod
from ..primitives.config_fields import CONFIG_FIELDS
from ..primitives.formatting import format_list
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import GI, Resources
from ..primitives.version import OLDEST_VERSION, format_version
from ..scheduling.fit import describe_overflow
from .config_files import Proposal
from .hash_input import serialize_plan_entry
from .report import Action


@dataclass(frozen=True)
class NodeContext:
    """A host that has a kubelet, with its Node and its options."""

    host: str
    node: Node
    options: HostOptions
    kubelet: Kubelet
    """The kubelet with the files that are on disk."""
    base: Kubelet
    """The kubelet without an unverified change. A plan starts from it, and a revert returns to it."""
    machine: Machine
    journal: Journal

    @property
    def is_interrupted(self) -> bool:
        """Whether an earlier run left its cordon or an open journal record."""
        return self.node.has_own_cordon or self.journal.open_record is not None

    @property
    def is_broken(self) -> bool:
        """Whether an earlier change may have taken the node down, in which case it is updated even if not Ready."""
        return self.journal.has_unverified_change or not self.kubelet.is_stable

    @cached_property
    def unloaded(self) -> UnloadedChanges:
        """The changes on disk that the running kubelet has not loaded."""
        return UnloadedChanges(self.kubelet, self.node)

    @property
    def baseline_config(self) -> Config:
        """The config against which a new threshold or limit counts as stricter."""
        if self.is_broken:
            return self.base.config
        if (running_config := self.unloaded.running_config) is not None:
            return running_config
        # Any value may be new. But a pressure condition shows that a crossed threshold is in effect already.
        return self.base.config if self.node.pressure else {}

    @property
    def is_stale(self) -> bool:
        """Whether the running kubelet has other values than its files."""
        config = self.kubelet.config
        expected = compute_allocatable(self.node.capacity, config)
        if any(expected.get(name) != self.node.allocatable.get(name) for name in STATUS_RESOURCES):
            return True
        # Some values do not affect Allocatable. For those, assume that the kubelet has the last verified settings.
        verified = self.journal.settings
        return bool(self.kubelet.raw["edited"] and diff_configs({**config, **verified}, config, verified))


@dataclass(frozen=True)
class NodePlan:
    """The change to one node, and the action that applies it."""

    context: NodeContext
    proposal: Proposal
    action: Action = "none"
    action_reason: str = ""
    settings: Config | None = None
    """The requested KubeletConfiguration fields. None for a rollback and for an empty request."""
    gap: Resources | None = None
    """The part of `systemReserved` that accounts for inherited limits."""
    reasons: tuple[str, ...] = ()
    """How each value was computed."""

    @classmethod
    def from_base(cls, context: NodeContext, action_reason: str = "") -> NodePlan:
        """Return a plan that keeps the config of `context.base`."""
        return cls(context, Proposal(context.base.config), action_reason=action_reason)

    @cached_property
    def edits(self) -> tuple[FileEdit, ...]:
        """The file edits, in the order in which they are written.

        The plan replaces an unverified change completely, so it also restores the files that only that change wrote.
        """
        base_files, current_files = self.context.base.files, self.context.kubelet.files
        open_record = self.context.journal.open_record
        restored = {edit.path: base_files.get(edit.path) for edit in (open_record.edits if open_record else ())}
        files = {
            **{path: text for path, text in reversed(restored.items()) if path not in self.proposal.files},
            **self.proposal.files,
        }
        edits = (FileEdit(path, base_files.get(path), text) for path, text in files.items())
        return tuple(edit for edit in edits if edit.before != edit.after or current_files.get(edit.path) != edit.after)

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        """The effective values that change."""
        return diff_configs(self.context.base.config, self.proposal.config)

    @cached_property
    def predicted(self) -> Resources:
        """The Allocatable that the kubelet computes from the new config."""
        return compute_allocatable(self.context.machine.capacity, self.proposal.config)

    @property
    def full_allocatable(self) -> Resources:
        """The predicted Allocatable, with the node's extended resources."""
        return {**self.context.node.allocatable, **self.predicted}

    @property
    def needs_restart(self) -> bool:
        """Whether the action restarts the kubelet."""
        return self.action in ("restart", "drain")

    @property
    def is_repair(self) -> bool:
        """Whether the plan only restores earlier settings to a main file that an upgrade regenerated.

        A repair is not a change that can be rolled back.
        """
        edits_only_main = [edit.path for edit in self.edits] == [self.context.kubelet.main_path]
        has_no_new_key = bool(self.settings) and set(self.settings or ()) <= set(self.context.journal.settings)
        return self.action == "write" and edits_only_main and has_no_new_key

    @cached_property
    def entry(self) -> str:
        """This node's input to the plan's digest, as the journal stores it. Empty if the plan changes nothing."""
        context, paths = self.context, [edit.path for edit in self.edits]
        if not (paths or self.needs_restart):
            return ""
        text = serialize_plan_entry(context.host, context.node.name, context.options.strategy, self.changes, paths)
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def canary_group(self) -> str:
        """A key that is equal for nodes that can be expected to react to the change in the same way."""
        machine, kubelet = self.context.machine, self.context.kubelet
        shape = (
            machine.capacity["cpu"],
            round(machine.capacity["memory"] / GI),
            machine.limits,
            machine.cgroup_version,
        )
        changed_keys = [change.key for change in self.changes]
        # A request is not hashable. The text is only compared within one run, and is never stored.
        return repr((shape, kubelet.layout.name, kubelet.version, self.context.options.request, changed_keys))

    def list_cgroups_to_reset(self, *, reverting: bool) -> list[str]:
        """Return the cgroups whose old limits the kubelet would not remove, in the change or, if `reverting`, back."""
        old, new = get_enforced_limits(self.context.base.config), get_enforced_limits(self.proposal.config)
        old, new = (new, old) if reverting else (old, new)
        current = get_enforced_limits(self.context.kubelet.config)
        return [path for path, limits in {**current, **old}.items() if new.get(path) != limits]


Plans = Mapping[str, NodePlan]
"""Node plans by inventory host name."""


def find_admission_failure(plan: NodePlan, pods: Sequence[Pod]) -> str:
    """Return why the restarted kubelet would reject some of `pods`, or an empty string. It admits every pod again."""
    untainted = replace(plan.context.node, taints=())
    if mismatched := [pod.key for pod in pods if not (pod.is_finished or pod.mirror or pod.can_run_on(untainted))]:
        return f"{format_list(mismatched)} would be rejected by a restart, as the node's labels no longer match"
    return describe_overflow(pods, plan.full_allocatable)


def find_drain_reason(plan: NodePlan, pods: Sequence[Pod], metrics: LiveMetrics, checkpoints: Mapping[str, str]) -> str:
    """Return the reason to drain the node before its kubelet restarts, or "" if a restart under `pods` is safe."""
    context, config = plan.context, plan.proposal.config
    if context.options.strategy == "drain":
        return "the strategy is drain"
    if context.options.while_drained:
        return f"{PREFIX}while_drained needs a drained node"
    if upgrade := context.unloaded.describe_minor_upgrade():
        return upgrade
    if rejected := find_rejected_checkpoints(context.machine, config, checkpoints):
        return f"{format_list(rejected)} must be removed"
    return find_admission_failure(plan, pods) or find_restart_risk(
        metrics, context.machine, context.baseline_config, config
    )


def _has_unloaded_setting(plan: NodePlan) -> bool:
    """Return whether the running kubelet is known to lack a requested value, even one outside Allocatable."""
    running_config = plan.context.unloaded.running_config
    return running_config is not None and bool(diff_configs(running_config, plan.proposal.config, plan.settings or ()))


def choose_action(plan: NodePlan, pods: Sequence[Pod], metrics: LiveMetrics, *, is_requested: bool) -> NodePlan:
    """Return `plan` with the least disruptive action that applies it.

    `is_requested` is False if the run requests nothing of this node, in which case its kubelet is not restarted.
    """
    context = plan.context
    is_unverified = context.journal.has_unverified_change
    if any(problem.code == ProblemCode.NOT_BY_FILE for problem in plan.proposal.problems):
        return replace(plan, action_reason="only its own tooling can change it")
    if plan.changes or (is_requested and (is_unverified or context.is_stale or _has_unloaded_setting(plan))):
        drain_reason = find_drain_reason(plan, pods, metrics, context.kubelet.raw["checkpoints"])
        reason = (
            drain_reason or "requests fit, memory in use is safely under the new limit, and no threshold is crossed"
        )
        if is_unverified:
            reason = f"an earlier run left its change unverified; {reason}"
        elif not plan.changes:
            reason = f"its files hold values that the running kubelet does not have; {reason}"
        return replace(plan, action="drain" if drain_reason else "restart", action_reason=reason)
    if plan.edits:
        return replace(plan, action="write", action_reason="the values are already in effect, and only files change")
    if context.is_interrupted and not is_unverified:
        return replace(plan, action="write", action_reason="an earlier run left its cordon or its journal open")
    return replace(plan, action_reason="it has these values already" if is_requested else "")


def check_node_supported(context: NodeContext) -> list[Problem]:
    """Return a problem if the node can't be changed, whatever the request."""
    kubelet = context.kubelet
    if operator := context.node.operator or (
        kubelet.layout.config_store == "operator" and "OpenShift's Machine Config Operator"
    ):
        message = f"{operator} owns this node's kubelet config, and would revert a change or mark the node degraded."
        return [Problem(ProblemCode.OPERATOR_OWNED, message, "Set the reservation through that operator.")]
    if kubelet.version < OLDEST_VERSION:
        message = f"The kubelet's version is {format_version(kubelet.version)}, and only 1.24 and later are supported."
        remedy = "Upgrade the kubelet, or exclude this host with --limit."
        return [Problem(ProblemCode.KUBELET_TOO_OLD, message, remedy)]
    return []


def check_restart(plan: NodePlan, pods: Sequence[Pod]) -> list[Problem]:
    """Return the problems with restarting the kubelet that do not come from the requested values."""
    context, config, problems = plan.context, plan.proposal.config, []
    kubelet, raw = context.kubelet, context.kubelet.raw
    driver, runtime_driver = get_cgroup_driver(config), kubelet.runtime_driver
    if runtime_driver and runtime_driver != driver:
        message = f"The kubelet's cgroup driver is {driver} and {kubelet.runtime.name}'s is {runtime_driver}."
        remedy = "Set both to the same cgroup driver first: a restart would break pods."
        problems.append(Problem(ProblemCode.DRIVER_MISMATCH, message, remedy))
    if raw["config_dir_missing"]:
        message = f"The kubelet's --config-dir {kubelet.config_dir} does not exist, so it would not start."
        problems.append(Problem(ProblemCode.CONFIG_DIR_MISSING, message, "Create the directory, or remove the flag."))
    if raw["unit_stale"] and (
        any("/systemd/" in edit.path for edit in plan.edits) or plan.list_cgroups_to_reset(reverting=False)
    ):
        message = f"{kubelet.unit} was edited and not reloaded, and this change's daemon-reload would load that edit."
        remedy = "Check the edit, then run `systemctl daemon-reload`."
        problems.append(Problem(ProblemCode.UNIT_EDIT_WAITING, message, remedy))
    if CPU_STATE in find_rejected_checkpoints(context.machine, config, raw["checkpoints"]):
        pinned = find_pinned_pods(raw["checkpoints"])
        if not_evicted := [
            pod.key for pod in pods if (pod.is_daemon_set_pod or pod.mirror) and (pod.config_hash or pod.uid) in pinned
        ]:
            message = (
                f"{format_list(not_evicted)} will hold pinned CPUs through the drain, while {CPU_STATE} is moved aside."
            )
            remedy = "Delete those pods after the rollout, so that the CPU manager pins them again."
            problems.append(Problem(ProblemCode.PINNED_DAEMONS, message, remedy, severity="warning"))
    if plan.action == "drain" and context.options.restart_runtime and kubelet.runtime.name == "unknown":
        message = f"The runtime at {kubelet.runtime.endpoint} has no known systemd unit, so only the kubelet restarts."
        problems.append(Problem(ProblemCode.RUNTIME_UNKNOWN, message, severity="warning"))
    return problems


def _build_threshold_problem(threshold: RaisedThreshold) -> Problem:
    field, signal, format_amount = threshold.field, threshold.signal, threshold.format_amount
    message = (
        f"{signal} is at {format_amount(threshold.available or Fraction(0))}, under the new {field} threshold of "
        f"{threshold.text}. The kubelet would report pressure at once, and reclaim or evict until "
        f"{format_amount(threshold.amount + threshold.minimum_reclaim)} is available."
    )
    variable = next(name for name, config_field in CONFIG_FIELDS.items() if config_field == field)
    remedy = "Lower the threshold, or free that resource on the node first."
    return Problem(ProblemCode.THRESHOLD_CROSSED, message, remedy, f"{PREFIX}{variable}.{signal}", threshold.text)


def check_thresholds(plan: NodePlan, metrics: LiveMetrics, *, is_final: bool = False) -> list[Problem]:
    """Return an error for each threshold that the restart would raise above the signal's value in `metrics`.

    `is_final` means that no drain follows. The pods that are on the node must then also be within the new memory and
    PID limits of kubepods. Before that, such usage is only a reason to drain.
    """
    context = plan.context
    # The rollback of a change that took the kubelet down is never refused.
    if not plan.needs_restart or (plan.settings is None and context.is_broken):
        return []
    arguments = (metrics, context.machine, context.baseline_config, plan.proposal.config)
    problems = [_build_threshold_problem(threshold) for threshold in find_crossed_thresholds(*arguments)]
    if is_final and (overuse := find_pod_overuse(*arguments)):
        message = f"Just before the restart, {overuse}."
        remedy = "Lower the reservation or the threshold, or reduce the usage of the pods that a drain does not evict."
        problems.append(Problem(ProblemCode.THRESHOLD_CROSSED, message, remedy))
    return problems
