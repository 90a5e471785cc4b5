"""The hosts' root file system and the pods' images, built without an image registry."""

import hashlib
import io
import json
import re
import shutil
import tarfile
from pathlib import Path

from .cache import CachedArtifact, read_directory_files
from .conda import CONTROL_PLANE_PROGRAMS, KUBERNETES_VERSION, TOOLS_ARTIFACT
from .layout import DEFAULT_MINOR, FILES_DIRECTORY, POD_IMAGE, REGISTRY
from .process import run_command

# Runs in its own mount namespace, so that a killed build leaves no mounts on the machine.
MMDEBSTRAP = ("unshare", "--mount", "mmdebstrap")
SUITE = "bookworm"
PACKAGES = (
    *("systemd", "systemd-sysv", "dbus", "kmod", "openssh-server", "sudo", "procps", "rsync", "python3"),
    *("containerd", "runc", "containernetworking-plugins", "iptables", "iproute2"),
    *("busybox-static", "etcd-server", "python3-grpcio"),
)
ETCD_VERSION = "3.4.23"
CONTROL_PLANE_IMAGES = [
    f"{REGISTRY}/etcd:{ETCD_VERSION}",
    *(f"{REGISTRY}/{name}:v{KUBERNETES_VERSION}" for name in CONTROL_PLANE_PROGRAMS),
]

# These units would modify the kernel or disk that a container shares with the machine, or only waste CPU time.
MASKED_UNITS = (
    *("etcd", "getty@tty1", "console-getty", "serial-getty@ttyS0", "e2scrub_reap", "systemd-binfmt"),
    *("systemd-sysctl", "systemd-modules-load", "systemd-pstore", "systemd-random-seed"),
    *("proc-sys-fs-binfmt_misc.automount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount"),
    *("sys-kernel-config.mount", "apt-daily.timer", "apt-daily-upgrade.timer", "fstrim.timer", "e2scrub_all.timer"),
)


def _build_debian_root(output_directory: Path) -> None:
    run_command(
        *(*MMDEBSTRAP, "--variant=minbase", f"--include={','.join(PACKAGES)}"),
        *("--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/doc/*"),
        *("--dpkgopt=path-exclude=/usr/share/locale/*", SUITE, output_directory / "root.tar"),
    )


DEBIAN_ARTIFACT = CachedArtifact(
    "debian", f"Debian {SUITE} with {', '.join(PACKAGES)}", (SUITE, PACKAGES), _build_debian_root
)


def _write_pod_image(root: Path, archive: Path, image_names: list[str], programs: list[Path]) -> None:
    """Write to `archive` a single-layer image with busybox and `programs`, in the format of `docker save`."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
        tar.add(root / "bin/busybox", "bin/busybox")
        for applet in set(run_command(root / "bin/busybox", "--list").split()) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
        tar.add(root / "tmp", "tmp", recursive=False)
        for program in programs:
            tar.add(program, f"bin/{program.name}")
        if programs:
            # etcd links to the C library, and the Kubernetes binaries need no other library.
            for library in re.findall(r"/\S+", run_command("chroot", root, "ldd", "/usr/bin/etcd")):
                tar.add(root / run_command("chroot", root, "realpath", library).strip().lstrip("/"), library)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Cmd": ["/bin/sh", "-c", "trap exit TERM; sleep inf & wait"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getbuffer()).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": image_names, "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer.getvalue(),
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open(archive, "w") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))


def copy_overlay(root: Path, overlay_directory: Path) -> None:
    """Copy the files below `overlay_directory` into `root`. Set their modes, which in a clone depend on the umask."""
    for name, data in read_directory_files(overlay_directory):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
        (root / name).chmod(0o755 if data.startswith(b"#!") else 0o644)


def _build_node_images(output_directory: Path) -> None:
    root = output_directory / "root"
    root.mkdir()
    run_command("tar", "-xf", DEBIAN_ARTIFACT.require_directory() / "root.tar", "-C", root)
    copy_overlay(root, FILES_DIRECTORY / "root")
    binary_directory = TOOLS_ARTIFACT.require_directory() / "kubernetes" / DEFAULT_MINOR
    for program in ("kubelet", "kubeadm", "kubectl"):
        shutil.copy2(binary_directory / program, root / "usr/bin")
    run_command("chroot", root, "systemctl", "mask", *MASKED_UNITS)
    run_command("chroot", root, "useradd", "--create-home", "--gid=operator", "--shell=/bin/bash", "operator")
    for name in ("machine-id", "resolv.conf", "hostname"):
        (root / "etc" / name).write_text("")
    (root / "var/lib/dbus/machine-id").unlink(missing_ok=True)

    (output_directory / "pods").mkdir()
    _write_pod_image(root, output_directory / "pods/busybox.tar", [POD_IMAGE], [])
    control_plane_binaries = [root / "usr/bin/etcd", *(binary_directory / name for name in CONTROL_PLANE_PROGRAMS)]
    _write_pod_image(root, output_directory / "pods/control-plane.tar", CONTROL_PLANE_IMAGES, control_plane_binaries)
    run_command("tar", "-cf", output_directory / "root.tar", "-C", root, ".")
    shutil.rmtree(root)


NODE_ARTIFACT = CachedArtifact(
    "node",
    "the hosts' root file system and the pods' images",
    (
        DEBIAN_ARTIFACT.key,
        TOOLS_ARTIFACT.key,
        read_directory_files(FILES_DIRECTORY / "root"),
        Path(__file__).read_bytes(),
    ),
    _build_node_images,
)
