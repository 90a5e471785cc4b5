"""The journal record and the job that carry out a node's plan."""

from collections.abc import Mapping

from ....module_utils._node.protocol import JobSpec
from ..kubelet.allocatable import compute_allocatable
from ..kubelet.capacity import adopt_reported_storage
from ..kubelet.checkpoints import find_rejected_checkpoints
from ..kubelet.journal import JournalRecord
from ..objects.node import Node
from ..planning.node_plan import NodePlan
from ..primitives.problem import PREFIX


def build_journal_record(plan: NodePlan, change_id: str, playbook: str) -> JournalRecord:
    """Build the record of `plan` in the rollout or rollback `change_id`."""
    return JournalRecord(
        change_id,
        "edit" if plan.is_repair else playbook,
        entry=plan.entry,
        settings=plan.settings or {},
        gap=plan.gap or {},
        edits=plan.edits,
        obsolete_directories=plan.proposal.obsolete_directories,
    )


def build_job(plan: NodePlan, node: Node, checkpoints: Mapping[str, str], *, drained: bool) -> JobSpec:
    """Build the job that restarts the kubelet. `node` and `checkpoints` are as read just before the restart."""
    context, kubelet = plan.context, plan.context.kubelet
    job = kubelet.build_restart_job(
        {edit.path: kubelet.files.get(edit.path) for edit in plan.edits},
        {edit.path: edit.after for edit in plan.edits},
        context.options.proof_timeout,
        f"{PREFIX}proof_timeout",
    )
    job["monitor_period"] = context.options.monitor_period
    # The plan has checked the runtime's unloaded changes only if it expected a drain.
    is_runtime_checked = plan.action == "drain" or not context.unloaded.describe_runtime_changes()
    if drained and context.options.restart_runtime and is_runtime_checked:
        job["runtime_units"] = kubelet.runtime_units
    for restart, config, reverting in (
        (job["after"], plan.proposal.config, False),
        (job["before"], context.base.config, True),
    ):
        restart["rejected_checkpoints"] = list(find_rejected_checkpoints(context.machine, config, checkpoints))
        restart["cgroups_to_reset"] = plan.list_cgroups_to_reset(reverting=reverting)
    # A status with the new Allocatable can't come from the old kubelet, whatever its timestamp.
    predicted = compute_allocatable(adopt_reported_storage(context.machine.capacity, node), plan.proposal.config)
    job["status_differs"] = any(node.allocatable.get(name) != amount for name, amount in predicted.items())
    return job
