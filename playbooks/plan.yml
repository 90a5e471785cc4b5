---
- name: Plan the kubelet reservations
  hosts: "{{ kubelet_reservation_hosts | default('all') }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  vars:
    _kubelet_reservation_playbook: plan
  tasks:
    - name: Read and check every host
      ansible.builtin.import_role:
        name: headroom.kubelet.kubelet_reservation
        tasks_from: plan

    - name: Write the report
      ansible.builtin.import_role:
        name: headroom.kubelet.kubelet_reservation
        tasks_from: report
