import pytest
import yaml
from ansible.inventory.manager import InventoryManager
from ansible.module_utils.parsing.convert_bool import BOOLEANS, boolean
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import parse_kv

from plugins.plugin_utils._conversion import to_plain
from plugins.plugin_utils._model.inputs.options import (
    check_variable_names,
    merge_run_options,
    parse_host_options,
    parse_run_options,
)
from plugins.plugin_utils._model.primitives.duration import parse_duration
from plugins.plugin_utils._model.primitives.problem import PREFIX, ProblemError
from tests.unit.nodes import build_variables

VARIABLE_TEXTS = {
    "kube": '{"cpu": 0.5, "memory": "1Gi", "pid": 1000}',
    "cpus": "0,1",
    "enforce": "pods",
    "strategy": "auto",
    "restart_runtime": "n",
    "system": "cpu=10m,memory=100Mi",
    "eviction_hard": "memory.available<100Mi,nodefs.available<10%",
    "survive_upgrades": "False",
    "drain_timeout": "10m",
    "drain_force": '["ci", {"selector": "app=cache"}]',
    "settle": "0.5",
    "max_unavailable": "10%",
    "pools": '{"db": 1}',
    "max_deferred": "2",
    "window": "22:00",
    "context": "2024",
}


def parse_options(overrides):
    values = build_variables(**to_plain(overrides))
    return parse_host_options(values), parse_run_options(values, ["all", "db"])


def test_yaml_ini_and_extra_vars_parse_to_equal_options(tmp_path):
    (tmp_path / "hosts").write_text(
        "[db]\nw1\n[db:vars]\n" + "".join(f"{key}={text}\n" for key, text in VARIABLE_TEXTS.items())
    )
    ini = InventoryManager(DataLoader(), str(tmp_path / "hosts")).groups["db"].vars
    extra = parse_kv(" ".join(f"{key}='{text}'" for key, text in VARIABLE_TEXTS.items()))
    host, run = parse_options(yaml.safe_load("".join(f"{key}: {text}\n" for key, text in VARIABLE_TEXTS.items())))
    assert parse_options(ini) == parse_options(extra) == (host, run)
    assert (host.request.cpus, host.restart_runtime, host.drain.timeout, host.settle) == ((0, 1), False, 600, 0.5)
    assert (run.max_unavailable.resolve(35), run.pools[0][0], run.max_deferred, run.context) == (3, "db", 2, "2024")


@pytest.mark.parametrize(
    "overrides",
    [
        {"kube": {"cpu": "-1"}, "drain_timeout": "soon", "strategy": "fast", "proof_timeout": 0},
        {"max_unavailable": 0, "pools": {"bd": 1}, "allow_pending": "maybe", "digest": "abc", "kubeconfig": ["a"]},
    ],
)
def test_all_invalid_values_are_reported_together(overrides):
    with pytest.raises(ProblemError) as exc_info:
        parse_options(overrides)
    assert [problem.variable.partition(".")[0] for problem in exc_info.value.problems] == [
        PREFIX + name for name in overrides
    ]


@pytest.mark.parametrize("value", [90, "90", "90s", "1m30s", "1m 30s", "1.5m", "90000ms"])
def test_all_durations_have_one_syntax(value):
    names = ("drain_timeout", "settle", "proof_timeout", "monitor_period", "recovery_timeout", "soak")
    host, run = parse_options(dict.fromkeys(names, value) | {"eviction_soft_grace_period": {"pid.available": value}})
    grace_period = host.request.eviction_soft_grace_period["pid.available"]
    assert {host.drain.timeout, host.settle, host.proof_timeout, host.monitor_period} == {90}
    assert {run.recovery_timeout, run.soak, grace_period.value, parse_duration(grace_period.text)} == {90}


def test_booleans_are_parsed_as_ansible_parses_them():
    for value in (*BOOLEANS, 1.0, 0.0, "Y", "F"):
        host, run = parse_options({"allow_pending": value, "drain_force": value})
        assert run.allow_pending is host.drain.force is boolean(value)


def test_misspelt_variable_is_reported_with_a_suggestion():
    (problem,) = check_variable_names([f"{PREFIX}sytem", f"{PREFIX}kube", "sytem"])
    assert problem.remedy.startswith("Did you mean system?")


def test_run_options_are_compared_after_parsing():
    overrides = {"a": {"soak": 60}, "b": {"soak": "1m"}}
    assert (
        merge_run_options(
            {host: parse_options(host_overrides)[1] for host, host_overrides in overrides.items()}, overrides
        ).soak
        == 60
    )
    overrides["c"] = {"soak": 5}
    with pytest.raises(ProblemError, match="'60' on a and '5' on c"):
        merge_run_options(
            {host: parse_options(host_overrides)[1] for host, host_overrides in overrides.items()}, overrides
        )
