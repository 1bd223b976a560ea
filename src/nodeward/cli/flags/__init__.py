"""The flags that several commands share. A group is a decorator that passes them on as one value."""

from collections.abc import Callable
from datetime import datetime, tzinfo

import click

from nodeward import times
from nodeward.cli.output import Command
from nodeward.errors import parsed


def parsed_flag(
    flag: str, parse: Callable[[str], object], metavar: str, text: str, default: str | None = None
) -> Callable[[Command], Command]:
    """Declare a flag whose value arrives parsed. Without a default, an empty value is None."""

    def convert(_context: click.Context, _flag: click.Parameter, given: str) -> object:
        return parsed(flag, given, parse) if given or default else None

    return click.option(
        flag, metavar=metavar, help=text, default=default, show_default=True, callback=convert
    )


def duration_flag(flag: str, text: str, default: str | None = None) -> Callable[[Command], Command]:
    return parsed_flag(flag, times.parse_duration, "DURATION", text, default)


def timezone_flag(text: str = "The zone of times that give none.") -> Callable[[Command], Command]:
    return click.option(
        "--timezone",
        "zone",
        metavar="ZONE",
        default="local",
        help=text,
        callback=lambda _context, _flag, given: parsed("--timezone", given, times.parse_zone),
    )


def parse_moment(
    flag: str, text: str | None, zone: tzinfo | None, now: datetime
) -> datetime | None:
    """Parse a time or an age. It depends on `--timezone`, so the flag cannot do this itself."""
    return parsed(flag, text, lambda given: times.parse_moment(given, zone, now)) if text else None
