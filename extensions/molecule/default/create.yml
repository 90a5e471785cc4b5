---
- name: Create the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start a new cluster
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.lab.harness, up]
        chdir: "{{ playbook_dir }}/../../.."
      changed_when: true
