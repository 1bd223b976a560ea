"""What the controller and `nodeward repairs` need of a cluster manager."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple, Protocol

from nodeward.protocol.health import NodeHealth
from nodeward.repair.flow import Forecast, NodeView, Record, RepairState, Request, Work
from nodeward.repair.flow.dismissals import standing
from nodeward.repair.flow.fleet import FleetStatus, Notice, Overview


class FleetSnapshot(NamedTuple):
    healths: Mapping[str, NodeHealth]
    """The last word of each managed node's agent."""
    silent: Set[str]
    """The managed nodes whose agent has fallen silent, or has never spoken."""
    records: Mapping[str, Record]
    paused: bool = False
    unsettled: Set[str] = frozenset()
    """Nodes that have an order or a request, so are stepped even if they have no repair."""

    @property
    def nodes(self) -> int:
        return len(self.healths.keys() | self.silent)

    @property
    def faulty(self) -> set[str]:
        """Without those whose faults a person has dismissed."""
        sick = (node for node, health in self.healths.items() if health.action.needs_drain)
        marks = {n: r.repair.dismissed if (r := self.records.get(n)) else () for n in sick}
        return {n for n in marks if standing(self.healths[n], marks[n]).action.needs_drain}


class Drain(NamedTuple):
    node: str
    work: Sequence[Work]
    health: NodeHealth | None


class Adviser(Protocol):
    """Answers for the cluster as it is now."""

    def forecast(self, drain: Drain) -> Forecast: ...

    def commit(self, drain: Drain) -> None:
        """Later forecasts leave room for this drain."""


class ClusterBackend(Protocol):
    """Any call may raise NodewardError, and is then tried again in a later pass."""

    def start(self, wake: Callable[[], None]) -> None:
        """`wake` starts a pass at once, from any thread."""

    def snapshot(self) -> FleetSnapshot | None:
        """Begins a pass. None while another controller leads, or the cluster is not known."""

    def view(self, node: str) -> NodeView:
        """It shows this controller's own writes at once."""

    def adviser(self, under_way: Sequence[Drain]) -> Adviser | None:
        """None if the answer would be unsound just now. It and each forecast run in another thread."""

    def save(self, node: str, record: Record | None) -> None:
        """Durably, and only if nobody else has written it since the census. None deletes it."""

    def fence(self) -> None:
        """Raises unless this controller still leads. It precedes each write that a cap limits."""

    def cordon(self, state: RepairState) -> None: ...

    def evict(self, state: RepairState, work: Sequence[Work]) -> str | None:
        """What refuses, if anything does. It is called in every pass until the work is gone."""

    def order(self, state: RepairState) -> None:
        """Delivers `state.order`, after a fresh look shows the node cordoned and clear."""

    def withdraw(self, node: str) -> None:
        """Takes the node's order away, unless the agent has spoken since `view`."""

    def uncordon(self, state: RepairState) -> None: ...

    def announce(self, notice: Notice) -> None:
        """In the manager's own way, such as an event. It must not raise."""

    def publish(self, status: FleetStatus) -> None: ...

    def detailed(self, overview: Overview) -> Overview:
        """With its labels, work and cordons filled in. It is called from another thread."""

    def health_error(self) -> str | None:
        """Why this controller is blind. It is called from another thread."""

    def close(self) -> None: ...


class RepairClient(Protocol):
    """Where a person reads the repairs, and leaves word for the controller."""

    def overview(self) -> Overview: ...

    def request(self, node: str, request: Request) -> None: ...

    def pause(self, paused: bool) -> None: ...
