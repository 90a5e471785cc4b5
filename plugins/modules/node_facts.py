#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: node_facts
short_description: Gather a node's capacity, cgroups, kubelet and runtime
version_added: 0.1.0
description:
  - Reads the machine as the kubelet reads it, and the kubelet and its runtime as they really run.
  - It needs root, and no access to the cluster. The facts have the shapes that M(headroom.kubelet.reservation) takes.
author: The headroom.kubelet maintainers
extends_documentation_fragment:
  - headroom.kubelet.attributes
  - headroom.kubelet.attributes.read_only
"""

EXAMPLES = r"""
- name: Read the node
  headroom.kubelet.node_facts:
  become: true

- name: Show what its config leaves to pods
  ansible.builtin.debug:
    msg: "{{ ansible_facts.headroom.capacity | headroom.kubelet.allocatable(ansible_facts.headroom.kubelet.config) }}"
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: success
  type: dict
  contains:
    headroom:
      description: All of them are under this key.
      type: dict
      contains:
        capacity:
          description: As in Node status, plus C(pid).
          type: dict
        nominal_memory:
          description: The RAM that the machine was sold with, where that can be told.
          type: str
        topology:
          description: Each online CPU's C(id), C(core) and C(numa) node.
          type: list
          elements: dict
        limits:
          description: The C(memory), C(cpu) and C(cpuset) of the cgroup that confines the node, where there is one.
          type: dict
        usage:
          description: The use of C(kubelet), C(runtime), C(shims) and C(system), and how many C(pods) run.
          type: dict
        cgroup_version:
          description: 1 or 2.
          type: int
        cgroup_driver:
          description: The kubelet's, V(systemd) or V(cgroupfs).
          type: str
        kubepods:
          description: The cgroup of all pods.
          type: str
        swap:
          description: Whether swap is on.
          type: bool
        kubelet:
          description:
            - Null on a host with no kubelet. Else its C(layout), C(unit), C(version), C(node_name), C(config_path),
              C(config_dir) and C(root_dir), and whether it is C(running).
            - C(flags) are those of the process and C(next_flags) those of its next start, each with a list of values.
            - C(config) has the fields that bear on a reservation, as the next start would have them from defaults, the
              main file, drop-ins and flags.
          type: dict
        runtime:
          description: Its C(name), C(units), C(version) and C(cgroup_driver).
          type: dict
"""
