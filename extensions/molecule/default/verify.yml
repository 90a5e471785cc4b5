---
# Reads each kubelet's /configz through kubectl, so the check uses none of the collection's code.
# `make scenario` then runs the tests in tests/lab on the same cluster.
- name: Verify the rollout
  hosts: control_plane:workers
  gather_facts: false
  vars_files:
    - vars/reservations.yml
  tasks:
    - name: Read the Node's name
      ansible.builtin.command: hostname
      register: node_name
      changed_when: false

    - name: Read the Node and its kubelet's running config
      ansible.builtin.command: kubectl get --raw /api/v1/nodes/{{ node_name.stdout }}{{ item }}
      loop: ["", /proxy/configz]
      delegate_to: localhost
      register: responses
      changed_when: false

    - name: Assert that the reservations are in effect and the Node is schedulable
      vars:
        node: "{{ responses.results[0].stdout | from_json }}"
        config: "{{ (responses.results[1].stdout | from_json).kubeletconfig }}"
        # worker6 is confined to 1.5 CPUs, and reserves the rest of the machine too.
        available_millicores: "{{ 1500 if inventory_hostname == 'worker6' else node.status.capacity.cpu | int * 1000 }}"
      ansible.builtin.assert:
        that:
          - config.kubeReserved == kubelet_reservation_kube
          - config.systemReserved['ephemeral-storage'] == '1Gi'
          - config.evictionHard['memory.available'] == '200Mi'
          - config.evictionHard['nodefs.available'] == '10%'
          - node.status.allocatable.cpu == (available_millicores | int - kubelet_reservation_kube.cpu[:-1] | int) ~ 'm'
          - node.spec.unschedulable is not defined
        quiet: true
