import pytest

from plugins.module_utils._node import command
from plugins.module_utils._node.files import NodeError
from tests.unit.nodes import Host


@pytest.mark.parametrize(
    ("text", "expected_words"),
    [
        ("", ["--unit"]),
        ("# ARGS=--a\n;ARGS=--b\nexport ARGS=--c\n", ["--unit"]),
        ("ARGS=--a=1 --b 2\r\n", ["--a=1", "--b", "2"]),
        ('ARGS="--a=\\"b c\\" \\\n --d<5%"', ["--a=b c", "--d<5%"]),
        ("ARGS='--a=\"\"'\n", ["--a="]),
    ],
)
def test_an_environment_file_overrides_the_unit_environment(tmp_path, text, expected_words):
    (tmp_path / "env").write_text(text)
    unit = {
        "Environment": 'ARGS=--unit "ONE=a b"',
        "EnvironmentFiles": f"{tmp_path}/absent (ignore_errors=yes)\n{tmp_path}/env (ignore_errors=no)",
        "ExecStart": "{ path=/bin/kubelet ; argv[]=/bin/kubelet --one=${ONE} $UNSET $ARGS ; ignore_errors=no }",
    }
    assert command.build_next_command(unit) == ["/bin/kubelet", "--one=a b", *expected_words]


def test_an_unclosed_quote_error_names_the_variable():
    unit = {"Environment": '"ARGS=--a=\'b"', "EnvironmentFiles": "", "ExecStart": "{ argv[]=/bin/kubelet $ARGS ; }"}
    with pytest.raises(NodeError, match=r"\$ARGS .* No closing quotation"):
        command.build_next_command(unit)


def test_exec_start_excludes_comment_lines(tmp_path):
    (tmp_path / "unit").write_text("ExecStart=/bin/old\n")
    (tmp_path / "10.conf").write_text(
        "ExecStart=\nExecStart=/bin/kubelet \\\n  # --v=9 \\\n  $A \\\n\nRestart=always\n"
    )
    unit = {"FragmentPath": f"{tmp_path}/unit", "DropInPaths": f"{tmp_path}/10.conf"}
    assert command.read_exec_start(unit) == "/bin/kubelet $A"


def test_parse_flags_accepts_each_flag_syntax():
    words = ["kubelet", "--config", "/c", "--fail-swap-on", "-v", "2", "--kube_reserved=cpu=1", "--kube-reserved=pid=9"]
    expected_flags = {"config": ["/c"], "fail-swap-on": ["true"], "kube-reserved": ["cpu=1", "pid=9"]}
    assert command.parse_flags(words) == expected_flags


@pytest.mark.parametrize(
    "arguments",
    [
        '\n  - "max-pods=50" # it\'s small\n  - kube-reserved=cpu=1,pid=9',
        "\n- --max-pods=50\n\n- 'kube-reserved=cpu=1,pid=9'",
        ' ["max-pods=50", "kube-reserved=cpu=1,pid=9"]',
        ' ["max-pods=50","kube-reserved=cpu=1,pid=9"]',
    ],
)
def test_k3s_kubelet_flags_are_reported_without_the_cluster_token(tmp_path, arguments):
    path = "/etc/rancher/k3s/config.yaml"
    texts = {"/etc/systemd/system/k3s.service": "ExecStart=/bin/k3s server\n"}
    installation = Host(tmp_path, texts | {path: f"kubelet-arg:{arguments}\ntoken: hunter2\n"}).find()
    default_flags = {"eviction-hard": ["imagefs.available<5%,nodefs.available<5%"]}
    assert installation["flags"] == default_flags | {"max-pods": ["50"], "kube-reserved": ["cpu=1,pid=9"]}
    assert installation["flag_files"]["kube-reserved"] == path
    assert "hunter2" not in str(installation)
