"""The conversion of a node's plan to its entry in the report."""

from functools import cache

from ..inputs.profiles import PROFILE_NAMES
from ..inputs.request import Request, parse_request
from ..kubelet.allocatable import split_capacity
from ..primitives.problem import filter_errors
from ..primitives.quantity import Resources
from ..primitives.version import format_version
from ..sizing.reservation import compute_reservation
from .node_plan import NodeContext, NodePlan
from .report import NodeReport


@cache
def _build_profile_request(profile: str) -> Request:
    return parse_request({"profile": profile})


def _compare_profiles(context: NodeContext) -> dict[str, Resources]:
    """Return the Allocatable under each built-in profile that is valid for this node."""
    reservations = {
        name: compute_reservation(_build_profile_request(name), context.machine, context.base.config)
        for name in PROFILE_NAMES
    }
    return {name: result.allocatable for name, result in reservations.items() if not filter_errors(result.problems)}


def build_node_report(plan: NodePlan, wave: int | None = None, *, compare_profiles: bool = False) -> NodeReport:
    """Return the report of `plan`. `compare_profiles` adds the Allocatable under each built-in profile."""
    context, node = plan.context, plan.context.node
    capacity = {name: amount for name, amount in context.machine.capacity.items() if name != "pid"}
    return NodeReport(
        host=context.host,
        action=plan.action,
        why=plan.action_reason,
        node=node.name,
        version=format_version(context.kubelet.version),
        layout=context.kubelet.layout.name,
        control_plane=node.is_control_plane,
        zone=node.zone,
        cordoned=node.unschedulable and not node.has_own_cordon,
        before=split_capacity(capacity, context.base.config),
        after=split_capacity(capacity, plan.proposal.config),
        reported=node.allocatable,
        changes=plan.changes,
        reasons=plan.reasons,
        files=tuple(edit.path for edit in plan.edits),
        advice=plan.proposal.advice if plan.changes or plan.edits else "",
        profiles=_compare_profiles(context) if compare_profiles else {},
        usage=context.machine.usage,
        wave=wave,
    )
