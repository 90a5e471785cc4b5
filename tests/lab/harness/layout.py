"""The lab's hosts, addresses and paths."""

import os
from dataclasses import dataclass
from pathlib import Path

from .process import LabError

LAB_NAME = "headroom-lab"
REPOSITORY = Path(__file__).resolve().parents[3]
FILES_DIRECTORY = Path(__file__).resolve().parent / "files"
CACHE_DIRECTORY = Path(os.environ.get("HEADROOM_LAB_DIR", f"/var/tmp/{LAB_NAME}")).resolve()

# A machine has one lab, whichever clone or cache started it, so its state directory is fixed.
STATE_DIRECTORY = Path("/run") / LAB_NAME
KUBECONFIG = STATE_DIRECTORY / "admin.conf"
INVENTORY = STATE_DIRECTORY / "inventory.ini"
SSH_CONFIG = STATE_DIRECTORY / "ssh_config"
SSH_KEY = STATE_DIRECTORY / "id_ed25519"
SSH_SOCKETS = STATE_DIRECTORY / "ssh"
KUBECTL = STATE_DIRECTORY / "bin" / "kubectl"

SUBNET = "10.213.40"
CONTROLLER_ADDRESS = f"{SUBNET}.2"

DEFAULT_MINOR = "1.34"
KUBELET_MINORS = ("1.25", "1.29", "1.30", "1.32", DEFAULT_MINOR)
REGISTRY = "rig.invalid"
POD_IMAGE = f"{REGISTRY}/busybox:1"

# Read-only paths on every host.
TOOLS_DIRECTORY = "/opt/rig"
PYTHON38 = f"{TOOLS_DIRECTORY}/python3.8/bin/python3.8"


def get_binary_path(program: str, minor: str = DEFAULT_MINOR) -> str:
    """Return the path, on every host, of `program` (kubelet or kubeadm) from the Kubernetes version `minor`."""
    return f"{TOOLS_DIRECTORY}/kubernetes/{minor}/{program}"


@dataclass(frozen=True)
class Host:
    """A lab host. Its inventory `name` differs from its `hostname`, the Node name, so that no code can equate them.

    `octet` is the last octet of its address, and `resource_flags` are podman's flags for its resource limits.
    """

    name: str
    hostname: str
    group: str
    octet: int
    resource_flags: tuple[str, ...] = ()

    @property
    def address(self) -> str:
        return f"{SUBNET}.{self.octet}"

    @property
    def container(self) -> str:
        """The name of the container, and of its network namespace."""
        return f"{LAB_NAME}-{self.hostname}"

    @property
    def zone(self) -> str:
        return "zone-a" if self.octet % 2 else "zone-b"

    @property
    def machine_id(self) -> str:
        return f"{'4ead7008' * 3}{self.octet:08x}"


CONFINED_HOST_LIMITS = ("--memory=4g", "--cpus=1.5")
CONTROL_PLANES = tuple(Host(f"control{number}", f"cp{number}", "control_plane", 10 + number) for number in (1, 2, 3))
WORKERS = tuple(
    Host(f"worker{number}", f"w{number}", "workers", 20 + number, CONFINED_HOST_LIMITS if number == 6 else ())
    for number in range(1, 7)
)
BASTION = Host("bastion", "jump", "bastions", 5)
GUEST = Host("guest", "vm1", "guests", 31)
FIRST_CONTROL_PLANE = CONTROL_PLANES[0]
HOSTS = (*CONTROL_PLANES, *WORKERS, BASTION, GUEST)


def get_host(name: str) -> Host:
    """Return the host whose inventory name or Node name is `name`. Raise `LabError` if there is none."""
    for host in HOSTS:
        if name in (host.name, host.hostname):
            return host
    raise LabError(f"The lab has no host {name!r}. Use one of: {', '.join(host.name for host in HOSTS)}.")


def get_member_record_path(host: Host) -> Path:
    """Return the path of the file that holds the host's initial Node object, and exists while it is a member."""
    return STATE_DIRECTORY / "members" / f"{host.name}.json"


def list_members() -> list[Host]:
    """Return the hosts that are currently part of the lab, running or stopped."""
    return [host for host in HOSTS if get_member_record_path(host).exists()]
