import pytest

from plugins.plugin_utils._model.planning.slices import render_slice_drop_in
from plugins.plugin_utils._model.primitives.problem import ProblemError


def test_nested_slice_enables_controllers_in_each_ancestor():
    text = render_slice_drop_in(["/kube.slice/kube-a.slice"], 2)
    assert "Wants=kube-a.slice\nAfter=kube-a.slice\n" in text
    assert "for p in /sys/fs/cgroup /sys/fs/cgroup/kube.slice;" in text


def test_plain_cgroup_needs_no_unit_dependency():
    text = render_slice_drop_in(["/runtime", "/runtime"], 1)
    assert "[Unit]" not in text
    assert text.count("mkdir -p /sys/fs/cgroup/$$c/runtime") == 1


@pytest.mark.parametrize("path", ["/a b", "/a'b", "/%n", "/a/../b", "/a\n", "relative", "/"])
def test_path_that_is_unsafe_in_a_unit_file_is_rejected(path):
    with pytest.raises(ProblemError, match="can't be named in a systemd unit"):
        render_slice_drop_in([path], 2)
