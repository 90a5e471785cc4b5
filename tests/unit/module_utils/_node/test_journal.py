import json
from pathlib import Path

import pytest

from plugins.module_utils._node import journal
from plugins.module_utils._node.files import NodeError
from tests.unit.nodes import DROP_IN, KUBEADM, Host, Run

VERSION_1_JOURNAL = Path(__file__).parents[2] / "cases/journal-1.json"


@pytest.fixture(autouse=True)
def journal_path(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PATH", tmp_path / "headroom/journal.json")
    return journal.PATH


def test_a_version_1_journal_can_be_rolled_back(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PATH", VERSION_1_JOURNAL)
    host = Host(tmp_path)
    Run(host, kube={"memory": "1Gi"}).apply()
    host.journal = journal.load_records()
    run = Run(host, undo="").apply()
    assert (run.id, run.actions) == (host.journal[0]["id"], ["drain"])
    assert (KUBEADM.items() <= host.texts.items(), DROP_IN in host.texts) == (True, False)


def test_reverted_records_do_not_displace_proved_records(journal_path):
    assert journal.load_records() == []
    (template,) = json.loads(VERSION_1_JOURNAL.read_text())["changes"]
    journal.save_records([template | {"id": "0", "state": "proved"}])
    for change_id in range(1, 30):
        journal.save_records([*journal.load_records(), template | {"id": str(change_id), "state": "reverted"}])
    assert [record["id"] for record in journal.load_records()] == ["0", "29"]
    assert journal_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ('{"version": 1, "cha', "is damaged"),
        ("[]", "not a JSON object"),
        ("[" * 10**6, "is damaged"),
        ('{"version": 2, "changes": []}', "has format 2"),
    ],
    ids=["truncated", "array", "nested", "newer"],
)
def test_a_malformed_or_newer_journal_is_rejected(journal_path, text, expected_error):
    journal_path.parent.mkdir()
    journal_path.write_text(text)
    with pytest.raises(NodeError, match=expected_error):
        journal.load_records()


REMOVED = object()
RECORD_KEYS = ("id", "kind", "state", "entry", "settings", "gap", "files", "made", "unmade")
FIELD_PATHS = [
    ("version",),
    ("changes",),
    *(("changes", 0, key) for key in RECORD_KEYS),
    *(("changes", 0, "files", 1, key) for key in ("path", "before", "after")),
]
ITEM_PATHS = [("changes", 0), ("changes", 0, "files", 1), ("changes", 0, "made", 0)]


def write_damaged_journal(journal_path, field_path, value):
    """Write the recorded journal with `value` at `field_path`, and return the field's name."""
    parent = document = json.loads(VERSION_1_JOURNAL.read_text())
    for key in field_path[:-1]:
        parent = parent[key]
    if value is REMOVED:
        del parent[field_path[-1]]
    else:
        parent[field_path[-1]] = value
    journal_path.parent.mkdir()
    journal_path.write_text(json.dumps(document))
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in field_path).lstrip(".")


@pytest.mark.parametrize(
    ("field_path", "value"),
    [
        *((path, REMOVED) for path in FIELD_PATHS),
        *((path, value) for path in (*FIELD_PATHS, *ITEM_PATHS) for value in (True, "\0")),
        (("changes", 0, "state"), "done"),
        (("changes", 0, "kind"), None),
        (("changes", 0, "files", 1, "before"), "abc"),
    ],
)
def test_a_missing_or_mistyped_field_is_named(journal_path, field_path, value):
    field = write_damaged_journal(journal_path, field_path, value)
    content = journal_path.read_bytes()
    with pytest.raises(NodeError) as raised:
        journal.load_records()
    assert str(raised.value).startswith(
        f"{journal_path} is damaged: `{field}` is {'missing' if value is REMOVED else 'not'}"
    )
    assert journal_path.read_bytes() == content


@pytest.mark.parametrize(
    ("field_path", "value"),
    [
        (("settings", "kubeReserved"), 5),
        (("settings", "kubeReserved"), []),
        *((("settings", "kubeReserved", "memory"), value) for value in (5, None, "lots", {})),
        (("settings", "reservedSystemCPUs"), {}),
        (("settings", "enforceNodeAllocatable"), [5]),
        (("settings", "reservedMemory"), [{"numaNode": "0"}]),
        (("gap", "memory"), "lots"),
        (("gap", "memory"), None),
        (("files", 1, "before"), "/w=="),
    ],
)
def test_the_controller_names_an_invalid_value(tmp_path, journal_path, field_path, value):
    field = write_damaged_journal(journal_path, ("changes", 0, *field_path), value).removeprefix("changes[0].")
    host = Host(tmp_path)
    host.journal = journal.load_records()
    problem = Run(host, undo="").report.problems[0]
    assert (problem.code, problem.severity) == ("unreadable-host", "error")
    assert problem.message.startswith(f"/var/lib/headroom/journal.json is damaged: `{field}` of change 20260101")
