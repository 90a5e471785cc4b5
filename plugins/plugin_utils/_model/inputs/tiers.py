"""Tier tables: the rule format of built-in and custom profiles."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

from ..kubelet.allocatable import ZERO
from ..primitives.formatting import format_rounded_quantity
from ..primitives.parsing import (
    Amount,
    Parser,
    decode_collection,
    format_value,
    make_choice_parser,
    parse_absolute_amount,
    parse_all,
    parse_amount,
    parse_count,
    parse_map,
    reject_value,
)
from ..primitives.quantity import ROUNDING_STEPS, format_quantity

_ZERO_AMOUNT = Amount(ZERO)

_ROUNDING_FUNCTIONS: Mapping[str, Callable[[Fraction], int]] = {
    "down": math.floor,
    "up": math.ceil,
    "nearest": lambda steps: math.floor(steps + Fraction(1, 2)),
}


@dataclass(frozen=True)
class Tier:
    """A marginal rate: `percent` of the size between the previous tier's `up_to` and this tier's."""

    percent: Fraction
    up_to: Fraction | None = None


@dataclass(frozen=True)
class Rule:
    """The formula base + per_pod x maxPods + marginal tiers, clamped to `min` and `max`, then rounded."""

    base: Amount = _ZERO_AMOUNT
    per_pod: Fraction = ZERO
    tiers: tuple[Tier, ...] = ()
    min: tuple[Amount, ...] = ()
    max: tuple[Amount, ...] = ()
    step: Fraction | None = None
    round: str = "down"
    of: str = "capacity"
    size_step: Fraction | None = None
    """The size is first rounded down to a multiple of this value."""
    if_size_up_to: Fraction | None = None
    if_pods_over: int | None = None

    def list_quantities(self) -> list[Fraction]:
        """Return the rule's non-zero absolute amounts and size bounds."""
        amounts = [amount.value for amount in (self.base, *self.min, *self.max) if not amount.percent]
        others = [self.per_pod, self.if_size_up_to, *(tier.up_to for tier in self.tiers)]
        return [value for value in (*amounts, *others) if value]

    def round_size(self, size: Fraction) -> Fraction:
        """Return `size` rounded down to a multiple of `size_step`, if that is set."""
        return size // self.size_step * self.size_step if self.size_step else size

    def is_applicable(self, size: Fraction, max_pods: int) -> bool:
        """Return whether a node with `size` and `max_pods` meets the rule's conditions."""
        is_size_in_range = self.if_size_up_to is None or self.round_size(size) <= self.if_size_up_to
        return is_size_in_range and (self.if_pods_over is None or max_pods > self.if_pods_over)

    def _split_by_tier(self, size: Fraction) -> list[tuple[Fraction, Fraction]]:
        """Return each tier's percentage and the portion of `size` in that tier."""
        boundaries = [ZERO, *(min(size, tier.up_to or size) for tier in self.tiers)]
        tier_ranges = zip(self.tiers, pairwise(boundaries), strict=True)
        return [(tier.percent, high - low) for tier, (low, high) in tier_ranges if high > low]

    def compute_amount(self, resource: str, size: Fraction, max_pods: int) -> Fraction:
        """Return the amount of `resource` to reserve on a node with `size` and `max_pods`."""
        size = self.round_size(size)
        tiered = sum((percent * portion for percent, portion in self._split_by_tier(size)), ZERO) / 100
        total = self.base.resolve(size) + self.per_pod * max_pods + tiered
        total = min([total, *(bound.resolve(size) for bound in self.max)])
        total = max([total, *(bound.resolve(size) for bound in self.min)])
        step = self.step or ROUNDING_STEPS[resource]
        return _ROUNDING_FUNCTIONS[self.round](total / step) * step

    def format_calculation(self, resource: str, size: Fraction, max_pods: int) -> str:
        """Return the terms and bounds of `compute_amount` as text, for the report."""
        size = self.round_size(size)

        def format_amount(amount: Amount) -> str:
            return f"{amount.text} of {format_rounded_quantity(resource, size)}" if amount.percent else amount.text

        terms = [format_amount(self.base)] if self.base.value else []
        terms += [f"{format_quantity(resource, self.per_pod)} x {max_pods} pods"] if self.per_pod else []
        terms += [
            f"{float(percent):g}% of {format_rounded_quantity(resource, portion)}"
            for percent, portion in self._split_by_tier(size)
            if percent
        ]
        bounds = [f"at least {format_amount(bound)}" for bound in self.min] + [
            f"at most {format_amount(bound)}" for bound in self.max
        ]
        return ", ".join([" + ".join(terms) or "0", *bounds])


def _make_list_parser(parse: Parser[Any]) -> Parser[tuple[Any, ...]]:
    """Return a parser that applies `parse` to each item of a list, or to a single value."""

    def parse_items(variable: str, value: object) -> tuple[Any, ...]:
        decoded = decode_collection(value)
        if not isinstance(decoded, list | tuple):
            return (parse(variable, decoded),)
        return tuple(
            parse_all(
                {str(index): (parse, f"{variable}[{index}]", item) for index, item in enumerate(decoded)}
            ).values()
        )

    return parse_items


def _parse_percent(variable: str, value: object) -> Fraction:
    return parse_amount(variable, format_value(value).strip().removesuffix("%") + "%").value


def _parse_tier(variable: str, value: object) -> Tier:
    parsers: dict[str, Parser[Any]] = {"percent": _parse_percent, "up_to": parse_absolute_amount}
    fields = parse_map(variable, value, parsers)
    if "percent" not in fields:
        reject_value(variable, value, "which has no percent", "Write a tier as {up_to: 4Gi, percent: 25}.")
    return Tier(**fields)


def _parse_tiers(variable: str, value: object) -> tuple[Tier, ...]:
    tiers = _make_list_parser(_parse_tier)(variable, value)
    boundaries: list[Fraction | float] = [0, *(math.inf if tier.up_to is None else tier.up_to for tier in tiers)]
    if any(low >= high for low, high in pairwise(boundaries)):
        reject_value(
            variable, value, "whose up_to values are not ascending", "Order tiers by up_to; only the last may omit it."
        )
    return tiers


_RULE_PARSERS: Mapping[str, Parser[Any]] = {
    "base": parse_amount,
    "per_pod": parse_absolute_amount,
    "tiers": _parse_tiers,
    "min": _make_list_parser(parse_amount),
    "max": _make_list_parser(parse_amount),
    "step": parse_absolute_amount,
    "round": make_choice_parser(*_ROUNDING_FUNCTIONS),
    "of": make_choice_parser("capacity", "nominal"),
    "size_step": parse_absolute_amount,
    "if_size_up_to": parse_absolute_amount,
    "if_pods_over": parse_count,
}


def _parse_rule(variable: str, value: object) -> Rule:
    return Rule(**parse_map(variable, value if isinstance(value, Mapping) else {"base": value}, _RULE_PARSERS))


def parse_rules(variable: str, value: object) -> tuple[Rule, ...]:
    """Parse one rule, or a list in which the first applicable rule is used. Raises ProblemError."""
    rules = _make_list_parser(_parse_rule)(variable, value)
    if not rules or rules[-1].if_size_up_to is not None or rules[-1].if_pods_over is not None:
        reject_value(
            variable,
            value,
            "which leaves some nodes without a rule",
            "End the list with a rule that has no if_ condition.",
        )
    return rules
