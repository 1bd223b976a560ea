"""What the fleet page shows, already in words. Nothing here knows a cluster manager."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct


class Tone(StrEnum):
    """The worst first."""

    BAD = "bad"
    WAIT = "wait"
    INFO = "info"
    GOOD = "good"
    PLAIN = "plain"


class Cell(StrEnum):
    """One GPU on the map, the worst first. A node's cells travel as one string."""

    NOW = "n"
    WHEN_IDLE = "w"
    LOOK = "l"
    BUSY = "b"
    FREE = "f"
    CLOSED = "c"


class Part(Struct, frozen=True, omit_defaults=True, gc=False):
    """The script gets these as JSON, which stays small because defaults are left out."""


class Badge(Part, frozen=True):
    text: str
    tone: Tone


class Gpu(Part, frozen=True):
    name: str
    order: Badge
    reasons: Sequence[str]
    card: str = ""
    wear: str = ""
    steps: Sequence[str] = ()


class Moment(Part, frozen=True):
    time: str
    what: str
    detail: str = ""
    source: str = ""


class Occupant(Part, frozen=True, array_like=True):
    """A pod or a job."""

    name: str
    gpus: int
    fate: Badge | None = None
    """What a drain does to it."""
    detail: str = ""


class Repair(Part, frozen=True):
    order: Badge
    faults: Sequence[str]
    why: Sequence[str]
    """Why it stands where it does."""
    release: str = ""


class Node(Part, frozen=True):
    name: str
    cells: str
    status: Badge | None = None
    unchecked: str = ""
    """Why nothing is known of its GPUs' health."""
    remarks: Sequence[str] = ()
    repair: Repair | None = None
    timeline: Sequence[Moment] = ()
    """Of that repair, or of one that has just finished."""
    gpus: Sequence[Gpu] = ()
    """Those of which there is something to tell."""
    events: Sequence[Moment] = ()
    history: Sequence[Moment] = ()
    """Its finished repairs."""
    work: Sequence[Occupant] = ()
    more_work: int = 0
    """Without GPUs, and so not listed."""


class Call(Part, frozen=True):
    """Something that needs a person. Here as elsewhere, `backticks` mark a command."""

    badge: Badge
    text: str
    remedy: str = ""
    node: str | None = None
    """The one that the text is about."""
    nodes: Sequence[str] = ()
    """Those that the text leads up to."""


class Stage(Part, frozen=True):
    """A wave, or the repairs that are at one point of their way."""

    title: str
    nodes: Sequence[Node]
    note: str = ""


class Fleet(Part, frozen=True):
    headline: str
    source: str
    now: datetime
    calls: Sequence[Call] = ()
    stages: Sequence[Stage] = ()
    nodes: Sequence[Node] = ()
    labels: Mapping[str, Mapping[str, str]] = {}
    """By node."""
    notes: Sequence[str] = ()
    unit: str = "pod"
    hint: str = ""
    """For the story of a node without a repair, in which NODE stands for its name."""
    live: bool = False
