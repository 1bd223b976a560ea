"""The flags of every command that reads logs."""

import functools
import os
import stat
import sys
from datetime import datetime
from typing import Any, NamedTuple

import click
from msgspec.structs import replace

from nodeward import files
from nodeward.cli import config
from nodeward.cli.flags import duration_flag, parse_moment, timezone_flag
from nodeward.cli.output import Command, progress_bar
from nodeward.clock import REAL_CLOCK
from nodeward.commands import scan as api
from nodeward.health import Policy, RecordedRepair, Scan
from nodeward.inputs.recorded_repairs import read_recorded
from nodeward.logs import ReadOptions
from nodeward.logs.options import YEARS

_repair_flag = functools.partial(click.option, multiple=True, metavar="HOST[:PCI]@TIME")


class Logs(NamedTuple):
    paths: list[str]
    options: ReadOptions
    policy: Policy
    repairs: list[RecordedRepair]
    now: datetime

    def scan(self) -> Scan:
        with progress_bar("Reading logs") as progress:
            return api.scan(self.paths, self.options, self.policy, self.repairs, progress)

    def scan_with_gaps(self) -> Scan:
        return self._replace(options=replace(self.options, gaps=True)).scan()


def flags(command: Command) -> Command:
    """Add the paths of logs and the flags for reading them, and pass them on as `logs`."""

    @click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False))
    @click.option("--host", metavar="NAME", help="The host, for log lines that name none.")
    @click.option(
        "--year",
        type=click.IntRange(YEARS[0], YEARS[-1]),
        metavar="YEAR",
        help="The year of the first line, for logs that give none.",
    )
    @timezone_flag("The time zone, for times that give none, such as UTC.")
    @click.option(
        "--since", metavar="TIME", help="Leave out earlier events. A time, or an age such as 14d."
    )
    @click.option("--until", metavar="TIME", help="Leave out later events.")
    @duration_flag("--window", "Like events this close together are one incident.", "5s")
    @config.flag
    @_repair_flag(
        "--repaired",
        help="Record a reset, so that earlier faults count as over; or a file of such records.",
    )
    @_repair_flag("--replaced", help="Record a swapped card; or a file of such records.")
    @click.option("--events", is_flag=True, help="List every event too.")
    @click.option(
        "--save", metavar="FILE.parquet", help="Store the events, to be read in place of the logs."
    )
    @click.option("--dask", metavar="ADDRESS", help="Spread the work over this Dask cluster.")
    @functools.wraps(command)
    def wrapper(since: str | None, until: str | None, **given: Any) -> int:
        now, zone = REAL_CLOCK.now(), given.pop("zone")
        plain = ("host", "year", "window", "events", "save", "dask")
        options = ReadOptions(
            zone=zone,
            since=parse_moment("--since", since, zone, now),
            until=parse_moment("--until", until, zone, now),
            **{name: given.pop(name) for name in plain},
        )
        repairs = read_recorded(given.pop("repaired"), given.pop("replaced"), zone, now)
        paths = list(given.pop("paths")) or ([files.STDIN] if _is_piped() else [])
        logs = Logs(paths, options, given.pop("policy"), repairs, now)
        return command(logs=logs, **given)

    return wrapper


def _is_piped() -> bool:
    """Say if standard input is neither a terminal nor /dev/null, which cron and systemd give."""
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
