import pytest

from tests.unit.module_utils._node.fake_node import FakeNode


@pytest.fixture
def node(tmp_path, monkeypatch):
    """A node with a running kubelet and an empty journal."""
    return FakeNode(tmp_path, monkeypatch)
