#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: qos_info
short_description: The QoS class of a cluster's pods, and how to make them Guaranteed
version_added: 0.1.0
author: The headroom.kubelet maintainers
description:
  - Gives each pod's QoS class and the OOM scores that the kubelet gives its containers.
  - For each workload that is not Guaranteed, says why and gives a C(kubectl patch). It never applies one.
  - Runs on the controller, and needs only to list pods and nodes. Live limits, real use and the eviction order need
    the nodes, and are in the C(headroom.kubelet.audit) playbook.
requirements:
  - kubernetes
options:
  namespace:
    description: Only the pods of this namespace. By default, those of all namespaces.
    type: str
  selector:
    description: Only the pods that match this label selector, such as V(app=db).
    type: str
  node:
    description: Only the pods on the Node of this name.
    type: str
extends_documentation_fragment:
  - headroom.kubelet.cluster
  - headroom.kubelet.attributes
  - headroom.kubelet.attributes.read_only
seealso:
  - plugin: headroom.kubelet.qos
    plugin_type: filter
"""

EXAMPLES = r"""
- name: Read the QoS of the shop's pods
  headroom.kubelet.qos_info:
    namespace: shop
  register: shop

- name: Show the patches that would make its workloads Guaranteed
  ansible.builtin.debug:
    msg: "{{ shop.workloads | map(attribute='patch') | select }}"
"""

RETURN = r"""
pods:
  description: The pods that have not finished.
  returned: success
  type: list
  elements: dict
  contains:
    namespace:
      description: Its namespace.
      type: str
    name:
      description: Its name.
      type: str
    node:
      description: Its Node. Empty until it is scheduled.
      type: str
    workload:
      description: What owns it.
      type: str
      sample: StatefulSet shop/db
    qos_class:
      description: V(Guaranteed), V(Burstable) or V(BestEffort).
      type: str
    reasons:
      description: Why it is not Guaranteed, container by container.
      type: list
      elements: str
    containers:
      description:
        - Each container's C(name), C(role), C(requests), C(limits) and expected C(oom_score_adj).
        - The score is null for a Burstable pod that has no node yet.
      type: list
      elements: dict
workloads:
  description: The workloads that are not Guaranteed, each judged by its newest pod.
  returned: success
  type: list
  elements: dict
  contains:
    workload:
      description: Its kind, namespace and name.
      type: str
    qos_class:
      description: V(Burstable) or V(BestEffort).
      type: str
    reasons:
      description: Why it is not Guaranteed, container by container.
      type: list
      elements: str
      sample: ["init container migrate has no requests or limits"]
    patch:
      description:
        - A C(kubectl patch) command that makes it Guaranteed. Applying it restarts the pods.
        - Empty when the kind can't be patched, when the spec gives no values, and for a cluster add-on such as CoreDNS,
          whose installer would overwrite it.
      type: str
    remedy:
      description: What to do, in words, with the patch if there is one.
      type: str
"""
