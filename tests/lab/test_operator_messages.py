"""Runs that must fail and say why: an empty audit, a changed approval, a damaged journal, unusable credentials."""

import json

import yaml

from plugins.module_utils._relay.api_requests import OUTPUT_MARKER
from tests.lab.harness.layout import INVENTORY, KUBECONFIG
from tests.lab.helpers.hosts import CONFIG_PATH, read_journal
from tests.lab.helpers.reports import get_errors, get_outcomes, get_problems
from tests.lab.helpers.variables import FAST_ROLLOUT, build_memory_variables, build_variables

JOURNAL_PATH = "/var/lib/headroom/journal.json"


def test_audit_of_no_host_fails_and_nodes_outside_the_inventory_are_named(lab, tmp_path):
    inventory = tmp_path / "hosts.ini"
    lines = [line for line in INVENTORY.read_text().splitlines() if not line.startswith(("worker5 ", "bastion "))]
    inventory.write_text("\n".join([*lines, "[all]", "worker6 ansible_port=1", ""]))
    audit = lab.run_playbook("audit", "--inventory", inventory, limit="worker6", check=False)
    assert (audit.rc, get_errors(audit)) == (2, {("", "no-host-audited")})
    plan = lab.run_playbook("plan", "--inventory", inventory, variables=build_variables(hosts="worker1"))
    for result in (audit, plan):
        (problem,) = get_problems(result, "node-not-in-inventory")
        assert (problem["severity"], problem["value"]) == ("warning", "w5")
        assert "does not cover: w5." in " ".join(result.output.split())


def test_digest_covers_options_and_hook_content_but_not_the_hooks_path(lab, tmp_path):
    approved_hook, moved_hook, edited_hook = (tmp_path / f"{name}.yml" for name in ("approved", "moved", "edited"))
    for path, message in ((approved_hook, "a"), (moved_hook, "a"), (edited_hook, "b")):
        path.write_text(f"- ansible.builtin.debug: {{msg: {message}}}\n")
    variables = build_memory_variables("1Gi", before_drain=str(approved_hook)) | FAST_ROLLOUT
    variables |= build_variables(digest=lab.run_playbook("plan", limit="worker1", variables=variables).report["digest"])

    def run_rollout(**values):
        return lab.run_playbook(
            "rollout", limit="worker1", variables=variables | build_variables(**values), check=False
        )

    assert get_errors(run_rollout(before_drain=str(edited_hook))) == {("", "plan-changed")}
    assert get_errors(run_rollout(drain_delete_emptydir_data=True)) == {("", "plan-changed")}
    assert get_outcomes(run_rollout(before_drain=str(moved_hook))) == {"worker1": "done"}


def test_overridden_edit_and_damaged_journals_are_named(lab):
    variables = build_memory_variables("1Gi") | FAST_ROLLOUT
    lab.run_playbook("rollout", limit="worker1", variables=variables)
    lab.run_script("worker1", f"sed -i s/1Gi/2Gi/ {CONFIG_PATH}")
    (record,) = read_journal(lab, "worker1")
    damaged_records = {
        "worker2": ({key: value for key, value in record.items() if key != "state"}, "`changes[0].state` is missing"),
        "worker3": (record | {"settings": {"systemReserved": {"memory": []}}}, "`settings.systemReserved.memory`"),
    }
    texts = {host: json.dumps({"version": 1, "changes": [damaged]}) for host, (damaged, _) in damaged_records.items()}
    for host, text in texts.items():
        lab.run_script(host, f"mkdir -p /var/lib/headroom; cat >{JOURNAL_PATH}", stdin=text)

    audit, rollback = (
        lab.run_playbook(playbook, limit=limit, check=False)
        for playbook, limit in (("audit", "worker1,worker2,worker3"), ("rollback", "worker2,worker3"))
    )
    assert get_errors(audit) == {("worker1", "drift-overridden-edit")}
    assert "systemReserved.memory is 2Gi there" in get_problems(audit, "drift-overridden-edit")[0]["message"]
    assert get_errors(rollback) == {(host, "unreadable-host") for host in texts}
    for result in (audit, rollback):
        messages = {problem["host"]: problem["message"] for problem in get_problems(result, "unreadable-host")}
        for host, (_record, expected) in damaged_records.items():
            assert messages[host].startswith(f"{JOURNAL_PATH} is damaged: {expected}")
        assert (result.rc, "Traceback" in result.output) == (2, False)
    assert {host: lab.run_script(host, f"cat {JOURNAL_PATH}") for host in texts} == texts


def test_no_credential_is_in_verbose_output_the_log_or_a_report(lab, tmp_path):
    secret, log_path, kubeconfig = "swordfish", tmp_path / "ansible.log", tmp_path / "kubeconfig"
    config = yaml.safe_load(KUBECONFIG.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]
    cluster["server"] = cluster["server"].replace("//", f"//admin:{secret}@")
    secrets = (secret, user["user"]["client-key-data"][100:140])
    lab.run_script("control1", "cat >/etc/kubernetes/relay.conf", stdin=json.dumps(config))

    def run_plan(**values):
        env = {"ANSIBLE_LOG_PATH": str(log_path), "ANSIBLE_DISPLAY_TRACEBACK": "always"}
        variables = build_variables(**values)
        result = lab.run_playbook("plan", "-vvv", limit="worker1", variables=variables, env=env, check=False)
        texts = [
            result.output,
            log_path.read_text(),
            *(path.read_text() for path in result.report_path.parent.iterdir()),
        ]
        assert not [value for value in secrets for text in texts if value in text]
        return result

    relayed = run_plan(api_host="control1", kubeconfig="/etc/kubernetes/relay.conf")
    # The relay's replies hold pod specs, in base64.
    assert (relayed.rc, OUTPUT_MARKER in relayed.output) == (0, False)
    plugin = {"apiVersion": "v1", "command": "sh", "args": ["-c", f"echo {secret} >&2; exit 1"]}
    for credentials, code in (({"token": f"{secret}\nx"}, "no-kubeconfig"), ({"exec": plugin}, "api-unauthorized")):
        user["user"] = credentials
        kubeconfig.write_text(json.dumps(config))
        assert get_errors(run_plan(kubeconfig=str(kubeconfig))) == {("", code)}
