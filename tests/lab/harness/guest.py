"""The QEMU backend, for what a container cannot have: its own kernel, cgroup v2, more CPUs, negative OOM scores."""

import os
import shutil
import signal
from pathlib import Path

from . import network
from .cache import CachedArtifact, read_directory_files
from .conda import TOOLS_ARTIFACT
from .images import MMDEBSTRAP, NODE_ARTIFACT, SUITE, copy_overlay
from .layout import (
    CACHE_DIRECTORY,
    FILES_DIRECTORY,
    LAB_NAME,
    SSH_CONFIG,
    SSH_KEY,
    SSH_SOCKETS,
    STATE_DIRECTORY,
    TOOLS_DIRECTORY,
    Host,
)
from .process import run_command, wait_until

KERNEL_PACKAGE = "linux-image-cloud-amd64"
PID_FILE = STATE_DIRECTORY / "guest.pid"
CONSOLE_LOG = STATE_DIRECTORY / "guest-console.log"
# The guest's copy-on-write disk. It is not in STATE_DIRECTORY, which may be a tmpfs.
OVERLAY_DISK = CACHE_DIRECTORY / "guest.qcow2"


def _build_kernel(output_directory: Path) -> None:
    root = output_directory / "root"
    run_command(*MMDEBSTRAP, "--variant=extract", f"--include={KERNEL_PACKAGE}", SUITE, root)
    next(root.glob("boot/vmlinuz-*")).rename(output_directory / "vmlinuz")
    (root / "lib/modules").rename(output_directory / "modules")
    shutil.rmtree(root)


KERNEL_ARTIFACT = CachedArtifact(
    "kernel", f"Debian's {KERNEL_PACKAGE}, for the guest only", (SUITE, KERNEL_PACKAGE), _build_kernel
)


def _build_disk(output_directory: Path) -> None:
    root = output_directory / "root"
    root.mkdir()
    run_command("tar", "-xf", NODE_ARTIFACT.require_directory() / "root.tar", "-C", root)
    copy_overlay(root, FILES_DIRECTORY / "guest")
    run_command("cp", "--archive", KERNEL_ARTIFACT.require_directory() / "modules", root / "usr/lib/modules")
    run_command("cp", "--archive", "--link", TOOLS_ARTIFACT.require_directory(), f"{root}{TOOLS_DIRECTORY}")
    (root / "opt/images").mkdir()
    shutil.copy(NODE_ARTIFACT.require_directory() / "pods/busybox.tar", root / "opt/images")
    run_command("chroot", root, "depmod", next((KERNEL_ARTIFACT.require_directory() / "modules").iterdir()).name)
    run_command("chroot", root, "systemctl", "enable", "lab-guest")
    # The guest has CAP_SYS_RESOURCE, so undo the containers' restriction to non-negative OOM scores.
    shutil.rmtree(root / "etc/systemd/system/containerd.service.d")
    run_command("sed", "-i", "/restrict_oom_score_adj/s/true/false/", root / "etc/containerd/config.toml")
    (root / "etc/kubernetes/patches/kubeletconfiguration.yaml").write_text("oomScoreAdj: -999\n")
    run_command("mke2fs", "-q", "-t", "ext4", "-d", root, output_directory / "disk.raw", "16G")
    shutil.rmtree(root)


DISK_ARTIFACT = CachedArtifact(
    "guest",
    "the guest's disk",
    (
        NODE_ARTIFACT.key,
        KERNEL_ARTIFACT.key,
        read_directory_files(FILES_DIRECTORY / "guest"),
        Path(__file__).read_bytes(),
    ),
    _build_disk,
)


def create_host(host: Host) -> None:
    """Create the guest's overlay disk and tap device, and start it."""
    base_disk = DISK_ARTIFACT.require_directory() / "disk.raw"
    run_command("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", base_disk, OVERLAY_DISK)
    network.add_tap(host)
    start_host(host)


def start_host(host: Host) -> None:
    """Start QEMU as a daemon. Do not wait for the boot."""
    public_key = SSH_KEY.with_suffix(".pub").read_text().split()[1]
    kernel_parameters = (
        "root=/dev/nvme0n1 rw console=ttyS0 quiet mitigations=off "
        f"systemd.hostname={host.hostname} systemd.machine_id={host.machine_id} "
        f"lab.address={host.address} lab.key={public_key}"
    )
    run_command(
        *(*network.NSENTER_COMMAND, "qemu-system-x86_64", "-name", LAB_NAME, "-nodefaults", "-display", "none"),
        # TCG emulation, because under nested virtualisation /dev/kvm may open and yet never run the guest.
        # The CPU is an Intel model because QEMU exposes no hyperthreads on AMD models.
        *("-accel", "tcg", "-cpu", "Nehalem", "-smp", "4,sockets=1,cores=2,threads=2", "-m", "3G"),
        *("-kernel", KERNEL_ARTIFACT.require_directory() / "vmlinuz", "-append", kernel_parameters),
        # NVMe is the only disk type that this kernel can boot from without an initramfs.
        *("-drive", f"id=root,if=none,cache=unsafe,file={OVERLAY_DISK}", "-device", "nvme,drive=root,serial=root"),
        *("-netdev", f"tap,id=lab,ifname={host.hostname},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=lab,mac={network.get_mac_address(host)},romfile="),
        *("-serial", f"file:{CONSOLE_LOG}", "-pidfile", PID_FILE, "-daemonize"),
    )


def build_shell_command(host: Host) -> tuple[str, ...]:
    """Return an SSH command that runs a shell command line, appended as one argument, on the guest."""
    options = ("ControlMaster=auto", f"ControlPath={SSH_SOCKETS / 'guest'}", "ControlPersist=300", "ConnectTimeout=20")
    return (*network.NSENTER_COMMAND, "ssh", "-F", str(SSH_CONFIG), *(f"-o{option}" for option in options), host.name)


def _read_qemu_pid() -> int | None:
    """Return QEMU's PID, or None. After a killed run, the PID in PID_FILE may belong to another process."""
    try:
        pid = int(PID_FILE.read_text())
        return pid if bytes(PID_FILE) in Path(f"/proc/{pid}/cmdline").read_bytes() else None
    except OSError, ValueError:
        return None


def is_running() -> bool:
    """Return whether the guest's QEMU process exists."""
    return _read_qemu_pid() is not None


def stop_host(_host: Host) -> None:
    """Terminate QEMU, with no guest shutdown, and wait for it to exit."""
    if pid := _read_qemu_pid():
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not is_running(), description="QEMU to exit")


def remove_host(host: Host) -> None:
    """Stop the guest and remove its tap device and overlay disk, if they exist."""
    stop_host(host)
    network.remove_link(host.hostname)
    OVERLAY_DISK.unlink(missing_ok=True)
