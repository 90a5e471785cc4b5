"""The controller's side of the protocol in `module_utils/_node/protocol.py`."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, cast

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from cryptography import x509

from ...module_utils._node import protocol
from ...module_utils._node.layouts import LAYOUTS
from ...module_utils._node.protocol import Operation
from .._conversion import to_plain
from .._model.kubelet.journal import FileEdit, JournalRecord
from .._model.kubelet.state import Kubelet, encode_file
from .._model.primitives.problem import Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from .ansible_adapter import TaskContext
from .payload import build_module_arguments

_NODE_USER_PREFIX = "system:node:"


class NodeOperationError(ProblemError):
    """An operation failed, or the host is `unreachable`.

    A lost connection is an ordinary error here, because Ansible would drop the host and continue with the next.
    """

    def __init__(self, message: str, *, unreachable: bool = False, interrupted: bool = False) -> None:
        code = ProblemCode.UNREACHABLE if unreachable else ProblemCode.NODE_FAILURE
        super().__init__(Problem(code, " ".join(message.split())))
        self.unreachable = unreachable
        self.is_transient = unreachable or interrupted
        """Whether the operation gave no reply, as while the host shuts down or boots."""


class NodeClient:
    """One method for each operation of a node. Each raises NodeOperationError."""

    def __init__(self, task: TaskContext) -> None:
        self._task = task
        self.discovered_facts: dict[str, Any] = {}
        """The Python interpreter that Ansible discovered. Return it as facts, so that later tasks skip discovery."""

    def _call(self, operation: Operation, request: Mapping[str, object]) -> object:
        try:
            result = self._task.execute_module("headroom.kubelet._node", build_module_arguments(operation, request))
        except AnsibleConnectionFailure as error:
            raise NodeOperationError(f"The host is unreachable: {error}", unreachable=True) from error
        except AnsibleError as error:
            raise NodeOperationError(str(error), interrupted=True) from error
        self.discovered_facts |= result.get("ansible_facts", {})
        if result.get("failed"):
            message = f"{result.get('msg', '')} {str(result.get('module_stderr') or '')[-400:]}"
            raise NodeOperationError(message, interrupted="module_stderr" in result)
        return to_plain(result["reply"])

    def observe_node(
        self, *, pods: bool = False, history: bool = False, versions: bool = False, after_monitoring: bool = False
    ) -> protocol.NodeObservation:
        """Read all that a plan needs. `ObserveRequest` describes the optional parts."""
        request = protocol.ObserveRequest(
            pods=pods, history=history, versions=versions, after_monitoring=after_monitoring
        )
        reply = cast(protocol.ObserveReply, self._call(Operation.OBSERVE_NODE, request))
        node_name = _get_node_name(reply["kubelet"], reply["host"]) if reply["kubelet"] else ""
        return {**reply, "node_name": node_name}

    def read_file(self, path: str) -> str | None:
        """Return the file's content in base64, or None if it does not exist."""
        reply = self._call(Operation.READ_FILE, protocol.ReadFileRequest(path=path))
        return cast(protocol.ReadFileReply, reply)["content"]

    def write_file(self, edit: FileEdit) -> None:
        """Replace one file, outside the journal, if its content is still `edit.before`."""
        expected, content = encode_file(edit.before), encode_file(edit.after) or ""
        self._call(Operation.WRITE_FILE, protocol.WriteFileRequest(path=edit.path, expected=expected, content=content))

    def read_live_metrics(self, kubelet: Kubelet) -> protocol.LiveMetricsReply:
        """Read the kubepods cgroup, the eviction signals and the kubelet's checkpoints."""
        request = protocol.LiveMetricsRequest(root_dir=kubelet.root_dir)
        return cast(protocol.LiveMetricsReply, self._call(Operation.READ_LIVE_METRICS, request))

    def prepare_change(self, record: JournalRecord, kubelet: Kubelet) -> protocol.LiveMetricsReply:
        """Open `record` in the journal and stage its files, if `kubelet`'s files and flags are unchanged."""
        reply = self._call(Operation.PREPARE_CHANGE, _build_change_request(record, kubelet))
        return cast(protocol.LiveMetricsReply, reply)

    def abandon_change(self) -> None:
        """Close a journal record that was prepared and not applied."""
        self._call(Operation.ABANDON_CHANGE, protocol.Empty())

    def commit_change(self, record: JournalRecord, kubelet: Kubelet) -> None:
        """Write the files of `record` and close it, without a restart."""
        self._call(Operation.COMMIT_CHANGE, _build_change_request(record, kubelet))

    def apply_change(self, job: protocol.JobSpec, kubelet: Kubelet, settle: float) -> protocol.JobStatus:
        """Run the transaction for the prepared record, and return its status as `get_job_status` does."""
        request = protocol.ApplyRequest(job=job, fingerprint=kubelet.raw["fingerprint"], settle=settle)
        return cast(protocol.JobStatus, self._call(Operation.APPLY_CHANGE, request))

    def revert_change(self, error: str, settle: float) -> protocol.JobStatus:
        """Restore the previous files because of `error`, and return the status as `get_job_status` does."""
        request = protocol.RevertRequest(error=error, settle=settle)
        return cast(protocol.JobStatus, self._call(Operation.REVERT_CHANGE, request))

    def resume_change(self, job: protocol.JobSpec, error: str, settle: float) -> protocol.JobStatus:
        """Run `job` again after a reboot: forward, or as a revert if there is an `error`."""
        request = protocol.ResumeRequest(job=job, error=error, settle=settle)
        return cast(protocol.JobStatus, self._call(Operation.RESUME_CHANGE, request))

    def get_job_status(self, settle: float = 0) -> protocol.JobStatus:
        """Return the job's status once its kubelet has run for `settle` seconds, or has exited."""
        return cast(protocol.JobStatus, self._call(Operation.GET_JOB_STATUS, protocol.JobStatusRequest(settle=settle)))

    def prove_change(self) -> protocol.JobStatus | None:
        """Close the journal record as proved. Return the job's status instead if its kubelet is not running."""
        reply = cast(protocol.ProveReply, self._call(Operation.PROVE_CHANGE, protocol.Empty()))
        return None if reply["proved"] else reply

    def monitor_kubelet(self, kubelet: Kubelet) -> str:
        """Wait for the end of the monitor period. Return why the kubelet crashed in it, or an empty string."""
        reply = self._call(Operation.MONITOR_KUBELET, protocol.CheckKubeletRequest(unit=kubelet.unit))
        return cast(protocol.CheckKubeletReply, reply)["exit_reason"]

    def use_own_temporary_directory(self) -> AbstractContextManager[None]:
        """Return a context for calls from a forked process that outlives the task."""
        return self._task.use_own_temporary_directory()

    def check_kubelet(self, kubelet: Kubelet) -> str:
        """Return why the kubelet has crashed since it was proved, or an empty string."""
        reply = self._call(Operation.CHECK_KUBELET, protocol.CheckKubeletRequest(unit=kubelet.unit))
        return cast(protocol.CheckKubeletReply, reply)["exit_reason"]

    def has_no_kubelet_unit(self) -> bool:
        """Check for the units of all layouts, without Python or `become`: a bastion may offer neither."""
        units = " ".join(sorted({unit for layout in LAYOUTS for unit in layout.units}))
        script = f"for unit in {units}; do systemctl cat $unit >/dev/null 2>&1 && exit 1; done; echo none"
        try:
            return self._task.execute_command(script, become=False).split()[-1:] == ["none"]
        except AnsibleError:
            return False


def _build_change_request(record: JournalRecord, kubelet: Kubelet) -> protocol.ChangeRequest:
    return {"record": record.to_node(), "fingerprint": kubelet.raw["fingerprint"], "root_dir": kubelet.root_dir}


def _get_node_name(kubelet: protocol.KubeletRecord, host: protocol.HostRecord) -> str:
    """Return the name in the kubelet's client certificate, or else the name that it would register by default."""
    if kubelet["certificate"]:
        subject = x509.load_pem_x509_certificate(kubelet["certificate"].encode()).subject
        for attribute in subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME):
            if str(attribute.value).startswith(_NODE_USER_PREFIX):
                return str(attribute.value).removeprefix(_NODE_USER_PREFIX)
    return (kubelet["flags"].get("hostname-override", [""])[-1] or host["hostname"]).lower()
