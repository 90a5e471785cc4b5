---
breaking_changes:
  - >-
    The plan refuses a restart that would load someone else's edit of the kubelet's or the runtime's config, flags or
    environment, or another binary. Restart the daemon first, or set ``kubelet_reservation_allow_unloaded_changes`` to
    ``true``. A node that gets another minor kubelet version is then always drained.
  - >-
    ``plan``, ``rollout`` and ``audit`` fail on a crash-looping kubelet, also if its Node is not Ready. Repair the node,
    roll back the change that caused it, or exclude the host with ``--limit``.
  - >-
    A node whose capacity or Allocatable differs from the model without an explanation is refused before any drain. It
    was restarted before. Restart its kubelet yourself if the machine has changed, or exclude the host with ``--limit``.
bugfixes:
  - The plan refuses to raise a hard or soft eviction threshold above the signal's current value, under both strategies.
  - The ``auto`` strategy drains a node whose pods use nearly as many PIDs as the new limit allows, or more.
  - Ephemeral storage is verified against the capacity that the new kubelet reports, so a node on ZFS is not stranded.
  - A rollback finds the drop-in of a kubelet that crash-loops under RKE2 or k0s.
  - The ``imagefs`` signals follow an image directory that is set in the config of containerd, CRI-O or Docker.
  - The cause of a kubelet's exit is read from the end of its log. On some systemd versions it came from earlier lines.
