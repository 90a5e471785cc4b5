# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later


from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._cluster.api import ApiClient
from ..plugin_utils._cluster.queries import read_nodes, read_pods
from ..plugin_utils._cluster.transport import ACCESS_ARGUMENTS, ClusterAccess
from ..plugin_utils._conversion import to_plain
from ..plugin_utils._failure import build_failure_result
from ..plugin_utils._model.primitives.problem import ProblemError
from ..plugin_utils._model.qos.classification import ClassifiedPod
from ..plugin_utils._model.qos.facts import describe_pods

ARGUMENTS = {
    "namespace": {"type": "str"},
    "selector": {"type": "str"},
    "node": {"type": "str"},
    **ACCESS_ARGUMENTS,
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = {name: value or "" for name, value in to_plain(self.validate_argument_spec(ARGUMENTS)[1]).items()}
        node_name = arguments["node"]
        selectors = {
            "labelSelector": arguments["selector"],
            "fieldSelector": node_name and f"spec.nodeName={node_name}",
        }
        try:
            api = ApiClient(ClusterAccess(arguments["kubeconfig"], arguments["context"]))
            pods = read_pods(api, ClassifiedPod.from_api, arguments["namespace"], **selectors)
            nodes = read_nodes(api, fieldSelector=node_name and f"metadata.name={node_name}")
        except ProblemError as error:
            return build_failure_result(error)
        if node_name and node_name not in nodes:
            return {"failed": True, "msg": f"The cluster has no Node {node_name!r}. Give the name that it lists."}
        return {"changed": False, **describe_pods(pods, nodes)}
