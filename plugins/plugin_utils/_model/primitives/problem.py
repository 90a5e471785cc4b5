"""Errors, warnings and notes, represented as data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .problem_codes import ProblemCode

PREFIX = "kubelet_reservation_"

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Problem:
    """An error, warning or note, with its cause in `message` and the operator's next step in `remedy`."""

    code: ProblemCode
    """The stable identifier of the cause, by which reports group problems."""
    message: str
    remedy: str = ""
    variable: str = ""
    """The variable that caused the problem, such as `kubelet_reservation_kube.cpu`."""
    value: str = ""
    host: str = ""
    """Empty if the problem applies to the whole run."""
    severity: Severity = "error"

    def __str__(self) -> str:
        return " ".join(filter(None, (self.host and f"{self.host}:", self.message, self.remedy)))

    def to_dict(self) -> dict[str, str]:
        """Return the public form, as it appears in reports and module results."""
        return {
            "code": str(self.code),
            "message": self.message,
            "remedy": self.remedy,
            "variable": self.variable,
            "value": self.value,
            "host": self.host,
            "severity": self.severity,
        }


class ProblemError(Exception):
    """An exception that carries the problems that prevent a function from returning a result."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def filter_errors(problems: Iterable[Problem]) -> list[Problem]:
    """Return the problems whose severity is `error`."""
    return [problem for problem in problems if problem.severity == "error"]
