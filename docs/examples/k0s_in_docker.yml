---
# k0s in Docker has no SSH, Python or systemd. This reads the container's limits on its host and prints a worker profile:
#   ansible-playbook -i HOST, k0s_in_docker.yml -e container=k0s-worker
- name: Size a k0s worker that runs in a container
  hosts: all
  gather_facts: false
  become: true
  vars:
    container: k0s
    engine: docker
  tasks:
    - name: Read the host, whose capacity the kubelet will report
      headroom.kubelet.node_facts:

    - name: Read the container's limits
      ansible.builtin.command:
        argv: ["{{ engine }}", container, inspect, "{{ container }}"]
      register: inspected
      changed_when: false
      no_log: true  # The output holds the container's environment, and so its join token.

    - name: Reserve the gap between the two
      vars:
        given: "{{ (inspected.stdout | from_json)[0].HostConfig }}"
        millicores: "{{ given.NanoCpus // 1000000 or [given.CpuQuota, 0] | max * 1000 // (given.CpuPeriod or 100000) }}"
      headroom.kubelet.reservation:
        capacity: "{{ ansible_facts.headroom.capacity }}"
        topology: "{{ ansible_facts.headroom.topology }}"
        current: {kubeReservedCgroup: system.slice}  # From k0s's default profile.
        inherit_limits: true
        limits:
          memory: "{{ given.Memory or omit }}"
          cpu: "{{ millicores ~ 'm' if millicores | int else omit }}"
          cpuset: "{{ given.CpusetCpus or omit }}"
      register: sized

    - name: Print what to add to the controller's k0s.yaml; then start the worker with --profile=headroom
      vars:
        # A profile is merged over the default one, so a key that must go is emptied.
        emptied: "{{ sized.settings | dict2items | selectattr('value', 'none') | map(attribute='key') | product(['']) }}"
      ansible.builtin.debug:
        msg:
          spec:
            workerProfiles:
              - name: headroom
                values: "{{ sized.settings | combine(dict(emptied)) }}"
