"""The mutable state of a reservation while it is computed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from ..config.merge import Config, apply_settings
from ..config.validation import sanitize_config
from ..host.machine import Machine
from ..inputs.request import Request
from ..primitives.parsing import format_value
from ..primitives.problem import PREFIX, Problem, Severity
from ..primitives.problem_codes import ProblemCode
from ..primitives.quantity import format_quantity, parse_quantity


@dataclass
class Draft:
    """The settings, reasons and problems accumulated while a request is applied to one node's config."""

    request: Request
    machine: Machine
    """The machine with only the limits that `request` inherits."""
    raw: Config
    """The current effective config, including malformed values."""
    current: Config
    """The well-formed part of `raw`."""
    settings: dict[str, Any] = field(default_factory=dict)
    gap: dict[str, Fraction] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    origins: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each drafted setting, such as `kube.cpu`: the name and value of the variable that requested it."""

    def build_config(self) -> Config:
        """Return the well-formed part of the config with the settings drafted so far."""
        return sanitize_config(apply_settings(self.raw, self.settings), self.machine.version)[0]

    def get_value(self, name: str, default: Any = None) -> Any:
        """Return the drafted or current value of the top-level field `name`, or `default` if it is empty."""
        return self.settings.get(name, self.current.get(name)) or default

    def set_key(self, name: str, key: str, text: str | None, parse: Callable[[str], object] = parse_quantity) -> None:
        """Set `key` in the map field `name` to `text`, or remove it if `text` is None.

        Other keys are preserved, as is the current spelling of a value that is equal according to `parse`.
        """
        old = self.raw.get(name)
        # This also converts unquoted numbers to the strings that the kubelet requires.
        old = {old_key: format_value(value) for old_key, value in old.items()} if isinstance(old, Mapping) else {}
        new = dict(self.settings[name] or {}) if name in self.settings else dict(old)
        if text is None:
            new.pop(key, None)
        else:
            new[key] = text
            with suppress(ValueError):
                if key in old and parse(old[key]) == parse(text):
                    new[key] = old[key]
        # Keep an existing empty map, so that it does not count as a change.
        self.settings[name] = new if new or self.raw.get(name) == {} else None

    def set_amount(self, kind: str, resource: str, amount: Fraction | None) -> None:
        """Set `resource` in kubeReserved or systemReserved, according to `kind`. None removes it."""
        self.set_key(f"{kind}Reserved", resource, None if amount is None else format_quantity(resource, amount))

    def add_problem(
        self, code: ProblemCode, name: str, value: str, reason: str, remedy: str, severity: Severity = "error"
    ) -> None:
        """Record a problem with the unprefixed variable `name`, as `<variable> is <value>, <reason>.`"""
        message = f"{PREFIX}{name} is {value}, {reason}."
        self.problems.append(Problem(code, message, remedy, PREFIX + name, value, severity=severity))
