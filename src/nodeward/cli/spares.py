"""`nodeward spares`"""

import functools
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Literal, TypeVar

import click

from nodeward import times
from nodeward.cli import output
from nodeward.cli.output import Command
from nodeward.cli.report import MOST_NODES, fleet_size_flag, outages_flag
from nodeward.errors import parsed
from nodeward.words import parse_share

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
def command(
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
