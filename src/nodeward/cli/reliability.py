"""`nodeward report` and `spares`"""

import functools
import io
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, TypeVar, cast

import click

from nodeward import files, times
from nodeward.cli import output
from nodeward.cli.flags import logs
from nodeward.cli.output import Command
from nodeward.errors import NodewardError, parsed
from nodeward.words import parse_share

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
@logs.flags
@output.flags("csv", "html")
def report(
    inventory: Sequence[str],
    jobs: Sequence[str],
    outages: Sequence[str],
    fleet_size: int | None,
    job_window: str,
    slurmd_timeout: str,
    mttr: str | None,
    logs: logs.Logs,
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


T = TypeVar("T")


def _duration(flag: str, meaning: str, default: str | None = None) -> Callable[[Command], Command]:
    return click.option(flag, metavar="DURATION", default=default, show_default=True, help=meaning)


@click.command("spares")
@click.option(
    "--nodes",
    type=click.IntRange(1, MOST_NODES),
    metavar="N",
    help="How many the job needs. By default the whole fleet, or else one.",
)
@click.option(
    "--unit",
    type=click.Choice(["node", "gpu"], case_sensitive=False),
    default="node",
    show_default=True,
    help="What --nodes counts, and what fails.",
)
@click.option("--availability", metavar="SHARE", help="Of one node, such as 99.3%.")
@_duration("--mttf", "One node's mean time to failure.")
@_duration("--mttr", "Its mean time to repair.")
@outages_flag
@fleet_size_flag
@click.option("--since", metavar="TIME", help="The start of the outages' period.")
@click.option("--until", metavar="TIME", help="Its end.")
@click.option(
    "--timezone", metavar="ZONE", default="local", help="The zone of times that give none."
)
@click.option(
    "--target",
    metavar="SHARE",
    default="99.9%",
    show_default=True,
    help="How surely the job must have enough nodes.",
)
@_duration("--duration", "How long the simulated job runs.", "30d")
@_duration("--faster", "A repair time to compare with.", "5m")
@_duration("--checkpoint", "How long a checkpoint stalls the job.", "1m")
@_duration("--restart", "How long the job takes to start again.", "5m")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="For the simulation.")
@output.flags("csv")
def spares(
    nodes: int | None,
    unit: Literal["node", "gpu"],
    outages: Sequence[str],
    fleet_size: int | None,
    seed: int,
    output: output.Output,
    **texts: str,
) -> int:
    """Say how many spare nodes a job needs, and what faster repairs would save.

    \b
    Examples:
      nodeward spares --nodes 8 --availability 99.3%
      nodeward spares --nodes 152 --mttf 292h --mttr 2.2h
      nodeward spares --outages outages.csv --fleet-size 400 --target 99%
    """
    from nodeward.commands import spares as api
    from nodeward.reliability.spares.estimates import Question
    from nodeward.views import spares as view

    def given(name: str, parse: Callable[[str], T]) -> T:
        return parsed(f"--{name}", texts[name], parse)

    def optional(name: str, parse: Callable[[str], T]) -> T | None:
        return given(name, parse) if texts[name] else None

    zone = given("timezone", times.parse_zone)
    moment = functools.partial(times.parse_moment, zone=zone, now=datetime.now(UTC))
    failures = api.NodeFailures(
        optional("availability", parse_share),
        optional("mttf", times.parse_duration),
        optional("mttr", times.parse_duration),
        outages,
        fleet_size,
        optional("since", moment),
        optional("until", moment),
        zone,
    )
    spans = "duration", "faster", "checkpoint", "restart"
    question = Question(
        nodes=nodes,
        unit=unit,
        target=given("target", parse_share),
        seed=seed,
        **{name: given(name, times.parse_duration) for name in spans},
    )
    output.emit(api.spares(question, failures), view.show, csv=view.as_csv)
    return 0
