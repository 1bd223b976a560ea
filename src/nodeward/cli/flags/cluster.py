"""The flags of every command that reads a cluster."""

import functools
from collections.abc import Callable
from typing import Any

import click

from nodeward.cli import config
from nodeward.cli.output import Command
from nodeward.commands.scope import Scope
from nodeward.errors import parsed
from nodeward.inputs.cluster import ClusterSource
from nodeward.kube.meta import Selector
from nodeward.kube.selectors import parse_selector


def _paths_flag(*names: str, what: str) -> Callable[[Command], Command]:
    text, kind = f"{what}: a file, a folder or -. Repeatable.", click.Path(readable=False)
    return click.option(*names, multiple=True, metavar="PATH", type=kind, help=text)


def flags(command: Command) -> Command:
    """Add the flags that name a cluster, and pass them on as `source`."""

    @_paths_flag("--cluster", "dumps", what="A snapshot, or kubectl's JSON or YAML")
    @click.option(
        "--kubeconfig", metavar="FILE", help="The live cluster to read, if there is no --cluster."
    )
    @click.option("--context", metavar="NAME", help="The kubeconfig's context.")
    @functools.wraps(command)
    def wrapper(
        dumps: tuple[str, ...], kubeconfig: str | None, context: str | None, **others: Any
    ) -> int:
        scheduler, kinds = others.pop("scheduler_config", None), config.current().workloads
        source = ClusterSource(dumps, kubeconfig, context, scheduler, kinds)
        return command(source=source, **others)

    return wrapper


slurm_flag = click.option(
    "--slurm",
    is_flag=True,
    help="The cluster is Slurm's: ask scontrol, or read its saved output or a snapshot from --cluster.",
)
scheduler_flag = click.option(
    "--scheduler-config", metavar="FILE", help="A KubeSchedulerConfiguration, for its scoring."
)
manifests_flag = _paths_flag("-f", "--filename", "paths", what="Manifests")
selector_flag = click.option(
    "-l",
    "--selector",
    default="",
    metavar="LABELS",
    help="Only those with these labels, such as app=web,tier!=batch.",
    callback=lambda _context, _flag, given: parsed("--selector", given, parse_selector),
)


def scope_flags(command: Command) -> Command:
    """Add `-n`, `-A` and `-l`, and pass them on as `scope`."""

    @click.option("-n", "--namespace", metavar="NAME", help="Only this namespace.")
    @click.option(
        "-A",
        "--all-namespaces",
        "everywhere",
        is_flag=True,
        help="Every namespace, which is the default.",
    )
    @selector_flag
    @functools.wraps(command)
    def wrapper(namespace: str | None, everywhere: bool, selector: Selector, **others: Any) -> int:
        return command(scope=Scope(None if everywhere else namespace or None, selector), **others)

    return wrapper
