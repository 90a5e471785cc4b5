"""The module and the filter as a playbook calls them."""

PLAYBOOK = """
- hosts: all
  gather_facts: false
  vars:
    capacity: {cpu: 4, memory: 32880788Ki, pods: 110}
    kubeadm_file: |
      kind: ClusterConfiguration
      ---
      kind: KubeletConfiguration
      {{ sized.settings | to_nice_yaml }}
  tasks:
    - headroom.kubelet.reservation:
        capacity: "{{ capacity }}"
        profile: gke
        system: "{{ from_the_command_line }}"
        cpu_count: 1
        current: {kubeletconfig: {kubeReserved: {pid: '7'}}}
        eviction_hard: [memory.available<200Mi]
        topology: [{id: 0, core: 0}, {id: 1, core: 1}, {id: 2, core: 0}, {id: 3, core: 1}]
      register: sized
    - headroom.kubelet.reservation:
        capacity: "{{ capacity }}"
        kubelet_version: 1.30
        kube: {memory: aGi}
      register: refused
      ignore_errors: true
    - ansible.builtin.assert:
        that:
          - sized is not changed
          - sized.settings.kubeReserved.memory == '3606Mi'
          - sized.settings.systemReserved.pid == '100'
          - sized.settings.reservedSystemCPUs == '0,2'
          - sized.allocatable == capacity | headroom.kubelet.allocatable(sized.settings)
          - sized.settings.kubeReserved.pid == '7'
          - sized.settings.evictionHard['memory.available'] == '200Mi'
          - sized.allocatable == capacity | headroom.kubelet.allocatable(dict(kubeletconfig=sized.settings))
          - sized.allocatable == capacity | headroom.kubelet.allocatable(kubeadm_file | from_yaml_all)
          - refused.problems | map(attribute='variable') | list == ['kubelet_version', 'kube.memory']
"""


def test_a_play_needs_no_connection(run_playbook):
    assert "failed=0" in run_playbook(PLAYBOOK, "-c", "ssh", "-e", "from_the_command_line='{\"pid\": 100}'")
