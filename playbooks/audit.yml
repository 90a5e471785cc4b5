---
- name: Audit the kubelet reservations
  hosts: "{{ kubelet_reservation_hosts | default('all') }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  vars:
    _kubelet_reservation_playbook: audit
  tasks:
    - name: Read and check every host
      ansible.builtin.import_role:
        name: headroom.kubelet.kubelet_reservation
        tasks_from: plan

    - name: Write the report
      ansible.builtin.import_role:
        name: headroom.kubelet.kubelet_reservation
        tasks_from: report

# Ansible treats a play that matches no host as a success.
- name: Fail if the audit matched no host
  hosts: "{{ query('headroom.kubelet._waves', 'all_unless_started') }}"
  gather_facts: false
  tasks:
    - name: Report that no host was audited
      ansible.builtin.fail:
        msg: No host was audited. Check the inventory, --limit and kubelet_reservation_hosts.
      run_once: true  # noqa: run-once[task]
