"""`nodeward nodes`"""

import click

from nodeward.cli import output
from nodeward.cli.flags import cluster_flags, scope_flags, usage_flags
from nodeward.commands.scope import Scope
from nodeward.commands.sizing import nodes
from nodeward.inputs.cluster import ClusterSource
from nodeward.inputs.usage import UsageSource
from nodeward.views import nodes as view


@click.command("nodes")
@click.argument("name", required=False)
@scope_flags.selector_flag
@cluster_flags.flags
@usage_flags.flags
@output.flags("csv")
def command(
    name: str | None, scope: Scope, source: ClusterSource, usage: UsageSource, output: output.Output
) -> int:
    """Show requests and limits against allocatable, and GPUs that are withdrawn or stranded.

    NAME is label=value, or a node, for its details and the order in which its pods are evicted.

    \b
    Examples:
      nodeward nodes
      nodeward nodes -l nvidia.com/gpu.present
      nodeward nodes gpu-017 --cluster cluster.json
    """
    output.emit(nodes(source, name, usage, scope), view.show, csv=view.as_csv)
    return 0
