from datetime import UTC, datetime, timedelta

import pytest

from nodeward import times


@pytest.mark.parametrize(
    ("text", "seconds"), [("5s", 5), ("2.2h", 7920), ("14d", 1209600), ("1h30m", 5400), ("0", 0)]
)
def test_durations(text, seconds):
    assert times.parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["5", "-5s", "soon", "", "1e9d", "9" * 400 + "d"])
def test_a_duration_needs_a_unit_and_a_sane_size(text):
    with pytest.raises(ValueError, match=r"duration|hundred years"):
        times.parse_duration(text)


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T21:30:00Z",
        "2026-03-14 22:30+01:00",
        "2026/03/14 21:30:00",
        "14.03.2026 21:30",
        "3/14/2026 9:30 PM",
        "14-Mar-2026 21:30",
        "Sat Mar 14 21:30:00 2026",
        "March 14, 2026 21:30 UTC",
        "1773523800",
        "1773523800000",
    ],
)
def test_spellings_of_one_time(text):
    assert times.parse_time(text, UTC) == datetime(2026, 3, 14, 21, 30, tzinfo=UTC)


def test_day_and_month_are_never_guessed():
    with pytest.raises(ValueError, match="either number could be the month"):
        times.parse_time("01/02/2026", UTC)


def test_a_time_without_an_offset_gets_the_zones_own_at_that_date():
    oslo = times.parse_zone("Europe/Oslo")
    assert times.parse_time("2026-07-01 12:00", oslo).isoformat() == "2026-07-01T12:00:00+02:00"
    assert times.parse_time("2026-01-01 12:00", oslo).isoformat() == "2026-01-01T12:00:00+01:00"


@pytest.mark.parametrize(
    ("name", "month"),
    [("juil.", 7), ("juin", 6), ("kwi", 4), ("marras", 11), ("12月", 12), ("Foo", None)],
)
def test_month_names(name, month):
    assert times.month_number(name) == month
