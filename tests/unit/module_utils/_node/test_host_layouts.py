"""Cgroup layouts that the lab does not have, each reduced to the files that distinguish it."""

from fractions import Fraction

import pytest

from plugins.module_utils._node.cgroups import reset_limits
from plugins.module_utils._node.host import collect_live_metrics, read_host
from plugins.plugin_utils._model.host.host_parser import parse_machine
from plugins.plugin_utils._model.host.machine import Cpu, Limits
from plugins.plugin_utils._model.kubelet.allocatable import compute_allocatable
from plugins.plugin_utils._model.primitives.quantity import GI, MI
from plugins.plugin_utils._model.primitives.version import NEWEST_VERSION
from tests.unit.trees import unpack_tree

CONTAINER_ID, POD_UID = "c" * 64, "0a1b2c3d-0000-1111-2222-333344445555"
NODE_CONTAINER_CGROUP = f"/system.slice/docker-{'d' * 64}.scope"
KUBELET_PID = 7
MACHINE_FILES = {
    "proc/meminfo": "MemTotal:       65538320 kB\n",
    "proc/loadavg": "0.1 0.1 0.1 1/300 999\n",
    "proc/stat": "cpu  1 0 1 1 0 0 0 0 0 0\n",
    "proc/sys/kernel/pid_max": "4194304\n",
    "proc/sys/kernel/threads-max": "15641\n",
    "sys/devices/system/cpu/online": "0-31\n",
}


def build_v2_tree(cgroups, init="/init.scope", kubelet="/system.slice/kubelet.service"):
    tree = {f"sys/fs/cgroup{path}": text for path, text in {"/cgroup.controllers": "cpu memory", **cgroups}.items()}
    return MACHINE_FILES | tree | {"proc/1/cgroup": f"0::{init}\n", f"proc/{KUBELET_PID}/cgroup": f"0::{kubelet}\n"}


def read_machine(tree, root, config=None):
    host = read_host(unpack_tree(tree, root), "/var/lib/kubelet", KUBELET_PID, [], pods=True)
    return host, parse_machine(host, NEWEST_VERSION, config or {})


def build_slice_path(root, container):
    uid = POD_UID.replace("-", "_")
    return f"{root}.slice/{root.rpartition('/')[2]}-burstable.slice/x-burstable-pod{uid}.slice/{container}"


@pytest.mark.parametrize(
    ("kubepods", "container"),
    [
        ("/kubepods", f"/kubepods/burstable/pod{POD_UID}/{CONTAINER_ID}"),
        ("/kubepods", f"/kubepods/burstable/pod{POD_UID}/crio-{CONTAINER_ID}"),
        ("/kubelet/kubepods", f"/kubelet/kubepods/burstable/pod{POD_UID}/{CONTAINER_ID}"),
        ("/kubepods.slice", build_slice_path("/kubepods", f"docker-{CONTAINER_ID}.scope")),
        ("/kubepods.slice", build_slice_path("/kubepods", f"crio-{CONTAINER_ID}.scope/container")),
        (
            "/kubelet.slice/kubelet-kubepods.slice",
            build_slice_path("/kubelet.slice/kubelet-kubepods", f"cri-containerd-{CONTAINER_ID}.scope"),
        ),
    ],
)
def test_pods_are_found_under_each_cgroup_naming_scheme(tmp_path, kubepods, container):
    stale = {"/kubepods/besteffort": None, "/kubepods.slice/kubepods-besteffort.slice": None}
    host, _machine = read_machine(build_v2_tree({f"{container}/cgroup.procs": "9\n", **stale}), tmp_path)
    assert (host["live_metrics"]["kubepods"], host["live_metrics"]["containers"]) == (kubepods, [CONTAINER_ID])
    assert [(uid, pod["tier"], list(pod["containers"])) for uid, pod in host["pods"].items()] == [
        (POD_UID, "burstable", [CONTAINER_ID])
    ]


def test_conmon_and_exited_containers_are_not_listed(tmp_path):
    monitor, exited = (
        build_slice_path("/kubepods", f"{name}.scope/cgroup.procs")
        for name in (f"crio-conmon-{CONTAINER_ID}", f"crio-{CONTAINER_ID}")
    )
    assert (
        collect_live_metrics(unpack_tree(build_v2_tree({monitor: "9\n", exited: ""}), tmp_path), "/")["containers"]
        == []
    )


def test_the_kubepods_of_a_nested_node_is_ignored(tmp_path):
    host, machine = read_machine(
        build_v2_tree({f"{NODE_CONTAINER_CGROUP}/kubepods/pod{POD_UID}/{CONTAINER_ID}/cgroup.procs": "9\n"}), tmp_path
    )
    assert (host["live_metrics"]["kubepods"], host["pods"], machine.usage.pods) == ("", {}, 0)


LIMIT_FILES = {"memory.max": f"{GI}\n", "cpu.max": "20000 100000\n", "cpuset.cpus.effective": "3-4\n"}


