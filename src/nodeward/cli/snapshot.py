"""`nodeward snapshot`"""

import functools
from collections import Counter
from datetime import UTC, datetime

import click
from msgspec import Struct

from nodeward import files, times
from nodeward.cli import output
from nodeward.cli.flags import cluster
from nodeward.cli.output import write
from nodeward.errors import parsed
from nodeward.inputs.cluster import ClusterSource, save_snapshot
from nodeward.kube.snapshot import snapshot_of
from nodeward.slurm.loading import take_snapshot
from nodeward.slurm.parse.snapshot import encode
from nodeward.views.page import Page
from nodeward.words import counted, some_of


class Saved(Struct, frozen=True):
    file: str
    objects: dict[str, int]
    warnings: list[str]


def _show(page: Page, saved: Saved) -> None:
    nodes, pods = (counted(saved.objects.get(kind, 0), kind.lower()) for kind in ("Node", "Pod"))
    page.say(
        f"Saved {counted(sum(saved.objects.values()), 'object')}, with {nodes} and {pods}, to {saved.file}."
    )


def _show_slurm(page: Page, saved: Saved) -> None:
    nouns = {
        "Node": "node",
        "Job": "queued or running job",
        "Run": "job record",
        "Event": "outage record",
    }
    parts = [counted(count, nouns[kind]) for kind, count in saved.objects.items()]
    page.say(f"Saved {some_of(parts, len(parts))} to {saved.file}.")


def _save_slurm(file: str, since: datetime, output: output.Output) -> None:
    warnings: list[str] = []
    snapshot = take_snapshot(since, warnings.append)
    if file == files.STDIN:
        output.warn(warnings)
        write(encode(snapshot).decode())
    else:
        files.save(file, [encode(snapshot)])
        output.emit(Saved(files.display_name(file), snapshot.counts, warnings), _show_slurm)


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
        _save_slurm(file, parsed("--since", since, moment), output)
        return 0
    cluster = source.load()
    if file == files.STDIN:
        output.warn(cluster.warnings)
        write(b"".join(snapshot_of(cluster)).decode())
    else:
        save_snapshot(cluster, file)
        counts = dict(Counter(item.kind for item in cluster))
        output.emit(Saved(files.display_name(file), counts, cluster.warnings), _show)
    return 0
