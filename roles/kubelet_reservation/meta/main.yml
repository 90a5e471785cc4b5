---
galaxy_info:
  author: The headroom.kubelet maintainers
  description: Size kubelet reservations and roll them out, with proof.
  license: GPL-3.0-or-later
  min_ansible_version: "2.22"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
