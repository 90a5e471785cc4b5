---
# The cause, severity and remedy of each member of ProblemCode. `make docs` writes docs/problems.md from this file.
# `exception` gives the case in which a code has another severity. Texts are Markdown; variables have no prefix.

Variables:
  summary: These problems are in the input. They are found before any node changes. See [Variables](variables.md).
  problems:
    unknown-variable:
      severity: error
      cause: A variable starts with `kubelet_reservation_`, but the role has no such variable.
      remedy: Correct the name. The message suggests the closest one.
    unknown-key:
      severity: error
      cause: A map has an unknown key, such as a resource, an eviction signal, or a group in `pools`.
      remedy: Use one of the keys that the message lists.
    bad-value:
      severity: error
      cause: >-
        A value has the wrong form, its template can't be evaluated, or it names a host or task file that can't be used.
      remedy: Correct the variable. The message gives the expected form.
    bad-amount:
      severity: error
      cause: >-
        `max_unavailable` or an entry of `pools` is neither a node count nor a percentage.
      remedy: Give a whole number from 1, or a percentage above 0% and up to 100%.
    bad-window:
      severity: error
      cause: >-
        `window` has an unknown key or an invalid or ambiguous day, time or time zone, or its keys contradict each
        other.
      remedy: Quote the times, and see [Set a maintenance window](rolling-out.md#set-a-maintenance-window).
    conflicting-request:
      severity: error
      cause: >-
        Two variables set the same reservation, such as `cpus` and `cpu_count`, or `allocatable.memory` and
        `system.memory`.
      remedy: Set only one of them.
    hosts-disagree:
      severity: error
      cause: A variable that applies to the whole run has different values on different hosts.
      remedy: Set it once, in `group_vars/all` or with `-e`.
    report-dir:
      severity: error
      cause: The report can't be written to `report_dir`.
      remedy: Make the directory writable, or name another.
    forks:
      severity: warning
      cause: >-
        `max_unavailable` allows more nodes at once than Ansible has forks, so the forks limit each wave.
      remedy: Pass the `--forks` value in the message.

API access and the lock:
  summary: See [Configure access to the API server](rolling-out.md#configure-access-to-the-api-server).
  problems:
    no-client:
      severity: error
      cause: The Python package `kubernetes` can't be imported on the controller.
      remedy: Run `pip install kubernetes` in Ansible's Python environment.
    no-kubeconfig:
      severity: error
      cause: There is no kubeconfig, or it or the `K8S_AUTH_*` variables can't be loaded.
      remedy: Set `kubeconfig` or `KUBECONFIG` to a file that works with `kubectl`.
    api-unreachable:
      severity: error
      cause: The API server does not respond, or the response is not from a Kubernetes API server.
      remedy: Check the kubeconfig, its context and the network path from the controller.
    api-unauthorized:
      severity: error
      cause: The API server returned 401, or the kubeconfig's credential plugin failed.
      remedy: Log in again, or renew the credentials.
    api-forbidden:
      severity: error
      cause: The credentials lack a permission that the run needs, or the API server returned 403.
      remedy: Grant the roles in [examples/rbac.yml](examples/rbac.yml).
    api-not-found:
      severity: error
      cause: The API server returned 404, for example for a Node that does not exist.
      remedy: Check the object's name in the message, and the kubeconfig's context.
    api-error:
      severity: error
      cause: The API server returned any other error, or sends no `Date` header.
      remedy: Fix the cause in the message, and run the command again.
    relay-failed:
      severity: error
      cause: >-
        The API server can't be reached through `api_host`, or the relay can't create its Unix socket on the controller.
      remedy: Name a control-plane host and use `become`. For the socket, shorten the path of Ansible's `local_tmp`.
    locked:
      severity: error
      cause: Another active rollout or rollback holds the Lease `kube-system/headroom-kubelet`.
      remedy: Wait for that run to end, or stop it. The message names the holder.
    lock-lost:
      severity: error
      cause: This run no longer holds the Lease, so it makes no further change.
      remedy: Run the command again once no other run is active.
    playbook-gone:
      severity: error
      cause: An Ansible worker process found that its playbook process had ended, and stopped.
      remedy: Run the same command again.

Hosts and Nodes:
  summary: These problems come from reading a host and matching it to its Node.
  problems:
    unreachable:
      severity: error
      exception: warning in an audit that can read the cluster
      cause: >-
        Ansible can't connect to the host. If the host's Node is down too, the node is left for a later run instead.
      remedy: Fix the connection, or exclude the host with `--limit`.
    unreadable-host:
      severity: error
      exception: warning in an audit
      cause: Ansible connected, but reading the host failed, for example because Python or `become` is missing.
      remedy: Fix the cause in the message, or exclude the host with `--limit`.
    node-failure:
      severity: error
      cause: An operation on the node failed, for example because its disk is full.
      remedy: Fix the cause in the message, and run the command again.
    node-down:
      severity: warning
      cause: The audit skipped a host whose Node is not Ready.
      remedy: Audit it again once it is Ready.
    unmatched-node:
      severity: error
      cause: The cluster has no Node with the name of this host's kubelet.
      remedy: Check the kubeconfig and context, or exclude the host with `--limit`.
    wrong-cluster:
      severity: error
      cause: The cluster has a Node of that name, but with another machine ID or boot ID.
      remedy: Check the kubeconfig and context, or exclude the host with `--limit`.
    duplicate-host:
      severity: error
      cause: Two inventory hosts are the same Node.
      remedy: List each machine once in the inventory.
    unknown-layout:
      severity: error
      cause: The host is a Node of the cluster, but its kubelet does not run under a known systemd unit.
      remedy: Exclude the host with `--limit`. [Distributions](distributions.md) lists the known units.
    kubelet-down:
      severity: error
      cause: The kubelet is not running, although its Node still reports Ready.
      remedy: Start the kubelet, or exclude the host with `--limit`.
    kubelet-too-old:
      severity: error
      cause: The kubelet is older than 1.24.
      remedy: Upgrade it, or exclude the host with `--limit`.
    operator-owned:
      severity: error
      cause: OpenShift, Talos, Gardener or Bottlerocket manages this node's kubelet config.
      remedy: Set the reservation through that system.
    no-kubelet:
      severity: error
      cause: >-
        `provision`, or the `kubelet_config` module with `restart`, found no kubelet on the host.
      remedy: >-
        Install the kubelet first. For the module, you can also set `restart: false`.
    already-joined:
      severity: error
      cause: >-
        `provision` ran on a host whose kubelet has joined a cluster.
      remedy: Use the `rollout` playbook.
    no-host-audited:
      severity: error
      cause: >-
        Every host of the audit is unreachable, unreadable, down or without a kubelet.
      remedy: >-
        Check the inventory, `--limit` and each host's reason in the report.
    node-not-in-inventory:
      severity: warning
      exception: >-
        note if hosts that the run did not read could be those Nodes
      cause: >-
        The cluster has Nodes that no inventory host matches, so no run covers them.
      remedy: >-
        Add each Node's host to the inventory, or delete the Node if its machine is gone.
    kubelet-crash-loop:
      severity: error
      exception: >-
        A warning if the run rolls back a change on that node, or recovers its unverified change.
      cause: >-
        The kubelet has crashed twice within 10 minutes and has not recovered, whether or not its Node is Ready.
      remedy: >-
        Fix the cause in the unit's log, roll back the change that caused it, or exclude the host with `--limit`.
    capacity-mismatch:
      severity: error
      exception: >-
        A warning if the file system has only grown since the kubelet started.
      cause: >-
        The Node reports another capacity or Allocatable than the model gives, so neither a change nor its revert could
        be verified.
      remedy: >-
        Restart the kubelet if the machine has changed since it started. Otherwise exclude the host with `--limit`.

Values that would stop the kubelet:
  summary: The merged config is checked against the start-up rules of each node's kubelet version.
  problems:
    malformed-config:
      severity: error
      cause: >-
        The config has an unknown resource, signal or choice, an invalid or negative quantity, a threshold of zero, a
        value of the wrong type such as an unquoted number, or `systemCgroups` without `cgroupRoot`.
      remedy: Correct or remove the field that the message names.
    exceeds-capacity:
      severity: error
      cause: The reservations plus the hard eviction threshold exceed the node's capacity.
      remedy: Lower them by more than the amount in the message. A bare CPU number counts whole CPUs.
    cpus-offline:
      severity: error
      cause: >-
        `reservedSystemCPUs` lists CPUs that are not online.
      remedy: Choose among the CPUs in the message, or use `cpu_count`.
    cpus-beside-cgroup:
      severity: error
      cause: >-
        `reservedSystemCPUs` is set together with `kubeReservedCgroup` or `systemReservedCgroup`.
      remedy: Reserve CPU as an amount, or stop enforcing that reservation and set its cgroup to `none`.
    grace-period-missing:
      severity: error
      cause: A soft eviction threshold has no grace period.
      remedy: Add the signal to `eviction_soft_grace_period`.
    bad-enforcement:
      severity: error
      cause: >-
        `enforceNodeAllocatable` has a value that this version lacks or values that exclude each other, is set while
        `cgroupsPerQOS` is false, or enforces a reservation that is empty or has no cgroup.
      remedy: Correct `enforce`, and give each enforced reservation an amount and a cgroup.
    cgroup-missing:
      severity: error
      cause: An enforced cgroup does not exist, and is not a systemd slice that the rollout can create.
      remedy: Create it at boot, or set `kube_cgroup` or `system_cgroup` to one that exists.
    cgroup-lacks-controllers:
      severity: error
      cause: An enforced cgroup lacks controllers that the kubelet needs.
      remedy: Create it under those controllers at boot, or name another cgroup.
    cpu-policy:
      severity: error
      cause: >-
        The static CPU manager policy has no reserved CPU, or `cpuManagerPolicyOptions` is not valid for this policy or
        version.
      remedy: Reserve CPU with `kube.cpu`, `cpus` or `cpu_count`, or correct the options.
    reserved-memory:
      severity: error
      cause: >-
        `reservedMemory` is invalid, or under the static memory manager does not equal the reservations plus the hard
        memory threshold.
      remedy: Reserve memory in whole Mi, and correct the entry that the message names.
    host-unsupported:
      severity: error
      cause: The host has swap or cgroup v1, and `failSwapOn`, `failCgroupV1` or `LimitedSwap` rules that out.
      remedy: Change the host or that setting.

Values that would do harm or have no effect:
  summary: Most of these values would be accepted by a kubelet. See [Choosing a size](sizing.md).
  problems:
    unit-slip:
      severity: error
      cause: >-
        An amount probably has the wrong unit: under 1Mi of memory or storage (`512`, `512m`), CPU finer than 1m or in a
        memory unit, or a fraction of a PID or an inode.
      remedy: Add or correct the unit, as in `512Mi` or `500m`.
    nothing-left:
      severity: error
      cause: >-
        The change would leave pods less than 10m of CPU, 32Mi of memory or storage, or 100 PIDs. With a profile, it
        would leave them less than 10% of the node.
      remedy: Reserve less. With a profile, override that resource or lower `maxPods`.
    allocatable-too-large:
      severity: error
      cause: >-
        `allocatable` is more than remains after `kubeReserved`, the eviction threshold and huge pages.
      remedy: Request at most the amount in the message.
    allocatable-beside-cpus:
      severity: error
      cause: >-
        `allocatable.cpu` can't be met, because `reservedSystemCPUs` determines the allocatable CPU.
      remedy: >-
        Set `cpus: none`, or remove `allocatable.cpu`.
    cpus-under-quota:
      severity: error
      cause: The node has a CPU quota that `reservedSystemCPUs` can't express.
      remedy: >-
        Set `cpus: none` and reserve CPU as an amount, or set `inherit_limits: false`.
    cpu-amount-ignored:
      severity: warning
      cause: A CPU amount is requested while `reservedSystemCPUs` is set, so the kubelet ignores the amount.
      remedy: >-
        Set `cpus: none` to reserve CPU as an amount.
    capacity-unknown:
      severity: error
      cause: A percentage or `allocatable` refers to a resource whose capacity is unknown.
      remedy: Reserve a plain quantity of that resource, or none.
    usage-unknown:
      severity: error
      cause: >-
        `profile: measured` has no usage data for the node.
      remedy: >-
        Measure a node whose kubelet runs, or use another profile. The `reservation` module takes the data as `usage`.
    soft-below-hard:
      severity: warning
      cause: A soft memory or storage threshold is at or below the hard one, so it never takes effect.
      remedy: Set the soft threshold above the hard one.
    no-pod-grace-period:
      severity: warning
      cause: >-
        A soft threshold is set, but `evictionMaxPodGracePeriod` is 0 (the default) or negative, so soft-evicted pods
        get no termination grace period.
      remedy: Set `evictionMaxPodGracePeriod` in the kubelet's config, for example with the `kubelet_config` module.
    ignored-threshold:
      severity: warning
      cause: >-
        A `containerfs` threshold is set. From 1.29 the kubelet replaces it with that of `nodefs` or `imagefs`. An older
        kubelet would not start, which is `malformed-config`.
      remedy: Set the `nodefs` or `imagefs` threshold instead.
    ignored-key:
      severity: warning
      cause: >-
        The kubelet's config has a signal or a resource at the top level, such as an unindented `memory.available`, or a
        misspelt field such as `kube-reserved`. The kubelet ignores it.
      remedy: Indent or rename the key as the message says, or remove it.
    pods-not-enforced:
      severity: warning
      cause: >-
        `enforce` omits `pods`, so no cgroup limit holds pods to Allocatable.
      remedy: Add `pods`, unless that is intended.
    cap-below-use:
      severity: error
      exception: warning if the same limits are already enforced
      cause: >-
        An enforced memory reservation is less than 25% above the cgroup's usage, so the daemons could be OOM-killed.
      remedy: Raise it to the amount in the message, or enforce the `-compressible` form, which sets no memory limit.
    cgroup-holds-pods:
      severity: error
      exception: warning if the same limits are already enforced
      cause: An enforced cgroup contains pods, which the daemons' limits would then confine.
      remedy: Set `kube_cgroup` or `system_cgroup` to the daemons' own cgroup.
    cgroup-name-mangled:
      severity: error
      exception: warning if the same limits are already enforced
      cause: The systemd cgroup driver would resolve the name to another cgroup than the one you wrote.
      remedy: Name a slice, such as `/system.slice`. Move services into a slice with `Slice=`.
    cgroup-shared:
      severity: error
      exception: warning if the same limits are already enforced
      cause: Both reservations are enforced on one cgroup, where `kubeReserved` alone would become the limit.
      remedy: Give `kube_cgroup` a cgroup of its own.
    cgroup-name:
      severity: error
      cause: An enforced cgroup's path has characters that can't be written into a systemd unit.
      remedy: Use an absolute path of letters, digits and `_.:@-`.
    cgroup-without-daemons:
      severity: error
      exception: >-
        warning if only the kubelet or only the runtime is outside, or if the node already enforces it and no variable
        asks for it
      cause: >-
        An enforced cgroup does not contain the daemons that its reservation is for, so the limits would apply to
        nothing.
      remedy: >-
        Name the cgroup in which they run, move them into the slice with `Slice=`, or stop enforcing that reservation.
    threshold-crossed:
      severity: error
      cause: >-
        The change raises an eviction threshold above the signal's current value, or the pods that remain at the
        restart use more memory or PIDs than the new limit.
      remedy: >-
        Lower the threshold or the reservation, or free the resource on the node.

Config files and the restart:
  summary: These problems are in the node's existing setup. See [Distributions](distributions.md).
  problems:
    unreadable-config:
      severity: error
      cause: >-
        A config file is missing, is not one KubeletConfiguration in UTF-8 YAML or JSON, or nests too deeply or through
        too many aliases; or a kubelet flag can't be parsed.
      remedy: Correct the file or flag that the message names.
    ambiguous-config:
      severity: error
      cause: A key to be set appears twice or in the wrong case, or a YAML anchor ties it to other keys.
      remedy: Keep one correctly spelled key, and write out its anchors, aliases and merges.
    flag-overrides:
      severity: error
      cause: A kubelet flag replaces a key that would change, so the kubelet would ignore the new value.
      remedy: >-
        Remove the flag from the file that the message names and request its values in the variables, or edit the flag
        as shown.
    drop-in-overrides:
      severity: error
      cause: Another drop-in, or another layer of the config, would override the new values.
      remedy: Remove those keys from it, or rename it to sort before `zz-headroom.conf`.
    dormant-drop-in:
      severity: error
      cause: Adding `--config-dir` would activate drop-ins that the kubelet does not read today.
      remedy: >-
        Move those files away, or set `survive_upgrades: false`.
    not-by-file:
      severity: error
      exception: warning in a plan and in check mode
      cause: >-
        The node has no config file that would keep the change, as on a managed node. In `provision`, the main file does
        not exist yet and a drop-in can't be used.
      remedy: Apply the printed settings with the node's own tooling.
    will-not-last:
      severity: warning
      cause: >-
        This kubelet can't be given a drop-in, so the next kubeadm upgrade or Kubespray run will erase the reservation.
      remedy: Also give that tool the settings that the plan prints.
    driver-mismatch:
      severity: error
      cause: >-
        The kubelet and the container runtime are configured with different cgroup drivers, so a restart would break
        pods.
      remedy: Give both the same driver first.
    config-dir-missing:
      severity: error
      cause: The kubelet's `--config-dir` does not exist, so it would not start again.
      remedy: Create the directory, or remove the flag.
    unit-edit-waiting:
      severity: error
      cause: >-
        The kubelet's systemd unit was edited and not reloaded, and this change needs a reload that would activate the
        edit.
      remedy: Review the edit, then run `systemctl daemon-reload`.
    pinned-daemons:
      severity: warning
      cause: >-
        DaemonSet or static pods keep exclusive CPUs through the drain, while `cpu_manager_state` has to be moved aside.
      remedy: Delete those pods after the rollout, so that their CPUs are assigned again.
    runtime-unknown:
      severity: warning
      cause: The container runtime has no known systemd unit, so only the kubelet restarts.
      remedy: >-
        Restart the runtime yourself if you need to, or set `restart_runtime: false`.
    unloaded-change:
      severity: error
      exception: >-
        A warning with `allow_unloaded_changes`.
      cause: >-
        The restart would load an edit or a binary that the running kubelet or runtime does not have.
      remedy: >-
        Undo the change, restart the daemon yourself, or set `allow_unloaded_changes`.

Draining and scheduling:
  summary: >-
    See [Draining](draining.md) and [Check that the workload still
    fits](rolling-out.md#check-that-the-workload-still-fits).
  problems:
    drain-blocked:
      severity: error
      cause: >-
        A pod has no controller, has emptyDir data, or is annotated as not safe to evict. During a drain, it also means
        that several PodDisruptionBudgets select one pod, or that a pod is its workload's last ready one and no
        replacement could start for `recovery_timeout`.
      remedy: >-
        Add the pod's namespace or a selector to `drain_force` or `drain_delete_emptydir_data`, or annotate it as safe
        to evict. For budgets, narrow their selectors. For a last ready pod, fix the reason in the message.
    drain-opted-in:
      severity: note
      cause: >-
        Pods that would block a drain, or running Job pods, will be evicted, because `drain_force` or
        `drain_delete_emptydir_data` allows it.
      remedy: >-
        Check that you can afford to lose those pods or their data.
    drain-grace:
      severity: warning
      cause: A pod's termination grace period is longer than `drain_timeout`.
      remedy: Raise `drain_timeout` above the grace period.
    drain-timeout:
      severity: error
      cause: >-
        Pods were still on the node after `drain_timeout`. The message names each, with its budget, its running Job, or
        the replacement that it waited for.
      remedy: >-
        Unblock those pods, or raise `drain_timeout`.
    budget-never-passes:
      severity: error
      exception: warning if an operator owns the budget, or `max_deferred` is above 0
      cause: >-
        A PodDisruptionBudget allows no eviction even when all its pods are healthy, or more of a node's pods than it
        allows have no other node to run on.
      remedy: Add a replica, relax the budget, or give the pods another node.
    budget-overlap:
      severity: error
      exception: warning if `max_deferred` is above 0
      cause: More than one PodDisruptionBudget selects a pod, so the API server refuses to evict it.
      remedy: Narrow their selectors, or delete all but one.
    budget-may-stall:
      severity: warning
      cause: Unhealthy pods have used up a PodDisruptionBudget, or pods with no other node to run on may use it up.
      remedy: Restore the unhealthy pods, give the pods another node, or relax the budget.
    daemons-do-not-fit:
      severity: error
      cause: A node's DaemonSet and static pods request more than its new Allocatable.
      remedy: Reserve at most the amount in the message, or lower those pods' requests.
    pods-pending:
      severity: error
      exception: warning with `allow_pending`
      cause: Pods that run today would fit on no node after the change.
      remedy: >-
        Reserve less, add or uncordon nodes, or lower the requests. If an autoscaler will add nodes, set `allow_pending:
        true`.
    pods-wait:
      severity: warning
      cause: Evicted pods have no other node to run on, and stay Pending until their node is uncordoned.
      remedy: >-
        Accept that downtime, or set `strategy: auto`, which drains only where it must.
    not-modelled:
      severity: note
      cause: Pods that have to move use a scheduling constraint that the fit check ignores, such as pod anti-affinity.
      remedy: Check yourself that those pods can be scheduled elsewhere.
    workload-downtime:
      severity: warning
      cause: >-
        A drain leaves a workload with no ready pod: it has one replica or only one ready pod, or its pods can run on
        no other node. The problem's `value` is the workload.
      remedy: >-
        Add a replica or make room on another node, or set `strategy` to `auto`.
    jobs-running:
      severity: warning
      cause: >-
        A Job has a running pod on a node to drain. The drain waits for that pod to complete.
      remedy: >-
        Check that `drain_timeout` is long enough. To evict the pod instead, add it to `drain_force`, or annotate it as
        safe to evict.

Rollout:
  summary: See [Rolling out](rolling-out.md) and [When something fails](failures.md).
  problems:
    plan-changed:
      severity: error
      cause: >-
        `digest` is set, and this run's changes, hook files or covered variables differ from those of the approved
        plan.
      remedy: >-
        Use the approved plan's variables, hook files and `--limit`, or have the new plan approved.
    window-closed:
      severity: note
      cause: The plan has changes, but no node could start now because the maintenance window is closed.
      remedy: Run the rollout while the window is open.
    control-plane-down:
      severity: error
      cause: A control-plane node would restart while another one is not Ready.
      remedy: Restore the other node first, or exclude the control plane with `--limit`.
    unfinished:
      severity: warning
      exception: error in the `kubelet_config` module
      cause: An earlier change was applied on this node but never verified, and this run does not complete it.
      remedy: Run that rollout again, or roll it back.
    no-room:
      severity: error
      cause: >-
        No node could start within `recovery_timeout`, because unavailable nodes use up `max_unavailable` or the control
        plane is unhealthy.
      remedy: Restore the nodes or components in the message, and run the command again.
    slow-recovery:
      severity: error
      exception: >-
        warning with `allow_pending`
      cause: >-
        A workload that the run evicted had fewer ready pods than before, `recovery_timeout` after its node was back.
        The message has the scheduler's reason, or the container's.
      remedy: >-
        Fix that reason. Raise `recovery_timeout` for pods that start slowly.
    node-lost:
      severity: error
      cause: The Node stopped being Ready after the plan and before its update, so it was skipped.
      remedy: Run the command again once the node is Ready.
    no-turn:
      severity: error
      cause: The host left the play before its update started.
      remedy: Run the command again.
    node-changed:
      severity: error
      cause: >-
        The kubelet's files, flags or process changed after they were read, or the node refused the change for another
        reason. Nothing was changed.
      remedy: Check the reason in the message, and run the command again.
    tasks-failed:
      severity: error
      cause: >-
        Your `before_drain` or `after_uncordon` tasks failed. A failure of `while_drained` is reported as
        `node-stranded`.
      remedy: Fix the tasks, and run the command again. `after_uncordon` is not repeated on that node.
    node-reverted:
      severity: error
      cause: The change failed on this node. Its previous config was restored and verified.
      remedy: Fix the cause in the message, and run the command again.
    node-stranded:
      severity: error
      cause: >-
        The node's update was interrupted or could not be reverted, or `while_drained` failed. The node may still be
        cordoned.
      remedy: Fix the cause in the message, then run the same command again. It completes this node first.
    crashed-later:
      severity: error
      cause: >-
        A kubelet passed verification, and crashed or was stopped after its monitor period.
      remedy: >-
        Run the `rollback` playbook, or fix the kubelet. `journalctl` on the node has its error.
    unconfirmed:
      severity: error
      cause: >-
        A node passed verification, but could not be read at the end of the run to check that its kubelet still runs.
      remedy: >-
        Check the node, and run the command again.
    kubelet-failed:
      severity: error
      cause: >-
        The kubelet did not stay up after the `kubelet_config` module restarted it. The message says whether the
        previous file brought it back.
      remedy: Correct the settings. If the kubelet is still down, see `journalctl` on the node.
    pod-does-not-fit:
      severity: error
      cause: >-
        A pod that tolerates the cordon came back to the drained node, and the new kubelet would reject it or another
        pod. The node is unchanged.
      remedy: >-
        Move that pod to another node, or reserve less.
    pod-rejected:
      severity: error
      cause: >-
        After its verification, the new kubelet rejected a pod that did not fit.
      remedy: >-
        Check that the pod's workload has a replacement, or run the `rollback` playbook.

Rollback:
  summary: See [Roll back a change](rolling-out.md#roll-back-a-change).
  problems:
    unknown-change:
      severity: error
      cause: No host of this run has `change_id` in its journal.
      remedy: Use one of the IDs that the message lists.
    change-elsewhere:
      severity: warning
      cause: The cluster's latest change reached none of this run's hosts, so there is nothing to roll back on them.
      remedy: Widen `--limit`, or name an earlier change in `change_id`.
    edited-since:
      severity: error
      cause: A key that the change set was edited afterwards, or a file that it wrote is gone or no longer used.
      remedy: Undo that edit or roll back the later change first, or roll out the values that you want.

"Audit: drift":
  summary: Drift fails the audit. See [Find drift](audit.md#find-drift).
  problems:
    drift-not-applied:
      severity: error
      cause: The requested values were never rolled out to this node.
      remedy: Run the rollout.
    drift-not-restarted:
      severity: error
      cause: >-
        A config file or flag was edited, and the kubelet still runs with the previous values.
      remedy: >-
        Undo the edit, or run the rollout, which needs `allow_unloaded_changes` to load it.
    drift-overwritten:
      severity: error
      cause: Values that a rollout set are gone from the files, or were changed and are now in effect.
      remedy: Run the rollout.
    drift-flag:
      severity: error
      cause: A kubelet flag overrides the requested values. The message names its file.
      remedy: Remove the flag, then run the rollout.
    drift-allocatable:
      severity: error
      cause: >-
        Nothing was edited, but the Node's Allocatable is not what its config implies.
      remedy: >-
        Restart the kubelet, and audit again.
    drift-unfinished:
      severity: error
      cause: A change was started on this node and never verified.
      remedy: Run that rollout or rollback again.
    drift-overridden-edit:
      severity: error
      exception: >-
        warning if a tool may have regenerated the file
      cause: >-
        The main config file was edited, and the collection's drop-in overrides the edit.
      remedy: >-
        Roll out the main file's values to put them into effect, or the drop-in's values to undo the edit.

"Audit: usage":
  summary: See [Compare usage with the reservation](audit.md#compare-usage-with-the-reservation).
  problems:
    reserves-nothing:
      severity: warning
      cause: No CPU, or no memory, is reserved for the daemons.
      remedy: >-
        Set the amounts in the message, or `profile: measured`.
    reserves-too-little:
      severity: warning
      exception: note if memory suffices today but not on a node full of pods
      cause: The daemons use more than 95% of the reservation, or would need more memory at `maxPods`.
      remedy: >-
        Set the amounts in the message, or `profile: measured`.
    reserves-too-much:
      severity: note
      cause: The reservation is over three times what a full node needs, and over 1Gi or 1 CPU more than it.
      remedy: >-
        Set the amounts in the message, or `profile: measured`.
    limit-not-reserved:
      severity: warning
      cause: The node runs in a container or slice whose limit is below its Allocatable.
      remedy: >-
        Set `inherit_limits: true`.
    daemon-oom-killed:
      severity: warning
      cause: >-
        The kernel OOM-killed a process outside pods. On cgroup v1, the count is lost when the service's cgroup is
        removed.
      remedy: Find the process with `journalctl -k`. Reserve more memory, or raise its cgroup's limit.
    kubepods-oom:
      severity: warning
      cause: >-
        Pods together reached the memory limit of the `kubepods` cgroup before the kubelet evicted one. Only cgroup v2
        reports this.
      remedy: Raise `memory.available` in `eviction_hard`, so that evictions start sooner.
    memory-pressure:
      severity: warning
      cause: Tasks stalled on memory for at least 5% of the last five minutes, where the kernel reports pressure.
      remedy: Look for a container at its limit. If there is none, reserve more memory or move pods away.

"Audit: cgroups and pods":
  summary: See [Check cgroups and containers](audit.md#check-cgroups-and-containers).
  problems:
    cgroup-driver:
      severity: warning
      cause: >-
        The kubelet and the runtime use different cgroup drivers, so containers may run outside the limits of
        `kubepods`.
      remedy: >-
        Drain the node and give both the same driver: `systemd`, on a systemd host.
    no-qos-cgroups:
      severity: warning
      cause: >-
        `cgroupsPerQOS` is false, so no cgroup limit holds pods to Allocatable.
      remedy: Drain the node and set it to true.
    kubepods-limit:
      severity: warning
      cause: The `kubepods` cgroup is missing, or its memory limit or CPU weight is not what the config implies.
      remedy: Look for `FailedNodeAllocatableEnforcement` in the Node's events. A kubelet restart sets the limits again.
    qos-cgroup:
      severity: note
      cause: >-
        A QoS cgroup has an unexpected memory limit or CPU weight, or it or `kubepods` has an unexpected CPU quota or
        PID limit.
      remedy: A weight can lag for a minute after pods start or stop. Otherwise, find what else writes to the cgroup.
    container-limit:
      severity: warning
      cause: A container's live memory limit or CPU quota differs from its pod's spec.
      remedy: Unless a resize is in progress, something else writes to the cgroup. Delete the pod to reset its limits.
    oom-score:
      severity: note
      cause: A container's `oom_score_adj` is not the one that the kubelet assigns.
      remedy: >-
        This can be harmless: a program may set its own score, and an in-place resize keeps the old one until a restart.
    oom-score-floor:
      severity: note
      cause: A container lacks the negative `oom_score_adj` that should protect it.
      remedy: Give the runtime `CAP_SYS_RESOURCE`, and turn off `restrict_oom_score_adj` in containerd.
    container-oom-killed:
      severity: note
      cause: The kernel OOM-killed a process in a container.
      remedy: Raise its memory limit, or its request if the node ran out of memory.
    not-guaranteed:
      severity: note
      cause: A workload's QoS class is Burstable or BestEffort.
      remedy: If it should be Guaranteed, review and apply the patch or the values in the message.
