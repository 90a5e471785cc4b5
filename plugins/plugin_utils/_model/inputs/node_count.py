"""Node counts that are absolute or relative, such as `max_unavailable`."""

import re
from dataclasses import dataclass
from fractions import Fraction

from ..primitives.problem import Problem, ProblemError
from ..primitives.problem_codes import ProblemCode

_COUNT_PATTERN = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) *(%?)", re.A)


@dataclass(frozen=True)
class NodeCount:
    """A number of nodes, or a percentage of them."""

    value: Fraction
    percent: bool = False

    def resolve(self, total: int) -> int:
        """Return the count out of `total` nodes: rounded down, but at least 1, so that a small fleet progresses."""
        return max(1, int(self.value * total / 100 if self.percent else self.value))

    def __str__(self) -> str:
        return f"{float(self.value):g}%" if self.percent else str(self.value)


def parse_node_count(variable: str, value: object) -> NodeCount:
    """Parse `3`, `"3"` or `"10%"`: INI and `-e` pass strings where YAML passes numbers. Raises ProblemError."""
    if match := _COUNT_PATTERN.fullmatch(str(value).strip()):
        number, percent = Fraction(match[1]), bool(match[2])
        if number > 0 and (number <= 100 if percent else number.denominator == 1):
            return NodeCount(number, percent)
    raise ProblemError(
        Problem(
            ProblemCode.BAD_AMOUNT,
            f"{variable} is {value!r}, which is neither a number of nodes nor a percentage of them.",
            "Give a whole number from 1, or a percentage above 0% and up to 100%, such as 3 or 10%.",
            variable=variable,
            value=str(value),
        )
    )
