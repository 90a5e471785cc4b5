"""A reservation is enforced only on a cgroup that contains its daemons."""

from tests.lab.helpers.hosts import read_memory_limit, restart_kubelet
from tests.lab.helpers.reports import get_errors, get_outcomes, get_problems
from tests.lab.helpers.variables import FAST_ROLLOUT, build_variables


def test_enforcement_is_refused_until_the_kubelet_runs_in_the_slice(lab):
    lab.run_script(
        "worker2",
        r"""printf '[Service]\nSlice=runtime.slice\n' >/etc/systemd/system/kubelet.service.d/20-slice.conf
        systemctl daemon-reload""",
    )
    restart_kubelet(lab, "worker2")
    variables = build_variables(kube={"memory": "1Gi"}, enforce=["pods", "kube-reserved"], kube_cgroup="/runtime.slice")
    system_variables = build_variables(
        system={"memory": "1Gi"}, enforce=["pods", "system-reserved"], system_cgroup="/runtime.slice"
    )
    result = lab.run_playbook("rollout", limit="worker1,worker2", variables=variables, check=False)
    assert (result.rc, get_errors(result)) == (2, {("worker1", "cgroup-without-daemons")})
    messages = {problem["host"]: problem["message"] for problem in get_problems(result, "cgroup-without-daemons")}
    assert messages["worker1"].endswith(
        "The kubelet runs in /system.slice/kubelet.service, and the runtime runs in /system.slice/containerd.service."
    )
    assert "contains no runtime. The kubelet runs in /runtime.slice/kubelet.service" in messages["worker2"]
    result = lab.run_playbook("plan", limit="worker2", variables=system_variables, check=False)
    assert get_errors(result) == {("worker2", "cgroup-without-daemons")}

    result = lab.run_playbook("rollout", limit="worker2", variables=variables | FAST_ROLLOUT)
    assert get_outcomes(result) == {"worker2": "done"}
    assert read_memory_limit(lab, "worker2", "/runtime.slice") == 2**30
    lab.run_playbook("rollback", limit="worker2", variables=FAST_ROLLOUT)
    assert read_memory_limit(lab, "worker2", "/runtime.slice") is None
