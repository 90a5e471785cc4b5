"""Files, systemd units and cgroups on the lab's hosts."""

import json

from tests.lab.helpers.nodes import wait_for_heartbeat

CONFIG_PATH = "/var/lib/kubelet/config.yaml"
DROP_IN_PATH = "/etc/kubernetes/kubelet.conf.d/zz-headroom.conf"
CPU_CHECKPOINT_PATH = "/var/lib/kubelet/cpu_manager_state"
PRINT_TIMESTAMP = "sleep 1; date -u +%FT%TZ"
"""A shell command that prints a timestamp later than every heartbeat of a kubelet that has just been stopped."""


def read_config_checksums(lab, host):
    """Return the `md5sum` output for every file on `host` that a rollout may write."""
    directories = "/etc/kubernetes/kubelet.conf.d /etc/default /etc/systemd/system/kubelet.service.d /var/lib/kubelet"
    return lab.run_script(
        host, f"find {directories} -maxdepth 1 -type f -not -name '*_state*' 2>/dev/null | sort | xargs md5sum"
    )


def get_main_pid(lab, host, unit="kubelet"):
    """Return the MainPID of the systemd `unit` on `host`, which is 0 while the unit is stopped."""
    return int(lab.run_script(host, f"systemctl show --value -p MainPID {unit}"))


def read_journal(lab, host):
    """Return the entries of the change journal on `host`, oldest first, or an empty list if there is no journal."""
    text = lab.run_script(host, "cat /var/lib/headroom/journal.json 2>/dev/null || echo '{}'")
    return json.loads(text).get("changes", [])


def restart_kubelet(lab, host):
    """Restart the kubelet on `host`, and wait until the new process reports Ready."""
    start_time = lab.run_script(host, f"systemctl stop kubelet; {PRINT_TIMESTAMP}; systemctl start kubelet").strip()
    wait_for_heartbeat(lab, host, start_time)


def read_memory_limit(lab, host, path):
    """Return the memory limit in bytes of the cgroup at `path`, on cgroup v1 or v2, or None if it is unlimited."""
    text = lab.run_script(
        host,
        f"cat /sys/fs/cgroup{path}/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory{path}/memory.limit_in_bytes",
    )
    return None if text.strip() == "max" or int(text) > 2**62 else int(text)
