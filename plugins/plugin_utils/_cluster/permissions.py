"""The RBAC permissions that a run needs. docs/examples/rbac.yml grants exactly these."""

from dataclasses import dataclass
from functools import partial

from .._model.primitives.problem import Problem
from .._model.primitives.problem_codes import ProblemCode
from .api import ApiClient, map_concurrently
from .lock import LEASE_NAME, LEASE_NAMESPACE


@dataclass(frozen=True)
class Permission:
    """One verb on one resource, as in an RBAC rule."""

    verb: str
    group: str
    resource: str
    """The resource's name, or `resource/subresource`."""
    namespace: str = ""
    """Empty for all namespaces."""
    name: str = ""

    def __str__(self) -> str:
        resource = ".".join(filter(None, (self.resource, self.group)))
        return " ".join(filter(None, (self.verb, resource, self.name, self.namespace and f"in {self.namespace}")))


READ_PERMISSIONS = (
    Permission("get", "", "nodes"),
    Permission("list", "", "nodes"),
    Permission("list", "", "pods"),
    Permission("list", "", "persistentvolumes"),
    Permission("list", "apps", "daemonsets"),
    Permission("list", "policy", "poddisruptionbudgets"),
)
WRITE_PERMISSIONS = (
    Permission("patch", "", "nodes"),
    Permission("create", "", "pods/eviction"),
    Permission("get", "", "replicationcontrollers"),
    Permission("get", "apps", "replicasets"),
    Permission("get", "apps", "statefulsets"),
    Permission("create", "", "events", "default"),
    Permission("create", "coordination.k8s.io", "leases", LEASE_NAMESPACE),
    Permission("get", "coordination.k8s.io", "leases", LEASE_NAMESPACE, LEASE_NAME),
    Permission("patch", "coordination.k8s.io", "leases", LEASE_NAMESPACE, LEASE_NAME),
)
"""What a run that changes nodes needs in addition to `READ_PERMISSIONS`."""


def _is_allowed(api: ApiClient, permission: Permission) -> bool:
    resource, _separator, subresource = permission.resource.partition("/")
    attributes = {
        "verb": permission.verb,
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
        "namespace": permission.namespace,
        "name": permission.name,
    }
    review = api.post(
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {"spec": {"resourceAttributes": attributes}}
    )
    return bool(review["status"]["allowed"])


def find_permission_problems(api: ApiClient, *, needs_write: bool) -> list[Problem]:
    """Return one problem that lists the permissions that the credentials lack, or an empty list."""
    # A cluster administrator needs only this one review.
    if _is_allowed(api, Permission("*", "*", "*")):
        return []
    required = READ_PERMISSIONS + WRITE_PERMISSIONS if needs_write else READ_PERMISSIONS
    results = map_concurrently(partial(_is_allowed, api), required)
    missing = ", ".join(str(permission) for permission, allowed in zip(required, results, strict=True) if not allowed)
    if not missing:
        return []
    roles = "all the roles" if needs_write else "the role headroom-kubelet-read"
    message = f"The credentials for {api.server} lack these permissions: {missing}."
    return [Problem(ProblemCode.API_FORBIDDEN, message, f"Grant {roles} in the collection's docs/examples/rbac.yml.")]
