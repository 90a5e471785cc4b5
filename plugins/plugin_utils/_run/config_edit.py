"""The edit of one file, for the `kubelet_config` module."""

from datetime import UTC, datetime

from .._model.config.comparison import stringify_quantities
from .._model.config.editor import set_keys
from .._model.config.merge import Config
from .._model.config.parser import make_unreadable_error
from .._model.kubelet.journal import FileEdit, JournalRecord
from .._model.kubelet.state import Kubelet, decode_file
from .._model.primitives.problem import Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from .._template import render_settings
from .node_client import NodeClient

SETTLE_SECONDS = 5.0


def plan_edit(client: NodeClient, path: str, settings: Config) -> FileEdit:
    """Read the file at `path`, and return the edit that sets `settings` in it."""
    text = decode_file(path, client.read_file(path))
    if text is None:
        raise make_unreadable_error(path, "does not exist", "Set path to the kubelet's config file.")
    return FileEdit(path, text, set_keys(text, path, stringify_quantities(settings), render_settings))


def write_and_restart(client: NodeClient, edit: FileEdit, timeout: float) -> None:
    """Apply `edit` in the node's transaction, which restores the file if the kubelet exits within SETTLE_SECONDS."""
    observation = client.observe_node()
    if not observation["kubelet"]:
        message = "The host has no kubelet to restart."
        raise ProblemError(Problem(ProblemCode.NO_KUBELET, message, "Set restart to false."))
    if (journal := observation["journal"]) and journal[-1]["state"] == "applied":
        message = f"Change {journal[-1]['id']} was applied on this host and never proved."
        raise ProblemError(Problem(ProblemCode.UNFINISHED, message, "Finish that run first."))
    kubelet = Kubelet.from_node(observation["kubelet"])
    client.prepare_change(JournalRecord.from_edits((edit,), datetime.now(UTC)), kubelet)
    job = kubelet.build_restart_job({edit.path: edit.before}, {edit.path: edit.after}, timeout, "the timeout option")
    status = client.apply_change(job, kubelet, SETTLE_SECONDS)
    if status["state"] == "started":
        if (unproved_status := client.prove_change()) is None:
            return
        status = unproved_status
    if status["state"] == "refused":
        client.abandon_change()
        raise ProblemError(Problem(ProblemCode.NODE_CHANGED, f"Nothing was changed, because {status['error']}"))
    status = client.revert_change(status["exit_reason"], SETTLE_SECONDS)
    if revert_error := status["revert_error"] or status["exit_reason"]:
        revert_result = f"The kubelet does not run with the previous file either: {revert_error}"
    else:
        revert_result = "The previous file was restored, and the kubelet is running."
    message = f"With the new file, {status['error'].rstrip('.')}. {revert_result}"
    raise ProblemError(Problem(ProblemCode.KUBELET_FAILED, message))
