"""The supported distributions and container runtimes. A host's layout is the first row of LAYOUTS that matches."""

from __future__ import annotations

from typing import NamedTuple

EXTRA_ARGS = "KUBELET_EXTRA_ARGS"
MANAGED_DROP_IN_DIR = "/etc/kubernetes/kubelet.conf.d"
MANAGED_UNIT_FILES = ("zz-headroom.conf", "zz-headroom-slices.conf")
"""Drop-ins of the kubelet's unit: one adds --config-dir, and one creates the slices for enforcement."""


class Layout(NamedTuple):
    """How a distribution installs and configures its kubelet."""

    name: str
    units: tuple[str, ...] = ("kubelet.service",)
    marker: str = ""
    """A path that exists only with this layout."""
    config_store: str = "main"
    """Where a change persists. `main`: in the config file. `drop-in`: only in a --config-dir that is already in use,
    because each start regenerates the main file. `none`: nowhere on the node. `operator`: an operator owns the node."""
    regenerated_by: str = ""
    """The tool that regenerates the main file, in which case values persist only in a drop-in."""
    settings_format: str = "flags"
    """The format in which the distribution's tooling accepts settings."""
    root_dir: str = "/var/lib/kubelet"
    embedded: bool = False
    """Whether the kubelet runs inside another process, and so has no command line."""
    data_dir: str = ""
    """The directory that contains the drop-ins of an embedded kubelet."""
    argument_files: tuple[str, ...] = ()
    """Glob patterns for the distribution's files that can contain kubelet flags."""
    exit_log_pattern: str = ""
    """Matches the line that a supervisor logs when the kubelet, its child process, exits."""


def _build_rancher_layout(name: str, units: tuple[str, ...], embedded: bool) -> Layout:
    return Layout(
        name,
        units,
        config_store="drop-in",
        settings_format="kubelet-arg",
        embedded=embedded,
        data_dir=f"/var/lib/rancher/{name}",
        argument_files=(f"/etc/rancher/{name}/config.yaml", f"/etc/rancher/{name}/config.yaml.d/*.yaml"),
        exit_log_pattern="" if embedded else "Kubelet exited",
    )


LAYOUTS = (
    Layout("openshift", marker="/etc/machine-config-daemon", config_store="operator"),
    Layout("eks", marker="/etc/eks", config_store="none", settings_format="nodeadm"),
    Layout("aks", marker="/opt/azure/containers", config_store="none"),
    Layout("gke", marker="/home/kubernetes/kubelet-config.yaml", config_store="none"),
    Layout(
        "kubespray",
        marker="/etc/kubernetes/kubelet-config.yaml",
        regenerated_by="Kubespray's next run",
        settings_format="kubespray",
    ),
    Layout("kind", marker="/kind", regenerated_by="kubeadm upgrade", settings_format="kubeadm"),
    Layout(
        "kubeadm",
        marker="/var/lib/kubelet/kubeadm-flags.env",
        regenerated_by="kubeadm upgrade",
        settings_format="kubeadm",
    ),
    Layout("systemd"),
    _build_rancher_layout("k3s", ("k3s.service", "k3s-agent.service"), embedded=True),
    _build_rancher_layout("rke2", ("rke2-server.service", "rke2-agent.service"), embedded=False),
    Layout(
        "k0s",
        ("k0sworker.service", "k0scontroller.service"),
        config_store="drop-in",
        settings_format="k0s",
        root_dir="/var/lib/k0s/kubelet",
        exit_log_pattern=r"respawning in .*component=kubelet\b",
    ),
    Layout(
        "microk8s",
        ("snap.microk8s.daemon-kubelite.service",),
        config_store="none",
        settings_format="microk8s",
        root_dir="/var/snap/microk8s/common/var/lib/kubelet",
        embedded=True,
        argument_files=("/var/snap/microk8s/current/args/kubelet",),
    ),
)


class Runtime(NamedTuple):
    """How a container runtime is detected and configured."""

    name: str
    endpoint: str
    """A substring of its socket's path."""
    units: tuple[str, ...] = ()
    """Its systemd units. Empty if the distribution's unit starts it."""
    config_files: tuple[str, ...] = ()
    driver_pattern: str = ""
    """Captures the cgroup driver in `config_files`. `systemd` and `true` mean systemd; any other value is cgroupfs."""


RUNTIMES = (
    Runtime("built-in", "/k3s/"),
    Runtime("built-in", "/k0s/"),
    Runtime("built-in", "SNAP_COMMON"),
    Runtime(
        "docker",
        "cri-dockerd",
        ("cri-docker.service", "docker.service"),
        ("/etc/docker/daemon.json",),
        r"native\.cgroupdriver=(\w+)",
    ),
    Runtime(
        "cri-o",
        "crio",
        ("crio.service",),
        ("/etc/crio/crio.conf", "/etc/crio/crio.conf.d/*"),
        r'^\s*cgroup_manager\s*=\s*"(\w+)"',
    ),
    Runtime(
        "containerd",
        "containerd",
        ("containerd.service",),
        ("/etc/containerd/config.toml", "/etc/containerd/conf.d/*.toml"),
        r"^[^#\n]*SystemdCgroup\s*=\s*(true|false)",
    ),
)
