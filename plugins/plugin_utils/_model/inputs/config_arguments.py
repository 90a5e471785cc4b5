"""The KubeletConfiguration arguments of the modules and filters, in the forms in which users obtain them."""

from collections.abc import Mapping
from typing import Any

from ..config.comparison import STRING_MAP_FIELDS
from ..config.flag_syntax import decode_flag_map
from ..config.merge import Config
from ..config.schema import CONFIGZ_KEY, HEADER
from ..primitives.parsing import decode_collection, format_value, parse_list
from ..primitives.problem import Problem, ProblemError
from ..primitives.problem_codes import ProblemCode


def _make_argument_error(variable: str, cause: str, remedy: str) -> ProblemError:
    # A kubeadm file or a kubeconfig can contain credentials, so the message does not quote the value.
    return ProblemError(Problem(ProblemCode.BAD_VALUE, f"{variable} {cause}.", remedy, variable))


def _select_document(variable: str, documents: list[object]) -> object:
    matches = [item for item in documents if isinstance(item, Mapping) and item.get("kind") == HEADER["kind"]]
    if len(matches) != 1:
        cause = f"is a list with {len(matches)} documents of the kind {HEADER['kind']}"
        raise _make_argument_error(variable, cause, "Give a map, or a list with exactly one such document.")
    return matches[0]


def parse_config_argument(variable: str, value: object) -> Config:
    """Return the KubeletConfiguration in `value`: a map, a `/configz` reply, or the documents of a kubeadm file.

    Raises ProblemError for an object of another kind.
    """
    config = decode_collection(value)
    if isinstance(config, list):
        config = _select_document(variable, config)
    elif isinstance(config, Mapping) and CONFIGZ_KEY in config:
        if sibling_fields := [field for field in STRING_MAP_FIELDS if field in config]:
            cause = f"has {sibling_fields[0]} beside {CONFIGZ_KEY}, the key of a /configz reply"
            raise _make_argument_error(variable, cause, f"Take the value of {CONFIGZ_KEY} before you combine maps.")
        config = config[CONFIGZ_KEY]
    if not isinstance(config, Mapping):
        remedy = "Give a map; read a file with from_yaml first, or a kubeadm file with from_yaml_all."
        raise _make_argument_error(variable, "is not a map", remedy)
    if (kind := config.get("kind")) not in (None, HEADER["kind"]):
        cause = f"has the kind {format_value(kind)}, not {HEADER['kind']}"
        raise _make_argument_error(variable, cause, "Give the kubelet's config file or its /configz reply.")
    if "changed" in config:
        remedy = "Give the part of the result that has the config, such as its json, stdout or settings."
        raise _make_argument_error(variable, "is the registered result of a task", remedy)
    return config


def parse_settings_argument(variable: str, value: object) -> dict[str, Any]:
    """Return the settings in `value`, with flag syntax converted to the maps and lists that a config file needs."""
    settings = dict(parse_config_argument(variable, value))
    for field in STRING_MAP_FIELDS:
        if settings.get(field):
            settings[field] = decode_flag_map(f"{variable}.{field}", settings[field], field)
    if isinstance(enforced := settings.get("enforceNodeAllocatable"), str):
        settings["enforceNodeAllocatable"] = [text for item in parse_list(enforced) if (text := str(item).strip())]
    return settings
