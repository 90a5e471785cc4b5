"""Conversion of Ansible's values to built-in types."""

from collections.abc import Mapping
from typing import Any


def to_plain(value: object) -> Any:
    """Copy a value into exact JSON types. Ansible passes subclasses that YAML dumpers and pickle reject."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return {to_plain(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(to_plain, value), key=repr)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    # str() decrypts a vaulted value but may return a subclass, which str.__str__ copies.
    return str.__str__(str(value))
