"""Fixtures of the lab tests. The lab is reset before each test; see docs/lab.md."""

from collections import Counter

import pytest

from plugins.plugin_utils._cluster.api import ApiClient
from plugins.plugin_utils._cluster.transport import ClusterAccess
from tests.lab.harness.lab import Lab
from tests.lab.harness.layout import KUBECONFIG


def pytest_terminal_summary(terminalreporter):
    """Print the number of seeded mixes with each result."""
    reports = (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed"))
    counts = Counter(
        dict(report.user_properties).get("mix_result", "FAILED")
        for report in reports
        if "test_mixes.py" in report.nodeid
    )
    if counts:
        terminalreporter.section(f"{counts.total()} seeded mixes")
        for result, count in sorted(counts.items()):
            terminalreporter.line(f"{count:3} {result}")


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """The running lab, which is left with the reference workload at the end of the session."""
    lab = Lab(tmp_path_factory.mktemp("playbooks"))
    yield lab
    lab.reset_cluster(workload=True)


@pytest.fixture(autouse=True)
def _reset_lab(lab, request):
    lab.reset_cluster(workload=request.node.get_closest_marker("workload") is not None)


@pytest.fixture
def api(lab):
    """The collection's API client, with administrator credentials."""
    return ApiClient(ClusterAccess(str(KUBECONFIG)))


@pytest.fixture(scope="module")
def guest(lab):
    """The name of a host with cgroup v2, which is a Node from its first use until the end of the test module."""
    lab.add_guest()
    yield "guest"
    lab.remove_guest()


@pytest.fixture(scope="module")
def control_planes(lab):
    """The names of three control-plane hosts, which exist from their first use until the end of the test module."""
    lab.add_control_planes()
    yield ["control1", "control2", "control3"]
    lab.remove_control_planes()
