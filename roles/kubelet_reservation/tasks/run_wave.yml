---
- name: Admit the next wave
  headroom.kubelet._step:
    step: admit_wave
  delegate_to: "{{ lookup('headroom.kubelet._waves', 'canary_host') }}"  # To check its kubelet.
  become: true
  run_once: true  # noqa: run-once[task]
  register: _kubelet_reservation_wave

# The node update, followed by this file again if max_unavailable admitted only a part of the wave; or end_waves.yml.
- name: Include the task files of the wave
  ansible.builtin.include_tasks: "{{ _kubelet_reservation_task_file }}"
  loop: "{{ _kubelet_reservation_wave.task_files }}"
  loop_control:
    loop_var: _kubelet_reservation_task_file
