---
breaking_changes:
  - >-
    A rollout waits for running Job pods to complete, within ``kubelet_reservation_drain_timeout``, instead of evicting
    them. To evict them as before, add their namespace or a selector to ``kubelet_reservation_drain_force``, or annotate
    them ``cluster-autoscaler.kubernetes.io/safe-to-evict: "true"``. The ``drain`` module still evicts them.
  - >-
    A workload that a run evicted and that has not recovered within ``kubelet_reservation_recovery_timeout`` stops and
    fails the run, with or without a PodDisruptionBudget. Raise that timeout above the start-up time of your slowest
    pods, or set ``kubelet_reservation_allow_pending`` to get a warning as before.
  - >-
    A rollout evicts a replicated workload's last ready pod only once another is ready, unless the plan lists that
    workload under ``workload-downtime``. Raise ``kubelet_reservation_drain_timeout`` if it is shorter than such a pod's
    start-up time.
minor_changes:
  - The plan lists the workloads that will have downtime (``workload-downtime``) and running Jobs (``jobs-running``).
  - A wave never contains all the nodes on which a replicated workload can run, unless there is only one.
