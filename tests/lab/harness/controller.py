"""The controller's side of the lab: the inventory, the SSH and Ansible configuration, and kubectl."""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from . import network
from .layout import (
    HOSTS,
    INVENTORY,
    KUBECONFIG,
    KUBECTL,
    REPOSITORY,
    SSH_CONFIG,
    SSH_KEY,
    SSH_SOCKETS,
    STATE_DIRECTORY,
    list_members,
)
from .process import run_command

KUBECTL_CACHE = STATE_DIRECTORY / "kubectl-cache"

JsonObject = dict[str, Any]


def run_kubectl(*args: object, stdin: str = "", check: bool = True) -> str:
    """Run kubectl in the lab's network namespace and return its standard output."""
    flags = (f"--kubeconfig={KUBECONFIG}", f"--cache-dir={KUBECTL_CACHE}")
    return run_command(*network.NSENTER_COMMAND, KUBECTL, *flags, *args, stdin=stdin, check=check, timeout=300)


def get_resource(*args: object) -> JsonObject:
    """Return the parsed JSON output of `kubectl get` with `args`."""
    return json.loads(run_kubectl("get", *args, "--output=json"))


def set_up_ssh() -> None:
    """Generate the SSH key and config file. A ProxyJump connection inherits the file, but not `-o` options."""
    SSH_SOCKETS.mkdir()
    run_command("ssh-keygen", "-t", "ed25519", "-N", "", "-f", SSH_KEY)
    aliases = "".join(f"Host {host.name}\n  HostName {host.address}\n" for host in HOSTS)
    SSH_CONFIG.write_text(
        f"{aliases}Host *\n  User root\n  IdentityFile {SSH_KEY}\n  IdentitiesOnly yes\n"
        "  StrictHostKeyChecking no\n  UserKnownHostsFile /dev/null\n  LogLevel ERROR\n"
    )


def close_ssh_connections() -> None:
    """Close the SSH ControlMaster connections, which hang or fail after their host has stopped."""
    for socket in SSH_SOCKETS.glob("*"):
        run_command(*network.NSENTER_COMMAND, "ssh", "-F", "none", "-S", socket, "-O", "exit", "localhost", check=False)


def write_inventory() -> None:
    """Write the Ansible inventory of the lab's current members."""
    lines = []
    for group in dict.fromkeys(host.group for host in HOSTS):
        lines.append(f"[{group}]")
        lines += [f"{host.name} ansible_host={host.address}" for host in list_members() if host.group == group]
    lines += ["[all:vars]", "ansible_user=root", "ansible_python_interpreter=/usr/bin/python3"]
    INVENTORY.write_text("\n".join(lines) + "\n")


def write_ansible_config() -> Path:
    """Write this clone's ansible.cfg and return its path.

    Each clone has its own, because it sets `collections_path`. `up` and `down` keep it, since Molecule runs them
    from a playbook that uses it.
    """
    path = STATE_DIRECTORY / f"ansible-{hashlib.sha256(bytes(REPOSITORY)).hexdigest()[:8]}.cfg"
    STATE_DIRECTORY.mkdir(mode=0o700, exist_ok=True)
    temporary_path = path.with_suffix(f".{os.getpid()}")
    temporary_path.write_text(
        f"[defaults]\ninventory = {INVENTORY}\ncollections_path = {REPOSITORY / '.cache/collections'}\n"
        f"private_key_file = {SSH_KEY}\nhost_key_checking = false\n"
        f"[ssh_connection]\npipelining = true\ncontrol_path_dir = {SSH_SOCKETS}\n"
        f"ssh_args = -F {SSH_CONFIG} -o ControlMaster=auto -o ControlPersist=120s\n"
    )
    return temporary_path.replace(path)


def exec_in_namespace(command: list[str]) -> NoReturn:
    """Replace this process with `command`, in the lab's network namespace.

    KUBECONFIG is set even while the lab is down, so that no client falls back to ~/.kube/config.
    """
    network.create_controller_namespace()
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {
        "KUBECONFIG": str(KUBECONFIG),
        "KUBECACHEDIR": str(KUBECTL_CACHE),
        "ANSIBLE_CONFIG": str(write_ansible_config()),
        # As in the README: ansible-core imports DSA at each start, before it loads any collection.
        "PYTHONWARNINGS": "ignore:DSA is deprecated",
        "HEADROOM_LAB_INVENTORY": str(INVENTORY),
        "PATH": os.pathsep.join([str(KUBECTL.parent), str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    os.execvpe(network.NSENTER_COMMAND[0], [*network.NSENTER_COMMAND, *command], environment)
