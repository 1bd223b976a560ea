"""The flags of every command that reads a cluster."""

import functools
from typing import Any

import click

from nodeward.cli.output import Command
from nodeward.commands.scope import Scope
from nodeward.errors import parsed
from nodeward.inputs.cluster import ClusterSource
from nodeward.kube.selectors import parse_selector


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


def selector_flag(command: Command) -> Command:
    """Passes it on as `scope`."""

    @click.option(
        "-l", "--selector", default="", metavar="LABELS", help="Such as app=web,tier!=batch."
    )
    @functools.wraps(command)
    def wrapper(selector: str, **others: Any) -> int:
        labels = parsed("--selector", selector, parse_selector)
        return command(scope=Scope(others.pop("namespace", None) or None, labels), **others)

    return wrapper


def scope_flags(command: Command) -> Command:
    """Passes them on as `scope`."""
    with_selector = selector_flag(command)

    @click.option("-n", "--namespace", metavar="NAME", help="Only this namespace.")
    @click.option("-A", "--all-namespaces", "everywhere", is_flag=True, help="The default.")
    @functools.wraps(with_selector)
    def wrapper(namespace: str | None, everywhere: bool, **others: Any) -> int:
        return with_selector(namespace=None if everywhere else namespace, **others)

    return wrapper
