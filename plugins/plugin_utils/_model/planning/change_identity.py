"""The id that groups the journal records of one change, and the digest by which a plan is approved.

Both are stored or copied by users, so their values must stay the same across releases.
"""

import hashlib
from collections.abc import Iterable
from datetime import datetime

from ..inputs.options import RunOptions
from ..kubelet.journal import CHANGE_ID_TIME_FORMAT
from ..primitives.problem import PREFIX, Problem
from ..primitives.problem_codes import ProblemCode
from .hash_input import serialize_host_options, serialize_request, serialize_run_options
from .node_plan import NodePlan, Plans


def _hash_set(items: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(set(items))).encode()).hexdigest()


def _has_ended(change_id: str, plan: NodePlan) -> bool:
    """Return whether the change was rolled back on this node, or was verified there and is needed again."""
    needs_change = bool(plan.entry) and not plan.is_repair
    return any(
        record.kind == "rollback" or (record.state == "proved" and needs_change)
        for record in plan.context.journal.records
        if record.id == change_id
    )


def compute_change_id(plans: Plans, latest_change_id: str, now: datetime) -> str:
    """Return the id of a rollout: the time `now` and a hash of the hosts' requests.

    A run with the same requests as the latest change reuses `latest_change_id` unless that change has ended, so that
    a resumed rollout is rolled back as one change.
    """
    request_hash = _hash_set(serialize_request(plan.context.options.request) for plan in plans.values())[:6]
    if latest_change_id.endswith(request_hash) and not any(
        _has_ended(latest_change_id, plan) for plan in plans.values()
    ):
        return latest_change_id
    return f"{now:{CHANGE_ID_TIME_FORMAT}}-{request_hash}"


def _list_entries(plan: NodePlan, kind: str, change_id: str) -> list[str]:
    """Return the node's completed and remaining entries of the change."""
    # A rollout records the repair of a main file as an edit.
    kinds = (kind, "edit") if kind == "rollout" else (kind,)
    completed_entries = (
        record.entry
        for record in plan.context.journal.records
        if record.kind in kinds and (record.id, record.state) == (change_id, "proved")
    )
    return list(filter(None, (*completed_entries, plan.entry)))


def compute_digest(plans: Plans, kind: str, change_id: str, options: RunOptions, host_count: int) -> str:
    """Return the digest of the changes and of the options that can raise their risk. `kind` is `rollout` or `rollback`.

    It covers the nodes that the change has completed as well as those that remain, so that an approval stays valid
    when an interrupted run is resumed. `host_count` is the number of hosts in the run.
    """
    node_inputs = (
        f"{entry} {serialize_host_options(plan.context.options)}"
        for plan in plans.values()
        for entry in _list_entries(plan, kind, change_id)
    )
    return f"sha256:{_hash_set((serialize_run_options(options, host_count), *node_inputs))[:20]}"


def check_approved_digest(approved_digest: str, digest: str, plans: Plans) -> list[Problem]:
    """Return a problem if `approved_digest` is set, differs from `digest`, and the plans change a node."""
    if approved_digest in ("", digest) or not any(plan.entry for plan in plans.values()):
        return []
    message = (
        f"{PREFIX}digest is {approved_digest}, but this run's plan has other changes or options, "
        f"and the digest {digest}."
    )
    remedy = "Use the approved plan's variables, hook files and --limit, or have this plan approved."
    return [Problem(ProblemCode.PLAN_CHANGED, message, remedy, f"{PREFIX}digest", approved_digest)]
