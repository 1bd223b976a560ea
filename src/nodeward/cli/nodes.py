"""`nodeward nodes`"""

import click

from nodeward.api.cluster import ClusterSource
from nodeward.cli import cluster_flags, output
from nodeward.scheduler.allocation import allocation
from nodeward.views import nodes as view


@click.command("nodes")
@click.argument("name", required=False)
@cluster_flags.flags
@output.flags(csv=True)
def command(name: str | None, source: ClusterSource, output: output.Output) -> int:
    """Show requests and limits against allocatable, and GPUs that are withdrawn or stranded.

    NAME is a node, for its details, or label=value.

    \b
    Examples:
      nodeward nodes
      nodeward nodes gpu-017 --cluster cluster.json
    """
    output.emit(allocation(source.state(), name), view.show, view.as_csv)
    return 0