def build_limit_files(path):
    return {"/kubepods/memory.max": f"{MI}\n"} | {f"{path}/{name}": text for name, text in LIMIT_FILES.items()}


@pytest.mark.parametrize(
    "tree",
    [
        pytest.param(
            build_v2_tree(build_limit_files("") | {"/cgroup.type": "domain"}, init="/init"), id="a cgroup namespace"
        ),
        pytest.param(
            build_v2_tree(
                build_limit_files(NODE_CONTAINER_CGROUP),
                init=f"{NODE_CONTAINER_CGROUP}/init.scope",
                kubelet=NODE_CONTAINER_CGROUP,
            ),
            id="the host's cgroup namespace",
        ),
        pytest.param(
            build_v2_tree(build_limit_files(NODE_CONTAINER_CGROUP), kubelet=NODE_CONTAINER_CGROUP),
            id="only the kubelet in a container",
        ),
        pytest.param(
            build_v2_tree(
                build_limit_files("/a.slice")
                | {f"/a.slice/a-kubepods.slice/pod{POD_UID}/{CONTAINER_ID}/cgroup.procs": "9"}
            ),
            id="a slice",
        ),
    ],
)
def test_limits_are_inherited_from_each_kind_of_enclosing_cgroup(tmp_path, tree):
    assert read_machine(tree, tmp_path)[1].limits == Limits(GI, Fraction(1, 5), frozenset({3, 4}))


def test_a_limit_on_the_kubelet_service_is_not_inherited(tmp_path):
    assert (
        read_machine(build_v2_tree(build_limit_files("/system.slice/kubelet.service")), tmp_path)[1].limits == Limits()
    )


def test_v1_paths_are_relative_to_a_mounted_subtree(tmp_path):
    tree = MACHINE_FILES | {
        "proc/self/mountinfo": f"1 2 0:3 /docker/{CONTAINER_ID} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n",
        "proc/1/cgroup": f"4:memory:/docker/{CONTAINER_ID}/init.scope\n",
        f"proc/{KUBELET_PID}/cgroup": f"4:memory:/docker/{CONTAINER_ID}/kubelet.service\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
        "sys/fs/cgroup/memory/memory.stat": f"hierarchical_memory_limit {2 * GI}\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{100 * MI}\n",
        "sys/fs/cgroup/memory/kubelet.service/memory.usage_in_bytes": f"{40 * MI}\n",
        "sys/fs/cgroup/memory/kubelet.service/memory.stat": f"inactive_file 1\ntotal_inactive_file {10 * MI}\n",
    }
    _host, machine = read_machine(tree, tmp_path)
    assert machine.limits == Limits(memory=2 * GI)
    assert (machine.usage.kubelet.memory, machine.usage.system.memory) == (30 * MI, 70 * MI)


def test_capacity_and_topology_include_only_online_cpus(tmp_path):
    cpu = "sys/devices/system/cpu"
    tree = build_v2_tree({}) | {
        f"{cpu}/online": "0-2,4\n",
        **{
            f"{cpu}/cpu{cpu_id}/topology/thread_siblings_list": core
            for cpu_id, core in {0: "0,2", 1: "1", 2: "0,2", 4: "4"}.items()
        },
        f"{cpu}/cpu3": None,
        "sys/devices/system/node/node1/cpulist": "1,4\n",
        "sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages": "32\n",
    }
    _host, machine = read_machine(tree, tmp_path, {"podsPerCore": 10, "localStorageCapacityIsolation": False})
    assert machine.capacity == {"cpu": 4, "memory": 65538320 * 1024, "pods": 40, "pid": 15641, "hugepages-2Mi": 64 * MI}
    assert machine.topology == (Cpu(0, 0), Cpu(1, 1, 1), Cpu(2, 0), Cpu(4, 4, 1))
    assert compute_allocatable(machine.capacity, {})["memory"] == 65538320 * 1024 - 64 * MI


@pytest.mark.parametrize(
    ("firmware_size", "expected_memory"), [(64 * GI - 400_000, 64 * GI), (8 * GI, None), (512 * GI, None)]
)
def test_nominal_memory_requires_a_reading_consistent_with_memtotal(tmp_path, firmware_size, expected_memory):
    entry = {"start": "0x0", "end": hex(firmware_size - 1), "type": "System RAM"}
    tree = build_v2_tree({}) | {f"sys/firmware/memmap/0/{name}": text for name, text in entry.items()}
    assert read_machine(tree, tmp_path)[1].nominal_memory == expected_memory


def test_reset_limits_changes_only_the_named_cgroup(tmp_path):
    files = {"/a/memory.max": "1", "/a/cpu.weight": "20", "/b/memory.max": "1"}
    reset_limits("/a", unpack_tree(build_v2_tree(files), tmp_path))
    assert [(tmp_path / f"sys/fs/cgroup{name}").read_text() for name in files] == ["max", "100", "1"]
