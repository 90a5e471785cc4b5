"""The conversion of maps that users write in the syntax of kubelet flags, such as `cpu=10m,memory=100Mi`."""

import re
from collections.abc import Mapping

from ..primitives.parsing import decode_collection, format_value, parse_list, reject_value
from .comparison import THRESHOLD_FIELDS
from .merge import CONFIG_FLAGS

_FLAG_PATTERN = re.compile(r"--([a-z-]+)[= ] *(['\"]?)(.*)\2", re.S)
_ITEM_PATTERN = re.compile(r"([\w./-]+) *([<=]) *([^\s<=>]+)", re.A)
_EXAMPLE_BY_FIELD = {
    **dict.fromkeys(THRESHOLD_FIELDS, "memory.available<500Mi,nodefs.available<10%"),
    "evictionSoftGracePeriod": "memory.available=1m30s",
    "evictionMinimumReclaim": "memory.available=100Mi",
}


def _remove_flag_name(variable: str, text: str, field: str) -> str:
    """Return the value of `--flag=value`, or `text` if it has no flag name. Rejects the flag of another field."""
    if not (match := _FLAG_PATTERN.fullmatch(text)):
        return text
    if match[1] not in CONFIG_FLAGS or CONFIG_FLAGS[match[1]][0] != field:
        remedy = "Move the value to the setting for that flag, or omit the flag's name."
        reject_value(variable, text, f"but --{match[1]} is the flag of another setting", remedy)
    return match[3]


def _parse_items(variable: str, value: object, field: str) -> dict[str, str]:
    """Parse a comma-separated string of `key=value` or `signal<value` items, or a list of such strings."""
    # `-e` and INI pass a list of unquoted items, such as [cpu=1, memory=1Gi], as a string.
    entries = [re.sub(r"^\s*\[(.*)\]\s*$", r"\1", value)] if isinstance(value, str) else parse_list(value)
    texts = [entry if isinstance(entry, str) else format_value(entry) for entry in entries]
    items = [item.strip() for text in texts for item in _remove_flag_name(variable, text.strip(), field).split(",")]
    amounts: dict[str, str] = {}
    for item in [item for item in items if item] or [""]:
        match = _ITEM_PATTERN.fullmatch(item)
        if not match or (match[2] == "<" and field not in THRESHOLD_FIELDS):
            example = _EXAMPLE_BY_FIELD.get(field, "cpu=200m,memory=1Gi")
            remedy = f"Give a map, or items such as {example}. In INI and with -e, write a map as JSON."
            reject_value(variable, value, f"which is not a map, and {format_value(item)!r} is not a flag item", remedy)
        if amounts.setdefault(match[1], match[3]) != match[3]:
            reject_value(variable, value, f"which sets {match[1]} twice", "Keep one of the values.")
    return amounts


def decode_flag_map(variable: str, value: object, field: str) -> Mapping[object, object]:
    """Return `value`, a map or the value of a kubelet flag, as a map for the KubeletConfiguration field `field`.

    A threshold loses its leading `<`. Keys and amounts are not validated. Raises ProblemError.
    """
    decoded = decode_collection(value)
    if not isinstance(decoded, Mapping):
        return dict(_parse_items(variable, decoded, field).items())
    if field not in THRESHOLD_FIELDS:
        return decoded
    return {key: re.sub(r"^\s*<\s*", "", item) if isinstance(item, str) else item for key, item in decoded.items()}
