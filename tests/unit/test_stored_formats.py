"""The journals, annotations and reports that release 0.2.0 wrote are still read and written in the same format."""

import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from plugins.module_utils._node import journal as node_journal
from plugins.module_utils._node.host import read_host
from plugins.plugin_utils._cluster.cordon import annotate_change, cordon_node
from plugins.plugin_utils._model.audit.fleet import audit_fleet
from plugins.plugin_utils._model.inputs.options import parse_run_options
from plugins.plugin_utils._model.kubelet.journal import Journal, JournalRecord
from plugins.plugin_utils._model.objects.node import CORDON_ANNOTATION, Node
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.planning.change_identity import compute_digest
from plugins.plugin_utils._model.planning.fleet import build_fleet
from plugins.plugin_utils._model.planning.report import Report
from plugins.plugin_utils._model.qos.classification import ClassifiedPod
from plugins.plugin_utils._report.document import to_document
from tests.unit.nodes import KUBEADM, Host, Run, build_variables
from tests.unit.trees import find_pid, load_recorded_tree, unpack_tree

FIXTURES = Path(__file__).parent / "cases/release-0.2.0"
CHANGE_ID = "20270107-010910-0dc159"
VARIABLES = {"system": {"memory": "512Mi"}}
"""The request of the recorded rollout."""
JOURNALS = [
    *(("rollout", state) for state in ("prepared", "applied", "proved", "reverted")),
    *(("rollback", state) for state in ("prepared", "applied", "proved")),
    *(("edit", state) for state in ("applied", "proved")),
]


def load_fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def build_recorded_host(root, kind, state):
    """Return a host with a recorded journal, and with the files that its last record implies."""
    stored = load_fixture(f"journal-{kind}-{state}")["changes"]
    edits = JournalRecord.from_node(stored[-1]).edits
    host = Host(root, KUBEADM | {edit.path: edit.before for edit in edits})
    if state != "prepared":
        host.write({edit.path: edit.after for edit in edits})
    if state == "proved":
        host.restart()
    host.journal = stored
    return host


@pytest.mark.parametrize(("kind", "state"), JOURNALS)
def test_node_saves_a_loaded_journal_byte_for_byte(tmp_path, monkeypatch, kind, state):
    fixture = FIXTURES / f"journal-{kind}-{state}.json"
    monkeypatch.setattr(node_journal, "PATH", fixture)
    records = node_journal.load_records()
    monkeypatch.setattr(node_journal, "PATH", tmp_path / "journal.json")
    node_journal.save_records(records)
    assert node_journal.PATH.read_bytes() == fixture.read_bytes()


@pytest.mark.parametrize(("kind", "state"), JOURNALS)
def test_model_preserves_every_key_of_a_journal_record(kind, state):
    stored_records = load_fixture(f"journal-{kind}-{state}")["changes"]
    journal = Journal([JournalRecord.from_node(stored) for stored in stored_records])
    for record, stored in zip(journal.records, stored_records, strict=True):
        # The node adds `state` and `made`. Only the node reads `unmade`.
        serialized = replace(record, obsolete_directories=tuple(stored["unmade"])).to_node()
        assert serialized | {"state": record.state, "made": list(record.created_directories)} == stored
    assert (journal.records[-1].kind, journal.records[-1].state) == (kind, state)
    assert (journal.open_record is not None) == (state in ("prepared", "applied"))
    assert journal.has_unverified_change == (state == "applied")


@pytest.mark.parametrize("state", ["prepared", "applied"])
@pytest.mark.parametrize(("kind", "variables"), [("rollout", VARIABLES), ("rollback", {"undo": ""})])
def test_interrupted_change_resumes_with_the_recorded_id_edits_and_entry(tmp_path, kind, variables, state):
    host = build_recorded_host(tmp_path, kind, state)
    run, record = Run(host, **variables), JournalRecord.from_node(host.journal[-1])
    # The entry covers the inventory name, which differs from the Node's name in the lab.
    plan = replace(run.plan, context=replace(run.plan.context, host="worker1"))
    assert (run.id, plan.action, plan.edits, plan.entry) == (CHANGE_ID, "drain", record.edits, record.entry)
    # The recorded digest approved no options, so it must not approve this run.
    digest = compute_digest({"worker1": plan}, kind, CHANGE_ID, parse_run_options(build_variables(), []), 1)
    assert digest != load_fixture(f"report-{kind}")["digest"]


