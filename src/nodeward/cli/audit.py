"""`nodeward audit`"""

import click

from nodeward.cli import output
from nodeward.cli.flags import cluster_flags, scope_flags, usage_flags
from nodeward.commands.scope import Scope
from nodeward.commands.sizing import audit
from nodeward.errors import parsed
from nodeward.inputs.cluster import ClusterSource
from nodeward.inputs.usage import UsageSource
from nodeward.sizing.audit import parse_rules
from nodeward.sizing.rules.rule import Severity
from nodeward.views import audit as view
from nodeward.views.sarif import as_sarif


@click.command("audit")
@click.argument("more", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False))
@cluster_flags.manifests_flag
@click.option(
    "--fail-on",
    type=click.Choice([*map(str, Severity), "never"], case_sensitive=False),
    default="error",
    show_default=True,
    help="The least severity that gives status 1.",
)
@click.option("--ignore", multiple=True, metavar="RULE", help="Leave a rule out. Repeatable.")
@click.option("--logs", multiple=True, metavar="PATH", help="Kernel logs, for their OOM kills.")
@scope_flags.flags
@cluster_flags.flags
@cluster_flags.scheduler_flag
@usage_flags.flags
@output.flags("csv", "sarif")
def command(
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
    result = audit(
        source, paths + more, usage, logs, parsed("--ignore", ",".join(ignore), parse_rules), scope
    )
    output.emit(result, view.show, csv=view.as_csv, sarif=as_sarif)
    return fail_on != "never" and result.fails(Severity(fail_on))
