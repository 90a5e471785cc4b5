"""Operations on a host of either backend, container or guest: its lifecycle, and running scripts on it."""

import json
import shlex
from types import ModuleType

from . import containers, controller, guest
from .layout import BASTION, GUEST, SSH_KEY, Host
from .process import run_command, wait_until


def _get_backend(host: Host) -> ModuleType:
    return guest if host == GUEST else containers


def build_shell_command(host: Host, script: str) -> tuple[str, ...]:
    """Return a command that runs `script` on `host` with `bash -e`, as root."""
    if host == GUEST:
        return (*guest.build_shell_command(host), shlex.join(["bash", "-ec", script]))
    return (*containers.build_shell_command(host), script)


def run_script(host: Host, script: str, stdin: str = "", check: bool = True) -> str:
    """Run `script` on `host` and return its standard output. If `check`, a non-zero exit raises `LabError`."""
    return run_command(*build_shell_command(host, script), stdin=stdin, check=check, timeout=300)


def _wait_for_boot(host: Host) -> None:
    wait_until(lambda: run_script(host, "systemctl is-active multi-user.target"), 180, f"{host.name} to boot")


def stop_host(host: Host) -> None:
    """Power off `host`, with no shutdown."""
    _get_backend(host).stop_host(host)
    controller.close_ssh_connections()


def start_stopped_hosts(hosts: list[Host]) -> None:
    """Start those of `hosts` that are stopped, and wait for them to boot."""
    running_containers = containers.list_running_containers() + ([GUEST.container] if guest.is_running() else [])
    stopped_hosts = [host for host in hosts if host.container not in running_containers]
    for host in stopped_hosts:
        _get_backend(host).start_host(host)
    for host in stopped_hosts:
        _wait_for_boot(host)
    if stopped_hosts:
        controller.close_ssh_connections()


def reboot_host(host: Host) -> None:
    """Sync the file systems of `host`, power it off, and wait for it to boot again."""
    run_script(host, "sync")
    stop_host(host)
    start_stopped_hosts([host])


def remove_host(host: Host) -> None:
    """Remove `host`, if it exists."""
    _get_backend(host).remove_host(host)


def create_host(host: Host) -> None:
    """Create and boot `host`, and prepare it for kubeadm. The bastion has its Kubernetes files removed instead."""
    _get_backend(host).create_host(host)
    _wait_for_boot(host)
    run_script(
        host,
        f"""cat >/etc/ssh/authorized_keys
        printf '127.0.0.1 localhost\\n{host.address} {host.hostname}\\n' >/etc/hosts""",
        stdin=SSH_KEY.with_suffix(".pub").read_text(),
    )
    if host == BASTION:
        run_script(
            host,
            """systemctl disable --now containerd
            rm -r /usr/bin/kube* /etc/kubernetes /etc/systemd/system/kubelet.service*
            systemctl daemon-reload""",
        )
        return
    # Pods get an address but no routes: no test needs pod-to-pod traffic.
    ipam = {"type": "host-local", "dataDir": "/run/cni-ipam", "ranges": [[{"subnet": f"10.214.{host.octet}.0/24"}]]}
    run_script(
        host,
        """install -D -m 644 /dev/stdin /etc/cni/net.d/10-lab.conflist
        ctr --namespace k8s.io images import /opt/images/busybox.tar
        systemctl enable kubelet""",
        stdin=json.dumps({"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": ipam}]}),
    )
