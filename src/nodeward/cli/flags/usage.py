"""The flags of every command that reads usage."""

import functools
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from nodeward.cli.flags import duration_flag, parse_moment, prometheus, timezone_flag
from nodeward.cli.output import Command
from nodeward.inputs.usage import UsageSource

if TYPE_CHECKING:
    from nodeward.prometheus import Server


def flags(command: Command) -> Command:
    """Add the flags that say where usage comes from, and pass them on as `usage`."""

    @prometheus.flags("usage")
    @click.option("--usage", "table", metavar="FILE", help="Read usage from CSV.")
    @duration_flag("--history", "How much usage counts. [default: 14d; all of a CSV]")
    @click.option("--until", metavar="TIME", help="When that history ends. [default: now]")
    @timezone_flag()
    @functools.wraps(command)
    def wrapper(server: "Server | None", table: str | None, until: str | None, **given: Any) -> int:
        if server and table:
            raise click.UsageError("give --prometheus or --usage, not both")
        now, zone = datetime.now(UTC), given.pop("zone")
        end = parse_moment("--until", until, zone, now)
        usage = UsageSource(now, server, table, end, given.pop("history"), zone)
        return command(usage=usage, **given)

    return wrapper
