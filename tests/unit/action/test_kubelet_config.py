"""The module as a playbook calls it, on a local file."""

import sys

from tests.unit.nodes import CONFIG

PLAYBOOK = """
- hosts: all
  gather_facts: false
  module_defaults:
    headroom.kubelet.kubelet_config:
      path: "{{ playbook_dir }}/config.yaml"
      settings: {kubeReserved: {cpu: 1}, syncFrequency: null}
  tasks:
    - {headroom.kubelet.kubelet_config: {}, check_mode: true, diff: true, register: checked}
    - {headroom.kubelet.kubelet_config: {}, register: first}
    - {headroom.kubelet.kubelet_config: {}, register: second}
    - ansible.builtin.assert:
        that: [checked is changed, first is changed, second is not changed]
"""


def test_the_module_supports_check_mode_and_diff_and_is_idempotent(run_playbook, tmp_path):
    before = f"\ufeff{CONFIG}# {{{{ 予約 }}}}\n".replace("\n", "\r\n")
    (tmp_path / "config.yaml").write_bytes(before.encode())
    output = run_playbook(PLAYBOOK, "-c", "local", "-e", f"ansible_python_interpreter={sys.executable}")
    assert '-syncFrequency: 0s\n+kubeReserved:\n+  cpu: "1"\n # {{ 予約 }}\n' in output
    after = before.replace("syncFrequency: 0s", 'kubeReserved:\r\n  cpu: "1"')
    assert (tmp_path / "config.yaml").read_bytes() == after.encode()


def test_the_module_edits_a_kubeadm_file_with_flag_syntax(run_playbook, tmp_path):
    before = f"kind: ClusterConfiguration\n---\n{CONFIG}---\nkind: KubeProxyConfiguration\n"
    (tmp_path / "config.yaml").write_text(before)
    playbook = PLAYBOOK.replace("{cpu: 1}, syncFrequency: null}", "cpu=1, syncFrequency: null}\n      timeout: 1m30s")
    run_playbook(playbook, "-c", "local", "-e", f"ansible_python_interpreter={sys.executable}")
    assert (tmp_path / "config.yaml").read_text() == before.replace("syncFrequency: 0s", 'kubeReserved:\n  cpu: "1"')
