"""The values of a ticket."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from nodeward.protocol.actions import Action, Device, Urgency
from nodeward.protocol.captures import CaptureEnding
from nodeward.protocol.health import Task
from nodeward.protocol.repairs import Phase
from nodeward.sources.model import Wear


class Answer(StrEnum):
    MET = "met"
    NOT_MET = "not_met"
    CANNOT_TELL = "cannot_tell"


class Criterion(Struct, frozen=True):
    """One of a vendor's conditions for replacing a card."""

    name: str
    text: str
    answer: Answer
    basis: str


class LogLine(Struct, frozen=True):
    """A kernel message as it was logged, but for what names a tenant."""

    time: datetime | None
    uptime: float | None
    text: str


class LoggedFault(Struct, frozen=True):
    """A burst of like events."""

    label: str
    text: str
    action: Action
    """What it calls for by itself."""
    count: int
    first: datetime | None
    last: datetime | None
    uptime: float | None
    cured: bool
    """Whether a boot or a repair has followed it."""
    elsewhere: bool
    """Whether the card was in another node then."""
    lines: list[LogLine]
    lines_left_out: int


class DeviceState(Struct, frozen=True):
    """The flags and counters of one reading."""

    time: datetime | None
    """None if the reading gives no date."""
    values: dict[str, bool | int]


class Diagnostic(Struct, frozen=True):
    tool: str
    failures: list[str]
    """Empty if every test that ran has passed."""


class Part(Struct, frozen=True, kw_only=True):
    """A GPU, or another component that has a finding."""

    name: str
    device: Device
    vendor: str | None
    slot: str | None
    """Its PCI address."""
    model: str | None
    serial: str | None
    uuid: str | None
    driver: str | None
    vbios: str | None
    suspect: bool
    """Whether it needs attention, meets a criterion, or is a GPU that has ever needed a repair."""
    action: Action
    urgency: Urgency | None
    reasons: list[str]
    wear: Wear
    faults: list[LoggedFault]
    faults_left_out: int
    states: list[DeviceState]
    diagnostics: list[Diagnostic]
    criteria: list[Criterion]


class RepairStep(Struct, frozen=True):
    time: datetime
    phase: Phase | None
    """None for a failure."""
    text: str


class RepairTried(Struct, frozen=True):
    time: datetime
    told_by: str
    """`controller`, `agent`, `operator` or `log`."""
    what: str
    slots: list[str] = []
    """Empty for the whole node."""
    outcome: str | None = None
    steps: list[RepairStep] = []
    tests: list[str] = []
    """What the tests before a return have shown."""


class Capture(Struct, frozen=True):
    time: datetime
    before: Task
    ending: CaptureEnding
    files: int
    size: int
    included: bool


class Missing(Struct, frozen=True):
    what: str
    how: str
    """The command or flag that supplies it."""


class Ticket(Struct, frozen=True, kw_only=True):
    node: str
    made_at: datetime
    log_from: datetime | None
    log_until: datetime | None
    parts: list[Part]
    repairs: list[RepairTried]
    captures: list[Capture]
    missing: list[Missing]
    archive: str | None = None
    """This and the warnings name files and hosts, so the archive's own copy has neither."""
    warnings: list[str] = []

    @property
    def suspects(self) -> list[Part]:
        return [part for part in self.parts if part.suspect]

    @property
    def is_raw(self) -> bool:
        """Whether it holds a capture, from which nothing is taken out."""
        return any(capture.included for capture in self.captures)
