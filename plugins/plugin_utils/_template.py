"""The role's template, which renders every setting that the collection writes as YAML."""

import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

_PATH = Path(__file__).parents[2] / "roles/kubelet_reservation/templates/settings.yaml.j2"
_PLAIN_KEY = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z][\w.-]*", re.A)


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    environment.filters["yaml_key"] = lambda key: key if _PLAIN_KEY.fullmatch(key) else json.dumps(key)
    return environment.from_string(_PATH.read_text("utf-8"))


def render_settings(settings: Mapping[str, Any]) -> str:
    """Render `settings` as top-level keys of a YAML mapping."""
    return _load_template().render(settings=settings)
