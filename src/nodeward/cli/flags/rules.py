"""The flags by which `plan` and the controller choose their drains."""

from nodeward import times
from nodeward.cli.flags import Flag, Values, flag_group, parsed_flag
from nodeward.cli.flags.live import period_flag
from nodeward.protocol.maintenance import parse_tasks
from nodeward.repair.allowances import parse_allowed
from nodeward.repair.pricing import Assumptions
from nodeward.repair.rules import Cap, Rules, Strategy

_TIMES = {
    "--checkpoint-interval": (
        "How often a job checkpoints, unless it says itself; 0 is never. Default: 1h, but never on Slurm.",
        None,
    ),
    "--restart-time": ("How long a job takes to restart.", "10m"),
    "--reset-time": ("How long a reset keeps a node out.", "5m"),
    "--reboot-time": ("How long a reboot, or a site's own task, keeps a node out.", "20m"),
    "--replace-time": ("How long a person's work keeps a node out.", "24h"),
}


def _shared_rules(values: Values) -> Rules:
    take = values.pop
    spans = [take(flag[2:].replace("-", "_")) for flag in _TIMES]
    assumptions = Assumptions(*spans)._replace(
        degraded_life=take("degraded_life"), longest_wait=take("idle_deadline")
    )
    return Rules(take("max_unavailable"), take("allow"), assumptions=assumptions)


def _rules(values: Values) -> Rules:
    return _shared_rules(values)._replace(
        strategy=values.pop("strategy"), max_maintenance=values.pop("max_maintenance")
    )


_cap = parsed_flag(
    "--max-unavailable",
    Cap.parse,
    "N|SHARE",
    "How many nodes may be out at once: a count, or a share of the GPU nodes.",
    "5%",
)
_maintenance_cap = parsed_flag(
    "--max-maintenance",
    Cap.parse,
    "N|SHARE",
    "How many of those may be out for maintenance. Default: all.",
)
_allow = parsed_flag(
    "--allow",
    parse_allowed,
    "COSTS",
    "Drain despite these costs: pending, preemption, loss, gang, unknown. A scope narrows one: gang:namespace=dev.",
    parse_empty=True,
    multiple=True,
)
_strategy = parsed_flag(
    "--strategy",
    Strategy.parse,
    "STRATEGY",
    "careful: any cost holds a repair. cheapest: drain when waiting loses more GPU-hours.",
    "careful",
)
_prices: list[Flag] = [
    *(parsed_flag(flag, times.parse_duration, "D", *rest) for flag, rest in _TIMES.items()),
    period_flag(
        "--degraded-life", "7d", "How long a job runs on a faulty node before that fails it."
    ),
    period_flag(
        "--idle-deadline", "24h", "How long a repair may wait for work to finish or checkpoint."
    ),
]
rules_flags = flag_group("rules", _rules, _cap, _maintenance_cap, _allow, _strategy, *_prices)
simulated_rules_flags = flag_group("rules", _shared_rules, _cap, _allow, *_prices)
"""Without a strategy, since a simulation compares them, and without maintenance."""
tasks_flag = parsed_flag(
    "--task",
    parse_tasks,
    "TASKS",
    "What the maintenance does, in order: reset, reboot, hold, test, or a task of the site's. Default: reboot.",
    parse_empty=True,
    multiple=True,
)
