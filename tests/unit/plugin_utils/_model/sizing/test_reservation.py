import json
import pickle
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.plugin_utils._model.config.merge import apply_settings, compute_effective_config
from plugins.plugin_utils._model.host.machine import USAGE_PARTS, Cgroup, Cpu, Limits, Machine, ResourceUsage, Usage
from plugins.plugin_utils._model.inputs.profiles import PROFILE_NAMES
from plugins.plugin_utils._model.inputs.request import parse_request
from plugins.plugin_utils._model.primitives.problem import filter_errors
from plugins.plugin_utils._model.primitives.quantity import GI, KI, MI, parse_quantity, parse_resources
from plugins.plugin_utils._model.primitives.version import NEWEST_VERSION
from plugins.plugin_utils._model.sizing.measured import pool_usage_by_shape, recommend_reservations
from plugins.plugin_utils._model.sizing.reservation import compute_reservation
from plugins.plugin_utils._model.sizing.standalone import compute_reservation_from_arguments

CASES = json.loads((Path(__file__).parents[3] / "cases/sizing.json").read_text())
DEFAULT_CONFIG = compute_effective_config(NEWEST_VERSION, {})


def make_machine(cpu=16, memory="32Gi", **facts):
    capacity = {"cpu": cpu, "memory": memory, "ephemeral-storage": "100Gi", "pid": 32768, "pods": 110}
    return Machine(parse_resources(capacity), **facts)


def compute_for_variables(machine=None, current=None, **values):
    return compute_reservation(parse_request(values), machine or make_machine(), DEFAULT_CONFIG | (current or {}))


def get_error_codes(result):
    return [problem.code for problem in filter_errors(result.problems)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["source"])
def test_profiles_give_the_published_values(case):
    result = compute_reservation_from_arguments(case["arguments"])
    assert not result.problems
    for field, amounts in case["settings"].items():
        assert result.settings[field].items() >= amounts.items()


def test_empty_request_gives_no_settings():
    assert (
        compute_for_variables(make_machine(limits=Limits(memory=Fraction(GI))), {"kubeReserved": {"cpu": "1"}}).settings
        == {}
    )


def test_numbers_are_written_as_strings():
    result = compute_for_variables(kube={"cpu": 1, "pid": 1000}, cpus=0)
    assert result.settings == {"kubeReserved": {"cpu": "1", "pid": "1000"}, "reservedSystemCPUs": "0"}
    assert [(problem.code, problem.severity) for problem in result.problems] == [("cpu-amount-ignored", "warning")]


def test_other_keys_and_equivalent_spellings_are_preserved():
    current = {"kubeReserved": {"memory": "1024Mi", "pid": "100"}}
    assert compute_for_variables(None, current, kube={"memory": "1Gi"}).settings == current


def test_none_removes_keys_and_fields():
    current = {"kubeReserved": {"cpu": "1", "pid": "9"}, "systemReserved": {"cpu": "1"}, "reservedSystemCPUs": "0"}
    result = compute_for_variables(None, current, kube={"cpu": None}, system="none", cpus="none")
    assert result.settings == {"kubeReserved": {"pid": "9"}, "systemReserved": None, "reservedSystemCPUs": None}


def test_explicit_percentages_override_the_profile():
    result = compute_for_variables(profile="gke", kube={"memory": "10%", "pid": "1%"})
    assert result.settings["kubeReserved"] == {
        "cpu": "110m",
        "memory": "3276Mi",
        "ephemeral-storage": "41Gi",
        "pid": "327",
    }


def test_custom_profile_sums_base_per_pod_and_tiers():
    rule = {
        "base": "100Mi",
        "per_pod": "1Mi",
        "tiers": [{"up_to": "1Gi", "percent": 50}, {"percent": 25}],
        "max": "50%",
    }
    result = compute_for_variables(make_machine(memory="3Gi"), profile={"system": {"memory": rule}})
    assert result.settings == {"systemReserved": {"memory": "1234Mi"}}
    assert "100Mi + 1Mi x 110 pods + 50% of 1Gi + 25% of 2Gi" in result.reasons[0]


def test_gke_adds_cpu_for_many_pods():
    assert (
        compute_for_variables(make_machine(4), {"maxPods": 111}, profile="gke").settings["kubeReserved"]["cpu"]
        == "480m"
    )


