---
- name: Plan the rollout
  hosts: "{{ kubelet_reservation_hosts | default('all') }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  vars:
    _kubelet_reservation_playbook: rollout
  tasks:
    - name: Read and check every host
      ansible.builtin.import_role:
        name: headroom.kubelet.kubelet_reservation
        tasks_from: plan

- name: Update the nodes
  ansible.builtin.import_playbook: _waves.yml
