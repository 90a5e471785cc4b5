---
- name: Write the report
  headroom.kubelet._step:
    step: write_report
  run_once: true  # noqa: run-once[task]
  register: _kubelet_reservation_report

- name: Pass the summary to AWX
  ansible.builtin.set_stats:
    data:
      headroom: "{{ _kubelet_reservation_report.summary }}"
    aggregate: false
  run_once: true  # noqa: run-once[task]

# The next task runs for each host, which a successful run of a large fleet should not pay for.
- name: End the role after a successful run
  ansible.builtin.meta: end_role
  when: _kubelet_reservation_report.summary.succeeded

- name: Fail the hosts that blocked the run or failed
  ansible.builtin.fail:
    msg: "{{ _kubelet_reservation_report.summary.verdict }}"
  when: inventory_hostname in _kubelet_reservation_report.failed_hosts
  any_errors_fatal: true
