import json

import pytest

from plugins.plugin_utils._model.inputs.config_arguments import parse_settings_argument
from plugins.plugin_utils._model.primitives.problem import ProblemError
from plugins.plugin_utils._model.primitives.quantity import GI, MI, parse_quantity
from plugins.plugin_utils._model.sizing.standalone import (
    compute_allocatable_from_arguments,
    compute_reservation_from_arguments,
)

CAPACITY = {"memory": "8Gi"}
CONFIG = {"systemReserved": {"memory": "2Gi"}}
DOCUMENT = {"kind": "KubeletConfiguration", **CONFIG}


def compute_with_filter(config):
    return parse_quantity(compute_allocatable_from_arguments(CAPACITY, config)["memory"])


def compute_with_module(config):
    return compute_reservation_from_arguments({"capacity": CAPACITY, "current": config}).allocatable["memory"]


@pytest.mark.parametrize("compute_memory", [compute_with_filter, compute_with_module])
@pytest.mark.parametrize(
    "config",
    [
        CONFIG,
        DOCUMENT,
        {"kubeletconfig": CONFIG},
        json.dumps({"kubeletconfig": DOCUMENT}),
        [{"kind": "ClusterConfiguration"}, DOCUMENT, None],
    ],
)
def test_each_form_of_a_config_gives_the_same_allocatable(compute_memory, config):
    assert compute_memory(config) == 6 * GI - 100 * MI


@pytest.mark.parametrize("compute_memory", [compute_with_filter, compute_with_module])
@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        ({"kind": "KubeProxyConfiguration"}, "has the kind KubeProxyConfiguration"),
        ({"kind": "Config", "token": "secret"}, "has the kind Config"),
        ({"kubeletconfig": None}, "not a map"),
        ({"kubeletconfig": {}, **CONFIG}, "systemReserved beside kubeletconfig"),
        ({"changed": False, "json": {"kubeletconfig": CONFIG}}, "registered result"),
        ([DOCUMENT, DOCUMENT], "2 documents"),
        ([{"kind": "InitConfiguration", "token": "secret"}], "0 documents"),
        ("token: secret", "from_yaml"),
    ],
)
def test_other_objects_are_rejected_without_their_content(compute_memory, config, expected_message):
    with pytest.raises(ProblemError, match=expected_message) as error_info:
        compute_memory(config)
    assert "secret" not in repr(error_info.value.problems)


def test_quoted_number_is_described_as_a_string():
    with pytest.raises(ProblemError, match="the string '110' is not a whole number"):
        compute_with_filter({"maxPods": "110"})


def test_settings_in_flag_syntax_become_maps_and_lists():
    settings = {
        "kubeReserved": "cpu=1,pid=9",
        "evictionHard": {"memory.available": "<1Gi"},
        "evictionSoft": None,
        "enforceNodeAllocatable": "pods, kube-reserved",
    }
    assert parse_settings_argument("settings", settings) == {
        "kubeReserved": {"cpu": "1", "pid": "9"},
        "evictionHard": {"memory.available": "1Gi"},
        "evictionSoft": None,
        "enforceNodeAllocatable": ["pods", "kube-reserved"],
    }
