import base64
import os

import pytest

from plugins.module_utils._node import files


def test_a_replaced_file_keeps_its_link_mode_owner_and_attributes(tmp_path):
    real_path, link = tmp_path / "real.yaml", tmp_path / "config.yaml"
    real_path.write_text("old")
    link.symlink_to(real_path.name)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(real_path, *owner)
    real_path.chmod(0o640)
    os.setxattr(real_path, "user.label", b"kept")
    os.utime(real_path, (0, 0))
    with real_path.open() as reader:
        files.replace_file(str(link), b"new")
        assert reader.read() == "old"
    file_stat = real_path.stat()
    assert (link.is_symlink(), real_path.read_text(), os.getxattr(real_path, "user.label")) == (True, "new", b"kept")
    assert (file_stat.st_mode & 0o777, file_stat.st_uid, file_stat.st_gid, file_stat.st_mtime > 0) == (
        0o640,
        *owner,
        True,
    )
    assert sorted(tmp_path.iterdir()) == [link, real_path]


def test_a_staged_drop_in_does_not_match_the_kubelet_glob(tmp_path):
    path = tmp_path / "a.conf"
    files.stage_file(str(path), "after", b"new")
    assert list(tmp_path.glob("*.conf")) == []
    files.commit_file(str(path), "after")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o644)


def test_reads_are_bounded_and_distinguish_a_missing_file_from_an_empty_one(tmp_path):
    path = tmp_path / "config.yaml"
    assert (files.read_base64(str(path)), files.read_text(tmp_path)) == (None, "")
    path.touch()
    with pytest.raises(files.NodeError, match="was edited after it was read"):
        files.check_unchanged(str(path), None)
    os.truncate(path, 2**20)
    assert len(base64.b64decode(files.read_base64(str(path)))) == 2**20
    os.truncate(path, 2**20 + 1)
    with pytest.raises(files.NodeError, match="larger than 1 MiB"):
        files.read_base64(str(path))
