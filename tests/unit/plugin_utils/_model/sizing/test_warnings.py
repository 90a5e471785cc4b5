"""Settings that the kubelet accepts, but that do not have the effect that their names suggest."""

import pytest

from plugins.plugin_utils._model.sizing.standalone import compute_reservation_from_arguments
from tests.unit.nodes import CONFIG, ENV, KUBEADM, MAIN, Host, Run

SOFT_EVICTION = {"eviction_soft": "memory.available<200Mi", "eviction_soft_grace_period": "memory.available=1m"}


def list_problems(**arguments):
    return compute_reservation_from_arguments({"capacity": {"cpu": 4, "memory": "8Gi"}, **arguments}).problems


@pytest.mark.parametrize(
    ("files", "expects_warning"),
    [
        ({}, True),
        ({MAIN: f"{CONFIG}evictionMaxPodGracePeriod: -1\n"}, True),
        ({MAIN: f"{CONFIG}evictionMaxPodGracePeriod: 30\n"}, False),
        ({ENV: "KUBELET_EXTRA_ARGS=--eviction-max-pod-grace-period=30\n"}, False),
    ],
)
def test_plan_warns_if_soft_evicted_pods_get_no_grace_period(tmp_path, files, expects_warning):
    run = Run(Host(tmp_path, KUBEADM | files), **SOFT_EVICTION).apply()
    assert ("no-pod-grace-period" in run.problems) == expects_warning


def test_removing_a_soft_threshold_gives_no_warning():
    assert not list_problems(eviction_soft="none")


@pytest.mark.parametrize(
    ("version", "code", "severity"), [("1.28", "malformed-config", "error"), ("1.29", "ignored-threshold", "warning")]
)
def test_containerfs_threshold_follows_the_kubelet_version(version, code, severity):
    (problem,) = list_problems(kubelet_version=version, eviction_hard={"containerfs.available": "10%"})
    assert (problem.code, problem.severity, problem.variable) == (code, severity, "eviction_hard.containerfs.available")


def test_plan_names_a_signal_at_the_top_level(tmp_path):
    host = Host(tmp_path, KUBEADM | {MAIN: f"{CONFIG}evictionHard:\nmemory.available: 500Mi\n"})
    problem = Run(host, kube={"cpu": "100m"}).apply().problems["ignored-key"]
    assert "memory.available at the top level" in problem.message
    assert "evictionHard" in problem.remedy


@pytest.mark.parametrize("key", ["cpu", "kube-reserved", "KubeReserved", "kube_reserved"])
def test_misplaced_or_misspelt_key_is_reported_with_its_field(key):
    (problem,) = list_problems(current={key: "1", "systemReserved": {"cpu": "1"}, "unknownField": 1})
    assert (problem.code, problem.severity) == ("ignored-key", "warning")
    assert key in problem.message
    assert "kubeReserved" in problem.remedy
