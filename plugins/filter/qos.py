# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later


DOCUMENTATION = r"""
name: qos
short_description: The QoS class that a manifest's pods would get, and why
version_added: 0.1.0
author: The headroom.kubelet maintainers
description:
  - Works on a Pod, and on the built-in kinds with a pod template, such as a Deployment, StatefulSet, Job or CronJob.
  - Also works on a Knative Service, Configuration or Revision, an Argo Rollout, a KEDA ScaledJob, an OpenShift
    DeploymentConfig, and an OpenKruise CloneSet, StatefulSet or DaemonSet. Other custom resources are skipped.
  - A limit with no request counts as the request, as the API server would have it.
  - It needs no cluster, so it knows nothing of a LimitRange's defaults or of containers that a webhook or an
    operator adds, such as Knative's C(queue-proxy).
positional: memory_capacity
options:
  _input:
    description:
      - One manifest, or several as a list or a C(List). Among several, built-in objects without containers are omitted.
    type: raw
    required: true
  memory_capacity:
    description:
      - A node's memory capacity, as a quantity. Without it, the OOM scores of a Burstable pod are null.
    type: str
  kubernetes_version:
    description:
      - The cluster's version, such as V(1.37). By default, the newest version for which all rules were checked.
      - Pod-level resources are ignored before 1.34. From 1.37, empty ones are ignored and partial ones are completed
        from the containers.
    type: str
    version_added: 0.3.0
"""

EXAMPLES = r"""
- name: Require the database to be Guaranteed
  vars:
    qos: "{{ lookup('ansible.builtin.file', 'statefulset.yml') | from_yaml | headroom.kubelet.qos }}"
  ansible.builtin.assert:
    that: qos.qos_class == 'Guaranteed'
    fail_msg: "{{ qos.reasons }}"

- name: Show every workload of a file, as on a node with 32Gi
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.file', 'shop.yml') | from_yaml_all | headroom.kubelet.qos('32Gi') }}"
"""

RETURN = r"""
_value:
  description: A map for one manifest, and a list of maps for several.
  type: raw
  contains:
    workload:
      description: Its kind, namespace and name, such as C(StatefulSet shop/db).
      type: str
    qos_class:
      description: V(Guaranteed), V(Burstable) or V(BestEffort). Null if the manifest is skipped.
      type: str
    skipped:
      description: Whether it is a custom resource without a known pod template, which is not classified.
      type: bool
      version_added: 0.3.0
    reasons:
      description: Why it is not Guaranteed, container by container, or why it is skipped.
      type: list
      elements: str
    patch:
      description: A C(kubectl patch) command that makes it Guaranteed. Empty when the spec gives no values for one.
      type: str
    remedy:
      description: What to do, in words, with the patch if there is one.
      type: str
    containers:
      description:
        - Each container's C(name), C(role), C(requests), C(limits) and C(oom_score_adj).
        - A container without a name is named by its position, such as C(#1).
      type: list
      elements: dict
"""

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleFilterError

from ..plugin_utils._conversion import to_plain
from ..plugin_utils._model.qos.facts import describe_manifests


def describe_qos(manifests: object, memory_capacity: object = None, kubernetes_version: object = None) -> Any:
    try:
        return describe_manifests(to_plain(manifests), to_plain(memory_capacity), to_plain(kubernetes_version))
    except ValueError as error:
        raise AnsibleFilterError(f"{error}.") from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"qos": describe_qos}
