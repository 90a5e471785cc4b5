---
- name: Run the user's tasks
  ansible.builtin.include_tasks: "{{ _kubelet_reservation_hook_file }}"
  loop: "{{ _kubelet_reservation_update.hook_files }}"
  loop_control:
    loop_var: _kubelet_reservation_hook_file
