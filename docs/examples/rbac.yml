# The least that each playbook needs. Change the subjects to suit.
#   plan, audit:        the group headroom-kubelet-readers
#   rollout, rollback:  the group headroom-kubelet-operators
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-kubelet-read
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods, persistentvolumes], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-kubelet-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-kubelet-read}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: headroom-kubelet-readers}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: headroom-kubelet-operators}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-kubelet-rollout
rules:
  # Cordon and drain.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # See evicted workloads recover.
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headroom-kubelet-rollout
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-kubelet-rollout}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: headroom-kubelet-operators}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-kubelet-lock
  namespace: kube-system
rules:
  # RBAC can't limit `create` to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [headroom-kubelet], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-kubelet-lock
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-kubelet-lock}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: headroom-kubelet-operators}
---
# Events about Nodes live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-kubelet-events
  namespace: default
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-kubelet-events
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-kubelet-events}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: headroom-kubelet-operators}
