#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: kubelet_config
short_description: Set top-level keys of a KubeletConfiguration file
version_added: 0.1.0
description:
  - Sets the given keys in a YAML or JSON file and leaves every other byte, and its mode, owner and SELinux label.
    The file is replaced atomically, and a symbolic link stays one.
  - It does not judge the values, drain the node or check Allocatable. The C(headroom.kubelet.rollout) playbook does.
author: The headroom.kubelet maintainers
extends_documentation_fragment:
  - headroom.kubelet.attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
options:
  path:
    description:
      - The file, of at most 1 MiB. It must exist and have exactly one document of the kind KubeletConfiguration.
      - Other documents, such as the ClusterConfiguration of a kubeadm file, are not changed.
    type: str
    required: true
  settings:
    description:
      - Whole top-level values. V(null) removes a key. Quantities are written as strings, however they were given.
      - A reservation or threshold map can be written as its kubelet flag, such as C(cpu=200m,memory=1Gi).
      - An C(evictionHard) in a main file replaces all of the kubelet's defaults. M(headroom.kubelet.reservation)
        returns it merged with them.
    type: dict
    required: true
  restart:
    description:
      - Restart the kubelet if the file changes. If it does not stay up for 5 seconds, the old file is put back and the
        task fails with the kubelet's error.
      - Like any restart, this also loads other edits that are on disk. The rollout refuses those.
    type: bool
    default: false
  timeout:
    description:
      - With O(restart), the seconds to wait for the container runtime to answer CRI calls, and again for the kubelet's
        unit to start. A duration such as V(1m30s) works too.
    type: raw
    default: 300
    version_added: 0.3.0
"""

EXAMPLES = r"""
- name: Reserve memory for the system
  headroom.kubelet.kubelet_config:
    path: /var/lib/kubelet/config.yaml
    settings:
      systemReserved: {memory: 1Gi}
  become: true
"""
