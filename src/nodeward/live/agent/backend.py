"""What an agent needs of a cluster manager."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from nodeward.protocol.health import NodeHealth, TaskRequest


class AgentBackend(Protocol):
    """Any call may raise NodewardError, and is then tried again."""

    def start(self, wake: Callable[[], None]) -> None:
        """`wake` says that there may be a new order, from any thread."""

    def publish(self, health: NodeHealth) -> None: ...

    def order(self) -> TaskRequest | None:
        """The one that the controller has left. It is asked every second, and must not wait."""

    def objection(self, order: TaskRequest) -> str | None:
        """By a fresh look: why the node is not out of service as the order assumes."""

    def claim(self, order: TaskRequest, health: NodeHealth) -> bool:
        """Publishes a health whose receipt says `running`, unless the order has been withdrawn."""

    def holders(self) -> Mapping[str, Sequence[str]] | None:
        """The pods or jobs on each GPU, by UUID. None if that cannot be known."""

    def park(self, parked: bool) -> None:
        """Stops, or restores, the manager's own services that hold GPUs."""

    def health_error(self) -> str | None:
        """Why orders would not arrive."""

    def close(self) -> None: ...
