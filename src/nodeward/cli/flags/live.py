"""The flags that the agent, the controller and `nodeward repairs` share."""

from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from nodeward import times
from nodeward.cli.flags import Flag, flag_group, parsed_flag, text_flag

if TYPE_CHECKING:
    from nodeward.kubeapi.client import Client


class Kubeconfig(NamedTuple):
    path: str | None
    context: str | None

    def connect(self) -> "Client":
        from nodeward.kubeapi.client import Client
        from nodeward.kubeapi.kubeconfig import find_target

        return Client(find_target(self.path, self.context))


kubernetes_flags = flag_group(
    "kubeconfig",
    lambda values: Kubeconfig(values.pop("kubeconfig"), values.pop("context")),
    text_flag("--kubeconfig", "FILE", "Default: as kubectl, else the pod's account."),
    text_flag("--context", "NAME", "The kubeconfig's context."),
)


def _positive(text: str) -> timedelta:
    if not (span := times.parse_duration(text)):
        raise ValueError("it must be longer than 0")
    return span


def period_flag(flag: str, default: str, text: str) -> Flag:
    """Declare a flag for a duration that cannot be zero."""
    return parsed_flag(flag, _positive, "D", text, default)


def seconds_flag(flag: str, default: str, text: str) -> Flag:
    return parsed_flag(flag, lambda given: _positive(given).total_seconds(), "D", text, default)


def address_flag(flag: str, text: str, default: str) -> Flag:
    from nodeward.live.server import ListenAddress  # `nodeward repairs` serves nothing

    return parsed_flag(flag, ListenAddress.parse, "ADDRESS", text, default)
