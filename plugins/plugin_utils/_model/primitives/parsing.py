"""Parsers for variable values from YAML, INI and `-e`. Each raises ProblemError with the cause and a remedy."""

import ast
import json
import math
import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from fractions import Fraction
from typing import NoReturn

from .cpuset import parse_cpus
from .duration import parse_duration
from .problem import Problem, ProblemError
from .problem_codes import ProblemCode
from .quantity import parse_quantity

type Parser[T] = Callable[[str, object], T]
"""A function of a variable's name and value that returns the parsed value or raises ProblemError."""

_PERCENT_PATTERN = re.compile(r"(\d{1,3}(?:\.\d{0,9})?|\.\d{1,9}) ?%", re.A)
_MISSPELLED_UNIT_PATTERN = re.compile(r"([\d.]+) *([kmgt])(?:i?b|i)?", re.I)
_MAX_DURATION_SECONDS = 2**63 // 10**9
"""Go stores a duration as a signed 64-bit count of nanoseconds."""
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False),
}


@dataclass(frozen=True)
class Amount:
    """An absolute quantity, or a percentage if `percent` is true. `text` is the user's spelling."""

    value: Fraction
    percent: bool = False
    text: str = field(default="", compare=False, repr=False)

    def resolve(self, total: Fraction) -> Fraction:
        """Return the absolute value, taking a percentage of `total`."""
        return total * self.value / 100 if self.percent else self.value


def format_value(value: object) -> str:
    """Format `value` as a string of bounded length, whatever its size or nesting depth."""
    return value[:200] if isinstance(value, str) else reprlib.repr(value)


def reject_value(
    variable: str, value: object, reason: str, remedy: str, code: ProblemCode = ProblemCode.BAD_VALUE
) -> NoReturn:
    """Raise ProblemError with the message `<variable> is <value>, <reason>.`"""
    value_text = repr(format_value(value)) if isinstance(value, str) else format_value(value)
    raise ProblemError(Problem(code, f"{variable} is {value_text}, {reason}.", remedy, variable, format_value(value)))


def suggest_choice(value: object, choices: Collection[str]) -> str:
    """Return a remedy that lists `choices` and names the closest match to `value`, if any."""
    matches = get_close_matches(format_value(value).lower(), choices, n=1, cutoff=0.5)
    return (f"Did you mean {matches[0]}? " if matches else "") + f"Use one of: {', '.join(choices)}."


def is_removal(value: object) -> bool:
    """Return whether `value` requests the removal of a setting: None, `none`, `null` or `~`."""
    return value is None or (isinstance(value, str) and value.strip().lower() in ("none", "null", "~"))


