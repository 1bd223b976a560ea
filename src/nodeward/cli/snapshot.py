"""`nodeward snapshot`"""

import functools
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

import click
from msgspec import Struct

from nodeward import files, times
from nodeward.cli import output
from nodeward.cli.flags import cluster
from nodeward.cli.output import write
from nodeward.errors import parsed
from nodeward.inputs.cluster import ClusterSource
from nodeward.kube.snapshot import snapshot_of
from nodeward.slurm.loading import take_snapshot
from nodeward.slurm.parse.snapshot import encode
from nodeward.views.page import Page
from nodeward.words import counted, some_of


class Saved(Struct, frozen=True):
    file: str
    objects: dict[str, int]
    warnings: list[str]


_SLURM_NOUNS = {
    "Node": "node",
    "Job": "queued or running job",
    "Run": "job record",
    "Event": "outage record",
}


def _show(page: Page, saved: Saved, *, slurm: bool) -> None:
    counts = saved.objects
    if slurm:
        what = some_of([counted(n, _SLURM_NOUNS[kind]) for kind, n in counts.items()], len(counts))
    else:
        nodes, pods = (counted(counts.get(kind, 0), kind.lower()) for kind in ("Node", "Pod"))
        what = f"{counted(sum(counts.values()), 'object')}, with {nodes} and {pods},"
    page.say(f"Saved {what} to {saved.file}.")


@click.command("snapshot")
@click.argument("file", default=files.STDIN, type=click.Path(readable=False))
@cluster.flags
@click.option("--slurm", is_flag=True, help="Save the Slurm cluster that scontrol reaches.")
@click.option(
    "--since",
    metavar="TIME",
    default="30d",
    show_default=True,
    help="With --slurm, how far back the jobs and outages go. A time, or an age.",
)
@output.flags()
def command(
    file: str, source: ClusterSource, slurm: bool, since: str, output: output.Output
) -> int:
    """Save all that the other commands read of a cluster, as one file for --cluster.

    It holds no Secret, ConfigMap or command line, and of the environment only the memory
    settings of runtimes. FILE is gzipped if it ends in .gz; the default is standard output.

    A snapshot of Slurm also serves `nodeward report` as --inventory, --jobs and --outages.

    \b
    Examples:
      nodeward snapshot cluster.json.gz --context production
      nodeward snapshot cluster.json.gz --slurm --since 365d
    """
    if slurm:
        if source.paths or source.kubeconfig or source.context:
            raise click.UsageError("--slurm saves the live Slurm cluster, and reads no other")
        moment = functools.partial(times.parse_moment, zone=None, now=datetime.now(UTC))
        warnings: list[str] = []
        snapshot = take_snapshot(parsed("--since", since, moment), warnings.append)
        chunks: Iterable[bytes] = [encode(snapshot)]
        counts = snapshot.counts
    else:
        cluster = source.load()
        chunks, warnings = snapshot_of(cluster), cluster.warnings
        counts = dict(Counter(item.kind for item in cluster))
    if file == files.STDIN:
        output.warn(warnings)
        write(b"".join(chunks).decode())
    else:
        files.save(file, chunks)
        saved = Saved(files.display_name(file), counts, warnings)
        output.emit(saved, functools.partial(_show, slurm=slurm))
    return 0
