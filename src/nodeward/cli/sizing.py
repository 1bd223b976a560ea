"""`nodeward audit`, `rightsize` and `nodes`"""

import click

from nodeward.cli import output
from nodeward.cli.flags import cluster, parsed_flag, usage
from nodeward.commands import sizing
from nodeward.commands.scope import Scope
from nodeward.errors import parsed
from nodeward.inputs.cluster import ClusterSource
from nodeward.inputs.usage import UsageSource
from nodeward.kube.meta import Selector
from nodeward.sizing.audit import parse_rules
from nodeward.sizing.formula import Formula
from nodeward.sizing.rules.rule import Severity
from nodeward.views import audit as audit_view
from nodeward.views import nodes as nodes_view
from nodeward.views import rightsize as rightsize_view
from nodeward.views.patches import as_patches
from nodeward.views.sarif import as_sarif
from nodeward.words import parse_share

_USUAL = Formula()


@click.command("audit")
@click.argument("more", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False))
@cluster.manifests_flag
@click.option(
    "--fail-on",
    type=click.Choice([*map(str, Severity), "never"], case_sensitive=False),
    default="error",
    show_default=True,
    help="Exit with status 1 for a finding this severe, or worse.",
)
@click.option("--ignore", multiple=True, metavar="RULE", help="Leave a rule out. Repeatable.")
@click.option("--logs", multiple=True, metavar="PATH", help="Kernel logs, for their OOM kills.")
@cluster.scope_flags
@cluster.flags
@cluster.scheduler_flag
@usage.flags
@output.flags("csv", "sarif")
def audit(
    more: tuple[str, ...],
    paths: tuple[str, ...],
    fail_on: str,
    ignore: tuple[str, ...],
    logs: tuple[str, ...],
    scope: Scope,
    source: ClusterSource,
    usage: UsageSource,
    output: output.Output,
) -> int:
    """Find the requests and limits that will hurt.

    It audits the manifests (PATH or -f), with no cluster unless one is named; or else all of a
    cluster's workloads.

    \b
    Examples:
      nodeward audit -f deploy/ -o sarif
      nodeward audit --prometheus http://localhost:9090
    """
    ignored = parsed("--ignore", ",".join(ignore), parse_rules)
    result = sizing.audit(source, paths + more, usage, logs, ignored, scope)
    output.emit(result, audit_view.show, csv=audit_view.as_csv, sarif=as_sarif)
    return fail_on != "never" and result.fails(Severity(fail_on))


def _percentile(text: str) -> float:
    """Parse `95`, `p95`, `95%` or `0.95`."""
    share = parse_share(text.removeprefix("p"))
    if not 0 < (percent := share * 100 if share <= 1 else share) <= 100:
        raise ValueError(f"{text!r} is not a percentile, such as 95")
    return round(percent, 6)


def _headroom(text: str) -> float:
    if (share := parse_share(text)) > 5 and "%" not in text:
        raise ValueError(f"{text} would be {share:.0%}; did you mean {text}%?")
    return share


@click.command("rightsize")
@cluster.manifests_flag
@parsed_flag(
    "--percentile",
    _percentile,
    "P",
    "The percentile of CPU use to size for.",
    str(_USUAL.percentile),
)
@parsed_flag(
    "--headroom",
    _headroom,
    "SHARE",
    f"Added to CPU use and to the memory peak. [default: {_USUAL.cpu_headroom:.0%} "
    f"and {_USUAL.memory_headroom:.0%}]",
)
@parsed_flag("--memory-headroom", _headroom, "SHARE", "The headroom for memory alone.")
@usage.flags
@cluster.scope_flags
@cluster.flags
@cluster.scheduler_flag
@output.flags("csv", "patch")
def rightsize(
    paths: tuple[str, ...],
    percentile: float,
    headroom: float | None,
    memory_headroom: float | None,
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
    if memory_headroom is None:
        memory_headroom = _USUAL.memory_headroom if headroom is None else headroom
    cpu_headroom = _USUAL.cpu_headroom if headroom is None else headroom
    formula = Formula(percentile, cpu_headroom, memory_headroom)
    result = sizing.rightsize(source, paths, usage, formula, scope)
    output.emit(result, rightsize_view.show, csv=rightsize_view.as_csv, patch=as_patches)
    return 0


@click.command("nodes")
@click.argument("name", required=False)
@cluster.selector_flag
@cluster.flags
@usage.flags
@output.flags("csv")
def nodes(
    name: str | None,
    selector: Selector,
    source: ClusterSource,
    usage: UsageSource,
    output: output.Output,
) -> int:
    """Show requests and limits against allocatable, and GPUs that are withdrawn or stranded.

    NAME is label=value, or a node, for its details and the order in which its pods are evicted.

    \b
    Examples:
      nodeward nodes
      nodeward nodes -l nvidia.com/gpu.present
      nodeward nodes gpu-017 --cluster cluster.json
    """
    result = sizing.nodes(source, name, usage, Scope(None, selector))
    output.emit(result, nodes_view.show, csv=nodes_view.as_csv)
    return 0
