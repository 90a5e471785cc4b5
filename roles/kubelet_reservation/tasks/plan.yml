---
- name: Begin the run
  headroom.kubelet._step:
    step: begin_run
    playbook: "{{ _kubelet_reservation_playbook | default('rollout') }}"
    api_host: "{{ kubelet_reservation_api_host }}"
  delegate_to: "{{ kubelet_reservation_api_host or inventory_hostname }}"
  become: true
  run_once: true  # noqa: run-once[task]

- name: Read each host
  headroom.kubelet._step:
    step: observe_host
  become: true

- name: Check the fleet against the cluster
  headroom.kubelet._step:
    step: plan_run
  run_once: true  # noqa: run-once[task]
