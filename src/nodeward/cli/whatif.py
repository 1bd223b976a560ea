"""`nodeward whatif`"""

from collections.abc import Callable, Iterator

import click

from nodeward.cli import output
from nodeward.cli.flags import cluster_flags
from nodeward.cli.output import progress_bar
from nodeward.errors import InputError
from nodeward.inputs.cluster import ClusterSource
from nodeward.parallel import forked_map
from nodeward.scheduler import whatif
from nodeward.scheduler.impact import Impact
from nodeward.views import impact as view


def _gpus(text: str) -> tuple[str, int]:
    nodes, colon, count = text.partition(":")
    if colon and not (count.isdecimal() and len(count) < 7 and int(count)):
        raise InputError(
            "--lose-gpu", f"{text!r} is not NODES or NODES:COUNT, with a count of 1 or more"
        )
    return nodes, int(count or 1)


def _on_all_cores(run: Callable[[list[int]], Impact], cases: list[list[int]]) -> Iterator[Impact]:
    with progress_bar("Trying each loss") as progress:
        for done, impact in enumerate(forked_map(run, cases), 1):
            progress(done, len(cases))
            yield impact


@click.command("whatif")
@click.option("--drain", multiple=True, metavar="NODES", help="Evict their pods, within budgets.")
@click.option("--lose", multiple=True, metavar="NODES", help="They die.")
@click.option("--lose-gpu", multiple=True, metavar="NODES[:COUNT]", help="GPUs of each fail.")
@click.option("--each", metavar="node|LABEL", help="Lose each node, zone or rack in turn.")
@cluster_flags.flags
@cluster_flags.scheduler_flag
@output.flags("csv")
def command(
    drain: tuple[str, ...],
    lose: tuple[str, ...],
    lose_gpu: tuple[str, ...],
    each: str | None,
    source: ClusterSource,
    output: output.Output,
) -> int:
    """Say what draining or losing nodes or GPUs would do to the pods.

    NODES is a name, several with commas, or label=value. The flags can be repeated and combined.

    \b
    Examples:
      nodeward whatif --drain gpu-017
      nodeward whatif --lose rack=r4 --lose-gpu gpu-002:2
      nodeward whatif --each node
    """
    scenario = whatif.Scenario(drain, lose, [_gpus(text) for text in lose_gpu])
    if not any(scenario) and not each:
        raise click.UsageError("say what happens: --drain, --lose, --lose-gpu or --each")
    state = source.state(needs_budgets=bool(drain))
    if each:
        cases = whatif.each_loss(state, scenario, each, _on_all_cores)
        output.emit(cases, view.show_cases, csv=view.cases_as_csv)
        return cases.harmful
    result = whatif.what_if(state, scenario)
    output.emit(result, view.show, csv=view.as_csv)
    return result.harmful
