# Functions that run on a host: `save_state` copies its files to $backup, and `restore_state` copies them back.
backup=/var/lib/rig

# Prints the name of each file that it changes.
mirror_files() {
  rsync --archive --delete --force --omit-dir-times --modify-window=-1 --out-format=%n "$@"
}

# Podman bind-mounts /etc/hostname and /etc/resolv.conf.
mirror_etc() { mirror_files --exclude=/hostname --exclude=/mtab --exclude=/resolv.conf "$@"; }

# The kubelet's settings, without its pods, certificates and checkpoints.
mirror_kubelet() {
  mirror_files \
    --exclude={/pods,/pki,/plugins,/plugins_registry,/device-plugins,/pod-resources,/checkpoints,'/*_state'} "$@"
}

get_invocation_id() { systemctl show --value --property=InvocationID kubelet; }

# A kubelet with another invocation ID may have loaded other files, even if the current ones match the backup.
save_invocation_id() { get_invocation_id >$backup/invocation; }

save_state() {
  mkdir -p $backup
  mirror_etc /etc/ $backup/etc/
  mirror_files /usr/local/ $backup/local/
  if [ -e /usr/bin/kubelet ]; then
    mirror_kubelet /var/lib/kubelet/ $backup/kubelet/
    save_invocation_id
  fi
}

remove_added_units() {
  local path
  # Stopped first, or a transaction that is still running would overwrite the restored files.
  systemctl stop 'headroom-*'
  systemctl stop rig-gpus 2>/dev/null && echo rig-gpus
  systemctl reset-failed
  for path in /etc/systemd/system/*.{service,slice}; do
    if [ -f "$path" ] && [ ! -e "$backup$path" ]; then systemctl stop "${path##*/}" || true; fi
  done
  rm -rfv /run/systemd/system/{kubelet,containerd}.service*
}

# A kubelet that enforces a reservation sets limits on system.slice, and no kubelet removes them.
reset_system_slice_limits() {
  local limit_file=/sys/fs/cgroup/system.slice/memory.max
  [ -e $limit_file ] || limit_file=/sys/fs/cgroup/memory/system.slice/memory.limit_in_bytes
  [ ! -e $limit_file ] || if [[ $limit_file = *.max ]]; then echo max; else echo -1; fi >$limit_file
  if [ -d /run/systemd/system.control/system.slice.d ]; then
    systemctl set-property --runtime system.slice MemoryMax= TasksMax= CPUWeight=
    rm -r /run/systemd/system.control/system.slice.d
  fi
}

# $1 is the directory of the initial kubelet and kubeadm binaries. Prints the Unix time if it restarts the kubelet.
restore_state() {
  local changed
  changed=$(
    set -e
    remove_added_units
    mirror_etc $backup/etc/ /etc/
    mirror_files $backup/local/ /usr/local/
    if [ -d $backup/kubelet ]; then
      mirror_kubelet $backup/kubelet/ /var/lib/kubelet/
      mirror_files "$1"/{kubelet,kubeadm} /usr/bin/
    fi
  )
  rm -rf /var/lib/headroom /run/headroom
  if [[ $changed = *systemd/* ]]; then systemctl daemon-reload; fi
  if [[ $changed = *ssh/* ]]; then systemctl restart ssh; else systemctl start ssh; fi
  [ -d $backup/kubelet ] || return 0

  if [[ $changed = *containerd* ]]; then systemctl restart containerd; else systemctl start containerd; fi
  if [ -n "$changed" ] || [ "$(get_invocation_id)" != "$(<$backup/invocation)" ] ||
    ! systemctl -q is-active kubelet; then
    systemctl stop kubelet
    rm -f /var/lib/kubelet/{cpu,memory}_manager_state /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint
    reset_system_slice_limits
    date +%s
    systemctl start kubelet
    save_invocation_id
  fi
}
