"""What the controller and `nodeward repairs` need of a cluster manager."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple, Protocol

from nodeward.protocol.actions import Urgency
from nodeward.protocol.health import NodeHealth
from nodeward.protocol.maintenance import Maintenance, Request
from nodeward.protocol.notices import Notice
from nodeward.repair.flow import NodeView, OperatorRequest, Record, RepairState, Work
from nodeward.repair.flow.causes.fault import standing
from nodeward.repair.flow.fleet import FleetStatus, Overview
from nodeward.repair.planner import DrainPredictor


class FleetSnapshot(NamedTuple):
    healths: Mapping[str, NodeHealth]
    """The last word of each managed node's agent."""
    silent: Set[str]
    """The managed nodes whose agent has fallen silent, or has never spoken."""
    records: Mapping[str, Record]
    paused: bool = False
    unsettled: Set[str] = frozenset()
    """Nodes that have an order or a request, so are stepped even if they have no repair."""
    hung: Set[str] = frozenset()
    acknowledged: Set[str] = frozenset()
    """The harm that a person has seen."""
    status: FleetStatus | None = None
    """As it was last published, by any controller."""
    unreadable: Mapping[str, str] = {}
    """By node, why its record cannot be read. Nothing is done to such a node."""
    maintenance: Sequence[Request] = ()

    @property
    def nodes(self) -> int:
        return len(self.healths.keys() | self.silent)

    @property
    def faulty(self) -> dict[str, Urgency | None]:
        """The nodes that need a repair for a fault that nobody has dismissed."""
        sick = (node for node, health in self.healths.items() if health.action.needs_drain)
        marks = {n: r.repair.dismissed if (r := self.records.get(n)) else () for n in sick}
        healths = {node: standing(self.healths[node], marks[node]) for node in marks}
        return {n: health.urgency for n, health in healths.items() if health.action.needs_drain}


class Evictions:
    """What a backend has evicted for each node's open repair, for the step function to store."""

    def __init__(self) -> None:
        self._by_node: dict[str, tuple[str, list[str]]] = {}

    def of(self, state: RepairState | None) -> list[str]:
        repair, names = self._by_node.get(state.node, ("", [])) if state else ("", [])
        return names if state and state.open and repair == state.id else []

    def add(self, state: RepairState, name: str) -> None:
        if name not in (names := self.of(state)):
            self._by_node[state.node] = state.id, [*names, name]


class ClusterBackend(Protocol):
    """The controller's hands. Any call may raise NodewardError, and is retried in a later pass."""

    def start(self, wake: Callable[[], None]) -> None:
        """Begin to watch the cluster. `wake` starts a pass at once, from any thread."""

    def snapshot(self) -> FleetSnapshot | None:
        """Begin a pass, unless another controller leads, or the cluster is not known."""

    def view(self, node: str) -> NodeView:
        """Show a node, with this controller's own writes."""

    def labels(self) -> Mapping[str, Mapping[str, str]]:
        """Return each node's labels."""

    def predictor(self) -> DrainPredictor | None:
        """Model the cluster as it is, unless that would be unsound. This runs in the executor."""

    def save(self, node: str, record: Record | None) -> None:
        """Store a record durably, or delete it, unless another has written it since `snapshot`."""

    def fence(self) -> None:
        """Raise unless this controller still leads. It precedes each write that a cap limits."""

    def cordon(self, state: RepairState) -> None: ...

    def notify(self, state: RepairState) -> None:
        """Tell the jobs in `state.notified` of the drain. This is called in every pass until they answer."""

    def evict(self, state: RepairState, work: Sequence[Work]) -> str | None:
        """Evict work, and say what refuses. This is called in every pass until it is gone."""

    def order(self, state: RepairState) -> None:
        """Deliver `state.order`, after a fresh look shows the node cordoned and clear."""

    def withdraw(self, node: str) -> None:
        """Take the node's order away, unless the agent has spoken since `view`."""

    def test(self, state: RepairState) -> None:
        """Start the job `state.test_job` on its cordoned node. This is called in every pass until it ends."""

    def end_test(self, state: RepairState) -> None:
        """Stop that job, and take down what was set up for it."""

    def uncordon(self, state: RepairState) -> None: ...

    def announce(self, notice: Notice) -> None:
        """Tell people in the manager's own way, such as by an event. This must not raise."""

    def publish(self, status: FleetStatus) -> None: ...

    def publish_progress(self, request: Request) -> None: ...

    def detailed(self, overview: Overview) -> Overview:
        """Fill in an overview's labels, work and cordons. Any thread may call this."""

    def health_error(self) -> str | None:
        """Say why this controller is blind. Any thread may call this."""

    def close(self) -> None: ...


class RepairClient(Protocol):
    """Where a person reads the repairs, and leaves word for the controller."""

    def overview(self) -> Overview: ...

    def request(self, node: str, request: OperatorRequest) -> None: ...

    def pause(self) -> None: ...

    def resume(self) -> None:
        """End a pause, and acknowledge all harm so far, which closes the circuit breaker."""

    def start(self, name: str, maintenance: Maintenance) -> None:
        """Ask for maintenance, unless a request has that name already."""

    def cancel(self, request: Request) -> None: ...
