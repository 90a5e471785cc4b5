"""The fields of a PodDisruptionBudget that the model uses."""

from dataclasses import dataclass

from .pod import Pod
from .selectors import Json, Selector


@dataclass(frozen=True, slots=True)
class DisruptionBudget:
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: Selector | None = None
    """None selects no pod, and an empty selector selects every pod in the namespace."""
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    always_evicts_unhealthy: bool = False
    """Whether `unhealthyPodEvictionPolicy` is `AlwaysAllow`."""
    healthy: int = 0
    """`status.currentHealthy`."""
    desired: int = 0
    """`status.desiredHealthy`."""
    expected: int = 0
    """`status.expectedPods`."""
    observed: bool = True
    """Whether the status describes the current generation of the spec."""
    failure: str = ""
    """The message of the `SyncFailed` condition, if the disruption controller can't compute the status."""
    operator: str = ""
    """The operator that manages the budget, and may relax it when a node is cordoned."""

    @classmethod
    def from_api(cls, raw: Json) -> DisruptionBudget:
        """Parse a PodDisruptionBudget from the API's JSON."""
        metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        selector = None if spec.get("selector") is None else Selector.from_api(spec["selector"])
        owners = [f"{owner['kind']} {owner['name']}" for owner in metadata.get("ownerReferences") or ()]
        # Longhorn sets no owner reference on the budgets of its instance managers.
        if selector and any(requirement.key.startswith("longhorn.io/") for requirement in selector.requirements):
            owners.append("Longhorn")
        failures = (
            condition.get("message") or "SyncFailed"
            for condition in status.get("conditions") or ()
            if condition.get("reason") == "SyncFailed"
        )
        return cls(
            namespace=metadata.get("namespace", "default"),
            name=metadata["name"],
            selector=selector,
            min_available=spec.get("minAvailable"),
            max_unavailable=spec.get("maxUnavailable"),
            always_evicts_unhealthy=spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
            healthy=status.get("currentHealthy", 0),
            desired=status.get("desiredHealthy", 0),
            expected=status.get("expectedPods", 0),
            observed=status.get("observedGeneration", 0) >= metadata.get("generation", 0),
            failure=next(failures, ""),
            operator=next(iter(owners), ""),
        )

    @property
    def key(self) -> str:
        """The budget's `namespace/name`."""
        return f"{self.namespace}/{self.name}"

    def matches(self, pod: Pod) -> bool:
        """Return whether the budget selects `pod`."""
        return pod.namespace == self.namespace and self.selector is not None and self.selector.matches(pod.labels)
