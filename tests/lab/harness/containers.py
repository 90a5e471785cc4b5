"""The container backend: hosts as podman containers that run systemd."""

import contextlib
import re
from pathlib import Path

from . import network
from .conda import TOOLS_ARTIFACT
from .images import NODE_ARTIFACT
from .layout import LAB_NAME, STATE_DIRECTORY, TOOLS_DIRECTORY, Host
from .process import LabError, run_command

# runc, because crun does not support hybrid cgroup v1 and v2 hierarchies.
PODMAN = ("podman", "--runtime=runc")
IMAGE = f"localhost/{LAB_NAME}:{NODE_ARTIFACT.key}"
CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_PARENTS_PATH = STATE_DIRECTORY / "cgroup-parent"


def import_image() -> None:
    """Import the hosts' root file system into podman, unless the image exists."""
    if not run_command(*PODMAN, "images", "--quiet", f"--filter=reference={IMAGE}"):
        run_command(*PODMAN, "import", NODE_ARTIFACT.require_directory() / "root.tar", IMAGE)


def _build_cgroup_flags() -> list[str]:
    """Return podman flags that nest a container in the caller's cgroup, and so under its memory limit.

    There are none on cgroup v2, where a cgroup that has processes cannot have children.
    """
    memory_cgroup = re.search(r":memory:(.*)", Path("/proc/self/cgroup").read_text())
    if not memory_cgroup:
        return []
    parent = Path(memory_cgroup[1]) / LAB_NAME
    with CGROUP_PARENTS_PATH.open("a") as parents_file:
        print(parent, file=parents_file)
    return ["--cgroup-manager=cgroupfs", f"--cgroup-parent={parent}"]


def create_host(host: Host) -> None:
    """Create and start the container of `host`, attached to the lab's bridge."""
    run_command(
        *(*PODMAN, "run", "--detach", "--tty", "--pull=never", f"--name={host.container}"),
        *(f"--hostname={host.hostname}", f"--network=ns:{network.attach_container(host)}", "--dns=none", "--no-hosts"),
        # The privileges for nested containers. `--privileged` would add the machine's devices and a writable /sys.
        *("--cap-add=ALL", "--device-cgroup-rule=a *:* rwm", "--security-opt=unmask=ALL"),
        *("--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined", "--security-opt=label=disable"),
        *("--cgroupns=private", "--systemd=false", "--pids-limit=-1", *_build_cgroup_flags(), *host.resource_flags),
        # Podman's default ulimits are higher than it can set without CAP_SYS_RESOURCE.
        *("--ulimit=nofile=20000:20000", "--ulimit=nproc=30000:30000"),
        # /var is a volume because containerd cannot mount overlayfs on top of overlayfs.
        *("--tmpfs=/run", "--tmpfs=/tmp:exec", "--volume=/var"),
        *(
            f"--volume={TOOLS_ARTIFACT.require_directory()}:{TOOLS_DIRECTORY}:ro",
            f"--volume={NODE_ARTIFACT.require_directory() / 'pods'}:/opt/images:ro",
        ),
        *("--http-proxy=false", "--env=container=podman", f"--env=container_uuid={host.machine_id}"),
        *(IMAGE, "/usr/local/sbin/lab-init"),
    )


def build_shell_command(host: Host) -> tuple[str, ...]:
    """Return a command that runs a script, appended as one argument, on `host`. It needs no sshd or network."""
    return (*PODMAN, "exec", "--interactive", host.container, "bash", "-ec")


def read_init_pids(hosts: list[Host]) -> dict[Host, int]:
    """Return the machine's PID of systemd in each of `hosts`, which is 0 for a stopped host."""
    if not hosts:
        return {}
    output = run_command(
        *PODMAN, "container", "inspect", "--format={{.State.Pid}}", *(host.container for host in hosts)
    )
    return dict(zip(hosts, map(int, output.split()), strict=True))


def build_nsenter_command(init_pid: int) -> tuple[str, ...]:
    """Return a faster equivalent of `build_shell_command` for read-only scripts: it joins no cgroup of the host."""
    if not init_pid:
        raise LabError("The host is stopped.")
    return ("nsenter", f"--target={init_pid}", "--mount", "--pid", "--net", "--uts", "bash", "-ec")


def list_running_containers() -> list[str]:
    """Return the names of all running podman containers."""
    return run_command(*PODMAN, "ps", "--format={{.Names}}").split()


def stop_host(host: Host) -> None:
    """Kill the container of `host`, with no shutdown."""
    run_command(*PODMAN, "stop", "--time=0", host.container)


def start_host(host: Host) -> None:
    """Start the stopped container of `host`."""
    run_command(*PODMAN, "start", host.container)


def remove_host(host: Host) -> None:
    """Remove the container, volumes and network namespace of `host`, if they exist."""
    run_command(*PODMAN, "rm", "--force", "--ignore", "--time=0", "--volumes", host.container)
    network.detach_container(host)


def remove_cgroups() -> None:
    """Remove the empty parent cgroups that podman created for the lab and does not clean up."""
    if not CGROUP_PARENTS_PATH.exists():
        return
    for parent in set(CGROUP_PARENTS_PATH.read_text().splitlines()):
        for directory in sorted(CGROUP_ROOT.glob(f"*{parent}/**"), reverse=True):
            with contextlib.suppress(OSError):
                directory.rmdir()
