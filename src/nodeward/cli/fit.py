"""`nodeward fit`"""

import click

from nodeward.cli import output
from nodeward.cli.flags import cluster_flags, scope_flags
from nodeward.commands.fit import fit
from nodeward.commands.scope import Scope
from nodeward.inputs.cluster import ClusterSource
from nodeward.views import fit as view


@click.command("fit")
@click.argument("pod", required=False)
@cluster_flags.manifests_flag
@click.option("--pending", is_flag=True, help="All Pending pods. The default if none is named.")
@scope_flags.flags
@cluster_flags.flags
@cluster_flags.scheduler_flag
@output.flags("csv")
def command(
    pod: str | None,
    paths: tuple[str, ...],
    pending: bool,
    scope: Scope,
    source: ClusterSource,
    output: output.Output,
) -> int:
    """Say where a pod would go, or why it is Pending and what would help.

    POD is namespace/name, or just the name if only one pod has it.

    \b
    Examples:
      nodeward fit ml/trainer-0
      nodeward fit --pending -n ml -l app=trainer
      helm template ./chart | nodeward fit -f -
    """
    result = fit(source, pod, paths, scope, pending=pending or not (pod or paths))
    output.emit(result, view.show, csv=view.as_csv)
    return result.actionable
