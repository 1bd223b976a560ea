"""The flags that say what live repair may do."""

import functools
from typing import Any

import click

from nodeward import times
from nodeward.cli.flags.live_flags import duration, option
from nodeward.cli.output import Command
from nodeward.repair.flow import Deadlines, Settings
from nodeward.repair.flow.settings import parse_switches
from nodeward.repair.rules import Cap, Rules, parse_allowed

_DEADLINES = {
    "hold": ("4h", "A repair that has waited this long needs a person."),
    "idle": ("24h", "How long work may finish before a when_idle repair."),
    "drain": ("30m", "A drain that takes longer gives up its place."),
    "reset": ("10m", "A reset that takes longer has failed."),
    "reboot": ("30m", "A reboot that takes longer has failed."),
    "verify": ("30m", "A node that has not passed by then has failed."),
    "replace": ("7d", "A card that is not swapped by then is told of again."),
}
_FLAGS = [
    option(
        "--enable",
        parse_switches,
        "STEPS",
        "Some of: cordon, drain, repair. Default: only observe.",
        multiple=True,
    ),
    option(
        "--allow",
        parse_allowed,
        "COSTS",
        "Accept some of: pending, preemption, loss, gang, unknown.",
        multiple=True,
    ),
    option("--max-unavailable", Cap.parse, "N|SHARE", "Nodes under repair at once.", "5%"),
    option(
        "--max-waiting",
        Cap.parse,
        "N|SHARE",
        "Past this many waiting nodes, when_idle ones stay in service.",
        "5%",
    ),
    option(
        "--max-per-hour",
        Cap.parse,
        "N|SHARE",
        "Repairs begun in an hour; a share is at least 3.",
        "10%",
    ),
    *(duration(f"--{name}-deadline", *rest) for name, rest in _DEADLINES.items()),
    option(
        "--relapse",
        times.parse_duration,
        "D",
        "A fault this soon after a repair escalates it.",
        "1h",
    ),
    click.option(
        "--keep-repairs",
        type=click.IntRange(1, 100),
        default=20,
        show_default=True,
        metavar="N",
        help="Repairs kept on record for each node.",
    ),
    duration("--keep-for", "400d", "How long a finished repair is kept."),
]


def flags(command: Command) -> Command:
    """Passes them on as `settings`."""

    @functools.wraps(command)
    def wrapper(**values: Any) -> int:
        take = values.pop
        settings = Settings(
            take("enable"),
            Rules(take("max_unavailable"), take("allow")),
            take("max_waiting"),
            take("max_per_hour"),
            Deadlines(**{name: take(f"{name}_deadline") for name in _DEADLINES}),
            take("relapse"),
            take("keep_repairs"),
            take("keep_for"),
        )
        return command(settings=settings, **values)

    flagged: Command = wrapper
    for flag in reversed(_FLAGS):
        flagged = flag(flagged)
    return flagged
