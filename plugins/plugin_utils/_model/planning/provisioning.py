"""The plan for a node that has not joined a cluster."""

from dataclasses import replace

from ....module_utils._node.layouts import LAYOUTS
from ....module_utils._node.protocol import HostRecord
from ..config.editor import Renderer
from ..config.schema import HEADER
from ..host.host_parser import parse_machine
from ..inputs.options import HostOptions
from ..kubelet.journal import Journal
from ..kubelet.state import Kubelet
from ..objects.node import Node
from ..primitives.problem import PREFIX, Problem, ProblemError, filter_errors
from ..primitives.problem_codes import ProblemCode
from .node_plan import NodeContext, NodePlan, check_node_supported
from .node_planner import propose_change

_KUBEADM = next(layout for layout in LAYOUTS if layout.name == "kubeadm")


def plan_provisioning(kubelet: Kubelet, host: HostRecord, options: HostOptions, render: Renderer) -> NodePlan:
    """Return the file edits that the kubelet reads at its first start. Raises ProblemError for any error."""
    main_path = kubelet.main_path
    # `kubeadm join` writes the main file, and overwrites any that exists. Until then, assume kubeadm's defaults.
    is_main_missing = bool(main_path) and kubelet.files[main_path] is None
    if is_main_missing:
        kubelet = replace(kubelet, layout=_KUBEADM).with_files(
            {main_path: render({**HEADER, "cgroupDriver": "systemd"})}
        )
    machine = parse_machine(host, kubelet.version, kubelet.config)
    context = NodeContext("", Node(""), options, kubelet, kubelet, machine, Journal())
    if options.request.is_empty:
        return NodePlan.from_base(context)
    plan = propose_change(context, render)
    if problems := filter_errors((*check_node_supported(context), *plan.proposal.problems)):
        raise ProblemError(*problems)
    if not is_main_missing:
        return plan
    files = {path: text for path, text in plan.proposal.files.items() if path != main_path}
    if not files.get(kubelet.drop_in_path):
        message = f"{main_path} does not exist yet, and a drop-in needs kubelet 1.30 and {PREFIX}survive_upgrades."
        raise ProblemError(Problem(ProblemCode.NOT_BY_FILE, message, f"Join with this patch:\n{plan.proposal.advice}"))
    return replace(plan, proposal=replace(plan.proposal, files=files))
