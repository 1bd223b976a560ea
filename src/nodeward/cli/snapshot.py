"""`nodeward snapshot`"""

from collections import Counter

import click
from msgspec import Struct

from nodeward import files
from nodeward.api.cluster import ClusterSource, save_snapshot
from nodeward.cli import cluster_flags, output
from nodeward.cli.output import write
from nodeward.kube.snapshot import snapshot_of
from nodeward.views.page import Page
from nodeward.words import counted


class Saved(Struct, frozen=True):
    file: str
    objects: dict[str, int]
    warnings: list[str]


def _show(page: Page, saved: Saved) -> None:
    nodes, pods = (counted(saved.objects.get(kind, 0), kind.lower()) for kind in ("Node", "Pod"))
    page.say(
        f"Saved {counted(sum(saved.objects.values()), 'object')}, with {nodes} and {pods}, to {saved.file}."
    )


@click.command("snapshot")
@click.argument("file", default=files.STDIN, type=click.Path(readable=False))
@cluster_flags.flags
@output.flags()
def command(file: str, source: ClusterSource, output: output.Output) -> int:
    """Save all that the other commands read of a cluster, as one file for --cluster.

    It holds no Secret, ConfigMap or command line, and of the environment only the memory
    settings of runtimes. FILE is gzipped if it ends in .gz; the default is standard output.

    \b
    Example:
      nodeward snapshot cluster.json.gz --context production
    """
    cluster = source.load()
    if file == files.STDIN:
        output.warn(cluster.warnings)
        write(b"".join(snapshot_of(cluster)).decode())
    else:
        save_snapshot(cluster, file)
        counts = dict(Counter(item.kind for item in cluster))
        output.emit(Saved(files.display_name(file), counts, cluster.warnings), _show)
    return 0
