#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: drain
short_description: Cordon, drain or uncordon a node
version_added: 0.1.0
author: The headroom.kubelet maintainers
description:
  - Follows the rules of C(kubectl drain --ignore-daemonsets). DaemonSet and static pods stay. If any pod blocks the
    drain, none is evicted.
  - Evicts pods side by side, each with its own grace period, and asks again for those that a disruption budget holds.
  - The cluster autoscaler's C(safe-to-evict) and C(safe-to-evict-local-volumes) annotations count.
  - As with C(kubectl), a drain that fails leaves the node cordoned, and a rollout never lifts this module's cordon.
  - Runs on the controller. The roles in C(docs/examples/rbac.yml) cover all that it asks of the API server.
requirements:
  - kubernetes
options:
  name:
    description: The name of the Node.
    type: str
    required: true
  state:
    description: V(drained) cordons the node first. V(uncordoned) lifts any cordon, whoever set it.
    type: str
    choices: [cordoned, drained, uncordoned]
    default: drained
  timeout:
    description: Seconds after which the drain fails, or a time such as V(10m). V(0) is no limit.
    type: raw
    default: 600
  force:
    description:
      - Evict pods that have no controller, whose DaemonSet is gone, or that are annotated as not safe to evict.
      - V(true) for all of them, or a list. Each entry is a namespace, or a map with C(namespace), C(selector) or both.
    type: raw
    default: false
  delete_emptydir_data:
    description: Evict pods that have emptyDir volumes, whose data is lost. It takes the same forms as O(force).
    type: raw
    default: false
extends_documentation_fragment:
  - headroom.kubelet.cluster
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Lists the pods that would be evicted, and fails if one blocks. Disruption budgets are not checked.
  diff_mode:
    description: Shows what changed in diff mode.
    support: none
"""

EXAMPLES = r"""
- name: Drain a node, giving up the scratch data of builds and caches
  headroom.kubelet.drain:
    name: worker1
    timeout: 300
    delete_emptydir_data:
      - ci
      - namespace: shop
        selector: app=cache

- name: Put it back in service
  headroom.kubelet.drain:
    name: worker1
    state: uncordoned
"""

RETURN = r"""
evicted:
  description: The pods that left the node, or in check mode would leave it.
  returned: success
  type: list
  elements: str
  sample: [shop/web-5d9c7b6f4-x2x7q]
problems:
  description: Why the task failed. Each has a C(code), such as V(drain-blocked), a C(message) and a C(remedy).
  returned: failure
  type: list
  elements: dict
"""
