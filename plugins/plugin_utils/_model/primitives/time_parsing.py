"""Parsers for times, weekdays and time zones, as typed or as YAML converts them. Each raises ValueError."""

import re
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY = timedelta(days=1)

_NAMED_TIMES = {"noon": "12:00", "midnight": "00:00"}
_NAMED_DAYS = {"weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun", "daily": "mon-sun"}
_BARE_NUMBER_ERROR = "a bare number could be an hour, a time with no colon or a duration"
_TIME_PATTERN = re.compile(r"(\d{1,2})(?::([0-5]\d)(?::([0-5]\d))?)? *(?:([ap])\.?m\.?)?", re.A)
_DATETIME_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d)(?:(?:t| +)(.+))?", re.A)
_QUARTER_HOUR = timedelta(minutes=15)
_LAST_MINUTE = DAY - timedelta(minutes=1)
_COLONLESS_TIME_PATTERN = re.compile(r"([01]?\d|2[0-4])([0-5]\d)([0-5]\d)?", re.A)


def parse_time(value: object) -> timedelta | datetime:
    """Parse a time of day into the wall-clock offset from midnight, or a date and time into a datetime."""
    if isinstance(value, int) and not isinstance(value, bool):
        return _parse_yaml_integer(value)
    text = str(value).strip().lower()
    if not (match := _DATETIME_PATTERN.fullmatch(text)):
        return _parse_time_of_day(text)
    if not match[2]:
        raise ValueError("a date alone could mean the start of that day or its end")
    if re.search(r"(z|[+-]\d\d(:?\d\d)?|\.\d+)$", match[2]):
        return datetime.fromisoformat(f"{match[1]}T{match[2].replace(' ', '').upper()}")
    return datetime.combine(date.fromisoformat(match[1]), datetime.min.time()) + _parse_time_of_day(match[2])


def _list_colonless_times(number: int) -> dict[str, timedelta]:
    """Return the times without a colon that YAML 1.1 reads as `number`, by spelling: `1200`, or the octal `0600`."""
    octal_text = f"0{number:o}"
    spellings = (str(number), *([octal_text] if len(octal_text) in (4, 6) else []))
    return {
        match[0]: timedelta(hours=int(match[1]), minutes=int(match[2]), seconds=int(match[3] or 0))
        for match in map(_COLONLESS_TIME_PATTERN.fullmatch, spellings)
        if match
    }


def _parse_yaml_integer(number: int) -> timedelta:
    """Undo YAML 1.1's base-60 conversion of `22:00` or `22:00:00`. The ranges of the two forms do not overlap.

    If a time without a colon gives the same `number`, the base-60 time must be the only one on a quarter hour.
    """
    if 60 <= number <= 24 * 60:
        time_of_day, text = timedelta(minutes=number), f"{number // 60}:{number % 60:02}"
    elif 60 * 60 <= number <= 24 * 60 * 60:
        time_of_day, text = timedelta(seconds=number), f"{number // 3600}:{number // 60 % 60:02}:{number % 60:02}"
    else:
        raise ValueError(_BARE_NUMBER_ERROR)
    is_round_time = not time_of_day % _QUARTER_HOUR or time_of_day == _LAST_MINUTE
    for spelling, other_time in _list_colonless_times(number).items():
        if not is_round_time or not other_time % _QUARTER_HOUR:
            raise ValueError(f"YAML reads both {spelling} and {text} as that number")
    return time_of_day


def _parse_time_of_day(text: str) -> timedelta:
    match = _TIME_PATTERN.fullmatch(_NAMED_TIMES.get(text, text))
    if text.isdigit():
        raise ValueError(_BARE_NUMBER_ERROR)
    if not match:
        raise ValueError(
            "a date must be written as year-month-day" if re.search(r"\d{4}", text) else "that is not a time"
        )
    hour, meridiem = int(match[1]), match[4]
    if meridiem:
        if not 1 <= hour <= 12:
            raise ValueError("am and pm require an hour from 1 to 12")
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    time_of_day = timedelta(hours=hour, minutes=int(match[2] or 0), seconds=int(match[3] or 0))
    if time_of_day > DAY:
        raise ValueError("a day ends at 24:00")
    return time_of_day


def parse_days(value: object) -> frozenset[int]:
    """Parse `sat`, `Mon-Fri`, `fri-mon`, `sat, sun` or a list of those into weekday numbers. Monday is 0."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    days: set[int] = set()
    for word in re.findall(r"[^,\s]+", re.sub(r" *[-\u2013] *| +to +", "-", text.lower())):
        start, dash, end = _NAMED_DAYS.get(word, word).partition("-")
        first, last = _parse_day(start), _parse_day(end if dash else start)
        days.update((first + offset) % 7 for offset in range((last - first) % 7 + 1))
    if not days:
        raise ValueError("with no day the window would never open")
    return frozenset(days)


def _parse_day(word: str) -> int:
    if word.isdigit():
        raise ValueError("days must be names, because day numbers can start at Sunday or at Monday")
    abbreviation = word.removesuffix(".")
    for index, name in enumerate(_DAY_NAMES):
        if len(abbreviation) >= 2 and f"{name}s".startswith(abbreviation):
            return index
    raise ValueError(f"{word!r} is not a day")


def parse_timezone(value: object) -> str:
    """Return the validated IANA time zone name in `value`."""
    name = str(value).strip()
    if name.upper() in ("UTC", "Z"):
        return "UTC"
    if name in ("EST", "MST"):
        raise ValueError("that time zone has no daylight saving time, unlike most regions that use the abbreviation")
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError("the time zone database has no such name") from None
    return name
