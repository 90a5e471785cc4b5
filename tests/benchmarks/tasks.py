"""Benchmarks of each module and filter as a task, on a small and a large input."""

import itertools
import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tests.lab.harness.controller import JsonObject

from .hosts import REMOTE_DIRECTORY, SimulatedHosts
from .measure import format_target, print_table, time_command
from .objects import MANIFESTS, PODS_PER_NODE, SimulatedCluster, get_node_name

PING_TASK = {"name": "`ping`, an empty module | ", "ansible.builtin.ping": {}}
SMALL_POD_COUNT = 5
NODE_COUNT = 100
CONFIG_HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"


def _time_tasks(inventory: Path, rounds: list[list[JsonObject]], variables: JsonObject) -> dict[str, float]:
    """Return the median seconds for each task name, from its start to the next task's. The first round is a warm-up."""
    tasks = [*itertools.chain(*rounds), {"name": "End", "ansible.builtin.debug": {}}]
    playbook_path = inventory.with_name("tasks.json")
    playbook_path.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "vars": variables, "tasks": tasks}]))
    starts = time_command(
        "ansible-playbook", "--inventory", inventory, playbook_path, cwd=playbook_path.parent
    ).find_lines(r"^TASK \[")
    seconds = defaultdict(list)
    for task, (start, end) in zip(tasks[:-1], itertools.pairwise(starts), strict=True):
        seconds[task["name"]].append(end.seconds - start.seconds)
    return {name: median(samples[1:]) for name, samples in seconds.items()}


def _build_module_task(name: str, size_label: str, /, **arguments: object) -> JsonObject:
    return {"name": f"`{name}` | {size_label}", f"headroom.kubelet.{name}": arguments}


def _build_filter_task(name: str, size_label: str, variable: str) -> JsonObject:
    expression = f"{{{{ {variable} | headroom.kubelet.{name} | length }}}}"
    return {"name": f"Filter `{name}` | {size_label}", "ansible.builtin.debug": {"msg": expression}}


def benchmark_node_facts(hosts: SimulatedHosts, options: Namespace) -> None:
    """Print the overhead of `node_facts` over `ping`, with few pods and with `options.pods`."""
    rows, task = [], _build_module_task("node_facts", "")
    for pod_count in (SMALL_POD_COUNT, options.pods):
        # These tasks are short, so they run three times as often.
        seconds = _time_tasks(
            hosts.create_ssh_inventory(1, pod_count), [[PING_TASK, task]] * (3 * options.runs + 1), {}
        )
        ping_seconds, facts_seconds = seconds[PING_TASK["name"]], seconds[task["name"]]
        overhead = facts_seconds - ping_seconds
        cells = (f"{value:.2f}" for value in (ping_seconds, facts_seconds, overhead))
        rows.append((pod_count, *cells, format_target(overhead, 0.3, " s")))
    title = f"`node_facts` on a simulated node, median of {3 * options.runs}:"
    print_table(title, ("Pods", "`ping`, s", "`node_facts`, s", "Over `ping`, s", "Target"), rows)


def _generate_round_tasks(round_index: int, cluster: SimulatedCluster, pod_count: int) -> Iterator[JsonObject]:
    yield PING_TASK
    for cpus in (4, 768):
        yield _build_module_task(
            "reservation",
            f"{cpus} CPUs",
            capacity={"cpu": cpus, "memory": f"{8 * cpus}Gi", "ephemeral-storage": "500Gi", "pods": 110},
            topology=[{"id": cpu, "core": cpu // 2, "numa": cpu // 96} for cpu in range(cpus)],
            profile="gke",
            cpu_count=cpus // 2,
        )
    for name, size_label in (("small", "2 lines"), ("large", "10,000 lines")):
        settings = {"systemReserved": {"memory": f"{round_index + 1}Gi"}}
        yield _build_module_task(
            "kubelet_config", size_label, path=f"{REMOTE_DIRECTORY}/{name}.yaml", settings=settings
        )
    access = {"kubeconfig": str(cluster.server.kubeconfig)}
    yield _build_module_task("qos_info", f"{PODS_PER_NODE} pods", node=get_node_name(0), **access)
    yield _build_module_task("qos_info", f"{NODE_COUNT * PODS_PER_NODE:,} pods", selector="!drain-target", **access)
    for count in (SMALL_POD_COUNT, pod_count):
        yield _build_module_task("drain", f"{count} pods", name=cluster.add_node_to_drain(count), **access)
    yield _build_filter_task("allocatable", "2 resources", "plain")
    yield _build_filter_task("allocatable", "1,000 resources", "extended")
    yield _build_filter_task("qos", "1 manifest", "pod")
    yield _build_filter_task("qos", "1,000 manifests", "([pod] * 1000)")


def benchmark_plugins(hosts: SimulatedHosts, cluster: SimulatedCluster, options: Namespace) -> None:
    """Print the duration of each other module and filter."""
    cluster.grow_to(NODE_COUNT)
    inventory = hosts.create_ssh_inventory(1)
    gates = "".join(f"  Gate{index}: true  # A comment.\n" for index in range(10_000))
    hosts.write_files({"small.yaml": CONFIG_HEADER, "large.yaml": f"{CONFIG_HEADER}featureGates:\n{gates}"})
    plain = {"cpu": 8, "memory": "32Gi"}
    variables = {
        "plain": plain,
        "extended": plain | {f"example.com/device-{index}": index for index in range(998)},
        "pod": {"apiVersion": "v1", "kind": "Pod", **MANIFESTS["pod"]},
    }
    rounds = [
        list(_generate_round_tasks(round_index, cluster, options.pods)) for round_index in range(options.runs + 1)
    ]
    rows = ((name, f"{seconds:.2f}") for name, seconds in _time_tasks(inventory, rounds, variables).items())
    print_table(f"One task, with simulated nodes, median of {options.runs}:", ("Plugin", "Input", "Seconds"), rows)
