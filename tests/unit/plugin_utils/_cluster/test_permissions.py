from pathlib import Path

import yaml

from plugins.plugin_utils._cluster.permissions import READ_PERMISSIONS, WRITE_PERMISSIONS, Permission

DOCUMENTS = list(yaml.safe_load_all((Path(__file__).parents[4] / "docs/examples/rbac.yml").read_text()))


def get_granted_permissions(group):
    roles = {(document["kind"], document["metadata"]["name"]): document for document in DOCUMENTS}
    return {
        Permission(verb, api_group, resource, binding["metadata"].get("namespace", ""), name)
        for binding in DOCUMENTS
        if any(subject["name"] == group for subject in binding.get("subjects", ()))
        for rule in roles[binding["roleRef"]["kind"], binding["roleRef"]["name"]]["rules"]
        for verb in rule["verbs"]
        for api_group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }


def test_the_rbac_example_grants_exactly_the_required_permissions():
    assert get_granted_permissions("headroom-kubelet-readers") == set(READ_PERMISSIONS)
    assert get_granted_permissions("headroom-kubelet-operators") == {*READ_PERMISSIONS, *WRITE_PERMISSIONS}
