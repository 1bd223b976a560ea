"""Arguments as Python has them, or as the command line spells them."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo

from nodeward import times
from nodeward.errors import parsed

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Words = str | Iterable[str]
Time = datetime | str
Duration = timedelta | str
Zone = tzinfo | str | None


def path(given: Path | None) -> str | None:
    return None if given is None else os.fspath(given)


def paths(given: Paths) -> list[str]:
    return [os.fspath(p) for p in ([given] if isinstance(given, str | os.PathLike) else given)]


def words(given: Words) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def zone(given: Zone) -> tzinfo | None:
    return parsed("timezone", given, times.parse_zone) if isinstance(given, str) else given


def moment(name: str, given: Time | None, within: tzinfo | None) -> datetime | None:
    if isinstance(given, str):
        return parsed(name, given, lambda text: times.parse_moment(text, within, datetime.now(UTC)))
    return times.in_zone(given, within) if given and given.tzinfo is None else given


def duration(name: str, given: Duration) -> timedelta:
    return given if isinstance(given, timedelta) else parsed(name, str(given), times.parse_duration)
