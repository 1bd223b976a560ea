"""`nodeward report` and `spares`"""

import functools
import io
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, cast

import click

from nodeward import files
from nodeward.cli import config, output
from nodeward.cli.flags import (
    duration_flag,
    logs,
    parse_moment,
    parsed_flag,
    prometheus,
    timezone_flag,
)
from nodeward.cli.flags.slurm import was_typed
from nodeward.errors import NodewardError
from nodeward.words import parse_share

if TYPE_CHECKING:
    from nodeward.inputs.cluster import ClusterSource
    from nodeward.prometheus import Server

MOST_NODES = 1_000_000
_files_flag = functools.partial(click.option, multiple=True, metavar="FILE")
outages_flag = _files_flag(
    "--outages", help="CSV, sacctmgr show event, slurmctld.log, or nodeward repairs export."
)
fleet_size_flag = click.option(
    "--fleet-size",
    type=click.IntRange(1, MOST_NODES),
    metavar="N",
    help="How many nodes there are, with those that no input names.",
)


@click.command("report")
@_files_flag("--inventory", help="CSV, a Kubernetes dump, or scontrol show node.")
@_files_flag("--jobs", help="The output of sacct.")
@prometheus.flags("jobs")
@click.option(
    "--cluster",
    "dumps",
    multiple=True,
    metavar="PATH",
    help="Read jobs from a Kubernetes dump's pods.",
)
@click.option("--live", is_flag=True, help="Read jobs from the live cluster's pods and repairs.")
@click.option("--kubeconfig", metavar="FILE", help="For --live, which it implies.")
@click.option("--context", metavar="NAME", help="The kubeconfig's context. It implies --live too.")
@outages_flag
@fleet_size_flag
@duration_flag(
    "--job-window", "How soon after an error a job must fail to have failed with it.", "20s"
)
@duration_flag(
    "--slurmd-timeout", "Slurm's SlurmdTimeout, by which a NODE_FAIL may be late.", "300s"
)
@duration_flag("--mttr", "A repair time for the availability formula.")
@logs.flags
@output.flags("csv", "html")
def report(
    inventory: Sequence[str],
    jobs: Sequence[str],
    server: "Server | None",
    dumps: Sequence[str],
    live: bool,
    kubeconfig: str | None,
    context: str | None,
    outages: Sequence[str],
    fleet_size: int | None,
    logs: logs.Logs,
    output: output.Output,
    **durations: Any,
) -> int:
    """Say how often the fleet's GPUs fail, what that costs, and what to do first.

    PATH is as for `nodeward scan`. Every input is optional, and the report names what would
    supply the rest. Beside jobs or outages, a pipe is read only if - names it.

    \b
    Examples:
      nodeward report /srv/syslog --inventory nodes.csv --since 180d
      nodeward report events.parquet --inventory nodes.txt --jobs sacct.txt -o html > report.html
      nodeward report /srv/syslog --prometheus http://localhost:9090 --live
      nodeward report --outages outages.csv --fleet-size 400
    """
    from nodeward.commands import report as api
    from nodeward.reliability.inputs import StudySettings
    from nodeward.views import report as view

    named = click.get_current_context().params["paths"]
    if [*named, *inventory, *jobs, *dumps, *outages].count(files.STDIN) > 1:
        raise NodewardError("standard input can be only one of the inputs")
    cluster = _cluster(dumps, kubeconfig, context, live=live)
    has_records = jobs or outages or cluster or server
    piped = logs.paths and not (named or has_records or files.STDIN in inventory)
    reads_logs = named or not (inventory or has_records) or (piped and _has_input())
    settings = StudySettings(
        since=logs.options.since,
        until=logs.options.until,
        zone=logs.options.zone,
        window=logs.options.window,
        policy=logs.policy,
        **durations,
    )
    records = api.RecordFiles(inventory, jobs, outages, fleet_size, cluster, server)
    report = api.report(logs.scan_with_gaps if reads_logs else None, records, settings)
    output.emit(report, view.show, shows_warnings=True, csv=view.as_csv, html=view.as_html)
    return 0


def _cluster(
    dumps: Sequence[str], kubeconfig: str | None, context: str | None, *, live: bool
) -> "ClusterSource | None":
    """Choose the cluster to read jobs from, if one was asked for."""
    live = live or was_typed("kubeconfig") or was_typed("context")
    if live and dumps:
        raise click.UsageError("--cluster reads files; it cannot go with a live cluster")
    if not (live or dumps):
        return None
    from nodeward.inputs.cluster import ClusterSource

    return ClusterSource(dumps, kubeconfig, context, site_kinds=config.current().workloads)


def _has_input() -> bool:
    return bool(cast(io.BufferedReader, sys.stdin.buffer).peek(1))


@click.command("spares")
@click.option(
    "--nodes",
    type=click.IntRange(1, MOST_NODES),
    metavar="N",
    help="How many nodes the job needs. By default the whole fleet, or else one.",
)
@click.option(
    "--unit",
    type=click.Choice(["node", "gpu"], case_sensitive=False),
    default="node",
    show_default=True,
    help="What --nodes counts, and what fails.",
)
@parsed_flag(
    "--availability", parse_share, "SHARE", "How much of the time one node is up, such as 99.3%."
)
@duration_flag("--mttf", "One node's mean time to failure.")
@duration_flag("--mttr", "One node's mean time to repair.")
@outages_flag
@fleet_size_flag
@click.option("--since", metavar="TIME", help="The start of the outages' period.")
@click.option("--until", metavar="TIME", help="The end of that period.")
@timezone_flag()
@parsed_flag(
    "--target", parse_share, "SHARE", "How surely the job must have enough nodes.", "99.9%"
)
@duration_flag("--duration", "How long the simulated job runs.", "30d")
@duration_flag("--faster", "A repair time to compare with.", "5m")
@duration_flag("--checkpoint", "How long a checkpoint stalls the job.", "1m")
@duration_flag("--restart", "How long the job takes to start again.", "5m")
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="The same seed gives the same simulation.",
)
@output.flags("csv")
def spares(since: str | None, until: str | None, output: output.Output, **given: Any) -> int:
    """Say how many spare nodes a job needs, and what faster repairs would save.

    \b
    Examples:
      nodeward spares --nodes 8 --availability 99.3%
      nodeward spares --nodes 152 --mttf 292h --mttr 2.2h
      nodeward spares --outages outages.csv --fleet-size 400 --target 99%
    """
    from nodeward.commands import spares as api
    from nodeward.reliability.spares.estimates import SparesQuestion
    from nodeward.views import spares as view

    now = datetime.now(UTC)
    question = SparesQuestion(
        **{name: given.pop(name) for name in SparesQuestion.__struct_fields__}
    )
    failures = api.NodeFailures(
        since=parse_moment("--since", since, given["zone"], now),
        until=parse_moment("--until", until, given["zone"], now),
        **given,
    )
    output.emit(api.spares(question, failures), view.show, csv=view.as_csv)
    return 0
