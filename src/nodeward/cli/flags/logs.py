"""The flags of every command that reads logs."""

import functools
import os
import stat
import sys
from datetime import UTC, datetime
from typing import Any, NamedTuple

import click

from nodeward import files, times
from nodeward.cli import config
from nodeward.cli.output import Command, progress_bar
from nodeward.commands import scan as api
from nodeward.errors import parsed
from nodeward.health import Policy, RecordedRepair, Scan
from nodeward.inputs.recorded_repairs import read_recorded
from nodeward.logs import ReadOptions
from nodeward.logs.options import YEARS

_FLAGS = [
    click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False)),
    click.option("--host", metavar="NAME", help="The host of lines that name none."),
    click.option(
        "--year",
        type=click.IntRange(YEARS[0], YEARS[-1]),
        metavar="YEAR",
        help="The year in which logs without one start.",
    ),
    click.option(
        "--timezone",
        metavar="ZONE",
        default="local",
        help="The zone of times that give none, such as UTC.",
    ),
    click.option(
        "--since", metavar="TIME", help="Leave out earlier events. A time, or an age such as 14d."
    ),
    click.option("--until", metavar="TIME", help="Leave out all that came later."),
    click.option(
        "--window",
        metavar="DURATION",
        default="5s",
        show_default=True,
        help="The longest gap within an incident.",
    ),
    config.flag,
    click.option(
        "--repaired",
        multiple=True,
        metavar="HOST[:PCI]@TIME",
        help="A reset that was done, or a file of them.",
    ),
    click.option(
        "--replaced",
        multiple=True,
        metavar="HOST[:PCI]@TIME",
        help="A card that was swapped, or a file of them.",
    ),
    click.option("--events", is_flag=True, help="List every event too."),
    click.option(
        "--save", metavar="FILE.parquet", help="Store the events, to be read in place of the logs."
    ),
    click.option("--dask", metavar="ADDRESS", help="Work on this Dask cluster."),
]


class Logs(NamedTuple):
    paths: list[str]
    options: ReadOptions
    policy: Policy
    repairs: list[RecordedRepair]
    now: datetime

    def scan(self) -> Scan:
        with progress_bar("Reading logs") as progress:
            return api.scan(self.paths, self.options, self.policy, self.repairs, progress)


def flags(command: Command) -> Command:
    """Passes them on as `logs`."""

    @functools.wraps(command)
    def wrapper(**given: Any) -> int:
        now, zone = datetime.now(UTC), parsed("--timezone", given.pop("timezone"), times.parse_zone)
        moment = functools.partial(times.parse_moment, zone=zone, now=now)
        since, until = given.pop("since"), given.pop("until")
        options = ReadOptions(
            zone=zone,
            since=parsed("--since", since, moment) if since else None,
            until=parsed("--until", until, moment) if until else None,
            window=parsed("--window", given.pop("window"), times.parse_duration),
            **{name: given.pop(name) for name in ("host", "year", "events", "save", "dask")},
        )
        repairs = read_recorded(given.pop("repaired"), given.pop("replaced"), zone, now)
        paths = list(given.pop("paths")) or [files.STDIN] * _is_piped()
        logs = Logs(paths, options, given.pop("policy"), repairs, now)
        return command(logs=logs, **given)

    return functools.reduce(lambda inner, flag: flag(inner), reversed(_FLAGS), wrapper)


def _is_piped() -> bool:
    """Neither a terminal nor /dev/null, which is what cron and systemd give."""
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
