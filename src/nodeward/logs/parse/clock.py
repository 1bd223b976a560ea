"""The clocks of log lines. Both wall time and uptime are whole microseconds."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from nodeward import times

SECOND = 1_000_000
UNKNOWN = -1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Timestamp(NamedTuple):
    wall: int
    offset: int
    """Seconds east of UTC."""
    year_inferred: bool = False


def micros(seconds: str) -> int:
    whole, _, fraction = seconds.partition(".")
    return int(whole) * SECOND + int(fraction[:6].ljust(6, "0"))


def wall_of(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def time_of(wall: int, offset: int) -> datetime:
    return (_EPOCH + wall * _MICROSECOND).astimezone(timezone(timedelta(seconds=offset)))


def offset_of(time: datetime | None) -> int:
    return int(offset.total_seconds()) if time and (offset := time.utcoffset()) else 0


class Calendar:
    """Completes the dates of one file.

    A date with no year gets the latest year that does not put it after `latest`. That holds
    across New Year and in any order of lines, for a file that spans less than a year.
    """

    def __init__(self, zone: tzinfo | None, latest: datetime, inferred: bool = True) -> None:
        self._zone, self._latest, self._inferred = zone, latest, inferred
        self._hours: dict[tuple[str | None, ...], Timestamp | None] = {}

    def hour(
        self, year: str | None, month: str, day: str, hour: str, offset: str | None
    ) -> Timestamp | None:
        """Return the start of an hour, or None if there is no such time."""
        key = year, month, day, hour, offset
        if key not in self._hours:
            self._hours[key] = self._find(*key)
        return self._hours[key]

    def zones(self) -> frozenset[bool]:
        return frozenset(key[-1] is not None for key, stamp in self._hours.items() if stamp)

    def _find(
        self, year: str | None, month: str, day: str, hour: str, offset: str | None
    ) -> Timestamp | None:
        last = self._latest.year
        for candidate in [int(year)] if year else range(last, last - 8, -1):  # back to a leap year
            try:
                naive = datetime(candidate, times.month_number(month) or 0, int(day), int(hour))  # noqa: DTZ001
                time = times.in_zone(naive, times.parse_zone(offset) if offset else self._zone)
            except (ValueError, OverflowError):
                continue
            if 1971 <= candidate < 3000 and (year or time <= self._latest):
                return Timestamp(wall_of(time), offset_of(time), self._inferred and not year)
        return None  # 1970 too: that is a clock which was not set yet
