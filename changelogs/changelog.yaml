---
ancestor: null
releases:
  0.1.0:
    changes:
      release_summary: The first release. The playbooks ``plan``, ``rollout``, ``rollback``
        and ``audit`` size kubelet reservations, roll them out across a fleet and
        prove the result.
    fragments:
      - 0.1.0.yml
    modules:
      - description: Cordon, drain or uncordon a node
        name: drain
        namespace: ''
      - description: Set top-level keys of a KubeletConfiguration file
        name: kubelet_config
        namespace: ''
      - description: Gather a node's capacity, cgroups, kubelet and runtime
        name: node_facts
        namespace: ''
      - description: The QoS class of a cluster's pods, and how to make them Guaranteed
        name: qos_info
        namespace: ''
      - description: Size a kubelet's reservations and predict Allocatable
        name: reservation
        namespace: ''
    objects:
      role:
        - description: Size kubelet reservations and roll them out, with proof
          name: kubelet_reservation
          namespace: null
    plugins:
      filter:
        - description: Compute a node's Allocatable from its capacity
          name: allocatable
          namespace: null
        - description: The QoS class that a manifest's pods would get, and why
          name: qos
          namespace: null
    release_date: '2027-01-02'
  0.2.0:
    changes:
      breaking_changes:
        - '``kubelet_reservation_window`` refuses an unquoted time that YAML can''t
          tell from one with no colon, such as ``21:40`` and ``1300``. Put the time
          in quotes. Whole and half hours are not affected.'
      bugfixes:
        - After Ctrl-C, or a host lost inside your own tasks, the report shows what
          was done and no longer only the plan.
        - drain - progress lines spell out control characters that come from the cluster.
        - qos_info - with ``node``, it reads that Node and not all of them.
      minor_changes:
        - Drains evict the pods of one disruption budget in turn, which is quicker
          than letting them race for it.
        - Each call to a node is quicker, and nodes with Python 3.8 work under ansible-core
          releases that have dropped it.
        - On an API server before 1.31, a node's turn causes one scan of all pods,
          not three.
      release_summary: Quicker rollouts and plans, and a report even when Ansible
        ends the run early.
    fragments:
      - 0.2.0.yml
    release_date: '2027-01-02'
