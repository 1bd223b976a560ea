"""`nodeward rightsize`"""

import click

from nodeward.cli import output
from nodeward.cli.flags import cluster_flags, scope_flags, usage_flags
from nodeward.commands.scope import Scope
from nodeward.commands.sizing import rightsize
from nodeward.errors import parsed
from nodeward.inputs.cluster import ClusterSource
from nodeward.inputs.usage import UsageSource
from nodeward.sizing.formula import Formula
from nodeward.views import rightsize as view
from nodeward.views.patches import as_patches
from nodeward.words import parse_share

_USUAL = Formula()


def _percentile(text: str) -> float:
    """`95`, `p95`, `95%` or `0.95`."""
    share = parse_share(text.removeprefix("p"))
    if not 0 < (percent := share * 100 if share <= 1 else share) <= 100:
        raise ValueError(f"{text!r} is not a percentile, such as 95")
    return round(percent, 6)


def _headroom(text: str) -> float:
    if (share := parse_share(text)) > 5 and "%" not in text:
        raise ValueError(f"{text} would be {share:.0%}; did you mean {text}%?")
    return share


@click.command("rightsize")
@cluster_flags.manifests_flag
@click.option(
    "--percentile",
    default=str(_USUAL.percentile),
    show_default=True,
    metavar="P",
    help="Of CPU use.",
)
@click.option(
    "--headroom",
    metavar="SHARE",
    help=f"Added to CPU use and to the memory peak. [default: {_USUAL.cpu_headroom:.0%} "
    f"and {_USUAL.memory_headroom:.0%}]",
)
@click.option("--memory-headroom", metavar="SHARE", help="For memory alone.")
@usage_flags.flags
@scope_flags.flags
@cluster_flags.flags
@cluster_flags.scheduler_flag
@output.flags("csv", "patch")
def command(
    paths: tuple[str, ...],
    percentile: str,
    headroom: str | None,
    memory_headroom: str | None,
    usage: UsageSource,
    scope: Scope,
    source: ClusterSource,
    output: output.Output,
) -> int:
    """Recommend requests and limits for each container, from what it has really used.

    It sizes the manifests (-f), with no cluster unless one is named; or else all of a cluster's
    workloads. With a cluster, the scheduler checks that the new numbers fit.

    \b
    Examples:
      nodeward rightsize --prometheus http://localhost:9090
      nodeward rightsize -f deploy/ --usage usage.csv -o patch
    """
    if not usage.given:
        raise click.UsageError("say where usage comes from: --prometheus URL or --usage FILE")
    both = parsed("--headroom", headroom, _headroom) if headroom else None
    memory = parsed("--memory-headroom", memory_headroom, _headroom) if memory_headroom else both
    formula = Formula(
        parsed("--percentile", percentile, _percentile),
        _USUAL.cpu_headroom if both is None else both,
        _USUAL.memory_headroom if memory is None else memory,
    )
    output.emit(
        rightsize(source, paths, usage, formula, scope),
        view.show,
        csv=view.as_csv,
        patch=as_patches,
    )
    return 0
