"""What a fault source is given, a component and its history, and what it gives back, findings."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import ClassVar, NamedTuple

from msgspec import Struct

from nodeward.logs import Burst
from nodeward.protocol.actions import Device, Need
from nodeward.protocol.health import ComponentHealth


class Cure(NamedTuple):
    """The first boot or recorded repair after a fault, on the fault's timeline."""

    at: float
    dated: bool
    recorded: bool = False


class Fault(NamedTuple):
    """A burst of like events, and what it calls for by itself."""

    burst: Burst
    cure: Cure | None
    need: Need
    text: str
    label: str


class Reading(Struct, frozen=True, kw_only=True):
    """One device's own account of its state, saved or live. Each source adds its own fields."""

    device: ClassVar[Device] = Device.GPU
    file: str = ""
    host: str = ""
    time: datetime = datetime.fromtimestamp(0, UTC)
    self_dated: bool = False
    """False if `time` is only the file's date."""
    live: bool = False
    """Whether it is from a probe, which `file` then names."""
    pci: str | None = None
    uuid: str | None = None
    serial: str | None = None
    model: str | None = None
    lost: bool = False
    minor: int | None = None
    """The number of its device file, by which Slurm can order GPUs."""


class Snapshot(Struct, frozen=True, kw_only=True):
    """The result of one run of a probe."""

    readings: tuple[Reading, ...] = ()
    error: str | None = None
    hung: bool = False

    def confirms(self, kind: str, pci: str | None) -> bool:
        """Say whether a fault that was logged before the agent first ran still shows."""
        return False

    def annotate(self, health: ComponentHealth) -> ComponentHealth:
        """Add what a repair must know of a component."""
        return health


class Component(Struct, frozen=True):
    """The device that is at an address now, with its own history alone."""

    host: str
    device: Device
    pci: str | None
    """With its function, unless it is a GPU or an NVSwitch, whose driver leaves out the `.0`."""
    uuid: str | None = None
    serial: str | None = None
    faults: list[Fault] = []
    """In the order in which they began."""
    readings: Sequence[Reading] = ()
    """Oldest first."""
    serviced: float = 0
    """When it was last booted or repaired, in epoch seconds."""
    new: bool = False
    """Whether it took the place of a card that had faults."""
    answered: float = 0
    """When a dated reading of any source last found it there, in epoch seconds."""

    @property
    def address(self) -> str | None:
        return self.pci and whole_address(self.pci)


class Finding(NamedTuple):
    """What a source concludes about a component, and the faults or the reading behind it."""

    need: Need
    reason: str
    faults: Sequence[Fault] = ()
    reading: Reading | None = None
    stops_work: bool = False
    """Whether nothing can still be running on the component."""


class Wear(Struct, frozen=True, gc=False):
    remaps: int = 0
    remap_failures: int = 0
    repairs: int = 0
    """Boots and recorded repairs that followed a fault which needed one."""


class Assessment(NamedTuple):
    """All that one source says of one component."""

    component: Component
    findings: Sequence[Finding]
    wear: Wear = Wear()


def whole_address(pci: str) -> str:
    """Return a PCI address with its function, as `lspci` and `nvidia-smi -i` take it."""
    return pci if "." in pci else f"{pci}.0"


def slot_of(pci: str) -> str:
    return pci.partition(".")[0]


def chain(faults: Sequence[Fault]) -> str:
    """Name faults in their order: `Xid 48 → 63 → 94`."""
    labels = list(dict.fromkeys(fault.label for fault in faults))
    later = [label.removeprefix(f"{before.split()[0]} ") for before, label in pairwise(labels)]
    return " → ".join([labels[0], *later])


def sentence(text: str, faults: Sequence[Fault] = ()) -> str:
    """Word a reason, with the faults that it rests on."""
    text = text[0].upper() + text[1:]
    return f"{text} ({chain(faults)})" if faults else text
