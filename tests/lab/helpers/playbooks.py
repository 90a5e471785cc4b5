"""Inputs for a playbook run, and synchronisation with its output."""

import json

import yaml

from tests.lab.harness.layout import INVENTORY, KUBECONFIG, REPOSITORY

RBAC_EXAMPLE_PATH = REPOSITORY / "docs/examples/rbac.yml"


def wait_for_output(lab, process, text, timeout=120):
    """Wait until the playbook `process` prints `text`. Fail if it exits first."""
    lab.wait_until(lambda: text in process.output or process.poll() is not None, timeout, f"the output {text!r}")
    assert text in process.output, process.output


def build_inventory_arguments(path):
    """Return ansible-playbook arguments that merge the inventory at `path` over the lab's inventory."""
    return "--inventory", INVENTORY, "--inventory", path


def write_service_account_kubeconfig(lab, directory, account):
    """Write a kubeconfig with a token of the ServiceAccount `account` into `directory`, and return its path."""
    config = yaml.safe_load(KUBECONFIG.read_text())
    config["users"][0]["user"] = {"token": lab.run_kubectl("create", "token", account).strip()}
    path = directory / "kubeconfig"
    path.write_text(json.dumps(config))
    return str(path)


def create_restricted_kubeconfig(lab, directory, *role_suffixes):
    """Return the path of a kubeconfig that has only the example RBAC roles whose names end in `role_suffixes`."""
    account = "restricted"
    documents = filter(None, yaml.safe_load_all(RBAC_EXAMPLE_PATH.read_text()))
    manifests = [document for document in documents if document["metadata"]["name"].endswith(role_suffixes)]
    for manifest in manifests:
        if manifest["kind"].endswith("Binding"):
            manifest["subjects"] = [{"kind": "ServiceAccount", "name": account, "namespace": "default"}]
    lab.apply_manifests([{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}, *manifests])
    return write_service_account_kubeconfig(lab, directory, account)
