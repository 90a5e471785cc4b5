import pickle
import time
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from plugins.plugin_utils._model.inputs.window import Window, check_window, parse_window
from plugins.plugin_utils._model.primitives.problem import ProblemError


def load_window(text):
    return parse_window(yaml.safe_load(text))


def parse_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def check_window_at(text, now, started=None, durations=()):
    return check_window(load_window(text), parse_utc(started or now), parse_utc(now), durations)


@pytest.mark.parametrize("text", ["", "''", "{}"])
def test_empty_value_means_no_window(text):
    assert load_window(text) is None
    assert check_window_at(text, "2030-01-05 12:00") == ""


@pytest.mark.parametrize(
    ("minutes", "spellings"),
    [
        (22 * 60, ["22:00", "'22:00'", "22:00:00", "10pm", "10 PM", "10:00 p.m.", "{end: 22:00}"]),
        (20 * 60, ["'20:00'", "20:00:00", "8pm"]),
        (21 * 60 + 40, ["'21:40'", "9:40pm"]),
        (6 * 60, ["06:00", "6:00", "6:00:00", "06:00:00", "6am"]),
        (30, ["0:30", "00:30", "12:30am"]),
        (12 * 60, ["12pm", "noon", "12:00"]),
        (23 * 60 + 59, ["23:59"]),
        (24 * 60, ["24:00", "'24:00'"]),
    ],
)
def test_equivalent_time_formats_parse_to_the_same_window(minutes, spellings):
    assert {load_window(text) for text in spellings} == {Window(timedelta(minutes=minutes))}


@pytest.mark.parametrize(
    "text",
    [
        "2030-01-05T06:00:00+01:00",
        "'2030-01-05T05:00:00Z'",
        "'2030-01-05 06:00 +01:00'",
        "{end: 2030-01-05 06:00:00, timezone: Europe/Berlin}",
        "{end: '2030-01-05T06:00:00', timezone: Europe/Berlin}",
        "{end: 2030-01-05 6am, timezone: Europe/Berlin}",
    ],
)
def test_window_closes_at_an_end_with_a_date(text):
    assert check_window_at(text, "2030-01-05 04:59") == ""
    assert check_window_at(text, "2030-01-05 05:00").startswith("The window closed at")


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("sat", {5}),
        ("Mon-Fri", {0, 1, 2, 3, 4}),
        ("fri - mon", {4, 5, 6, 0}),
        ("[Saturday, tues-thurs]", {5, 1, 2, 3}),
        ("sat, sun", {5, 6}),
        ("Sat.-Sun.", {5, 6}),
        ("weekends", {5, 6}),
    ],
)
def test_day_names_and_ranges_parse_to_weekday_numbers(text, days):
    assert load_window(f"days: {text}").days == days


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("6", "could be an hour"),
        ("2200", "could be an hour"),
        ("'1320'", "could be an hour"),
        ("0600", "both 0600 and 6:24"),
        ("1300", "both 1300 and 21:40"),
        ("{start: 1200, end: 1230}", "both 1200 and 20:00"),
        ("900", "both 900 and 15:00"),
        ("1215", "both 1215 and 20:15"),
        ("1310", "both 1310 and 21:50"),
        ("0715", "both 0715 and 7:41"),
        ("60000", "both 60000 and 16:40:00"),
        ("830", "both 830 and 13:50"),
        ("06/01/2030 04:00", "year-month-day"),
        ("22.30", "not a time"),
        ("true", "not a time"),
        ("'25:00'", "ends at 24:00"),
        ("13pm", "1 to 12"),
        ("2030-01-05", "start of that day or its end"),
        ("'2030-02-30 06:00'", "range"),
        ("{start: 22:00}", "no end"),
        ("{start: 22:00, end: 10pm}", "all day"),
        ("{days: sat, end: 6am}", "days requires a start"),
        ("{days: [6]}", "must be names"),
        ("{days: []}", "never open"),
        ("{days: s}", "not a day"),
        ("{start: 22:00, end: 2030-01-05 06:00}", "both have a date"),
        ("{start: 2030-01-06 06:00, end: 2030-01-05 06:00}", "ends before"),
        ("{end: 6am, timezone: Europe}", "no such name"),
        ("{end: 6am, timezone: EST}", "daylight saving time"),
        ("{end: 6am, tz: UTC}", "only keys"),
    ],
)
def test_invalid_window_is_rejected_with_a_reason(text, expected_message):
    with pytest.raises(ProblemError, match=expected_message) as exc_info:
        load_window(text)
    assert exc_info.value.problems[0].variable.startswith("kubelet_reservation_window")


