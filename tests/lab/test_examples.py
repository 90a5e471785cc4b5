"""The examples in the manual and in the plugins' documentation run unmodified."""

import json
import re

import yaml

from tests.lab.harness.layout import REPOSITORY
from tests.lab.helpers.manifests import build_pod, build_workload
from tests.lab.helpers.nodes import get_capacity, parse_quantities
from tests.lab.helpers.reports import get_node_reports

MANUAL_PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
MANUAL_EXAMPLES = [
    block for page in MANUAL_PAGES for block in re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.M | re.S)
]
PLUGIN_EXAMPLES = [
    block
    for path in sorted((REPOSITORY / "plugins").glob("[mf]*/*.py"))
    for block in re.findall(r'^EXAMPLES = r"""\n(.*?)^"""', path.read_text(), re.M | re.S)
]


def test_each_variables_example_produces_a_plan(lab, tmp_path):
    blocks = [block for block in MANUAL_EXAMPLES if isinstance(yaml.safe_load(block), dict)]
    assert len(blocks) >= 4
    for index, block in enumerate(blocks):
        (tmp_path / f"{index}.yml").write_text(block)
        result = lab.run_playbook("plan", "--extra-vars", f"@{tmp_path}/{index}.yml", limit="worker1")
        assert get_node_reports(result)["worker1"]["node"] == "w1"


def test_each_play_and_task_example_succeeds(lab, tmp_path):
    # The examples assume that a Node has its inventory host's name, which is not so in the lab.
    documents = [
        yaml.safe_load(block.replace("name: worker1", "name: w1")) for block in MANUAL_EXAMPLES + PLUGIN_EXAMPLES
    ]
    items = [item for document in documents if isinstance(document, list) for item in document]
    plays, tasks = [item for item in items if "hosts" in item], [item for item in items if "hosts" not in item]
    assert plays
    assert len(tasks) >= 12
    manifest = build_workload(build_pod("db", resources={"limits": {"cpu": 1, "memory": "1Gi"}}), "StatefulSet")
    for name in ("shop.yml", "statefulset.yml"):
        (tmp_path / name).write_text(yaml.safe_dump(manifest))
    (tmp_path / "examples.yml").write_text(
        json.dumps([*plays, {"hosts": "all", "gather_facts": False, "tasks": tasks}])
    )
    assert "failed=0" in lab.run_playbook(tmp_path / "examples.yml", limit="worker1").output


def test_the_k0s_example_prints_a_worker_profile(lab):
    """worker1 acts as the Docker host, with a stub for `docker container inspect`."""
    limits = {"Memory": 2**30, "NanoCpus": 0, "CpuQuota": 0, "CpuPeriod": 0, "CpusetCpus": "1"}
    script = f"#!/bin/sh\necho '{json.dumps([{'HostConfig': limits}])}'\n"
    lab.run_script("worker1", "cat >/usr/local/bin/docker; chmod +x /usr/local/bin/docker", stdin=script)
    output = lab.run_playbook(REPOSITORY / "docs/examples/k0s_in_docker.yml", limit="worker1").output
    task_result = json.JSONDecoder().raw_decode(output.rpartition("[worker1] => ")[2])[0]
    profile_values = task_result["msg"]["spec"]["workerProfiles"][0]["values"]
    capacity = get_capacity(lab, "worker1")
    assert parse_quantities(profile_values["systemReserved"])["memory"] == capacity["memory"] - 2**30
    assert profile_values["reservedSystemCPUs"].split(",")[0] == "0"
    assert profile_values["kubeReservedCgroup"] == ""
