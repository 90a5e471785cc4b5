"""The lab's network: a bridge in a network namespace that has no link to the machine, and so no external route."""

import os
from pathlib import Path

from .layout import CONTROLLER_ADDRESS, LAB_NAME, Host
from .process import run_command

NAMESPACE_DIRECTORY = Path("/run/netns")
CONTROLLER_NAMESPACE = NAMESPACE_DIRECTORY / LAB_NAME
BRIDGE = "lab0"

# The prefix for every command that connects to a lab address.
NSENTER_COMMAND = ("nsenter", f"--net={CONTROLLER_NAMESPACE}")


def has_controller_namespace() -> bool:
    """Return whether the controller's network namespace exists."""
    return os.path.ismount(CONTROLLER_NAMESPACE)


def is_inside_controller_namespace() -> bool:
    """Return whether this process is in the controller's network namespace."""
    return CONTROLLER_NAMESPACE.exists() and CONTROLLER_NAMESPACE.samefile("/proc/self/ns/net")


def _run_ip_commands(namespace: str, *commands: str) -> None:
    run_command("ip", "-netns", namespace, "-batch", "-", stdin="\n".join(commands) + "\n")


def _delete_namespace(namespace: str) -> None:
    if (NAMESPACE_DIRECTORY / namespace).exists():
        run_command("ip", "netns", "delete", namespace)


def create_controller_namespace() -> None:
    """Create the controller's namespace. An existing one is kept, because processes may be running in it."""
    if not has_controller_namespace():
        _delete_namespace(LAB_NAME)
        run_command("ip", "netns", "add", LAB_NAME)
    _run_ip_commands(LAB_NAME, "link set lo up")


def delete_controller_namespace() -> None:
    """Delete the controller's namespace, unless the caller is in it and may create the lab again."""
    if not is_inside_controller_namespace():
        _delete_namespace(LAB_NAME)


def add_bridge() -> None:
    """Create the bridge in the controller's namespace, with CONTROLLER_ADDRESS."""
    create_controller_namespace()
    _run_ip_commands(
        LAB_NAME,
        # A bridge otherwise takes its MAC address from its ports, and changes it when they are added or removed.
        f"link add {BRIDGE} address 02:00:00:00:00:02 type bridge",
        f"address add {CONTROLLER_ADDRESS}/24 dev {BRIDGE}",
        f"link set {BRIDGE} up",
    )


def remove_link(name: str) -> None:
    """Delete the interface `name` from the controller's namespace, if it exists."""
    run_command(*NSENTER_COMMAND, "ip", "link", "delete", name, check=False)


def get_mac_address(host: Host) -> str:
    """Return the MAC address of `host`. It is constant, so that no ARP cache holds a stale entry after a restart."""
    return f"02:00:00:00:00:{host.octet:02x}"


def attach_container(host: Host) -> Path:
    """Create a network namespace for `host`, attached to the bridge, and return its path.

    Podman's own networks would change the machine's sysctls.
    """
    run_command("ip", "netns", "add", host.container)
    _run_ip_commands(
        LAB_NAME,
        f"link add {host.hostname} type veth peer name eth0 address {get_mac_address(host)} netns {host.container}",
        f"link set {host.hostname} master {BRIDGE} up",
    )
    _run_ip_commands(
        host.container,
        "link set lo up",
        f"address add {host.address}/24 dev eth0",
        "link set eth0 up",
        # kubeadm requires a default route. This one has no gateway, so no packet leaves the bridge.
        "route add default dev eth0",
    )
    return NAMESPACE_DIRECTORY / host.container


def add_tap(host: Host) -> None:
    """Create the guest's tap device, attached to the bridge."""
    _run_ip_commands(LAB_NAME, f"tuntap add {host.hostname} mode tap", f"link set {host.hostname} master {BRIDGE} up")


def detach_container(host: Host) -> None:
    """Delete the veth pair and network namespace of `host`, if they exist."""
    remove_link(host.hostname)
    _delete_namespace(host.container)
