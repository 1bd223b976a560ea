"""`nodeward simulate`"""

from typing import Any

import click

from nodeward.cli import config, output
from nodeward.cli.flags import duration_flag, parsed_flag, text_flag, timezone_flag
from nodeward.cli.flags.repair import simulated_settings_flags
from nodeward.cli.flags.rules import simulated_rules_flags
from nodeward.cli.output import progress_bar
from nodeward.repair.flow import Settings
from nodeward.simulation.model.scenario import Approach, parse_approaches
from nodeward.sources.policy import Policy
from nodeward.words import parse_share


@click.command("simulate")
@text_flag("--nodes", "N", "How many nodes the fleet has.", type=int, required=True)
@text_flag("--gpus-per-node", "N", "How many GPUs each node has.", 8, type=int)
@text_flag("--days", "D", "How many days to simulate.", type=float, required=True)
@parsed_flag(
    "--strategy",
    parse_approaches,
    "NAME",
    "Some of: manual, drain, wait, careful, cheapest. Default: all.",
    parse_empty=True,
    multiple=True,
)
@text_flag("--seed", "S", "The same seed gives the same result.", 0, type=int)
@text_flag(
    "--seeds", "N", "How many seeds to run, from --seed on. Several give intervals.", 1, type=int
)
@text_flag("--jobs", "FILE", "A table of submission_time, duration and num_gpu, or sacct's output.")
@parsed_flag(
    "--load",
    parse_share,
    "SHARE",
    "Without --jobs, how much of the fleet the made-up jobs ask for.",
    "90%",
)
@text_flag(
    "--faults", "PATH", "A table of time, node, gpu and xid; logs or saved events; or outages."
)
@timezone_flag()
@duration_flag(
    "--checkpoint", "How often jobs checkpoint; 0 is never. Default: --checkpoint-interval, or 1h."
)
@parsed_flag(
    "--reporting-jobs", parse_share, "SHARE", "The jobs that report their checkpoints.", "100%"
)
@parsed_flag("--notice-jobs", parse_share, "SHARE", "The jobs that checkpoint on notice.", "0%")
@duration_flag("--response-time", "How soon a person acts.", "1h")
@parsed_flag(
    "--failed-repairs",
    parse_share,
    "SHARE",
    "Resets and reboots that fail. Default: 5%, or 0 with --faults.",
)
@parsed_flag(
    "--relapses",
    parse_share,
    "SHARE",
    "Faults that are back within a day. Default: 22%, or 0 with --faults.",
)
@text_flag("--spares", "N", "Nodes that are kept for interrupted jobs.", 0, type=int)
@simulated_rules_flags
@simulated_settings_flags
@config.flag
@click.option("--dask", metavar="ADDRESS", help="Work on this Dask cluster.")
@output.flags("csv", "html")
def command(
    strategy: list[Approach],
    settings: Settings,
    policy: Policy,
    dask: str | None,
    output: output.Output,
    **given: Any,
) -> int:
    """Run the real controller on a simulated fleet, and show what each strategy loses.

    The status is 1 if a safety invariant was broken.

    \b
    Examples:
      nodeward simulate --nodes 100 --days 90 --seeds 5
      nodeward simulate --nodes 400 --days 180 --jobs sacct.txt --faults /srv/syslog -o html > saved.html
    """
    from nodeward.commands.simulate import Question, prepare
    from nodeward.simulation.comparison import compare
    from nodeward.views import simulation as view

    experiment = prepare(Question(**given), strategy, settings, policy)
    with progress_bar("Simulating") as progress:
        result = compare(experiment, dask, progress)
    output.emit(result, view.show, csv=view.as_csv, html=view.as_html)
    return 1 if any(run.violations for run in result.runs) else 0
