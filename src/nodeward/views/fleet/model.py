"""What the fleet page shows, already in words. Nothing here knows a cluster manager."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct


class Tone(StrEnum):
    """The colour of a badge, the worst first."""

    BAD = "bad"
    WAIT = "wait"
    INFO = "info"
    GOOD = "good"
    PLAIN = "plain"


class GpuCell(StrEnum):
    """One GPU on the map, the worst first. A node's cells travel as one string."""

    NOW = "n"
    WHEN_IDLE = "w"
    LOOK = "l"
    BUSY = "b"
    FREE = "f"
    CLOSED = "c"


class ViewModel(Struct, frozen=True, omit_defaults=True, gc=False):
    """A part of the page. Its script gets these as JSON, which leaves defaults out."""


class Badge(ViewModel, frozen=True):
    text: str
    tone: Tone


class GpuSummary(ViewModel, frozen=True):
    name: str
    order: Badge
    reasons: Sequence[str]
    card: str = ""
    wear: str = ""
    steps: Sequence[str] = ()


class TimelineEntry(ViewModel, frozen=True):
    time: str
    what: str
    detail: str = ""
    source: str = ""


class Occupant(ViewModel, frozen=True, array_like=True):
    """A pod or a job."""

    name: str
    gpus: int
    fate: Badge | None = None
    """What a drain does to it."""
    detail: str = ""


class RepairSummary(ViewModel, frozen=True):
    order: Badge
    faults: Sequence[str]
    why: Sequence[str]
    """Why it stands where it does."""
    advice: Sequence[str] = ()
    """What a person can do."""


class NodeSummary(ViewModel, frozen=True):
    name: str
    cells: str
    status: Badge | None = None
    unchecked: str = ""
    """Why nothing is known of its GPUs' health."""
    remarks: Sequence[str] = ()
    repair: RepairSummary | None = None
    timeline: Sequence[TimelineEntry] = ()
    """The steps of that repair, or of one that has just finished."""
    gpus: Sequence[GpuSummary] = ()
    """The GPUs of which there is something to tell."""
    events: Sequence[TimelineEntry] = ()
    history: Sequence[TimelineEntry] = ()
    """Its finished repairs."""
    work: Sequence[Occupant] = ()
    more_work: int = 0
    """How many pods or jobs have no GPU, and so are not listed."""
    owners: Sequence[str] = ()
    """The workloads of the pods in `work`, for the filter."""
    aliases: Sequence[str] = ()
    """What its logs call it."""


class Alert(ViewModel, frozen=True):
    """Something that needs a person. Here as elsewhere, `backticks` mark a command."""

    badge: Badge
    text: str
    remedy: str = ""
    node: str | None = None
    """The node that the text is about."""
    nodes: Sequence[str] = ()
    """The nodes that the text names."""
    need: Badge | None = None


class Stage(ViewModel, frozen=True):
    """A wave, or the repairs that are at one point of their way."""

    title: str
    nodes: Sequence[NodeSummary]
    note: str = ""


class MaintenanceSummary(ViewModel, frozen=True):
    title: str
    stage: Badge
    lines: Sequence[str]


class FleetSummary(ViewModel, frozen=True):
    headline: str
    source: str
    now: datetime
    alerts: Sequence[Alert] = ()
    stages: Sequence[Stage] = ()
    nodes: Sequence[NodeSummary] = ()
    labels: Mapping[str, Mapping[str, str]] = {}
    """Each node's labels."""
    notes: Sequence[str] = ()
    unit: str = "pod"
    hint: str = ""
    """A line for the panel of a node without a repair. NODE stands for its name."""
    live: bool = False
    maintenance: Sequence[MaintenanceSummary] = ()
