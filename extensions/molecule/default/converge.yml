---
- name: Set each host's reservation variables
  hosts: all
  gather_facts: false
  tasks:
    - name: Load the reservation variables
      ansible.builtin.include_vars: reservations.yml

- name: Roll out the reservations
  ansible.builtin.import_playbook: headroom.kubelet.rollout
