"""The model compared with real kubelets.

On a config that the model accepts, the kubelet must start and report the predicted Allocatable. On one that the model
refuses, the kubelet must exit with the fatal message of a predicted cause.
"""

import json
import shlex
import subprocess
import time
from collections import Counter
from dataclasses import dataclass, replace

import kubernetes
import pytest
import yaml

from plugins.plugin_utils._model.host.machine import Cgroup, Cpu, Machine, ResourceUsage
from plugins.plugin_utils._model.kubelet.allocatable import compute_allocatable
from plugins.plugin_utils._model.kubelet.checkpoints import CPU_STATE, MEMORY_STATE, find_rejected_checkpoints
from plugins.plugin_utils._model.kubelet.startup import check_startup
from plugins.plugin_utils._model.primitives.quantity import format_resources, parse_resources
from plugins.plugin_utils._model.primitives.version import parse_version
from tests.lab.differential_cases import KUBE_SLICE, NESTED_SLICE, PARTIAL_SLICE, SYSTEM_SLICE, generate_cases
from tests.lab.harness.hosts import build_shell_command
from tests.lab.harness.layout import KUBECONFIG
from tests.lab.harness.process import map_concurrently
from tests.lab.helpers.hosts import CONFIG_PATH
from tests.lab.kubelet_errors import find_exit_causes, is_predicted_exit

MINORS = ("1.30", "1.32", "1.34")
HOSTS = ("worker1", "worker2", "worker3", "worker4")
UNIT = "headroom-differential"
CASE_DIRECTORY = f"/run/{UNIT}"
KUBELET_DIRECTORY = "/var/lib/kubelet"
SLICE_PATHS = (NESTED_SLICE, SYSTEM_SLICE, KUBE_SLICE, PARTIAL_SLICE)
SLICE_UNITS = " ".join(path.rpartition("/")[2] for path in SLICE_PATHS)
V1_HIERARCHIES = "$(findmnt --list --noheadings --types cgroup --output TARGET)"
STARTED = "started"


@dataclass(frozen=True)
class CaseResult:
    """The comparison of the model with a kubelet on one case."""

    outcomes: set[str]
    """STARTED, or the causes that the kubelet's fatal message matches."""
    disagreement: str
    """A description of the prediction and the observation, or an empty string if they agree."""


class KubeletRunner:
    """A worker whose kubelet service is stopped, and on which one kubelet at a time runs as a transient unit."""

    def __init__(self, lab, host):
        self.lab, self.host, self.case_count = lab, host, 0
        self.api = kubernetes.client.CoreV1Api(kubernetes.config.new_client_from_config(str(KUBECONFIG)))
        self.initial_config = yaml.safe_load(lab.run_script(host, f"cat {CONFIG_PATH}"))
        self.process = None
        cpu_rows = lab.run_script(host, "lscpu --parse=cpu,core,node | grep -v '#'").split()
        is_cgroup_v1 = bool(lab.run_script(host, f"echo {V1_HIERARCHIES}").strip())
        cgroups = dict.fromkeys(SLICE_PATHS, Cgroup((), ResourceUsage()))
        self.machine = Machine(
            capacity=parse_resources(self._read_node_status()["capacity"]),
            topology=tuple(Cpu(*(int(number or 0) for number in row.split(","))) for row in cpu_rows),
            cgroup_version=1 if is_cgroup_v1 else 2,
            cgroups=cgroups | {PARTIAL_SLICE: Cgroup(("cpuset",) if is_cgroup_v1 else (), ResourceUsage())},
        )
        lab.run_script(host, f"systemctl stop kubelet; systemctl start {SLICE_UNITS}")

    def _read_node_status(self):
        response = self.api.read_node(self.lab.get_host(self.host).hostname, _preload_content=False)
        return json.loads(response.data)["status"]

    def _stop_kubelet(self):
        """Stop the previous kubelet, and return the contents of its checkpoints by file name."""
        script = f"""systemctl stop {UNIT} || true
            cd {KUBELET_DIRECTORY}; grep -sH '' {CPU_STATE} {MEMORY_STATE} || true"""
        checkpoints = dict(line.split(":", 1) for line in self.lab.run_script(self.host, script).splitlines())
        if self.process:
            self.process.wait()
        return checkpoints

    def _start_kubelet(self, minor, case, checkpoints_to_remove):
        header = {key: self.initial_config[key] for key in ("apiVersion", "kind")}
        drop_ins = {f"d/{index}.conf": header | layer for index, layer in enumerate(case.drop_ins)}
        files = {"config.json": case.main} | drop_ins
        flags = [f"--{flag}={value}" for flag, values in case.flags.items() for value in values]
        flags += [f"--config={CASE_DIRECTORY}/config.json", "--kubeconfig=/etc/kubernetes/kubelet.conf"]
        flags += [f"--config-dir={CASE_DIRECTORY}/d"] if case.drop_ins else []
        checkpoint_paths = " ".join(f"{KUBELET_DIRECTORY}/{name}" for name in checkpoints_to_remove)
        kubelet_command = shlex.join([self.lab.get_binary_path("kubelet", minor), *flags])
        log_path = f"{CASE_DIRECTORY}/log"
        script = [
            f"rm -rf {CASE_DIRECTORY} {checkpoint_paths}; mkdir -p {CASE_DIRECTORY}/d",
            *(f"echo {shlex.quote(json.dumps(content))} >{CASE_DIRECTORY}/{name}" for name, content in files.items()),
            # systemd removes a slice from each hierarchy whose controller the slice does not use.
            f"for root in {V1_HIERARCHIES}; do mkdir -p $root{NESTED_SLICE} $root{KUBE_SLICE}; done",
            # On cgroup v1 a new cpuset is empty, and a child's cpuset must be a subset of its parent's.
            f"cd /sys/fs/cgroup; [ ! -d cpuset ] || cp cpuset/cpuset.{{cpus,mems}} cpuset{SYSTEM_SLICE}/",
            # Other goroutines may still log after the fatal message, so it is not always the last line.
            (
                f"systemd-run --quiet --wait --collect --unit={UNIT} --property=StandardError=file:{log_path} "
                f"{kubelet_command} || tail -n 10 {log_path}"
            ),
        ]
        command = build_shell_command(self.lab.get_host(self.host), "\n".join(script))
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)

    def _wait_for_allocatable(self, max_pods):
        """Return the Allocatable in the first Ready status whose pod capacity is `max_pods`, or None on an exit."""
        deadline = time.monotonic() + 60
        while self.process.poll() is None:
            status = self._read_node_status()
            conditions = {condition["type"]: condition["status"] for condition in status["conditions"]}
            if conditions.get("Ready") == "True" and status["capacity"]["pods"] == str(max_pods):
                return format_resources(parse_resources(status["allocatable"]))
            assert time.monotonic() < deadline, f"The kubelet on {self.host} neither became Ready nor exited in 60 s."
            time.sleep(0.15)
        return None

    def run_case(self, minor, version, case):
        """Start the kubelet of `minor` on `case`, and return the comparison with the model's prediction."""
        # A unique maxPods distinguishes this kubelet's Node status from that of the previous one.
        self.case_count += 1
        max_pods = 200 + self.case_count
        machine = replace(self.machine, version=version, capacity={**self.machine.capacity, "pods": max_pods})
        complete_case = replace(case, main=self.initial_config | case.main | {"maxPods": max_pods})
        config = complete_case.compute_config(machine)
        checkpoints = self._stop_kubelet()
        checkpoints_to_remove = find_rejected_checkpoints(machine, config, checkpoints)
        predicted_causes = {problem.code for problem in check_startup(machine, config)}
        if case.keep_rejected_checkpoints and not predicted_causes:
            predicted_causes, checkpoints_to_remove = set(checkpoints_to_remove), ()

        self._start_kubelet(minor, complete_case, checkpoints_to_remove)
        allocatable = self._wait_for_allocatable(max_pods)
        log = "" if allocatable else self.process.stdout.read()
        observed_causes = find_exit_causes(log)

        if predicted_causes:
            prediction = sorted(map(str, predicted_causes))
            agrees = is_predicted_exit(predicted_causes, observed_causes)
        else:
            prediction = format_resources(compute_allocatable(machine.capacity, config))
            agrees = allocatable == prediction
        description = (
            f"{minor} {case}\n  checkpoints {checkpoints}\n  predicted {prediction}\n"
            f"  observed  {allocatable or sorted(map(str, observed_causes))}\n{log}"
        )
        return CaseResult({STARTED} if allocatable else observed_causes, "" if agrees else description)

    def close(self):
        """Stop the last kubelet, and remove the test slices."""
        self._stop_kubelet()
        directories = " ".join(f"$root{path}" for path in SLICE_PATHS)
        script = f"systemctl stop {SLICE_UNITS}; for root in {V1_HIERARCHIES}; do rmdir {directories} || true; done"
        self.lab.run_script(self.host, script)


