---
# What `make demo` rolls out to every node.
kubelet_reservation_kube:
  cpu: 100m
  memory: 256Mi
kubelet_reservation_system:
  cpu: 100m
  memory: 512Mi
kubelet_reservation_eviction_hard:
  memory.available: 200Mi
