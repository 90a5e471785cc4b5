"""The `build` command: every step that needs a package registry. The rest of the lab needs no external network."""

import fcntl
import os

from . import containers, guest
from .cache import CachedArtifact
from .conda import TOOLS_ARTIFACT
from .etcd import ETCD_ARTIFACT
from .images import DEBIAN_ARTIFACT, NODE_ARTIFACT
from .layout import CACHE_DIRECTORY
from .process import log_progress, map_concurrently, run_command

HOST_PACKAGES = (
    *("podman", "runc", "mmdebstrap", "debian-archive-keyring", "iproute2", "openssh-client"),
    *("qemu-system-x86", "qemu-utils", "e2fsprogs"),
)


def _install_host_packages() -> None:
    package_states = run_command("dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n").splitlines()
    missing_packages = [name for name in HOST_PACKAGES if f"{name} installed" not in package_states]
    if missing_packages:
        log_progress(f"installing on this machine, with apt-get: {', '.join(missing_packages)}")
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        run_command("apt-get", "update")
        run_command("apt-get", "install", "--yes", "--no-install-recommends", *missing_packages)


def build_artifacts(*, benchmarks: bool = False) -> None:
    """Install the missing host packages and build the missing artifacts. `benchmarks` adds the benchmarks' etcd."""
    os.umask(0o022)
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with (CACHE_DIRECTORY / "build.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        _install_host_packages()
        map_concurrently(
            CachedArtifact.build,
            [DEBIAN_ARTIFACT, TOOLS_ARTIFACT, guest.KERNEL_ARTIFACT, *([ETCD_ARTIFACT] if benchmarks else [])],
        )
        NODE_ARTIFACT.build()
        map_concurrently(lambda step: step(), [containers.import_image, guest.DISK_ARTIFACT.build])
