"""Assertions that several test modules share."""

from tests.lab.helpers.hosts import CONFIG_PATH, DROP_IN_PATH
from tests.lab.helpers.nodes import get_cordoned_nodes
from tests.lab.helpers.reports import get_node_reports


def assert_hosts_healthy(lab, hosts):
    """Assert that no update was left incomplete on `hosts`.

    The kubelet and containerd are active, no file is staged or truncated, no journal entry is open, and no Node is
    cordoned.
    """
    for host in hosts:
        output = lab.run_script(
            host,
            f"""systemctl is-active kubelet containerd || true
            find /var/lib/kubelet /etc/kubernetes /etc/default /etc/systemd -maxdepth 3 -name '.*.headroom-*'
            for file in {CONFIG_PATH} {DROP_IN_PATH}; do
              [ ! -e $file ] || grep -q '^kind: .*KubeletConfiguration' $file || echo $file is truncated
            done
            grep -sE '"state": "(prepared|applied)"' /var/lib/headroom/journal.json || true""",
        )
        assert output.split() == ["active", "active"], f"{host}: {output}"
    assert not get_cordoned_nodes(lab) & {lab.get_host(host).hostname for host in hosts}


def assert_audit_matches_kernel(lab, host, expected):
    """Audit `host`, assert that both the kernel's values and the predicted ones equal `expected`, and return the audit.

    `expected` maps a pod name prefix to the memory limit, CPU quota and oom_score_adj of that pod's only container.
    """
    audit = get_node_reports(lab.run_playbook("audit", limit=host))[host]["audit"]
    fields = ("memory_limit", "cpu_quota", "oom_score_adj")
    for app, expected_values in expected.items():
        (container,) = next(pod for pod in audit["pods"] if pod["pod"].startswith(f"default/{app}"))["containers"]
        assert tuple(container[field] for field in fields) == expected_values
        assert tuple(container[f"expected_{field}"] for field in fields) == expected_values
    return audit
