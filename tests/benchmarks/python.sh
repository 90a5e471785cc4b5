#!/bin/sh
# The Python interpreter of a simulated host, on a lab worker: python.sh MACHINE_ID TREE [ARGUMENT...]
# Its own mount namespace gives it another machine ID, no kubelet client certificate, and a recorded cgroup tree.
exec unshare --mount sh -ec '
  mount --bind "$0/ids/$1" /etc/machine-id
  mount --bind /dev/null /var/lib/kubelet/pki/kubelet-client-current.pem
  mount --bind "$0/trees/$2" /sys/fs/cgroup
  shift 2
  exec /usr/bin/python3 "$@"' "${0%/*}" "$@"
