# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)


DOCUMENTATION = r"""
name: allocatable
short_description: Compute a node's Allocatable from its capacity
version_added: 0.1.0
author: The headroom.kubelet maintainers
description:
  - Gives the map that Node status shows, to the byte, by the kubelet's own arithmetic.
  - The unit may differ from the one that the kubelet prints, so compare values and not text.
positional: config
options:
  _input:
    description: The node's capacity, as in Node status.
    type: dict
    required: true
  config:
    description:
      - A KubeletConfiguration, read as a main file. Without C(evictionHard) the default thresholds apply.
      - It can also be the kubelet's C(/configz) reply, or the list of documents in a kubeadm file.
    type: raw
    default: {}
"""

EXAMPLES = r"""
- name: Show what pods would get
  ansible.builtin.debug:
    msg: "{{ {'cpu': 8, 'memory': '32Gi'} | headroom.kubelet.allocatable({'kubeReserved': {'cpu': '200m'}}) }}"
"""

RETURN = r"""
_value:
  description: A quantity for each resource of the capacity, except C(pid).
  type: dict
"""

from collections.abc import Callable

from ansible.errors import AnsibleFilterError

from ..plugin_utils._conversion import to_plain
from ..plugin_utils._model.primitives.problem import ProblemError
from ..plugin_utils._model.sizing.standalone import compute_allocatable_from_arguments


def compute_allocatable(capacity: object, config: object = None) -> dict[str, str]:
    try:
        return compute_allocatable_from_arguments(to_plain(capacity), {} if config is None else to_plain(config))
    except ProblemError as error:
        raise AnsibleFilterError(str(error)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"allocatable": compute_allocatable}
