"""`nodeward fit` and `whatif`"""

import functools
from collections.abc import Callable, Iterator
from datetime import tzinfo

import click

from nodeward.cli import output, slurm_answers
from nodeward.cli.flags import cluster, timezone_flag
from nodeward.commands import fit as fitting
from nodeward.commands.scope import Scope
from nodeward.errors import InputError
from nodeward.inputs.cluster import ClusterSource
from nodeward.parallel import forked_map
from nodeward.scheduler.impact import Impact
from nodeward.scheduler.whatif import Scenario, each_loss, what_if
from nodeward.slurm.parse.formats import any_is_slurms
from nodeward.views import fit as fit_view
from nodeward.views import impact as impact_view

_zone_flag = timezone_flag("On Slurm, the time zone of saved times and of the answer.")


@click.command("fit")
@click.argument("pod", required=False)
@cluster.manifests_flag
@click.option(
    "--pending", is_flag=True, help="All Pending pods or jobs. The default if none is named."
)
@cluster.scope_flags
@cluster.flags
@cluster.slurm_flag
@_zone_flag
@cluster.scheduler_flag
@output.flags("csv")
def fit(
    pod: str | None,
    paths: tuple[str, ...],
    pending: bool,
    scope: Scope,
    source: ClusterSource,
    slurm: bool,
    zone: tzinfo | None,
    output: output.Output,
) -> int:
    """Say where a pod would go, or why it is Pending and what would help.

    POD is namespace/name, or just the name if only one pod has it. On Slurm it is a job's id.

    \b
    Examples:
      nodeward fit ml/trainer-0
      nodeward fit --pending -n ml -l app=trainer
      helm template ./chart | nodeward fit -f -
      nodeward fit --pending --slurm
    """
    if slurm or any_is_slurms(source.paths):
        return slurm_answers.fit(source.paths, pod, zone, output, pending=pending)
    result = fitting.fit(
        source.load,
        source.profiles(),
        pod,
        paths,
        scope,
        pending=pending,
        site_kinds=source.site_kinds,
    )
    output.emit(result, fit_view.show, csv=fit_view.as_csv)
    return result.actionable


def _gpus(text: str) -> tuple[str, int]:
    nodes, colon, count = text.partition(":")
    if colon and not (count.isdecimal() and len(count) < 7 and int(count)):
        raise InputError(
            "--lose-gpu", f"{text!r} is not NODES or NODES:COUNT, with a count of 1 or more"
        )
    return nodes, int(count or 1)


def _on_all_cores(run: Callable[[list[int]], Impact], cases: list[list[int]]) -> Iterator[Impact]:
    with output.progress_bar("Trying each loss") as progress:
        for done, impact in enumerate(forked_map(run, cases), 1):
            progress(done, len(cases))
            yield impact


@click.command("whatif")
@click.option(
    "--drain",
    multiple=True,
    metavar="NODES",
    help="Drain them, as far as disruption budgets allow.",
)
@click.option(
    "--lose", multiple=True, metavar="NODES", help="They fail at once, and no budget is asked."
)
@click.option(
    "--lose-gpu",
    multiple=True,
    metavar="NODES[:COUNT]",
    help="COUNT GPUs of each fail; by default one.",
)
@click.option("--each", metavar="node|LABEL", help="Lose each node, zone or rack in turn.")
@cluster.flags
@cluster.slurm_flag
@_zone_flag
@cluster.scheduler_flag
@output.flags("csv")
def whatif(
    drain: tuple[str, ...],
    lose: tuple[str, ...],
    lose_gpu: tuple[str, ...],
    each: str | None,
    source: ClusterSource,
    slurm: bool,
    zone: tzinfo | None,
    output: output.Output,
) -> int:
    """Say what draining or losing nodes or GPUs would do to the pods or jobs.

    NODES is a name, several with commas, or label=value. The flags can be repeated and combined.
    Slurm has only --drain, with a host list, partition=NAME or feature=NAME.

    \b
    Examples:
      nodeward whatif --drain gpu-017
      nodeward whatif --lose rack=r4 --lose-gpu gpu-002:2
      nodeward whatif --each node
      nodeward whatif --drain 'gpu[017-020]' --slurm
    """
    if slurm or any_is_slurms(source.paths):
        return slurm_answers.whatif(source.paths, drain, zone, output)
    scenario = Scenario(drain, lose, [_gpus(text) for text in lose_gpu])
    if not any(scenario) and not each:
        raise click.UsageError("say what happens: --drain, --lose, --lose-gpu or --each")
    state = source.state(needs_budgets=bool(drain))
    if each:
        cases = each_loss(state, scenario, each, _on_all_cores)
        output.emit(cases, impact_view.show_cases, csv=impact_view.cases_as_csv)
        return cases.harmful
    result = what_if(state, scenario)
    show = functools.partial(impact_view.show, draining=bool(drain))
    output.emit(result, show, csv=impact_view.as_csv)
    return result.harmful
