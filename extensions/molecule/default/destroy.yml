---
- name: Destroy the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the cluster
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.lab.harness, down]
        chdir: "{{ playbook_dir }}/../../.."
      changed_when: true
