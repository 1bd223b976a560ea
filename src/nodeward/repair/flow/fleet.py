"""What the controller says about the whole fleet."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice

from msgspec import Struct

from nodeward.protocol.health import NodeHealth
from nodeward.protocol.maintenance import Request
from nodeward.protocol.notices import Notice, NoticeTopic
from nodeward.protocol.repairs import Phase, Record, RepairState
from nodeward.protocol.stored import Stored, with_zones
from nodeward.repair.flow.settings import Switch
from nodeward.repair.planner import Work


class FleetStatus(Stored, frozen=True):
    enabled: tuple[Switch, ...] = ()
    paused: bool = False
    brake: str | None = None
    nodes: int = 0
    faulty: int = 0
    silent: int = 0
    silent_nodes: tuple[str, ...] = ()
    """The first hundred."""
    max_unavailable: int = 0
    max_waiting: int = 0
    max_per_hour: int = 0
    heard_at: datetime | None = None
    errors: dict[str, str] = {}
    """By node, why the controller cannot deal with it. The first hundred."""
    untold: tuple[Notice, ...] = ()
    has_test_job: bool = False
    test_namespace: str = ""
    """That of the test job, on Kubernetes."""

    def __post_init__(self) -> None:
        with_zones(self, "heard_at")


class Overview(Struct, frozen=True):
    status: FleetStatus | None
    """None if no controller has ever run."""
    records: Mapping[str, Record]
    healths: Mapping[str, NodeHealth] = {}
    silent: frozenset[str] = frozenset()
    maintenance: Sequence[Request] = ()
    # Only the fleet page needs these, so they are filled in when it is asked for.
    labels: Mapping[str, Mapping[str, str]] = {}
    work: Mapping[str, Sequence[Work]] = {}
    owners: Mapping[str, Sequence[str]] = {}
    """By node, the workloads of its pods."""
    cordoned: frozenset[str] = frozenset()
    busy: Mapping[str, int] = {}
    """The cards in use, on the nodes where that is not the sum of the work's GPUs."""

    @property
    def harms(self) -> tuple[str, ...]:
        """The marks of all the harm on record, for a person to acknowledge."""
        return tuple(s.harm for record in self.records.values() for s in record.all if s.harm)

    @property
    def untested(self) -> list[str]:
        """The nodes that have come back into service untested, and have passed no test since."""

        def is_untested(record: Record) -> bool:
            ended = (s for s in reversed(record.all) if not s.open and (s.untested or s.tests))
            return any(state.untested for state in islice(ended, 1))

        return sorted(node for node, record in self.records.items() if is_untested(record))


def notice_of(old: RepairState | None, new: RepairState) -> Notice | None:
    """Say what is news about a change, if anything is."""
    entered = old is None or (old.id, old.phase) != (new.id, new.phase)
    if new.held and not (old and old.held):
        topic = NoticeTopic.HELD
    elif entered:
        topics = {
            Phase.REPLACING: NoticeTopic.REPLACE,
            Phase.SERVICING: NoticeTopic.SERVICE,
            Phase.STUCK: NoticeTopic.STUCK,
        }
        topic = topics.get(new.phase, NoticeTopic.PROGRESS)
    elif new.overdue and not (old and old.overdue):
        topic = NoticeTopic.OVERDUE
    else:
        return None
    text = (
        new.reason if topic is NoticeTopic.PROGRESS and new.reason else f"{new.fault}. {new.reason}"
    )
    return Notice(topic, text.rstrip(), new.node, new.id, new.phase)
