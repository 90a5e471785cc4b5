---
breaking_changes:
  - >-
    A plan's digest also covers the content of the hook files and the variables ``drain_timeout``, ``drain_force``,
    ``drain_delete_emptydir_data``, ``restart_runtime``, ``settle``, ``proof_timeout``, ``monitor_period``,
    ``allow_unloaded_changes``, ``max_unavailable``, ``pools``, ``max_deferred``, ``recovery_timeout``, ``soak`` and
    ``allow_pending``. A digest from an earlier release is refused, also for an interrupted rollout. To upgrade, run
    ``plan`` again with all the variables that the rollout will have, and approve the new digest.
  - >-
    Enforcing a reservation on a cgroup that does not contain its daemons is refused with ``cgroup-without-daemons``. To
    upgrade, move the kubelet and the runtime into the slice with ``Slice=``, name the cgroup in which they run, or remove
    the reservation from ``kubelet_reservation_enforce``.
  - >-
    The audit fails if it could audit no host (``no-host-audited``), and if the main config file has an edit that the
    collection's drop-in overrides (``drift-overridden-edit``). To clear the latter, roll out the values that you want.
security_fixes:
  - >-
    Errors could print credentials - a token with a line break, a kubeconfig entry that lacks a key, a key in place of a
    file name, a kubeconfig's content in place of its path, a password in the server's or the proxy's URL, the output of a
    credential plugin, and an error page that quotes the request. Rotate any credential that is in a saved log or report.
    Of a credential plugin's output, only known causes are now shown.
minor_changes:
  - The plan, the rollout and the audit name the cluster's Nodes that the inventory lacks.
bugfixes:
  - A journal with a missing or mistyped field is reported with its path and that field, in place of a traceback.
  - The user name and password in an HTTP proxy's URL are sent to the proxy.
