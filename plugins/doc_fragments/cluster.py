# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The options of the modules that talk to the API server."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description: The kubeconfig file on the controller. By default, the one that C(kubectl) would use.
    type: path
  context:
    description: The context in the kubeconfig. By default, the current one.
    type: str
"""
