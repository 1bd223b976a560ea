"""The flags that the agent, the controller and `nodeward repairs` share."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from nodeward import times
from nodeward.cli.output import Command
from nodeward.errors import parsed

if TYPE_CHECKING:
    from nodeward.kubeapi.client import Client


class Kubeconfig(NamedTuple):
    path: str | None
    context: str | None

    def connect(self) -> "Client":
        from nodeward.kubeapi.client import Client
        from nodeward.kubeapi.kubeconfig import find_target

        return Client(find_target(self.path, self.context))


def kubernetes(command: Command) -> Command:
    """Passes them on as `kubeconfig`."""

    @click.option(
        "--kubeconfig", metavar="FILE", help="Default: as kubectl, else the pod's account."
    )
    @click.option("--context", metavar="NAME", help="The kubeconfig's context.")
    @functools.wraps(command)
    def wrapper(kubeconfig: str | None, context: str | None, **others: Any) -> int:
        return command(kubeconfig=Kubeconfig(kubeconfig, context), **others)

    return wrapper


def option(
    flag: str,
    parse: Callable[[str], object],
    metavar: str,
    text: str,
    default: str | None = None,
    **more: Any,
) -> Callable[[Command], Command]:
    """The command gets the parsed value, or None if there is neither a value nor a default."""

    def decorate(command: Command) -> Command:
        name = flag.lstrip("-").replace("-", "_")

        @click.option(flag, metavar=metavar, help=text, default=default, show_default=True, **more)
        @functools.wraps(command)
        def wrapper(**values: Any) -> int:
            given = values[name]
            given = ",".join(given) if isinstance(given, tuple) else given
            return command(**values | {name: None if given is None else parsed(flag, given, parse)})

        return wrapper

    return decorate


def _positive(text: str) -> timedelta:
    if not (span := times.parse_duration(text)):
        raise ValueError("it must be longer than 0")
    return span


def duration(flag: str, default: str, text: str) -> Callable[[Command], Command]:
    return option(flag, _positive, "D", text, default)


def seconds(flag: str, default: str, text: str) -> Callable[[Command], Command]:
    return option(flag, lambda given: _positive(given).total_seconds(), "D", text, default)
