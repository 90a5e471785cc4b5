---
# The control plane, the odd workers and the even workers each get a different kubeReserved.
reservations:
  control: {cpu: 100m, memory: 1Gi}
  odd: {cpu: 100m, memory: 512Mi}
  even: {cpu: 150m, memory: 768Mi}
pool: "{{ 'control' if 'control_plane' in group_names else 'odd' if inventory_hostname[-1] in '135' else 'even' }}"

kubelet_reservation_kube: "{{ reservations[pool] }}"
kubelet_reservation_system:
  ephemeral-storage: 1Gi
kubelet_reservation_eviction_hard:
  memory.available: 200Mi
