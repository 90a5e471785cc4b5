"""The options that a plan's digest covers."""

from dataclasses import fields, replace

import pytest

from plugins.plugin_utils._model.inputs.drain_options import DrainOptions
from plugins.plugin_utils._model.inputs.options import HOOKS, HostOptions, RunOptions, parse_run_options
from plugins.plugin_utils._model.planning.change_identity import compute_digest
from tests.unit.nodes import CONFIG, MAIN, Host, Run, build_variables

KUBE = {"kube": {"memory": "1Gi"}}
COVERED = {
    "request": {"kube": {"memory": "2Gi"}},
    "strategy": {"strategy": "auto"},
    "survive_upgrades": {"survive_upgrades": False},
    "drain.timeout": {"drain_timeout": 1},
    "drain.force": {"drain_force": True},
    "drain.delete_emptydir_data": {"drain_delete_emptydir_data": ["ci"]},
    "restart_runtime": {"restart_runtime": False},
    "settle": {"settle": 0},
    "proof_timeout": {"proof_timeout": 1},
    "monitor_period": {"monitor_period": 0},
    "allow_unloaded_changes": {"allow_unloaded_changes": True},
    "max_unavailable": {"max_unavailable": 2},
    "pools": {"pools": {"all": 1}},
    "max_deferred": {"max_deferred": 1},
    "recovery_timeout": {"recovery_timeout": 0},
    "soak": {"soak": 60},
    "allow_pending": {"allow_pending": True},
}
"""By option, variables that give it another value than the default."""
EXEMPT = {
    # It decides when nodes start, and a resumed run needs a new one.
    "window": {"window": "06:00"},
    # Each host is matched to its Node by machine ID, whatever the route to the cluster.
    "kubeconfig": {"kubeconfig": "/etc/other"},
    "context": {"context": "other"},
    "api_host": {"api_host": "w1"},
    "report_dir": {"report_dir": "/var/reports"},
    # `hook_digests` has their content.
    **{hook: {hook: "/other/tasks.yml"} for hook in HOOKS},
}
NOT_VARIABLES = {"drain", "drain.prefix", "hook_digests"}
SELECTORS = {"digest", "change_id"}
"""These select a plan, and are no input of one."""


@pytest.fixture
def hosts(tmp_path):
    return [Host(tmp_path, name=name) for name in ("w1", "w2")]


def test_each_option_is_covered_or_exempt():
    names = [field.name for field in (*fields(HostOptions), *fields(RunOptions))]
    names += [f"drain.{field.name}" for field in fields(DrainOptions)]
    assert sorted(names) == sorted([*COVERED, *EXEMPT, *NOT_VARIABLES, *SELECTORS])


@pytest.mark.parametrize("option", COVERED)
def test_covered_option_invalidates_an_approval(hosts, option):
    approved = Run(*hosts, changing=False, **KUBE)
    assert "plan-changed" in Run(*hosts, digest=approved.digest, **KUBE | COVERED[option]).problems


@pytest.mark.parametrize("option", EXEMPT)
def test_exempt_option_keeps_an_approval(hosts, option):
    approved = Run(*hosts, changing=False, **KUBE)
    assert Run(*hosts, digest=approved.digest, **KUBE | EXEMPT[option]).fleet_plan.is_approved


def compute_digest_with(run, host_options=None, host_count=2, **variables):
    """Return the digest of `run` with `host_options` replaced on its first host, and the run-wide `variables`."""
    options = replace(run.plan.context.options, **host_options or {})
    plans = run.plans | {"w1": replace(run.plan, context=replace(run.plan.context, options=options))}
    return compute_digest(plans, "rollout", run.id, parse_run_options(build_variables(**variables), []), host_count)


def test_digest_covers_the_content_and_the_stage_of_one_hosts_hook(hosts):
    run = Run(*hosts, **KUBE)
    hooks = [(), (("before_drain", "a"),), (("before_drain", "b"),), (("after_uncordon", "a"),)]
    digests = [compute_digest_with(run, {"hook_digests": hook}) for hook in hooks]
    assert (digests[0], len(set(digests))) == (run.digest, len(hooks))


@pytest.mark.parametrize(("limit", "expected_digest_count"), [("50%", 2), (2, 1)])
def test_only_a_percentage_makes_the_digest_depend_on_the_host_count(hosts, limit, expected_digest_count):
    run = Run(*hosts, **KUBE)
    digests = {compute_digest_with(run, host_count=count, max_unavailable=limit) for count in (2, 20)}
    assert len(digests) == expected_digest_count


def test_digest_depends_on_the_scope_of_an_opt_in_and_not_on_its_spelling(hosts):
    def get_digest(drain_force, settle=2):
        return Run(*hosts, **KUBE, drain_force=drain_force, settle=settle).digest

    expected = get_digest(["ci", {"selector": "a=1,b in (x,y)"}])
    assert get_digest('[{"selector": "b in (y, x), a==1"}, "ci"]', "2s") == expected
    assert get_digest(["ci", {"selector": "a=1"}]) != expected
    assert get_digest([]) == get_digest("no")


@pytest.mark.parametrize("state", ["prepared", "applied", "reverted"])
def test_digest_with_options_is_equal_in_the_plan_and_in_a_resumed_rollout(hosts, state):
    variables = KUBE | {"drain_force": ["ci"], "max_unavailable": "100%", "allow_pending": True}
    approved = Run(*hosts, changing=False, **variables)
    Run(*hosts, digest=approved.digest, **variables).apply(hosts[0]).apply(hosts[1], state=state)
    resumed = Run(*hosts, digest=approved.digest, **variables)
    assert (resumed.actions, resumed.digest) == (["none", "drain"], approved.digest)


def test_completed_repair_keeps_the_digest(hosts):
    Run(hosts[0], **KUBE).apply()
    hosts[0].write({MAIN: CONFIG})
    first = Run(*hosts, **KUBE).apply(hosts[0])
    assert first.plan.is_repair
    hosts[0].journal[-1]["kind"] = "edit"
    assert Run(*hosts, **KUBE).digest == first.digest
