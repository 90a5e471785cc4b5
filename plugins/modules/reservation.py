#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: reservation
short_description: Size a kubelet's reservations and predict Allocatable
version_added: 0.1.0
author: The headroom.kubelet maintainers
description:
  - Turns a request into KubeletConfiguration settings and the Allocatable that a kubelet reports with them.
  - Runs on the controller, and needs no node and no cluster.
  - Fails if the kubelet would not start with the result, or if a value is surely a slip of the unit.
  - What is not requested stays as O(current) has it. V(none) as the value of a key removes it.
extends_documentation_fragment:
  - headroom.kubelet.attributes
  - headroom.kubelet.attributes.read_only
options:
  capacity:
    description: The node's capacity as in Node status, plus C(pid).
    type: dict
    required: true
  current:
    description:
      - The node's KubeletConfiguration, read as a main file. Empty if left out.
      - It can also be the kubelet's C(/configz) reply, or the list of documents in a kubeadm file.
    type: raw
  kubelet_version:
    description: The version whose rules apply, in quotes, such as V(1.34). The newest known if left out.
    type: str
  nominal_memory:
    description: The RAM that the machine is sold with, for V(gke) and V(aks). Derived from O(capacity) if left out.
    type: str
  topology:
    description:
      - One entry for each online CPU, with C(id), C(core) and optionally C(numa). Hyperthreads share a C(core).
      - If left out, CPUs count from 0 and each is a core of its own.
    type: list
    elements: dict
  usage:
    description:
      - What the daemons use, for the V(measured) profile.
      - C(kubelet), C(runtime), C(shims) and C(system) each hold C(memory) and C(cpu). C(pods) counts the running pods.
    type: dict
  profile:
    description: V(gke), V(eks), V(aks), V(openshift), V(measured), or a tier table as C(docs/sizing.md) describes.
    type: raw
  kube:
    description:
      - C(kubeReserved), as a quantity or a percentage for C(cpu), C(memory), C(ephemeral-storage) and C(pid).
      - A map, or the value of the kubelet's flag, such as C(cpu=200m,memory=1Gi).
      - Overrides O(profile) key by key.
    type: raw
  system:
    description: C(systemReserved), in the form of O(kube).
    type: raw
  allocatable:
    description: Exactly what pods get. The rest goes to C(systemReserved), so O(system) must not name that resource.
    type: raw
  cpus:
    description: C(reservedSystemCPUs), as a CPU list. V(0) is CPU 0.
    type: raw
  cpu_count:
    description: How many CPUs to list in C(reservedSystemCPUs), on whole cores and spread over NUMA nodes.
    type: int
  eviction_hard:
    description: Hard thresholds by signal, merged over those in force. A map, or C(memory.available<500Mi).
    type: raw
  eviction_soft:
    description: Soft thresholds by signal, merged over those in force.
    type: raw
  eviction_soft_grace_period:
    description: A duration for each soft threshold, merged over those in force.
    type: raw
  inherit_limits:
    description:
      - Whether to size from O(limits), and reserve the gap between them and O(capacity) on top.
      - If left out, this is done for each resource that is requested. V(true) is a request by itself.
    type: bool
  limits:
    description: The C(memory), C(cpu) and C(cpuset) of the container or slice that confines the node.
    type: dict
  enforce:
    description: C(enforceNodeAllocatable).
    type: list
    elements: str
  kube_cgroup:
    description: C(kubeReservedCgroup).
    type: str
  system_cgroup:
    description: C(systemReservedCgroup).
    type: str
seealso:
  - plugin: headroom.kubelet.allocatable
    plugin_type: filter
"""

EXAMPLES = r"""
- name: Size a node as GKE would, with more for the system
  headroom.kubelet.reservation:
    capacity: {cpu: 4, memory: 32880788Ki, ephemeral-storage: 100Gi, pods: 110}
    profile: gke
    system: {memory: 2%}
  register: sized

- name: Fit a kubelet to the container that it runs in
  headroom.kubelet.reservation:
    capacity: {cpu: 32, memory: 65538320Ki}
    limits: {memory: 1Gi, cpuset: "3,4"}
    inherit_limits: true
  register: confined
"""

RETURN = r"""
settings:
  description: Whole top-level values for all that was requested. Quantities are strings, and V(null) removes a key.
  returned: success
  type: dict
  sample: {"kubeReserved": {"cpu": "80m", "memory": "3606Mi"}}
allocatable:
  description: The map that Node status would show.
  returned: success
  type: dict
  sample: {"cpu": "3920m", "memory": "29085844Ki", "pods": "110"}
reasons:
  description: The arithmetic, as sentences.
  returned: success
  type: list
  elements: str
problems:
  description: Everything that is wrong, each with C(code), C(variable), C(value), C(message) and C(remedy).
  returned: failure
  type: list
  elements: dict
"""