def test_recorded_rollout_is_rolled_back_to_the_original_bytes(tmp_path):
    host = build_recorded_host(tmp_path, "rollout", "proved")
    edits = JournalRecord.from_node(host.journal[-1]).edits
    assert Run(host, undo="").apply().id == CHANGE_ID
    assert [host.texts.get(edit.path) for edit in edits] == [edit.before for edit in edits]


def test_recorded_annotations_give_cordon_ownership_and_the_change_id():
    metadata = {"name": "w1", "annotations": load_fixture("annotations")}
    node = Node.from_api({"metadata": metadata, "spec": {"unschedulable": True}})
    assert (node.has_own_cordon, node.latest_change_id) == (True, CHANGE_ID)


class AnnotationRecorder:
    """A fake API client with one schedulable Node, which collects the annotations that are patched."""

    def __init__(self, timestamp):
        self.timestamp, self.annotations = timestamp, {}

    def get_server_time(self):
        return datetime.fromisoformat(self.timestamp).timestamp()

    def get(self, _path):
        return {"metadata": {"name": "w1"}}

    def patch(self, _path, body, **_query):
        self.annotations |= body["metadata"]["annotations"]


def test_written_annotations_equal_the_recorded_ones():
    expected = load_fixture("annotations")
    cordon = json.loads(expected[CORDON_ANNOTATION])
    api = AnnotationRecorder(cordon["since"])
    annotate_change(api, "w1", CHANGE_ID)
    cordon_node(api, "w1", cordon["owner"])
    assert api.annotations == expected


def list_key_paths(value, path=""):
    """Return the path of every key in a JSON value. Indexes are dropped, and so are huge page sizes."""
    if isinstance(value, list):
        return {key_path for item in value for key_path in list_key_paths(item, f"{path}[]")}
    if not isinstance(value, dict):
        return set()
    children = {f"{path}.{key}": item for key, item in value.items() if not key.startswith("hugepages-")}
    return set(children).union(*(list_key_paths(item, child) for child, item in children.items()))


def build_audit_report(host, root):
    tree, api_objects = load_recorded_tree("confined-v1"), load_recorded_tree("confined-v1.api")
    pids = find_pid(tree, "kubelet"), [find_pid(tree, "containerd")]
    host.machine = read_host(unpack_tree(tree, root), "/var/lib/kubelet", *pids, pods=True) | host.machine
    pods = [
        ClassifiedPod.from_api(pod | {"spec": pod["spec"] | {"nodeName": host.name}}) for pod in api_objects["pods"]
    ]
    observations = [host.observe(**VARIABLES)]
    fleet = build_fleet(observations, ClusterSnapshot({host.name: host.node}), "the cluster")
    nodes, problems = audit_fleet(fleet, observations, pods)
    return Report("audit", False, "", "", "the cluster", nodes, tuple(problems))


def build_report(playbook, root):
    """Return the current code's report for the recorded run of `playbook`."""
    if playbook == "plan":
        return replace(Run(Host(root), changing=False, **VARIABLES).report, playbook="plan")
    if playbook == "audit":
        return build_audit_report(build_recorded_host(root, "rollout", "proved"), root / "tree")
    if playbook == "rollout":
        run = Run(Host(root), **VARIABLES)
    else:
        run = Run(build_recorded_host(root, "rollout", "proved"), undo="")
    node = replace(run.report.nodes[0], outcome="done", observed=run.plan.predicted)
    return replace(run.report, applied=True, nodes=(node,))


@pytest.mark.parametrize("playbook", ["plan", "rollout", "rollback", "audit"])
def test_report_has_the_recorded_version_and_keys(tmp_path, playbook):
    expected, document = load_fixture(f"report-{playbook}"), to_document(build_report(playbook, tmp_path))
    assert list_key_paths(document) == list_key_paths(expected | {"status": "finished"})
    for key in ("schema_version", "playbook", "applied"):
        assert document[key] == expected[key]
    for key in ("action", "outcome", "changes", "files"):
        assert document["nodes"][0][key] == expected["nodes"][0][key]
