---
# A rollout inside someone else's play. A role can't set `serial`, so each wave is an include.
- name: Plan the rollout
  ansible.builtin.import_tasks: plan.yml

- name: Run the waves in order
  throttle: 1  # The first host's loop sets the order. An include ignores a throttle of its own.
  block:
    - name: Run the next wave
      ansible.builtin.include_tasks:
        file: run_wave.yml
        apply:
          throttle: 0
      loop: "{{ query('headroom.kubelet._waves', 'wave_numbers') }}"
      loop_control:
        loop_var: _kubelet_reservation_wave_number

- name: Finish the run
  ansible.builtin.import_tasks: finish_run.yml
