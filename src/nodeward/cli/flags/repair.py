"""The flags that say what live repair may do."""

from collections.abc import Iterable

import click

from nodeward import times
from nodeward.cli.flags import Values, flag_group, parsed_flag, text_flag
from nodeward.cli.flags.live import period_flag
from nodeward.repair.flow import Deadlines, Settings
from nodeward.repair.flow.settings import parse_switches
from nodeward.repair.rules import Cap, Rules

_DEADLINES = {
    "hold": ("4h", "A repair that has waited this long needs a person."),
    "drain": ("30m", "A drain that takes longer gives up its place."),
    "reset": ("10m", "A reset that takes longer has failed."),
    "reboot": ("30m", "A reboot that takes longer has failed."),
    "verify": ("30m", "A node that has not passed by then has failed."),
    "test": ("1h", "What a verification gets on top, for DCGM or --test-job."),
    "replace": ("7d", "A node that still waits for a card or for service is told of again."),
    "task": ("1h", "A task of the site's that takes longer has failed."),
    "notice": ("30m", "The most time that a job gets for its checkpoint."),
    "hang": ("15m", "A node that is down and silent this long needs a person, or a power cycle."),
}
_CAPS = {
    "--max-waiting": (
        "Once this many nodes wait for a repair, those that are not urgent stay in service.",
        "5%",
    ),
    "--max-per-hour": ("How many repairs may begin in an hour; a share allows at least 3.", "10%"),
}


_SIMULATED_DEADLINES = ("hold", "reset", "reboot", "notice")
_caps = [parsed_flag(flag, Cap.parse, "N|SHARE", *rest) for flag, rest in _CAPS.items()]
_relapse = parsed_flag(
    "--relapse", times.parse_duration, "D", "A fault this soon after a repair escalates it.", "1h"
)


def _limits(values: Values, deadlines: Iterable[str]) -> Settings:
    """Take the settings that a controller and a simulation share."""
    rules: Rules = values.pop("rules")
    given = {name: values.pop(f"{name}_deadline") for name in deadlines}
    return Settings(
        rules=rules,
        max_waiting=values.pop("max_waiting"),
        max_per_hour=values.pop("max_per_hour"),
        deadlines=Deadlines(idle=rules.assumptions.longest_wait, **given),
        relapse=values.pop("relapse"),
    )


def _settings(values: Values) -> Settings:
    return _limits(values, _DEADLINES)._replace(
        enabled=values.pop("enable"),
        keep_repairs=values.pop("keep_repairs"),
        keep_for=values.pop("keep_for"),
        reboots_unkillable=values.pop("reboot_unkillable"),
        maintenance_label=values.pop("maintenance_label") or "",
        maintenance_lead=values.pop("maintenance_lead"),
    )


settings_flags = flag_group(
    "settings",
    _settings,
    parsed_flag(
        "--enable",
        parse_switches,
        "STEPS",
        "Some of: cordon, drain, repair. Default: only observe.",
        parse_empty=True,
        multiple=True,
    ),
    *_caps,
    *(period_flag(f"--{name}-deadline", *rest) for name, rest in _DEADLINES.items()),
    _relapse,
    text_flag(
        "--keep-repairs",
        "N",
        "Repairs kept on record for each node.",
        20,
        type=click.IntRange(1, 100),
    ),
    period_flag("--keep-for", "400d", "How long a finished repair is kept."),
    text_flag(
        "--maintenance-label", "KEY", "The node label in which a cloud announces its maintenance."
    ),
    period_flag("--maintenance-lead", "2h", "How long before that the drain may begin."),
    click.option(
        "--reboot-unkillable",
        is_flag=True,
        help="Reboot under pods that were killed and do not end.",
    ),
)
simulated_settings_flags = flag_group(
    "settings",
    lambda values: _limits(values, _SIMULATED_DEADLINES),
    *_caps,
    *(period_flag(f"--{name}-deadline", *_DEADLINES[name]) for name in _SIMULATED_DEADLINES),
    _relapse,
)
"""Those that make a difference in a simulation."""
