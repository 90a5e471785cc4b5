"""Fault injection on the lab's hosts."""

import subprocess
from contextlib import contextmanager

from tests.lab.harness.watcher.api import SOURCE_PORTS
from tests.lab.helpers.hosts import CONFIG_PATH, CPU_CHECKPOINT_PATH

FAULT_TRIGGER_MEMORY = "333Mi"
"""The memory reservation that activates a conditional fault, such as that of `inject_kubelet_crash`."""
HAS_FAULT_TRIGGER = f"grep -q {FAULT_TRIGGER_MEMORY} {CONFIG_PATH}"
"""A shell condition that is true while the kubelet's config file contains FAULT_TRIGGER_MEMORY."""


def add_unit_hook(lab, host, unit, script, directive="ExecStartPre"):
    """Make systemd run the bash `script` as the `directive` of `unit`, in place of any earlier hook there.

    A plan does not read unit hooks, so it cannot predict a fault that `script` causes.
    """
    path = f"/usr/local/bin/{unit}-{directive}"
    lab.run_script(host, f"cat >{path}; chmod +x {path}", stdin=f"#!/bin/bash\n{script}\n")
    directory = f"/etc/systemd/system/{unit}.service.d"
    lab.run_script(
        host,
        f"mkdir -p {directory}; cat >{directory}/{directive}.conf; systemctl daemon-reload",
        stdin=f"[Service]\n{directive}={path}\n",
    )


def inject_kubelet_crash(lab, host):
    """Make the kubelet on `host` crash whenever its config contains FAULT_TRIGGER_MEMORY.

    The kubelet starts, renews its Lease, and then exits on a corrupt CPU manager checkpoint.
    """
    add_unit_hook(lab, host, "kubelet", f"if {HAS_FAULT_TRIGGER}; then echo broken >{CPU_CHECKPOINT_PATH}; fi")


def inject_delayed_kubelet_crash(lab, host, delay):
    """Make the kubelet on `host` exit `delay` seconds after each start with FAULT_TRIGGER_MEMORY in its config."""
    script = f"if {HAS_FAULT_TRIGGER}; then (sleep {delay}; kill -KILL $MAINPID) & fi"
    add_unit_hook(lab, host, "kubelet", script, "ExecStartPost")


def list_local_ports(program):
    """Return the local ports of the established TCP connections of `program` in the controller's namespace."""
    rows = subprocess.run(["ss", "-Htnp", "state", "established"], capture_output=True, text=True, check=True).stdout
    return [row.split()[2].rpartition(":")[2] for row in rows.splitlines() if f'"{program}"' in row]


@contextmanager
def block_api_server(lab, source="0.0.0.0/0", exempt_ports=()):
    """Make control1 reset connections to the API server from `source`, except from the source ports `exempt_ports`.

    The watcher's ports are always exempt.
    """
    port_ranges = (*exempt_ports, f"{SOURCE_PORTS[0]}:{SOURCE_PORTS[-1]}")
    rules = [f"--sport {ports} -j ACCEPT" for ports in port_ranges] + ["-j REJECT --reject-with tcp-reset"]
    commands = (f"iptables -A INPUT -i eth0 -s {source} -p tcp --dport 6443 {rule}" for rule in rules)
    lab.run_script("control1", "\n".join(commands))
    try:
        yield
    finally:
        lab.run_script("control1", "iptables -F INPUT")