def decode_collection(value: object) -> object:
    """Decode a map or list that `-e` or INI passed as JSON or Python text. Other values are returned unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", "(")):
        for load in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return load(value.strip())
    return value


def parse_all[T](inputs: Mapping[str, tuple[Parser[T], str, object]]) -> dict[str, T]:
    """Call each (parser, variable, value) of `inputs`, and return the results by key.

    Raises one ProblemError with the problems of all parsers.
    """
    results, problems = {}, list[Problem]()
    for key, (parse, variable, value) in inputs.items():
        try:
            results[key] = parse(variable, value)
        except ProblemError as error:
            problems += error.problems
    if problems:
        raise ProblemError(*problems)
    return results


def parse_map[T](variable: str, value: object, parsers: Mapping[str, Parser[T]], separator: str = ".") -> dict[str, T]:
    """Parse a map with the parser for each key, and reject keys that have none.

    `separator` joins `variable` and a key in messages. The result is sorted, so that equal maps serialise identically.
    """
    decoded = decode_collection(value)
    if not isinstance(decoded, Mapping):
        remedy = f'Give a map with keys among {", ".join(parsers)}. In INI and with -e, write it as JSON: {{"key": 1}}.'
        reject_value(variable, value, "which is not a map", remedy)

    def reject_unknown_key(name: str, item: object) -> T:
        key = name.removeprefix(variable + separator)
        reject_value(name, item, f"but {key} is not a known key", suggest_choice(key, parsers), ProblemCode.UNKNOWN_KEY)

    items = {format_value(key).strip(): item for key, item in decoded.items()}
    return parse_all(
        {key: (parsers.get(key, reject_unknown_key), variable + separator + key, items[key]) for key in sorted(items)}
    )


def parse_list(value: object) -> list[object]:
    """Return the items of a list or of a comma-separated string. Any other value is a single item."""
    decoded = decode_collection(value)
    if isinstance(decoded, list | tuple):
        return list(decoded)
    return list(decoded.split(",")) if isinstance(decoded, str) else [decoded]


def make_removable_parser[T](parse: Parser[T]) -> Parser[T | None]:
    """Return a parser that maps a removal (see `is_removal`) to None and passes other values to `parse`."""
    return lambda variable, value: None if is_removal(value) else parse(variable, value)


def parse_amount(variable: str, value: object) -> Amount:
    """Parse a non-negative quantity, or a percentage from 0% to 100%."""
    text = format_value(
        int(value) if isinstance(value, float) and math.isfinite(value) and value % 1 == 0 else value
    ).strip()
    if match := _PERCENT_PATTERN.fullmatch(text):
        if Fraction(match[1]) > 100:
            reject_value(variable, value, "which is more than 100%", "Give a percentage from 0% to 100%.")
        return Amount(Fraction(match[1]), True, f"{match[1]}%")
    if text.startswith("-"):
        reject_value(variable, value, "which is negative", "Give an amount of zero or more.")
    try:
        return Amount(parse_quantity(text), False, text)
    except ValueError:
        unit_match = None if variable.endswith("cpu") else _MISSPELLED_UNIT_PATTERN.fullmatch(text)
        suggestion = f"Did you mean {unit_match[1]}{unit_match[2].upper()}i? " if unit_match else ""
        reject_value(
            variable, value, "which is not a quantity", suggestion + "Quantities look like 500m, 2, 512Mi or 1.5Gi."
        )


def parse_absolute_amount(variable: str, value: object) -> Fraction:
    """Parse a non-negative quantity, rejecting percentages."""
    amount = parse_amount(variable, value)
    if amount.percent:
        reject_value(variable, value, "but a percentage is not allowed here", "Give a quantity, such as 2 or 4Gi.")
    return amount.value


def parse_count(variable: str, value: object) -> int:
    """Parse a non-negative integer."""
    if not re.fullmatch(r"\d{1,9}(\.0)?", text := format_value(value).strip(), re.A):
        reject_value(variable, value, "which is not a whole number", "Give a whole number, such as 2.")
    return int(float(text))


def parse_duration_amount(variable: str, value: object) -> Amount:
    """Parse a Go duration such as `1m30s`, or a number of seconds. The result's `text` is valid for the kubelet."""
    text = re.sub(r"(?<![\d.]) +| +(?![\d.])", "", format_value(value).strip())
    if text != "0" and re.fullmatch(r"[\d.]+", text):
        text += "s"
    with suppress(ValueError):
        if (seconds := parse_duration(text)) <= _MAX_DURATION_SECONDS:
            return Amount(seconds, text=text)
    reject_value(
        variable, value, "which is not a duration", "Give seconds, such as 600, or a duration such as 90s or 1m30s."
    )


def parse_seconds(variable: str, value: object) -> float:
    """Parse a duration, as `parse_duration_amount` does, into seconds."""
    return float(parse_duration_amount(variable, value).value)


def parse_timeout(variable: str, value: object) -> float:
    """Parse a duration greater than 0 into seconds."""
    if not (seconds := parse_seconds(variable, value)):
        reject_value(variable, value, "but the timeout must be greater than 0", "Give seconds, such as 120.")
    return seconds


def parse_boolean(variable: str, value: object) -> bool:
    """Parse the spellings that Ansible accepts: true/false, yes/no, on/off, t/f, y/n or 1/0, in any case."""
    if (text := format_value(value).strip().lower()) not in _BOOLEANS:
        reject_value(variable, value, "which is neither true nor false", "Give true or false.")
    return _BOOLEANS[text]


def parse_cpu_list(variable: str, value: object) -> tuple[int, ...]:
    """Parse a CPU list, given as a string or as a list of numbers and ranges, into sorted CPU numbers."""
    text = ",".join(re.sub(r"\s*-\s*", "-", format_value(item).strip()) for item in parse_list(value))
    try:
        return tuple(sorted(parse_cpus(text)))
    except ValueError:
        reject_value(
            variable, value, "which is not a CPU list", "List CPU numbers and ascending ranges, such as 0-1,4."
        )


def make_choice_parser(*choices: str) -> Parser[str]:
    """Return a parser that accepts one of the lowercase `choices`, in any case."""

    def parse(variable: str, value: object) -> str:
        if (text := format_value(value).strip().lower()) not in choices:
            reject_value(variable, value, "which is not a known choice", suggest_choice(text, choices))
        return text

    return parse
