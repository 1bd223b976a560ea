"""The flags of every command that reads a cluster."""

import functools
from typing import Any

import click

from nodeward.cli.output import Command
from nodeward.inputs.cluster import ClusterSource


def flags(command: Command) -> Command:
    """Passes them on as `source`."""

    @click.option(
        "--cluster",
        "dumps",
        multiple=True,
        metavar="PATH",
        type=click.Path(readable=False),
        help="A snapshot, or kubectl's JSON or YAML: a file, a folder or -. Repeatable.",
    )
    @click.option("--kubeconfig", metavar="FILE", help="Without --cluster, a live cluster is read.")
    @click.option("--context", metavar="NAME", help="The kubeconfig's context.")
    @functools.wraps(command)
    def wrapper(
        dumps: tuple[str, ...], kubeconfig: str | None, context: str | None, **others: Any
    ) -> int:
        source = ClusterSource(dumps, kubeconfig, context, others.pop("scheduler_config", None))
        return command(source=source, **others)

    return wrapper


scheduler_flag = click.option(
    "--scheduler-config", metavar="FILE", help="A KubeSchedulerConfiguration, for its scoring."
)
manifests_flag = click.option(
    "-f",
    "--filename",
    "paths",
    multiple=True,
    metavar="PATH",
    type=click.Path(readable=False),
    help="Manifests: a file, a folder or -. Repeatable.",
)
