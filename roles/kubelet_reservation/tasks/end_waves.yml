---
# The role must not end a user's own play. There, the remaining waves admit no node.
- name: Start no further node
  ansible.builtin.meta: end_play
  when: _kubelet_reservation_wave_number is not defined
