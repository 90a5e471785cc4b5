---
# Every type is raw. Ansible's own validation would fail host by host, where the role reports all problems at once.
# `make docs` writes docs/variables.md from this file.
argument_specs:
  main:
    short_description: Size kubelet reservations, roll them out and verify each node
    description:
      - Reads and checks every host of the play, then updates the nodes in waves and verifies each one.
      - The playbooks C(plan), C(rollout), C(rollback) and C(audit) take the same variables.
    author: The headroom.kubelet maintainers
    version_added: 0.1.0
    options:
      kubelet_reservation_profile: &profile
        type: raw
        description: >-
          A formula that computes the reservation from the node's size or usage: V(gke), V(eks), V(aks), V(openshift),
          V(measured), or a tier table of your own.
      kubelet_reservation_kube: &kube
        type: raw
        description: >-
          C(kubeReserved), for the kubelet and the container runtime. A map that gives a quantity or a percentage for
          any of C(cpu), C(memory), C(ephemeral-storage) and C(pid). It overrides the profile key by key. V(none)
          removes one key, or all of them.
      kubelet_reservation_system: &system
        type: raw
        description: >-
          C(systemReserved), for the rest of the operating system. It has the same form as O(kubelet_reservation_kube).
      kubelet_reservation_allocatable: &allocatable
        type: raw
        description: >-
          The exact Allocatable, as a map by resource. The rest of the node goes to C(systemReserved), so
          O(kubelet_reservation_system) must not set the same resource.
      kubelet_reservation_cpus: &cpus
        type: raw
        description: >-
          C(reservedSystemCPUs), as a CPU list such as V(0-1,16-17). V(0) means CPU 0, and V(none) removes the list.
      kubelet_reservation_cpu_count: &cpu_count
        type: raw
        description: >-
          The number of CPUs to list in C(reservedSystemCPUs). It is rounded up to whole cores, which are taken from
          each NUMA node in rotation.
      kubelet_reservation_eviction_hard: &eviction_hard
        type: raw
        description: >-
          Hard eviction thresholds, as a map by signal, such as C(memory.available). Other thresholds that are in effect
          are kept.
      kubelet_reservation_eviction_soft: &eviction_soft
        type: raw
        description: Soft eviction thresholds, as a map by signal. Other thresholds that are in effect are kept.
      kubelet_reservation_eviction_soft_grace_period: &eviction_soft_grace_period
        type: raw
        description: >-
          The grace period of each soft threshold, as a map by signal. The kubelet does not start if a soft threshold
          has none.
      kubelet_reservation_inherit_limits: &inherit_limits
        type: raw
        description: >-
          For a node inside a limited container or slice, reserve the difference between its reported capacity and that
          limit, and compute other reservations from the limit. If unset, this applies to each resource that the other
          variables set. V(true) always applies it to CPU and memory, and V(false) disables it.
      kubelet_reservation_limits: &limits
        type: raw
        description: >-
          The C(memory), C(cpu) and C(cpuset) limits of the node's container or slice, if they are not visible from
          inside the node.
      kubelet_reservation_enforce: &enforce
        type: raw
        description: >-
          C(enforceNodeAllocatable), as a list. An enforced reservation becomes a hard limit on the daemons' cgroup.
      kubelet_reservation_kube_cgroup: &kube_cgroup
        type: raw
        description: C(kubeReservedCgroup), the cgroup on which C(kubeReserved) is enforced. V(none) removes it.
      kubelet_reservation_system_cgroup: &system_cgroup
        type: raw
        description: C(systemReservedCgroup), the cgroup on which C(systemReserved) is enforced. V(none) removes it.

      kubelet_reservation_strategy:
        type: raw
        default: drain
        description: >-
          V(drain) cordons and drains each node before its kubelet stops. V(auto) restarts only the kubelet, with its
          pods running, on nodes where that is safe, and drains the others.
      kubelet_reservation_restart_runtime:
        type: raw
        default: true
        description: Whether to stop and start the container runtime too, on a node that was drained.
      kubelet_reservation_survive_upgrades: &survive_upgrades
        type: raw
        default: true
        description: >-
          Whether to also write the values to a drop-in, on nodes where a tool such as kubeadm regenerates the main
          config file at each upgrade. The kubelet's version must support drop-ins.
      kubelet_reservation_drain_timeout:
        type: raw
        default: 600
        description: The timeout for one node's drain. V(0) means no limit.
      kubelet_reservation_drain_force:
        type: raw
        default: false
        description: >-
          Allow the eviction of pods that have no controller, are annotated as not safe to evict, or belong to a running
          Job. Give V(true) for all pods, or a list in which each entry is a namespace, or a map with
          C(namespace), C(selector) or both.
      kubelet_reservation_drain_delete_emptydir_data:
        type: raw
        default: false
        description: >-
          Allow the eviction of pods that have emptyDir volumes, whose data is lost. It has the same form as
          O(kubelet_reservation_drain_force).
      kubelet_reservation_settle:
        type: raw
        default: 2
        description: The minimum time for which a restarted kubelet must keep running to pass verification.
      kubelet_reservation_proof_timeout:
        type: raw
        default: 180
        description: >-
          The timeout for each of three waits on a node: for the container runtime to answer CRI calls, for the
          kubelet's unit to start, and for verification. After a timeout, the node's change is reverted.
      kubelet_reservation_monitor_period:
        type: raw
        default: 15
        description: >-
          How long each restarted kubelet is monitored after its verification, while the next nodes proceed. If it
          crashes in that period, the node is reverted and the run stops.
      kubelet_reservation_allow_unloaded_changes:
        type: raw
        default: false
        description: >-
          Whether to restart a kubelet although that would also load someone else's edit or another kubelet binary. A
          node that would get a new minor version is then always drained.
      kubelet_reservation_before_drain:
        type: raw
        description: >-
          A file of your own tasks, which run after a node is cordoned and before it is drained or restarted. The path
          is relative to the playbook or to where you run C(ansible-playbook). If the tasks fail, the node is uncordoned
          unchanged and the run stops.
      kubelet_reservation_while_drained:
        type: raw
        description: >-
          A file of tasks that run on the drained node, before the change. Setting it makes the V(auto) strategy drain
          too. If the tasks fail, the node stays cordoned and the run stops.
      kubelet_reservation_after_uncordon:
        type: raw
        description: >-
          A file of tasks that run after the node is verified and uncordoned. If the tasks fail, the run stops.

      kubelet_reservation_max_unavailable:
        type: raw
        default: 1
        description: >-
          How many nodes may be out of service at once, as a number or a percentage of the run's nodes. Nodes that go
          down or are cordoned during the run count against it. Ansible's forks also limit the size of a wave.
      kubelet_reservation_pools:
        type: raw
        description: >-
          Additional limits on unavailable nodes, as a map from an inventory group to a number, or to a percentage of
          that group's nodes in the run.
      kubelet_reservation_window:
        type: raw
        description: >-
          The maintenance window in which node updates may start. Give only an end time, or a map of C(days), C(start),
          C(end) and C(timezone). An update in progress always finishes, and none starts that is unlikely to finish in
          time.
      kubelet_reservation_max_deferred:
        type: raw
        default: 0
        description: >-
          How many nodes that can't be drained may be uncordoned and left for a later run. One more stops the run. Above
          V(0), a PodDisruptionBudget that would block a drain is only a warning in the plan.
      kubelet_reservation_recovery_timeout:
        type: raw
        default: 120
        description: >-
          How long an evicted workload may take to recover after its node is back in service. It is also how long a wave
          waits for the limits on unavailable nodes to allow another node, and for a healthy control plane. After any
          of these timeouts, the run stops and fails.
      kubelet_reservation_soak:
        type: raw
        default: 0
        description: >-
          How long a canary is monitored in service before the next wave starts. If it fails in that time, it is
          reverted. When one node is updated at a time, this applies to the first.
      kubelet_reservation_allow_pending:
        type: raw
        default: false
        description: >-
          Whether to proceed although the plan finds pods that would fit on no node afterwards, or an evicted workload
          does not recover.
      kubelet_reservation_digest:
        type: raw
        description: >-
          The digest of an approved plan, including its C(sha256:) prefix. A run with different changes, or with other
          options that raise the risk, is refused.
      kubelet_reservation_change_id:
        type: raw
        description: >-
          The ID of the change that C(rollback) undoes, as given in the rollout's report. The default is the cluster's
          latest change.
      kubelet_reservation_kubeconfig:
        type: raw
        description: >-
          The path of the kubeconfig file. By default, the C(K8S_AUTH_*) environment variables are used, or else the
          file that C(kubectl) would use. With O(kubelet_reservation_api_host), it is a path on that host.
      kubelet_reservation_context:
        type: raw
        description: The context to use from the controller's kubeconfig. The default is the current context.
      kubelet_reservation_api_host:
        type: raw
        description: >-
          An inventory host through which API requests are sent, for a controller that has only SSH access. This is
          usually a control-plane node.
      kubelet_reservation_report_dir:
        type: raw
        default: ./headroom-reports
        description: The directory on the controller to which the reports are written.

      kubelet_reservation_hosts:
        type: raw
        description: >-
          The host pattern that the playbooks run on, or V(all) if unset. Only C(-e) can set it; C(--limit) works too.
          In your own play, the role uses the play's hosts.

  provision:
    short_description: Write the reservation on a node that has not joined a cluster yet
    description:
      - This entry point only writes the kubelet's config. It needs no cluster access, and does no drain or restart.
      - It refuses a kubelet that has joined a cluster, even if that kubelet is not running.
    author: The headroom.kubelet maintainers
    version_added: 0.1.0
    options:
      kubelet_reservation_profile: *profile
      kubelet_reservation_kube: *kube
      kubelet_reservation_system: *system
      kubelet_reservation_allocatable: *allocatable
      kubelet_reservation_cpus: *cpus
      kubelet_reservation_cpu_count: *cpu_count
      kubelet_reservation_eviction_hard: *eviction_hard
      kubelet_reservation_eviction_soft: *eviction_soft
      kubelet_reservation_eviction_soft_grace_period: *eviction_soft_grace_period
      kubelet_reservation_inherit_limits: *inherit_limits
      kubelet_reservation_limits: *limits
      kubelet_reservation_enforce: *enforce
      kubelet_reservation_kube_cgroup: *kube_cgroup
      kubelet_reservation_system_cgroup: *system_cgroup
      kubelet_reservation_survive_upgrades: *survive_upgrades