@pytest.mark.parametrize("values", [*({"profile": name} for name in PROFILE_NAMES), {"kube": {"memory": "25%"}}])
def test_small_memtotal_change_keeps_the_settings(values):
    # The openshift profile's rounded value changes at 17Gi.
    total = 17 * GI if values == {"profile": "openshift"} else 31 * GI
    first = compute_for_variables(make_machine(memory=total), **values).settings
    assert compute_for_variables(make_machine(memory=total - 12 * KI), first, **values).settings == first


def test_requested_allocatable_is_met_exactly():
    result = compute_for_variables(
        None, {"kubeReserved": {"cpu": "100m", "memory": "1Gi"}}, allocatable={"cpu": 8, "memory": "16Gi"}
    )
    assert (result.allocatable["cpu"], result.allocatable["memory"]) == (8, 16 * GI)
    assert list(result.settings) == ["systemReserved"]


def test_cpu_count_selects_whole_cores_across_numa_nodes():
    topology = tuple(Cpu(cpu, cpu % 8, cpu % 8 // 4) for cpu in range(16))
    assert compute_for_variables(make_machine(topology=topology), cpu_count=4).settings == {
        "reservedSystemCPUs": "0,4,8,12"
    }
    assert compute_for_variables(make_machine(topology=topology), cpu_count=1).settings == {"reservedSystemCPUs": "0,8"}


def test_thresholds_are_merged_with_the_current_thresholds():
    result = compute_for_variables(eviction_hard={"memory.available": "500Mi", "imagefs.available": None})
    assert result.settings["evictionHard"] == DEFAULT_CONFIG["evictionHard"] | {
        "memory.available": "500Mi",
        "imagefs.available": "0%",
    }
    kind_config = {"evictionHard": {"nodefs.available": "0%"}}
    result = compute_for_variables(None, kind_config, eviction_hard={"memory.available": "100Mi"})
    assert result.settings["evictionHard"] == {"nodefs.available": "0%", "memory.available": "100Mi"}


def test_removing_a_soft_threshold_removes_its_grace_period():
    current = {"evictionSoft": {"memory.available": "1Gi"}, "evictionSoftGracePeriod": {"memory.available": "1m"}}
    assert compute_for_variables(None, current, eviction_soft={"memory.available": None}).settings == dict.fromkeys(
        current
    )


def test_cpu_list_removes_only_unenforced_reserved_cgroups():
    current = {"kubeReservedCgroup": "system.slice", "kubeReserved": {"memory": "1Gi"}}
    assert compute_for_variables(None, current, cpus="0").settings == {
        "reservedSystemCPUs": "0",
        "kubeReservedCgroup": None,
    }
    assert get_error_codes(
        compute_for_variables(None, current | {"enforceNodeAllocatable": ["kube-reserved"]}, cpus="0")
    ) == ["cpus-beside-cgroup"]


def test_reserved_memory_is_updated_with_the_memory_reservation():
    nodes = [{"numaNode": make_machine_with_usage, "limits": {"memory": "562Mi"}} for make_machine_with_usage in (0, 1)]
    current = {"memoryManagerPolicy": "Static", "kubeReserved": {"memory": "1Gi"}, "reservedMemory": nodes}
    result = compute_for_variables(None, current, kube={"memory": "1025Mi"})
    assert [entry["limits"]["memory"] for entry in result.settings["reservedMemory"]] == ["563Mi", "562Mi"]
    assert not result.problems
    assert "reservedMemory" not in compute_for_variables(None, current, kube={"cpu": 1}).settings


@pytest.mark.parametrize(
    ("machine", "current", "values", "code", "variable"),
    [
        (make_machine(8), {}, {"kube": {"cpu": "9400m"}}, "exceeds-capacity", "kube.cpu"),
        (make_machine(8), {"systemReserved": {"cpu": "7"}}, {"kube": {"cpu": 2}}, "exceeds-capacity", "kube.cpu"),
        (make_machine(8), {}, {"kube": {"cpu": 8}}, "nothing-left", "kube.cpu"),
        (make_machine(), {}, {"kube": {"pid": 99999}}, "nothing-left", "kube.pid"),
        (make_machine(), {}, {"cpu_count": 16}, "nothing-left", "cpu_count"),
        (make_machine(2, "3Gi"), {"maxPods": 234}, {"profile": "eks"}, "nothing-left", "profile"),
        (make_machine(), {}, {"kube": {"memory": "512m"}}, "unit-slip", "kube.memory"),
        (make_machine(), {}, {"system": {"memory": 2}}, "unit-slip", "system.memory"),
        (make_machine(), {}, {"kube": {"cpu": "0.5m"}}, "unit-slip", "kube.cpu"),
        (make_machine(), {}, {"profile": {"kube": {"memory": {"per_pod": 11}}}}, "unit-slip", "profile"),
        (
            make_machine(),
            {},
            {"eviction_hard": {"memory.available": 100}},
            "unit-slip",
            "eviction_hard.memory.available",
        ),
        (
            make_machine(),
            {},
            {"eviction_hard": {"pid.available": 0}},
            "malformed-config",
            "eviction_hard.pid.available",
        ),
        (
            make_machine(),
            {},
            {"eviction_soft": {"pid.available": 9}},
            "grace-period-missing",
            "eviction_soft.pid.available",
        ),
        (make_machine(), {}, {"allocatable": {"memory": "32Gi"}}, "allocatable-too-large", "allocatable.memory"),
        (
            make_machine(),
            {"reservedSystemCPUs": "0"},
            {"allocatable": {"cpu": 8}},
            "allocatable-beside-cpus",
            "allocatable.cpu",
        ),
        (make_machine(), {}, {"cpus": 16}, "cpus-offline", "cpus"),
        (make_machine(limits=Limits(cpu=Fraction(2))), {}, {"cpus": 0}, "cpus-under-quota", "cpus"),
        (make_machine(), {}, {"profile": "measured"}, "usage-unknown", "profile"),
    ],
)
def test_invalid_request_is_attributed_to_its_variable(machine, current, values, code, variable):
    (problem,) = filter_errors(compute_for_variables(machine, current, **values).problems)
    assert (problem.code, problem.variable) == (code, f"kubelet_reservation_{variable}")
    assert f"{problem.variable} is {problem.value}" in problem.message
    assert problem.remedy


def test_request_can_fix_a_malformed_config():
    broken = {"kubeReserved": {"cpu": 1, "memory": "aGi"}}
    assert get_error_codes(compute_for_variables(None, broken, system={"cpu": 1})) == ["malformed-config"] * 2
    assert not compute_for_variables(None, broken, kube={"memory": "1Gi"}).problems


class TestInheritedLimits:
    limited_machine = make_machine(32, "65538320Ki", limits=Limits(Fraction(GI), None, frozenset({3, 4})))

    def test_a_cpuset_becomes_a_list(self):
        result = compute_for_variables(self.limited_machine, inherit_limits=True)
        assert parse_quantity(result.settings["systemReserved"]["memory"]) == 66037497856
        assert result.settings["reservedSystemCPUs"] == "0-2,5-31"
        assert (result.allocatable["cpu"], result.allocatable["memory"]) == (2, 924 * MI)

    @pytest.mark.parametrize("current", [{}, {"reservedSystemCPUs": "0-2,5-31", "systemReserved": {"cpu": "800m"}}])
    def test_a_quota_becomes_an_amount(self, current):
        result = compute_for_variables(self.limited_machine, current, inherit_limits=True, limits={"cpu": 0.2})
        assert result.allocatable["cpu"] == Fraction(1, 5)

    def test_limits_apply_only_to_requested_resources(self):
        result = compute_for_variables(self.limited_machine, kube={"memory": "100Mi"})
        assert (result.allocatable["cpu"], result.allocatable["memory"]) == (32, 824 * MI)
        assert list(
            compute_for_variables(self.limited_machine, kube={"memory": "100Mi"}, inherit_limits=False).settings
        ) == ["kubeReserved"]

    def test_profiles_size_from_the_limit(self):
        result = compute_for_variables(self.limited_machine, profile="gke")
        assert (result.allocatable["cpu"], result.allocatable["memory"]) == (Fraction("1.93"), 668 * MI)

    @pytest.mark.parametrize(
        ("limits", "cpus", "memory"),
        [
            (Limits(Fraction(2 * GI), None, frozenset({4, 5, 6})), 3, 2048 - 300),
            (Limits(Fraction(GI // 2), Fraction(1, 2)), Fraction(1, 2), 512 - 300),
            (Limits(), 32, Fraction(65538320, 1024) - 300),
        ],
    )
    def test_changed_limit_updates_the_gap(self, limits, cpus, memory):
        first = compute_for_variables(
            self.limited_machine, {"systemReserved": {"memory": "200Mi"}}, inherit_limits=True
        )
        second = compute_for_variables(
            replace(self.limited_machine, limits=limits, previous_gap=first.gap), first.settings, inherit_limits=True
        )
        assert (second.allocatable["cpu"], second.allocatable["memory"]) == (cpus, memory * MI)

    def test_the_static_policy_never_pins_outside_the_cpuset(self):
        result = compute_for_variables(self.limited_machine, {"cpuManagerPolicy": "static"}, kube={"cpu": "100m"})
        assert result.settings["reservedSystemCPUs"] == "0-3,5-31"


class TestMeasured:
    def make_machine_with_usage(self, scale=1.0, memory="32Gi"):
        def make_usage(mebibytes):
            return ResourceUsage(int(mebibytes * scale * MI), 0.02 * scale)

        return make_machine(
            memory=memory, usage=Usage(make_usage(100), make_usage(100), make_usage(100), make_usage(500), pods=10)
        )

    def compute_pooled_settings(self, machines, configs):
        return [
            compute_for_variables(machine, configs[name], profile="measured").settings
            for name, machine in pool_usage_by_shape(machines, configs).items()
        ]

    def test_usage_is_projected_to_max_pods(self):
        # (200 + 100 x 1 + 110 x 10) x 1.3 and 500 x 1.3, rounded up to 32Mi.
        amounts = recommend_reservations(self.make_machine_with_usage(), DEFAULT_CONFIG)
        assert (amounts["kube"]["memory"], amounts["system"]["memory"]) == (1824 * MI, 672 * MI)

    def test_nodes_of_one_shape_are_sized_for_the_highest_usage(self):
        machines = {
            "a": self.make_machine_with_usage(0.6),
            "b": self.make_machine_with_usage(),
            "c": self.make_machine_with_usage(0.6, "16Gi"),
        }
        a, b, c = self.compute_pooled_settings(machines, dict.fromkeys(machines, DEFAULT_CONFIG))
        assert a == b == compute_for_variables(self.make_machine_with_usage(), profile="measured").settings != c

    @pytest.mark.parametrize(("scale", "is_unchanged"), [(0.55, True), (1.25, True), (0.2, False), (1.5, False)])
    def test_settings_change_only_outside_the_tolerance(self, scale, is_unchanged):
        first = compute_for_variables(self.make_machine_with_usage(), profile="measured").settings
        assert (
            compute_for_variables(self.make_machine_with_usage(scale), first, profile="measured").settings == first
        ) is is_unchanged

    def test_new_node_gets_the_current_value_of_its_shape(self):
        first = compute_for_variables(self.make_machine_with_usage(), profile="measured").settings
        machines = pickle.loads(
            pickle.dumps({"old": self.make_machine_with_usage(0.7), "new": self.make_machine_with_usage(0.6)})
        )
        assert self.compute_pooled_settings(machines, {"old": DEFAULT_CONFIG | first, "new": DEFAULT_CONFIG}) == [
            first,
            first,
        ]


class TestEnforcement:
    machine = make_machine(cgroups={"/system.slice": Cgroup(("cpuset",), ResourceUsage(800 * MI))})

    def compute_enforced(self, driver, cgroup, memory="1000Mi", item="system-reserved"):
        values = {"system": {"cpu": 1, "memory": memory}, "enforce": ["pods", item], "system_cgroup": cgroup}
        return compute_for_variables(self.machine, {"cgroupDriver": driver}, **values)

    @pytest.mark.parametrize(
        ("arguments", "expected"),
        [
            (("systemd", "/system.slice"), []),
            (("systemd", "/system"), []),
            (("systemd", "/kube-reserved.slice"), []),
            (("systemd", "/system.slice", "999Mi"), ["cap-below-use"]),
            (("systemd", "/system.slice", "100Mi", "system-reserved-compressible"), []),
            (("systemd", "/system.slice/kubelet.service"), ["cgroup-missing", "cgroup-name-mangled"]),
            (("systemd", "/system.slice/runtime.slice"), ["cgroup-name-mangled"]),
            (("systemd", "/kubepods.slice"), ["cgroup-holds-pods"]),
            (("cgroupfs", "/system.slice"), ["cgroup-lacks-controllers"]),
            (("cgroupfs", "/daemons"), ["cgroup-missing"]),
            (("systemd", None), ["bad-enforcement"]),
        ],
    )
    def test_reserved_cgroup_gives_the_expected_error_codes(self, arguments, expected):
        assert get_error_codes(self.compute_enforced(*arguments)) == expected

    def test_low_memory_limit_that_is_already_enforced_only_warns(self):
        current = self.compute_enforced("systemd", "/system.slice", "900Mi").settings | {"cgroupDriver": "systemd"}
        assert [
            problem.severity for problem in compute_for_variables(self.machine, current, kube={"pid": 9}).problems
        ] == ["warning"]


def make_optional_fields_strategy(**fields):
    return st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in fields.items()})


AMOUNTS = [{"cpu": "250m"}, {"memory": "5%"}, {"cpu": "10%", "memory": "1.1Gi"}, {"cpu": None}, {"memory": None}]
REQUESTS = st.one_of(
    make_optional_fields_strategy(profile=PROFILE_NAMES, kube=AMOUNTS, inherit_limits=[True, False], **extra_fields)
    for extra_fields in (
        {"system": AMOUNTS, "cpus": ["0", "2-3", "none"]},
        {"system": AMOUNTS, "cpu_count": [0, 1, 2]},
        {"allocatable": [{"cpu": 1}, {"memory": "1Gi"}, {"cpu": "50%", "memory": "25%"}]},
    )
)
CURRENT_CONFIGS = make_optional_fields_strategy(
    kubeReserved=[{"cpu": "100m", "memory": "256Mi"}],
    systemReserved=[{"cpu": "500m"}, {"memory": "512Mi"}],
    reservedSystemCPUs=["0", "2", "0-1,6-15"],
    kubeReservedCgroup=["/system.slice"],
    cpuManagerPolicy=["static"],
    memoryManagerPolicy=["Static"],
)
LIMITS = make_optional_fields_strategy(
    memory=[Fraction(4 * GI), Fraction(20 * GI), Fraction(64 * GI)],
    cpu=[Fraction(3, 2), Fraction(4), Fraction(12)],
    cpuset=[frozenset({2, 3, 4, 5}), frozenset(range(16))],
)


@settings(max_examples=600)
@given(REQUESTS, CURRENT_CONFIGS, LIMITS, st.booleans())
def test_accepted_request_is_idempotent_and_within_the_limits(values, current, limits, is_gap_recorded):
    machine = make_machine(limits=Limits(**limits))
    first = compute_for_variables(machine, current, **values)
    if get_error_codes(first):
        return
    config = apply_settings(DEFAULT_CONFIG | current, first.settings)
    second = compute_for_variables(
        replace(machine, previous_gap=first.gap if is_gap_recorded else {}), config, **values
    )
    assert apply_settings(config, second.settings) == config
    assert (get_error_codes(second), second.allocatable, second.gap) == ([], first.allocatable, first.gap)
    if values.get("inherit_limits"):
        assert first.allocatable["memory"] <= limits.get("memory", 32 * GI)
        assert first.allocatable["cpu"] <= min(limits.get("cpu", 16), len(limits.get("cpuset", range(16))))
    for resource, text in values.get("allocatable", {}).items():
        assert str(text).endswith("%") or first.allocatable[resource] == parse_quantity(str(text))


@given(st.sampled_from(["gke", "eks", "aks"]), st.integers(1, 256), st.integers(2048, 2**21), st.integers(0, 2**18))
def test_a_larger_node_never_reserves_less(profile, cpus, mebibytes, extra_mebibytes):
    small, large = (
        parse_resources(
            compute_for_variables(make_machine(cpus + extra % 7, (mebibytes + extra) * MI), profile=profile).settings[
                "kubeReserved"
            ]
        )
        for extra in (0, extra_mebibytes)
    )
    assert all(small[resource] <= large[resource] for resource in small)


def test_measured_reasons_name_the_minimum_only_where_it_applies():
    usage = {part: {"memory": "50Mi", "cpu": "10m"} for part in USAGE_PARTS} | {"pods": 10}
    arguments = {"capacity": {"cpu": 4, "memory": "8Gi"}, "profile": "measured", "usage": usage}
    reasons = {reason.split()[0]: reason for reason in compute_reservation_from_arguments(arguments).reasons}
    assert reasons["systemReserved.memory"].endswith("that is 96Mi, which is raised to the minimum of 256Mi.")
    assert reasons["systemReserved.cpu"].endswith("that is 50m, which is raised to the minimum of 100m.")
    assert "minimum" not in reasons["kubeReserved.memory"]
