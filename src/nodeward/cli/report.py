"""`nodeward report`"""

import io
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import click

from nodeward import files, times
from nodeward.cli import output
from nodeward.cli.flags import log_flags
from nodeward.errors import NodewardError, parsed

if TYPE_CHECKING:
    from nodeward.reliability.report import Report

MOST_NODES = 1_000_000
outages_flag = click.option(
    "--outages",
    multiple=True,
    metavar="FILE",
    help="CSV, sacctmgr show event, slurmctld.log, or nodeward repairs export.",
)
fleet_size_flag = click.option(
    "--fleet-size",
    type=click.IntRange(1, MOST_NODES),
    metavar="N",
    help="How many nodes there are, with those that no input names.",
)


@click.command("report")
@click.option(
    "--inventory",
    multiple=True,
    metavar="FILE",
    help="CSV, a Kubernetes dump, or scontrol show node.",
)
@click.option("--jobs", multiple=True, metavar="FILE", help="The output of sacct.")
@outages_flag
@fleet_size_flag
@click.option(
    "--job-window",
    metavar="DURATION",
    default="20s",
    show_default=True,
    help="How soon after an error a job must fail to have failed with it.",
)
@click.option(
    "--slurmd-timeout",
    metavar="DURATION",
    default="300s",
    show_default=True,
    help="Slurm's SlurmdTimeout, by which a NODE_FAIL may be late.",
)
@click.option("--mttr", metavar="DURATION", help="A repair time for the availability formula.")
@log_flags.flags
@output.flags("csv", "html")
def command(
    inventory: Sequence[str],
    jobs: Sequence[str],
    outages: Sequence[str],
    fleet_size: int | None,
    job_window: str,
    slurmd_timeout: str,
    mttr: str | None,
    logs: log_flags.Logs,
    output: output.Output,
) -> int:
    """Say how often the fleet's GPUs fail, what that costs, and what to do first.

    PATH is as for `nodeward scan`. Every input is optional, and the report names what would
    supply the rest. Beside --jobs or --outages, a pipe is read only if - names it.

    \b
    Examples:
      nodeward report /srv/syslog --inventory nodes.csv --since 180d
      nodeward report events.parquet --inventory nodes.txt --jobs sacct.txt -o html > report.html
      nodeward report --outages outages.csv --fleet-size 400
    """
    from nodeward.commands import report as api
    from nodeward.reliability.inputs import Settings
    from nodeward.views.report import terminal

    named = click.get_current_context().params["paths"]
    if [*named, *inventory, *jobs, *outages].count(files.STDIN) > 1:
        raise NodewardError("standard input can be only one of the inputs")
    piped = logs.paths and not (named or jobs or outages or files.STDIN in inventory)
    reads_logs = named or not (inventory or jobs or outages) or (piped and _has_input())
    settings = Settings(
        since=logs.options.since,
        until=logs.options.until,
        zone=logs.options.zone,
        window=logs.options.window,
        job_window=parsed("--job-window", job_window, times.parse_duration),
        slurmd_timeout=parsed("--slurmd-timeout", slurmd_timeout, times.parse_duration),
        mttr=parsed("--mttr", mttr, times.parse_duration) if mttr else None,
        policy=logs.policy,
    )
    records = api.Records(inventory, jobs, outages, fleet_size)
    report = api.report(logs.scan if reads_logs else None, records, settings)
    output.emit(report, terminal.show, csv=terminal.as_csv, html=_as_html)
    return 0


def _has_input() -> bool:
    return bool(cast(io.BufferedReader, sys.stdin.buffer).peek(1))


def _as_html(report: "Report") -> str:
    from nodeward.views.report import page

    return page.as_html(report)
