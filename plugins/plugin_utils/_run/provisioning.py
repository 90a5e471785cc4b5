"""Write the config of a node that has not joined a cluster, without the API, a drain or a restart."""

from datetime import UTC, datetime

from .._model.inputs.options import check_variable_names, parse_host_options
from .._model.kubelet.journal import JournalRecord
from .._model.kubelet.state import Kubelet
from .._model.planning.node_plan import NodePlan
from .._model.planning.provisioning import plan_provisioning
from .._model.primitives.problem import Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from .._template import render_settings
from .ansible_adapter import TaskContext
from .node_client import NodeClient
from .observation import read_variables


def provision_node(task: TaskContext, client: NodeClient) -> NodePlan:
    """Plan the host's files, and write them unless in check mode. Raises ProblemError."""
    if problems := check_variable_names(task.variables):
        raise ProblemError(*problems)
    options, observation = parse_host_options(read_variables(task)), client.observe_node()
    if not observation["kubelet"]:
        raise ProblemError(Problem(ProblemCode.NO_KUBELET, "The host has no kubelet installed.", "Install it first."))
    # Credentials and pod directories remain when a kubelet stops, so a kubelet that is only down counts as joined.
    if observation["kubelet"]["joined"]:
        message = "The kubelet has joined a cluster, so its next start would load these values without a proof."
        raise ProblemError(Problem(ProblemCode.ALREADY_JOINED, message, "Use headroom.kubelet.rollout."))
    kubelet = Kubelet.from_node(observation["kubelet"])
    plan = plan_provisioning(kubelet, observation["host"], options, render_settings)
    if plan.edits and not task.check_mode:
        client.commit_change(JournalRecord.from_edits(plan.edits, datetime.now(UTC)), kubelet)
    return plan
