"""The cluster's lifecycle: the `up`, `reset` and `down` commands."""

import shutil

from . import containers, controller, hosts, initial_state, kubeadm, network, objects
from .conda import TOOLS_ARTIFACT
from .images import NODE_ARTIFACT
from .layout import (
    BASTION,
    DEFAULT_MINOR,
    FIRST_CONTROL_PLANE,
    HOSTS,
    KUBECTL,
    STATE_DIRECTORY,
    WORKERS,
    Host,
    list_members,
)
from .process import LabError, log_progress, map_concurrently, wait_until


def _remove_lab_resources() -> None:
    """Remove the hosts, bridge, cgroups and state files of any earlier lab, even a partially created one."""
    objects.INITIAL_OBJECTS_PATH.unlink(missing_ok=True)
    controller.close_ssh_connections()
    map_concurrently(hosts.remove_host, HOSTS)
    network.remove_link(network.BRIDGE)
    containers.remove_cgroups()
    for path in STATE_DIRECTORY.glob("*"):
        if path.is_dir():
            shutil.rmtree(path)
        elif path.suffix != ".cfg":
            path.unlink()


def create_cluster() -> None:
    """Create a cluster that runs the reference workload, replacing any existing one."""
    NODE_ARTIFACT.require_directory()
    _remove_lab_resources()
    STATE_DIRECTORY.mkdir(mode=0o700, exist_ok=True)
    KUBECTL.parent.mkdir()
    KUBECTL.symlink_to(TOOLS_ARTIFACT.require_directory() / "kubernetes" / DEFAULT_MINOR / "kubectl")
    controller.set_up_ssh()
    network.add_bridge()

    def provision_host(host: Host) -> None:
        hosts.create_host(host)
        if host == FIRST_CONTROL_PLANE:
            kubeadm.init_cluster()

    log_progress("starting the hosts and the control plane")
    map_concurrently(provision_host, [FIRST_CONTROL_PLANE, *WORKERS, BASTION])
    log_progress("joining the workers")
    map_concurrently(kubeadm.join_node, WORKERS)
    map_concurrently(initial_state.save_initial_state, [FIRST_CONTROL_PLANE, *WORKERS, BASTION])
    controller.write_inventory()
    objects.save_initial_objects()
    log_progress("starting the reference workload")
    reset_cluster()


def require_cluster() -> None:
    """Raise `LabError` unless the lab is up."""
    if not (objects.INITIAL_OBJECTS_PATH.exists() and network.has_controller_namespace()):
        raise LabError(
            "The lab is not up. Run `python -m tests.lab.harness build`, then `python -m tests.lab.harness up`."
        )


def reset_cluster(workload: bool = True) -> None:
    """Restore the initial state of the hosts, Nodes and API objects. Optional hosts stay members.

    The reference workload is started if `workload` is true, and deleted otherwise.
    """
    require_cluster()
    members = list_members()
    hosts.start_stopped_hosts(members)
    restart_times = dict(zip(members, map_concurrently(initial_state.restore_host, members), strict=True))
    del restart_times[BASTION]
    nodes = wait_until(initial_state.get_nodes_by_name, 120, "the API server")
    for unknown_node in nodes.keys() - {host.hostname for host in restart_times}:
        controller.run_kubectl("delete", "node", unknown_node)
    map_concurrently(lambda host: initial_state.restore_node(host, nodes.get(host.hostname)), restart_times)
    objects.delete_added_objects(workload)
    wait_until(
        lambda: initial_state.check_nodes_restored(restart_times), 120, "the Nodes to return to their initial state"
    )
    objects.wait_for_initial_objects(workload)


def destroy_cluster() -> None:
    """Remove the lab and keep the cache."""
    _remove_lab_resources()
    network.delete_controller_namespace()
