"""The collection as users install it. `make controllers` builds the controller that lacks the Kubernetes client."""

import base64
import json
from contextlib import closing

import pytest
import yaml

from tests.lab.harness.lab import DEFAULT_VARIABLES
from tests.lab.harness.layout import KUBECONFIG
from tests.lab.harness.watcher.run_watcher import RunWatcher
from tests.lab.helpers.nodes import get_allocatable, get_capacity
from tests.packaging.artifacts import build_repository, build_tarball, install_collection, run_command

HOST = "worker1"
VARIABLES = {"kubelet_reservation_strategy": "auto", "kubelet_reservation_system": {"cpu": "250m"}}


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    """The path of the collection's tarball, built from the work tree."""
    return build_tarball(tmp_path_factory.mktemp("tarball"))


def get_reserved_millicores(lab):
    """Return the CPU capacity of HOST minus its Allocatable, in millicores."""
    return 1000 * (get_capacity(lab, HOST)["cpu"] - get_allocatable(lab, HOST)["cpu"])


def create_awx_credential(lab, directory):
    """Create an administrator token, and return the environment that AWX sets for it, with a nonexistent KUBECONFIG."""
    cluster = yaml.safe_load(KUBECONFIG.read_text())["clusters"][0]["cluster"]
    (directory / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    lab.run_kubectl("create", "serviceaccount", "awx")
    lab.run_kubectl(
        "create", "clusterrolebinding", "awx", "--clusterrole=cluster-admin", "--serviceaccount=default:awx"
    )
    return {
        "K8S_AUTH_HOST": cluster["server"],
        "K8S_AUTH_API_KEY": lab.run_kubectl("create", "token", "awx").strip(),
        "K8S_AUTH_SSL_CA_CERT": str(directory / "ca.crt"),
        "K8S_AUTH_VERIFY_SSL": "True",
        "KUBECONFIG": str(directory / "absent"),
    }


def test_the_tarball_rolls_out_without_a_deprecation_warning(lab, tarball, tmp_path):
    env = install_collection(tarball, tmp_path / "collections")
    result = lab.run_playbook("rollout", "-vv", limit=HOST, variables=VARIABLES, env=env)
    assert "deprecat" not in result.output.lower()
    assert f"task path: {tmp_path}" in result.output
    assert [(node["action"], node["outcome"]) for node in result.report["nodes"]] == [("restart", "done")]
    assert get_reserved_millicores(lab) == 250


def test_a_git_url_rolls_out_under_ansible_runner(lab, tmp_path):
    env = install_collection(build_repository(tmp_path / "repository"), tmp_path / "collections")
    job_directory = tmp_path / "job"
    for name, content in {
        "project/site.yml": [{"ansible.builtin.import_playbook": "headroom.kubelet.rollout"}],
        # Ansible's builtin modules no longer support Python 3.8, but the collection's module must.
        "env/extravars": DEFAULT_VARIABLES | VARIABLES | {"ansible_python_interpreter": lab.python38_path},
        "env/envvars": create_awx_credential(lab, tmp_path),
    }.items():
        (job_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (job_directory / name).write_text(json.dumps(content))

    arguments = ("run", job_directory, "--playbook=site.yml", f"--limit={HOST}", "--json")
    with closing(RunWatcher(VARIABLES)) as watcher:
        output = run_command("ansible-runner", *arguments, cwd=job_directory, env=env)
        report = json.loads((job_directory / "project/headroom-reports/rollout.json").read_text())
        watcher.assert_no_damage(report, output)

    events = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    (stats,) = (event["event_data"] for event in events if event["event"] == "playbook_on_stats")
    summary = stats["artifact_data"]["headroom"]
    assert (summary["succeeded"], summary["nodes"]) == (True, {"done": 1})
    assert summary["change_id"] == report["change_id"]
    assert "DEPRECATION WARNING" not in output
    assert get_reserved_millicores(lab) == 250


def test_a_missing_kubernetes_client_is_reported_once_without_a_traceback(lab, tarball, tmp_path):
    env = install_collection(tarball, tmp_path / "collections", "clientless")
    result = lab.run_playbook("rollout", limit=HOST, variables=VARIABLES, env=env, check=False)
    assert result.rc
    assert [problem["code"] for problem in result.report["problems"]] == ["no-client"]
    assert result.output.count("The Python package `kubernetes` can't be imported") == 1
    assert "pip install kubernetes" in result.output
    assert "Traceback" not in result.output
    assert get_reserved_millicores(lab) == 0
