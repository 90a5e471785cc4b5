"""The KubeletConfiguration fields that the role's variables set."""

CONFIG_FIELDS = {
    "kube": "kubeReserved",
    "system": "systemReserved",
    "cpus": "reservedSystemCPUs",
    "eviction_hard": "evictionHard",
    "eviction_soft": "evictionSoft",
    "eviction_soft_grace_period": "evictionSoftGracePeriod",
    "enforce": "enforceNodeAllocatable",
    "kube_cgroup": "kubeReservedCgroup",
    "system_cgroup": "systemReservedCgroup",
}
"""The KubeletConfiguration field for each unprefixed variable."""

ENFORCEMENT_OPTIONS = (
    "pods",
    "kube-reserved",
    "system-reserved",
    "kube-reserved-compressible",
    "system-reserved-compressible",
    "none",
)
"""The valid entries of enforceNodeAllocatable."""
