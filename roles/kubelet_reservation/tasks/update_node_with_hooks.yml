---
- name: Update the node, with hooks
  block:
    - name: Begin the update
      headroom.kubelet._step:
        step: begin_update
      register: _kubelet_reservation_update

    - name: Run the before_drain hook
      ansible.builtin.import_tasks: run_hooks.yml

    - name: Drain the node
      headroom.kubelet._step:
        step: prepare_node
      become: true
      register: _kubelet_reservation_update

    - name: Run the while_drained hook
      ansible.builtin.import_tasks: run_hooks.yml

    - name: Change the node and prove it
      headroom.kubelet._step:
        step: change_node
      become: true
      register: _kubelet_reservation_update

    - name: Run the after_uncordon hook
      ansible.builtin.import_tasks: run_hooks.yml

    - name: Record the outcome
      headroom.kubelet._step:
        step: finish_update
  rescue:
    - name: Record the failure
      headroom.kubelet._step:
        step: record_hook_failure
        error: "{{ ansible_failed_task.name | default('') }}: {{ ansible_failed_result.msg | default('') }}"
      become: true
