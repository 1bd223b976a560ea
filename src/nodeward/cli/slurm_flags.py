"""The flags that put the agent, the controller and `nodeward repairs` on Slurm."""

import functools
from typing import TYPE_CHECKING, Any, Protocol

from nodeward.cli.output import Command

if TYPE_CHECKING:
    from nodeward.health import Policy
    from nodeward.live.channel import Channel
    from nodeward.live.manager import Manager
    from nodeward.live.monitor import Sources
    from nodeward.repair.flow import Settings


class ForController(Protocol):
    def manager(self, settings: "Settings", agent_silence: float) -> "Manager": ...


class ForAgent(Protocol):
    once: bool

    def channel(self, node: str | None) -> "Channel": ...

    def run_once(self, node: str | None, sources: "Sources", policy: "Policy") -> int: ...


def controller(command: Command) -> Command:
    @functools.wraps(command)
    def wrapper(**others: Any) -> int:
        return command(slurm=None, **others)

    return wrapper


agent = desk = controller
