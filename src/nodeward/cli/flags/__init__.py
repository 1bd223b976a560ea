"""The flags that several commands share. A group is a decorator that passes them on as one value."""

import functools
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any

import click

from nodeward import times
from nodeward.cli.output import Command
from nodeward.errors import parsed

Flag = Callable[[Command], Command]
Values = dict[str, Any]


def flag_group(name: str, build: Callable[[Values], object], *flags: Flag) -> Flag:
    """Join flags into a group. `build` pops their values, and its result is passed as `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> int:
            built = build(values)
            return command(**values, **{name: built})

        flagged: Command = wrapper
        for flag in reversed(flags):
            flagged = flag(flagged)
        return flagged

    return decorate


def text_flag(flag: str, metavar: str, text: str, default: object = None, **more: Any) -> Flag:
    """Declare a flag that takes a value. Its help shows the default, if it has one."""
    return click.option(
        flag, metavar=metavar, help=text, default=default, show_default=True, **more
    )


def parsed_flag(
    flag: str,
    parse: Callable[[str], object],
    metavar: str,
    text: str,
    default: str | None = None,
    parse_empty: bool = False,
    **more: Any,
) -> Flag:
    """Declare a flag whose value arrives parsed. Repeated values are joined by commas first.

    An empty value is None, unless there is a default or `parse_empty` is set.
    """

    def convert(_context: click.Context, _flag: click.Parameter, given: Any) -> object:
        given = ",".join(given) if isinstance(given, tuple) else given
        is_unset = given is None or not (given or default or parse_empty)
        return None if is_unset else parsed(flag, given, parse)

    return text_flag(flag, metavar, text, default, callback=convert, **more)


def duration_flag(flag: str, text: str, default: str | None = None) -> Flag:
    return parsed_flag(flag, times.parse_duration, "DURATION", text, default)


def timezone_flag(text: str = "The zone of times that give none.") -> Flag:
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
