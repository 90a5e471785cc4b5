"""Replacing a host's kubelet service with one that is started in another way."""

from tests.lab.harness.process import map_concurrently
from tests.lab.helpers.hosts import PRINT_TIMESTAMP
from tests.lab.helpers.nodes import wait_for_heartbeat

KUBELET_COMMAND = "/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf"


def build_supervisor_script(name, unit, start_command):
    """Return a script that runs the kubelet as a distribution does, under the program `name` in the systemd `unit`.

    The program runs `start_command`, which may rewrite the kubelet's config at each start.
    """
    return f"""
systemctl -q disable --now kubelet
printf '%s\\n' '#!/bin/bash' '[ "$1" != --version ] || exec kubelet --version' '{start_command}' >/usr/local/bin/{name}
chmod +x /usr/local/bin/{name}
printf '[Service]\\nExecStart=/usr/local/bin/{name} agent\\nRestart=always\\n' >/etc/systemd/system/{unit}.service
systemctl daemon-reload; systemctl start {unit}"""


def start_kubelets(lab, scripts):
    """Stop the kubelet on each host in `scripts`, run that host's script to start another, and wait for Ready."""

    def start_kubelet(host):
        start_time = lab.run_script(host, f"systemctl stop kubelet; {PRINT_TIMESTAMP}\n{scripts[host]}").split()[0]
        wait_for_heartbeat(lab, host, start_time)

    map_concurrently(start_kubelet, scripts)
