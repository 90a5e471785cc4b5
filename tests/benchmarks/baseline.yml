---
# A typical hand-written procedure, as the benchmark's baseline. It verifies nothing: do not copy it.
- name: Reserve CPU and memory, one worker at a time
  hosts: workers
  serial: 1
  vars:
    node: "{{ ansible_facts.hostname }}"
  tasks:
    - name: Drain the node
      ansible.builtin.command:
        argv: [kubectl, drain, "{{ node }}", --ignore-daemonsets, --timeout=300s]
      delegate_to: localhost
      changed_when: true

    - name: Stop the kubelet, then containerd
      ansible.builtin.service:
        name: "{{ item }}"
        state: stopped
      loop: [kubelet, containerd]

    - name: Add systemReserved to the config
      ansible.builtin.blockinfile:
        path: /var/lib/kubelet/config.yaml
        block: "systemReserved: {{ system | to_json }}"

    - name: Start containerd, then the kubelet
      ansible.builtin.service:
        name: "{{ item }}"
        state: started
      loop: [containerd, kubelet]

    - name: Wait until the Node is Ready
      ansible.builtin.command:
        argv: [kubectl, wait, node, "{{ node }}", --for=condition=Ready, --timeout=120s]
      delegate_to: localhost
      changed_when: false

    - name: Uncordon the node
      ansible.builtin.command:
        argv: [kubectl, uncordon, "{{ node }}"]
      delegate_to: localhost
      changed_when: true
