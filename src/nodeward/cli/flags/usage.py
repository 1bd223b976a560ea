"""The flags of every command that reads usage."""

import functools
import os
from datetime import UTC, datetime
from typing import Any

import click

from nodeward import files, times
from nodeward.cli.output import Command
from nodeward.errors import parsed
from nodeward.inputs.usage import UsageSource

_FLAGS = [
    click.option(
        "--prometheus", "url", metavar="URL", help="Read usage from Prometheus, Thanos or Mimir."
    ),
    click.option(
        "--prometheus-token-file",
        "token_file",
        metavar="FILE",
        help="A bearer token; or set PROMETHEUS_TOKEN.",
    ),
    click.option("--prometheus-ca", "ca_file", metavar="FILE", help="The certificates to trust."),
    click.option(
        "--prometheus-header",
        "headers",
        multiple=True,
        metavar="'NAME: VALUE'",
        help="Such as X-Scope-OrgID.",
    ),
    click.option("--usage", "table", metavar="FILE", help="Read usage from CSV."),
    click.option(
        "--history", metavar="DURATION", help="How much usage counts. [default: 14d; all of a CSV]"
    ),
    click.option("--until", metavar="TIME", help="When that ends. [default: now]"),
    click.option(
        "--timezone", metavar="ZONE", default="local", help="The zone of times that give none."
    ),
]


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":" if ":" in text else "=")
    if not colon or not name.strip():
        raise ValueError("write it as 'NAME: VALUE'")
    return name.strip(), value.strip()


def flags(command: Command) -> Command:
    """Passes them on as `usage`."""

    @functools.wraps(command)
    def wrapper(
        url: str | None,
        token_file: str | None,
        ca_file: str | None,
        headers: tuple[str, ...],
        **given: Any,
    ) -> int:
        table, history, until = (given.pop(name) for name in ("table", "history", "until"))
        if url and table:
            raise click.UsageError("give --prometheus or --usage, not both")
        now, zone = datetime.now(UTC), parsed("--timezone", given.pop("timezone"), times.parse_zone)
        server = None
        if url:
            from nodeward.prometheus import Server

            token = (
                files.read_text(token_file)
                if token_file
                else os.environ.get("PROMETHEUS_TOKEN", "")
            )
            pairs = tuple(parsed("--prometheus-header", text, _header) for text in headers)
            server = Server(url, token.strip() or None, ca_file, pairs)
        usage = UsageSource(
            now,
            server,
            table,
            parsed("--until", until, lambda text: times.parse_moment(text, zone, now))
            if until
            else None,
            parsed("--history", history, times.parse_duration) if history else None,
            zone,
        )
        return command(usage=usage, **given)

    return functools.reduce(lambda inner, flag: flag(inner), reversed(_FLAGS), wrapper)
