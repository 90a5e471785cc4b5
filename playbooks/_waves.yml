---
# The part that rollout and rollback share. It does nothing without their plan.
- name: Update a wave of nodes
  hosts: "{{ query('headroom.kubelet._waves', 'hosts') }}"
  serial: "{{ query('headroom.kubelet._waves', 'batch_sizes') }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Run one wave
      ansible.builtin.import_role:
        name: headroom.kubelet.kubelet_reservation
        tasks_from: run_wave

- name: Finish the run
  hosts: "{{ kubelet_reservation_hosts | default('all') }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Check the kubelets and write the report
      ansible.builtin.import_role:
        name: headroom.kubelet.kubelet_reservation
        tasks_from: finish_run
