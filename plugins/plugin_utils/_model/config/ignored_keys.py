"""The detection of top-level keys that look like reservation settings, but that the kubelet ignores."""

from ..primitives.problem import Problem
from ..primitives.problem_codes import ProblemCode
from .comparison import MANAGED_FIELDS
from .merge import CONFIG_FLAGS, Config
from .schema import RESERVABLE_RESOURCES
from .thresholds import EVICTION_SIGNALS

_PARENT_BY_KEY = {
    **dict.fromkeys(EVICTION_SIGNALS, "evictionHard, evictionSoft or evictionSoftGracePeriod"),
    **dict.fromkeys(RESERVABLE_RESOURCES, "kubeReserved or systemReserved"),
}
_FIELD_BY_NORMALIZED_NAME = {
    **{field.lower(): field for field in MANAGED_FIELDS},
    **{flag.replace("-", ""): field for flag, (field, _parse) in CONFIG_FLAGS.items() if field in MANAGED_FIELDS},
}


def _suggest_correction(key: str) -> str:
    """Return the remedy for the top-level `key`, or an empty string if it is not known to be misplaced or misspelt."""
    if key in _PARENT_BY_KEY:
        return f"Indent it under {_PARENT_BY_KEY[key]}, or remove it."
    field = _FIELD_BY_NORMALIZED_NAME.get(key.lower().replace("-", "").replace("_", ""), key)
    return "" if field == key else f"Rename it to {field}, or remove it."


def check_ignored_keys(config: Config) -> list[Problem]:
    """Return a warning for each top-level key of `config` that belongs in a map, or is a misspelt managed field."""
    return [
        Problem(
            ProblemCode.IGNORED_KEY,
            f"The kubelet's config has {key} at the top level, where the kubelet ignores it.",
            remedy,
            severity="warning",
        )
        for key in config
        if (remedy := _suggest_correction(str(key)))
    ]
