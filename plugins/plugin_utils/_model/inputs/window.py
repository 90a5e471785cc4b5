"""The maintenance window, which limits when a node update may start."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from ..primitives.formatting import format_duration
from ..primitives.problem import PREFIX, Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from ..primitives.time_parsing import DAY, parse_days, parse_time, parse_timezone

VARIABLE = f"{PREFIX}window"
EVERY_DAY = frozenset(range(7))

_TIME_REMEDY = 'Write it in quotes, like "22:00", "10pm" or "2030-01-31 06:00".'
_FORMAT_REMEDY = 'Give an end time alone, or a map like {days: Mon-Fri, start: "22:00", end: "06:00", timezone: UTC}.'
_FIELD_PARSERS: dict[str, tuple[Callable[[object], Any], str]] = {
    "days": (parse_days, "Write days like sat, Mon-Fri or [sat, sun]."),
    "start": (parse_time, _TIME_REMEDY),
    "end": (parse_time, _TIME_REMEDY),
    "timezone": (parse_timezone, "Use a name like UTC, Europe/Berlin or America/New_York."),
}


@dataclass(frozen=True)
class Window:
    """A one-off or recurring window. A `timedelta` is a time of day: the wall-clock offset from midnight."""

    end: timedelta | datetime
    start: timedelta | datetime | None = None
    days: frozenset[int] = EVERY_DAY
    """The weekdays on which the window opens. Monday is 0."""
    timezone: str = ""
    """An empty string selects the controller's time zone."""

    def to_local(self, instant: datetime) -> datetime:
        """Convert `instant` to the window's time zone."""
        return instant.astimezone(ZoneInfo(self.timezone) if self.timezone else None)

    def to_utc(self, wall_time: datetime) -> datetime:
        """Return the first instant at which the local time is `wall_time` or later.

        Daylight saving transitions skip some local times and repeat others.
        """
        if wall_time.tzinfo:
            return wall_time.astimezone(UTC)
        zone = ZoneInfo(self.timezone) if self.timezone else None
        instant = min(wall_time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        while self.to_local(instant).replace(tzinfo=None) < wall_time:
            instant += timedelta(minutes=1)
        return instant


def parse_window(value: object) -> Window | None:
    """Parse an end time or a map of window fields; return None for an empty `value`. Raises ProblemError."""
    if value is None or value in ("", {}):
        return None
    raw_fields = value if isinstance(value, Mapping) else {"end": value}
    fields: dict[str, Any] = {}
    problems = []
    for key, item in raw_fields.items():
        variable = f"{VARIABLE}.{key}" if raw_fields is value else VARIABLE
        if key not in _FIELD_PARSERS:
            problems.append(
                _make_problem(variable, item, f"the only keys are {', '.join(_FIELD_PARSERS)}", _FORMAT_REMEDY)
            )
        elif item is not None and item != "":
            parse, remedy = _FIELD_PARSERS[key]
            try:
                fields[key] = parse(item)
            except ValueError as error:
                problems.append(
                    _make_problem(
                        variable, item, str(error), remedy if raw_fields is value else f"{remedy} {_FORMAT_REMEDY}"
                    )
                )
    if problems:
        raise ProblemError(*problems)
    if "days" in fields and not fields.keys() & {"start", "end"}:
        fields.update(start=timedelta(0), end=DAY)
    if reason := _find_contradiction(fields):
        raise ProblemError(_make_problem(VARIABLE, value, reason, _FORMAT_REMEDY))
    return Window(**fields)


def _make_problem(variable: str, value: object, reason: str, remedy: str) -> Problem:
    return Problem(
        ProblemCode.BAD_WINDOW, f"{variable} is {value!s}, but {reason}.", remedy, variable=variable, value=str(value)
    )


def _find_contradiction(fields: Mapping[str, Any]) -> str:
    """Return the reason that `fields` do not form a valid window, or an empty string."""
    if "end" not in fields:
        return "it has no end"
    window = Window(**fields)
    start, end = window.start, window.end
    if start is not None and isinstance(start, datetime) != isinstance(end, datetime):
        return "start and end must both have a date, or neither"
    if "days" in fields and not isinstance(start, timedelta):
        return "days requires a start and an end that are times of day"
    if isinstance(start, datetime) and isinstance(end, datetime):
        return "" if window.to_utc(start) < window.to_utc(end) else "it ends before it starts"
    if start == end:
        return "the same start and end could mean no time or all day, which is 00:00 to 24:00"
    return "start must be earlier than 24:00" if start == DAY else ""


def _iterate_intervals(window: Window, started: datetime, now: datetime) -> Iterator[tuple[datetime, datetime]]:
    """Yield the window's opening and closing times in order, from yesterday to eight days ahead."""
    start, end = window.start, window.end
    if isinstance(end, datetime):
        yield window.to_utc(start) if isinstance(start, datetime) else now, window.to_utc(end)
    elif isinstance(start, timedelta):
        today = datetime.combine(window.to_local(now).date(), time())
        for day in (today + offset * DAY for offset in range(-1, 9)):
            if day.weekday() in window.days:
                yield window.to_utc(day + start), window.to_utc(day + end + (DAY if end < start else timedelta(0)))
    else:
        # Without a start, the end is its first occurrence after `started`, so a long run cannot extend by a day.
        closes = datetime.combine(window.to_local(started).date(), time()) + end
        yield now, window.to_utc(closes if window.to_utc(closes) > started else closes + DAY)


def check_window(window: Window | None, started: datetime, now: datetime, durations: Sequence[float]) -> str:
    """Return the reason that no node update may start at `now`, or an empty string if one may.

    `started` is the start of the run. `durations` are the seconds of its node updates so far, oldest first.
    """
    if window is None:
        return ""
    started, now = started.astimezone(UTC), now.astimezone(UTC)

    def format_time(instant: datetime) -> str:
        return f"{window.to_local(instant):%a %Y-%m-%d %H:%M %Z}"

    intervals = list(_iterate_intervals(window, started, now))
    upcoming = [(opens, closes) for opens, closes in intervals if closes > max(now, opens)]
    if not upcoming:
        return f"The window closed at {format_time(intervals[-1][1])}."
    opens, closes = upcoming[0]
    if opens > now:
        return f"The window is closed; it next opens at {format_time(opens)}."
    for next_opens, next_closes in upcoming[1:]:
        # Merge adjacent intervals, such as consecutive whole days.
        if next_opens <= closes:
            closes = next_closes
    remaining_seconds, estimated_seconds = (closes - now).total_seconds(), _estimate_update_seconds(durations)
    if estimated_seconds > remaining_seconds:
        return (
            f"The window closes in {format_duration(remaining_seconds)}, at {format_time(closes)}, "
            "and another node is unlikely to finish: "
            f"recent nodes took up to {format_duration(estimated_seconds)}."
        )
    return ""


def _estimate_update_seconds(durations: Sequence[float]) -> float:
    """Return the 90th percentile of the last 50 `durations`, so that one slow drain does not end the run early."""
    recent = sorted(durations[-50:])
    return recent[math.ceil(len(recent) * 0.9) - 1] if recent else 0.0
