---
- name: Wait for the monitor period, and check the restarted nodes
  headroom.kubelet._step:
    step: check_kubelet
  become: true

- name: Write the report
  ansible.builtin.import_tasks: report.yml
