---
breaking_changes:
  - >-
    A rollout or rollback ends only after each restarted kubelet has been monitored for
    ``kubelet_reservation_monitor_period`` (15 s by default), and a crash in that period reverts the node. Allow for that
    time in job timeouts, or set the variable to ``0``.
  - >-
    A restarted node that can't be reached for its last check (``unconfirmed``) fails the run. It was a warning. Check the
    node, and run the same command again.
  - >-
    A run writes its report while it is in progress. A script that reads the report at any time must check that the new
    field ``status`` is ``finished``.
  - >-
    ``kubelet_reservation_soak`` also applies to the first node when ``max_unavailable`` is 1. Unset it to keep such a run
    as short as before.
bugfixes:
  - A pod that is bound to a drained node must fit before the kubelet is stopped, and its rejection fails the proof.
  - A node that reboots during its change is finished or reverted when it is back.
  - A revert after a killed transaction restores the checkpoints, and starts the runtime's dependent units.
  - Ansible's recap marks the hosts that failed, and not the first host of the play.
  - Progress lines and the summary go to stderr when the stdout callback is not one of Ansible's text callbacks.
  - After SIGTERM or SIGKILL, the report on disk says that the run was interrupted.
  - Ctrl-C is no longer lost, and no longer makes ``ansible-playbook`` hang, when it arrives during a fork or a write.
  - An audit that matches no host fails.