@pytest.mark.parametrize("template", ["{}{:02}", "{:02}{:02}", "{:02}{:02}00"])
def test_no_quarter_hour_without_a_colon_is_read_as_another_time(template):
    for hour in range(25):
        for minute in range(0, 60, 15):
            with pytest.raises(ProblemError):
                load_window(template.format(hour, minute))


OVERNIGHT_WINDOW = "{days: sat, start: 22:00, end: 06:00, timezone: Europe/Berlin}"


def test_window_is_picklable():
    assert pickle.loads(pickle.dumps(load_window(OVERNIGHT_WINDOW))) == load_window(OVERNIGHT_WINDOW)


def test_overnight_window_belongs_to_its_start_day():
    assert (
        check_window_at(OVERNIGHT_WINDOW, "2030-01-05 03:00")
        == "The window is closed; it next opens at Sat 2030-01-05 22:00 CET."
    )
    assert (
        check_window_at(OVERNIGHT_WINDOW, "2030-01-05 21:00")
        == check_window_at(OVERNIGHT_WINDOW, "2030-01-06 04:59")
        == ""
    )
    assert "Sat 2030-01-12 22:00" in check_window_at(OVERNIGHT_WINDOW, "2030-01-06 05:00")


@pytest.mark.parametrize(
    ("end", "closes"),
    [
        ("06:00", "2030-03-31 04:00"),
        ("06:00", "2030-10-27 05:00"),
        pytest.param("02:30", "2030-03-31 01:00", id="skipped"),
        pytest.param("02:30", "2030-10-27 00:30", id="repeated"),
    ],
)
def test_window_closes_correctly_across_daylight_saving_transitions(end, closes):
    window = load_window(OVERNIGHT_WINDOW.replace("06:00", end))
    before = parse_utc(closes) - timedelta(seconds=1)
    assert check_window(window, before, before, ()) == ""
    assert "is closed" in check_window(window, before, parse_utc(closes), ())


def test_end_without_start_is_its_first_occurrence_after_the_run_starts():
    text = "{end: 06:00, timezone: utc}"
    assert check_window_at(text, "2030-01-06 05:59", started="2030-01-05 22:00") == ""
    assert (
        check_window_at(text, "2030-01-06 06:01", "2030-01-05 22:00")
        == "The window closed at Sun 2030-01-06 06:00 UTC."
    )


def test_timezone_defaults_to_that_of_the_controller(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        message = check_window_at("{start: 22:00, end: 23:00}", "2030-01-05 22:30")
    time.tzset()
    assert "Sun 2030-01-06 22:00 JST" in message


def test_update_is_refused_if_unlikely_to_finish_in_the_window():
    now = "2030-01-06 04:55"
    assert check_window_at(OVERNIGHT_WINDOW, now, durations=[200, 290]) == ""
    assert "closes in 5m00s" in check_window_at(OVERNIGHT_WINDOW, now, durations=[200, 310])
    assert check_window_at(OVERNIGHT_WINDOW, now, durations=[3000] + [60] * 20) == ""


def test_consecutive_whole_days_do_not_close_at_midnight():
    text = "{days: sat-sun, timezone: UTC}"
    assert check_window_at(text, "2030-01-05 23:59", durations=[600]) == ""
    assert "unlikely" in check_window_at(text, "2030-01-06 23:59", durations=[600])
