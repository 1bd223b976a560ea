"""All that the step function is told about a node."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from nodeward.protocol.health import NodeHealth
from nodeward.protocol.repairs import Request
from nodeward.repair.holds import Hold
from nodeward.scheduler.impact import Moved


class Cordon(StrEnum):
    """On Slurm, a drain."""

    NONE = "none"
    OURS = "ours"
    THEIRS = "theirs"


class Work(Struct, frozen=True, gc=False):
    """A pod or job that a drain must see gone, even if it is leaving already."""

    name: str
    uses_gpus: bool
    batch: bool = False
    """Whether it will end by itself."""
    gpus: int = 0
    """How many it has on this node, where that is known."""
    unkillable: bool = False
    """Whether it is still there well after it was killed, as when it sleeps in the driver."""


class NodeView(Struct, frozen=True):
    """A node as its cluster manager and its agent show it."""

    health: NodeHealth | None = None
    silent: bool = False
    cordon: Cordon = Cordon.NONE
    marked: bool = False
    """Whether the node bears our mark, which a manual uncordon can leave behind."""
    unmanaged: str | None = None
    """Why it must be left alone: it has opted out, or is gone."""
    unready: str | None = None
    """Why it could take no work if it were returned now."""
    work: Sequence[Work] = ()
    order: str | None = None
    """The id of the order that its agent can see."""
    request: Request | None = None


class Blockers(Struct, frozen=True):
    """For each, why not, or None if it may."""

    cordon: str | None = None
    wait: str | None = None
    """Be one more of the nodes that are out and wait."""
    place: str | None = None
    """Be one more of the nodes under repair, which is all that a way back into service needs."""
    start: str | None = None
    evict: str | None = None
    repair: str | None = None


class Forecast(Struct, frozen=True):
    """The scheduler's answer to whether the work that is in the way can go."""

    holds: Sequence[Hold] = ()
    """Every cost, allowed or not."""
    moves: Sequence[Moved] = ()


class Observation(Struct, frozen=True):
    node: NodeView
    blockers: Blockers = Blockers()
    forecast: Forecast | None = None
    """Given only in answer to `Effect.ASK`."""
    obstacle: str | None = None
    """Why the last action did not work."""
