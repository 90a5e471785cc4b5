"""Hosts that only some tests need, and that use too much CPU and memory to keep running."""

from . import cluster, controller, hosts, initial_state, kubeadm
from .controller import run_kubectl
from .layout import CONTROL_PLANES, GUEST, Host, get_member_record_path, list_members
from .process import map_concurrently, wait_until

# Keeps the reference workload the same with and without the guest.
GUEST_TAINT = {"key": "rig.invalid/guest", "effect": "NoSchedule"}
STATIC_PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


def _remove_member(host: Host) -> None:
    get_member_record_path(host).unlink(missing_ok=True)
    controller.write_inventory()
    controller.close_ssh_connections()
    hosts.remove_host(host)
    # Kubernetes takes a minute to garbage-collect the pods of a deleted Node.
    run_kubectl("delete", "pods", "--all-namespaces", f"--field-selector=spec.nodeName={host.hostname}", "--force")
    run_kubectl("delete", "node", host.hostname, "--ignore-not-found")


def add_guest() -> None:
    """Boot the QEMU guest and join it as a tainted Node, unless it is a member."""
    cluster.require_cluster()
    if GUEST in list_members():
        return
    _remove_member(GUEST)
    hosts.create_host(GUEST)
    kubeadm.join_node(GUEST, nodeRegistration={"taints": [GUEST_TAINT]})
    initial_state.save_initial_state(GUEST)
    controller.write_inventory()


def remove_guest() -> None:
    """Remove the guest and its Node."""
    cluster.require_cluster()
    _remove_member(GUEST)


def _wait_for_static_pods(host: Host) -> None:
    pods = [f"pod/{name}-{host.hostname}" for name in STATIC_PODS]
    # `kubectl wait` fails at once while a mirror pod does not exist yet.
    wait_until(
        lambda: run_kubectl("wait", "--namespace=kube-system", "--for=condition=Ready", *pods),
        180,
        f"the control plane on {host.name}",
    )


def add_control_planes() -> None:
    """Join the second and third control-plane hosts, and wait until their static pods are Ready."""
    cluster.require_cluster()
    missing_hosts = [host for host in CONTROL_PLANES if host not in list_members()]
    map_concurrently(hosts.create_host, missing_hosts)
    # etcd accepts one new member at a time.
    for host in missing_hosts:
        kubeadm.join_control_plane(host)
        initial_state.save_initial_state(host)
    controller.write_inventory()
    map_concurrently(_wait_for_static_pods, missing_hosts)


def remove_control_planes() -> None:
    """Remove the second and third control-plane hosts from etcd and from the lab."""
    cluster.require_cluster()
    added_hosts = [host for host in CONTROL_PLANES[1:] if host in list_members()]
    # Removing an etcd member needs a quorum, and kubeadm needs the host's original files.
    hosts.start_stopped_hosts(added_hosts)
    map_concurrently(initial_state.restore_host, added_hosts)
    for host in added_hosts:
        _wait_for_static_pods(host)
        kubeadm.leave_etcd(host)
        _remove_member(host)