def assert_kubelets_match_model(lab, minors, case_count):
    """Run `case_count` seeded cases on the kubelet of each of `minors`, and fail with every disagreement."""
    runners = map_concurrently(lambda host: KubeletRunner(lab, host), HOSTS)
    jobs = []
    for minor in minors:
        version = parse_version(lab.run_script(HOSTS[0], f"{lab.get_binary_path('kubelet', minor)} --version"))
        cases = generate_cases(minor, replace(runners[0].machine, version=version), case_count)
        jobs += [(minor, version, case) for case in cases]

    def run_shard(index):
        try:
            return [runners[index].run_case(*job) for job in jobs[index :: len(runners)]]
        finally:
            runners[index].close()

    results = [result for shard in map_concurrently(run_shard, range(len(runners))) for result in shard]
    outcome_counts = Counter(str(outcome) for result in results for outcome in result.outcomes)
    print(f"{len(results)} configs on {', '.join(minors)}: {dict(outcome_counts.most_common())}")
    if disagreements := [result.disagreement for result in results if result.disagreement]:
        summary = f"The kubelet disagrees with the model on {len(disagreements)} configs:"
        pytest.fail("\n".join([summary, *disagreements]), pytrace=False)
    assert 0 < outcome_counts[STARTED] < len(results)


def test_an_exit_agrees_with_the_model_only_for_a_known_and_predicted_cause():
    message = "failed to run Kubelet: reserved-cpus: 4000 is not a subset of online-cpus: 0-1"
    observed_causes = find_exit_causes(f'E0101 run.go:72] "command failed" err="{message}"\n')
    assert is_predicted_exit({"cpus-offline"}, observed_causes)
    assert not is_predicted_exit({"exceeds-capacity"}, observed_causes)
    assert not is_predicted_exit({"cpus-offline", "unknown-code"}, observed_causes)
    assert not is_predicted_exit({"cpus-offline"}, find_exit_causes(f'I0101 "Not fatal" err="{message}"\n'))


def test_kubelets_match_the_model_on_a_sample_of_configs(lab):
    assert_kubelets_match_model(lab, MINORS, 12)


@pytest.mark.exhaustive
@pytest.mark.parametrize("minor", MINORS)
def test_a_kubelet_matches_the_model_on_every_boundary_config_and_on_random_configs(lab, minor):
    assert_kubelets_match_model(lab, [minor], 180)
