"""What an agent needs of a cluster manager."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from nodeward.protocol.health import NodeHealth, TaskRequest


class AgentBackend(Protocol):
    """The agent's line to the controller. Any call may raise NodewardError, and is retried."""

    report_is_lost: bool
    """Whether the cluster manager is known to have dropped what was last published."""

    def start(self, wake: Callable[[], None]) -> None:
        """Begin to watch for orders, and call `wake`, from any thread, if one may have come."""

    def publish(self, health: NodeHealth) -> None: ...

    def last_report(self) -> NodeHealth | None:
        """Fetch what this node's agent last published, in whichever life."""

    def order(self) -> TaskRequest | None:
        """Return the controller's order. This is asked every second, and must not wait."""

    def refusal_reason(self, order: TaskRequest) -> str | None:
        """Look afresh, and say why the node is not out of service as the order assumes."""

    def claim(self, order: TaskRequest, health: NodeHealth) -> bool:
        """Publish a health whose receipt says `running`, unless the order has been withdrawn."""

    def await_go(self, order: TaskRequest) -> bool:
        """Wait briefly for the controller's last look at the node, if the order asks for one."""

    def holders(self) -> Mapping[str, Sequence[str]] | None:
        """Return the pods or jobs on each GPU, by UUID, address or device file, if that is known."""

    def park(self, parked: bool) -> None:
        """Stop, or restore, the manager's own services that hold GPUs."""

    @property
    def can_restart_plugin(self) -> bool: ...

    def restart_plugin(self) -> None:
        """Have the cluster manager restart the device plugin."""

    def setup_problems(self) -> Mapping[str, str]:
        """Check what a repair needs of the cluster manager here, by topic. Empty stands for sound."""

    def health_error(self) -> str | None:
        """Say why orders would not arrive."""

    def close(self) -> None: ...
