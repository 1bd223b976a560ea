"""kubectl's `-n`, `-A` and `-l`."""

import functools
from typing import Any

import click

from nodeward.cli.output import Command
from nodeward.commands.scope import Scope
from nodeward.errors import parsed
from nodeward.kube.selectors import parse_selector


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


def flags(command: Command) -> Command:
    """Passes them on as `scope`."""
    with_selector = selector_flag(command)

    @click.option("-n", "--namespace", metavar="NAME", help="Only this namespace.")
    @click.option("-A", "--all-namespaces", "everywhere", is_flag=True, help="The default.")
    @functools.wraps(with_selector)
    def wrapper(namespace: str | None, everywhere: bool, **others: Any) -> int:
        return with_selector(namespace=None if everywhere else namespace, **others)

    return wrapper
