"""Drift detection, through the fleet audit."""

from dataclasses import replace
from fractions import Fraction

import pytest

from plugins.plugin_utils._model.audit.fleet import audit_fleet
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.planning.fleet import build_fleet
from tests.unit.nodes import CONFIG, DROP_IN, ENV, MAIN, Host, Run

KUBE = {"kube": {"memory": "1Gi"}}
EDITED = {MAIN: f"{CONFIG}kubeReserved: {{memory: 2Gi}}\n"}


def audit_host(host, **variables):
    """Audit `host` with the role `variables`, and return the problems."""
    host.machine["pods"] = {}
    observations = [host.observe(**variables)]
    return audit_fleet(
        build_fleet(observations, ClusterSnapshot({host.name: host.node}), "the cluster"), observations, []
    )[1]


def get_drift_errors(host, **variables):
    """Return the message of each error by code."""
    return {problem.code: problem.message for problem in audit_host(host, **variables) if problem.severity == "error"}


@pytest.mark.parametrize("variables", [KUBE, {}])
@pytest.mark.parametrize(
    ("files", "restarted", "expected_code", "expected_message"),
    [
        (EDITED, False, "drift-not-restarted", f"{MAIN} was edited"),
        (EDITED, True, "drift-overwritten", "kubeReserved.memory is 2Gi, not 1Gi"),
        ({MAIN: CONFIG}, False, "drift-overwritten", "still runs with the old values"),
        ({MAIN: CONFIG}, True, "drift-overwritten", "kubeReserved.memory is unset, not 1Gi"),
        ({ENV: "KUBELET_EXTRA_ARGS=--kube-reserved=memory=2Gi"}, True, "drift-flag", f"--kube-reserved in {ENV}"),
    ],
)
def test_each_kind_of_drift_has_its_own_code(tmp_path, variables, files, restarted, expected_code, expected_message):
    host = Host(tmp_path)
    Run(host, **KUBE, survive_upgrades=False).apply()
    assert get_drift_errors(host, **variables) == {}
    host.write(files)
    if restarted:
        host.restart()
    errors = get_drift_errors(host, **variables)
    assert list(errors) == [expected_code]
    assert expected_message in errors[expected_code]


def test_drift_code_follows_rollout_state(tmp_path):
    host = Host(tmp_path)
    assert list(get_drift_errors(host, **KUBE)) == ["drift-not-applied"]
    Run(host, **KUBE).apply(state="applied")
    assert list(get_drift_errors(host, **KUBE)) == ["drift-unfinished"]
    Run(host, **KUBE).apply()
    host.node = replace(host.node, allocatable=host.node.allocatable | {"cpu": Fraction(1)})
    assert get_drift_errors(host, **KUBE) == {
        "drift-allocatable": "The Node does not report what its config implies: "
        "Allocatable cpu is 1, and the files give 2."
    }


def test_regenerated_main_file_is_no_drift_with_drop_in(tmp_path):
    host = Host(tmp_path)
    Run(host, **KUBE, eviction_hard={"nodefs.available": None}).apply()
    host.write({MAIN: CONFIG})
    assert get_drift_errors(host) == {}


def test_grace_period_set_without_its_threshold_is_no_drift(tmp_path):
    host = Host(tmp_path)
    soft_eviction_config = (
        f"{CONFIG}evictionSoft: {{memory.available: 1Gi}}\nevictionSoftGracePeriod: {{memory.available: 1m}}\n"
    )
    host.write({MAIN: soft_eviction_config})
    host.restart()
    Run(host, eviction_soft_grace_period={"memory.available": "2m"}).apply()
    host.write({MAIN: soft_eviction_config})
    assert get_drift_errors(host) == {}


@pytest.mark.parametrize("variables", [KUBE, {}])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"1Gi"', "2Gi", "kubeReserved.memory is 2Gi there and 1Gi in the drop-in."),
        ('kubeReserved:\n  memory: "1Gi"\n', "", "kubeReserved.memory is unset there and 1Gi in the drop-in."),
    ],
)
def test_overridden_edit_is_an_error_until_a_rollout_undoes_it(tmp_path, variables, old, new, expected):
    host = Host(tmp_path)
    Run(host, **KUBE).apply()
    host.write({MAIN: host.texts[MAIN].replace(old, new)})
    assert get_drift_errors(host, **variables) == {
        "drift-overridden-edit": f"{MAIN} was edited, and {DROP_IN} overrides it: {expected}"
    }
    Run(host, **KUBE).apply()
    assert get_drift_errors(host, **variables) == {}


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (MAIN, '"1Gi"', "1024Mi"),
        (MAIN, "Ask Ops", "Ask SRE"),
        (DROP_IN, "1Gi", "2Gi"),
        (MAIN, "  memory", "  cpu: 1m\n  memory"),
    ],
)
def test_edit_that_the_drop_in_does_not_override_is_not_reported_as_overridden(tmp_path, path, old, new):
    host = Host(tmp_path)
    Run(host, **KUBE, eviction_hard={"nodefs.available": None}, cpus="0").apply()
    assert old in host.texts[path]
    host.write({path: host.texts[path].replace(old, new)})
    assert "drift-overridden-edit" not in [problem.code for problem in audit_host(host)]


@pytest.mark.parametrize(("files", "expected"), [(EDITED, ["warning"]), ({MAIN: CONFIG}, [])])
def test_main_file_without_the_banner_gives_a_warning_only_for_another_value(tmp_path, files, expected):
    host = Host(tmp_path)
    Run(host, **KUBE, eviction_hard={"nodefs.available": "5%"}).apply()
    host.write(files)
    assert [problem.severity for problem in audit_host(host) if problem.code == "drift-overridden-edit"] == expected


def test_crash_loop_is_reported_beside_an_unverified_change(tmp_path):
    host = Host(tmp_path)
    Run(host, **KUBE).apply(state="applied")
    host.crashes = {"uptime": 2.0, "crash_ages": [3.0, 11.0]}
    assert list(get_drift_errors(host)) == ["drift-unfinished", "kubelet-crash-loop"]
