"""The node's module, run as Ansible runs it: its arguments inserted, and its source piped to Python."""

import base64
import json
import subprocess
import sys

from plugins.module_utils._node.protocol import Operation
from plugins.plugin_utils._run.payload import build_module_arguments
from tests.packaging.artifacts import REPOSITORY


def run_module(directory, operation, **request):
    source = (REPOSITORY / "plugins/modules/_node.py").read_text()
    source = source.replace(
        "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>", json.dumps(build_module_arguments(operation, request))
    )
    source = source.replace("syslog.LOG_USER", "syslog.LOG_LOCAL0")
    process = subprocess.run([sys.executable], input=source, cwd=directory, capture_output=True, text=True, check=True)
    return json.loads(process.stdout)


def test_text_in_the_arguments_stays_text(tmp_path):
    file = tmp_path / '""" \\ syslog.LOG_USER 予約'
    file.write_bytes(b"content")
    assert base64.b64decode(run_module(tmp_path, Operation.READ_FILE, path=str(file))["reply"]["content"]) == b"content"


def test_nothing_is_imported_from_the_working_directory_or_written_to_it(tmp_path):
    decoy_modules = [tmp_path / f"{name}.py" for name in ("base64", "headroom_node", "json", "subprocess")]
    for file in decoy_modules:
        file.write_text("raise SystemExit(9)")
    assert run_module(tmp_path, Operation.READ_FILE, path="absent") == {"reply": {"content": None}}
    assert sorted(tmp_path.iterdir()) == decoy_modules


def test_a_failure_is_a_message(tmp_path):
    assert run_module(tmp_path, Operation.WRITE_FILE, path="absent", expected="", content="") == {
        "failed": True,
        "msg": "absent was edited after it was read.",
    }
