"""The interface of a fault source, and of its probe."""

import functools
import shlex
from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

from nodeward.logs import Burst
from nodeward.logs.events import KERNEL_LOG
from nodeward.logs.grammar import Grammar
from nodeward.protocol.actions import Action, Need
from nodeward.protocol.health import ComponentHealth
from nodeward.sources import patterns
from nodeward.sources.kinds import FaultKind, Threshold
from nodeward.sources.model import (
    Assessment,
    Component,
    Finding,
    Place,
    Reading,
    Snapshot,
    Symptom,
)
from nodeward.sources.policy import Policy
from nodeward.sources.proc import Proc
from nodeward.sources.sysfs import Sysfs

REBOOT_STEP = "Drain the node, then `sudo reboot`"
SERVICE_STEP = "Drain the node, and keep it out of service until a person has worked on it"
_FIRST_STEPS = {
    Action.REBOOT_NODE: REBOOT_STEP,
    Action.SERVICE_NODE: SERVICE_STEP,
    Action.REPLACE_GPU: "Drain the node and keep it out of service",
}


class Machine(NamedTuple):
    """What the probes read."""

    proc: Proc
    sysfs: Sysfs
    timeout: float
    gpu_maker: str | None = None
    """A PCI vendor id."""
    patient: bool = True
    """False for a hook, which must be quick and cannot come back for a slow answer."""
    opinions: Callable[[], Snapshot] | None = None
    """Asks the other programs whose word on the node counts."""


class Probe:
    """Reads a source's devices on this machine, and lets go of them for a GPU reset.

    `gpus` are PCI addresses, and none stands for all.
    """

    def read(self) -> Snapshot:
        """Read the devices, within the deadline. A failure is the snapshot's `error`."""
        raise NotImplementedError

    def persistent(self, gpus: Sequence[str]) -> list[str]:
        """Return the UUIDs of the GPUs that the driver itself kept open at the last read."""
        return []

    def set_persistence(self, uuids: Sequence[str], on: bool) -> str | None:
        """Have the driver keep GPUs open, or not. Return why that failed, if it did."""
        return None

    def users(self, gpus: Sequence[str]) -> set[int]:
        """Return the pids of the processes that stand in the way of a reset."""
        return set()

    def close(self) -> None:
        """End whatever it still has running."""


class SavedForm(NamedTuple):
    """One tool's output, as people save it."""

    markers: tuple[bytes, ...]
    """It holds one of these, which are quick to search for."""
    line: str
    """A pattern for the start of a line that proves it."""
    reader: str
    """`module:function`, to be imported when needed. The function is a `StateReader`."""


StateReader = Callable[[str, Reading, tzinfo | None], Iterable[Reading]]
"""Takes a text, a reading with its file, host and date, and the zone of times that give none.
It raises ValueError for a text that it cannot read."""


class FaultSource:
    """One family of components: its log lines, its saved state, its probe and its rules.

    The least that a source sets is its `name`, its `kinds` and a `grammar` or `symptoms`.
    """

    name: str
    title: str
    """What it checks, in a sentence."""
    kinds: Sequence[FaultKind] = ()
    grammar = Grammar()
    logs: Sequence[str] = (KERNEL_LOG,)
    """The kinds of log in which its faults show."""
    coded_kinds: Sequence[str] = ()
    """The kinds of event that carry a code. A policy file has a table of codes for each."""
    rates: Sequence[patterns.Rate] = ()
    thresholds: Sequence[Threshold[Any]] = ()
    """Those of its rules, apart from those of its kinds and rates."""
    saved_forms: Sequence[SavedForm] = ()
    command = ""
    """Whose output adds the most to a log."""
    tool = ""
    """What its probe reads, as operators call it."""
    reading_type: type[Reading] | None = None
    snapshot_type: type[Snapshot] = Snapshot

    @functools.cached_property
    def by_name(self) -> dict[str, FaultKind]:
        return {kind.name: kind for kind in self.kinds}

    @property
    def reads_gpus(self) -> bool:
        """Whether its probe is the one that says which GPUs a node has."""
        return self.reading_type is not None and self.reading_type.from_driver

    def all_thresholds(self) -> Iterable[Threshold[Any]]:
        yield from self.thresholds
        yield from (each for rate in self.rates for each in (rate.limit, rate.period))
        yield from (each for kind in self.kinds for each in (kind.lasts, kind.stays_away) if each)

    def locate(self, bursts: Sequence[Burst]) -> Iterable[tuple[Burst, Place]]:
        """Say which component each of one host's bursts is a fault of."""
        for burst in bursts:
            part = burst.detail.partition(",")[0] or None
            yield burst, Place(self.by_name[burst.kind].device, burst.pci, part)

    def label(self, kind: str, code: int | None) -> str:
        """Name a kind of fault in two or three words: `Xid 79`."""
        return self.by_name[kind].label

    def meaning(self, kind: str, code: int | None, detail: str) -> tuple[Need, str]:
        """Say what one event calls for by itself, and what it is. A policy may change the need."""
        known, remark = self.by_name[kind], detail.partition(",")[2]
        return known.need, f"{known.text}: {remark}" if remark else known.text

    def is_loss(self, kind: str, code: int | None) -> bool:
        return kind in self.by_name and self.by_name[kind].loss

    def reads(self, reading: Reading) -> bool:
        """Say whether a reading has anything for it to judge."""
        return type(reading) is self.reading_type

    def symptoms(self, readings: Sequence[Reading], policy: Policy) -> Iterable[Symptom]:
        """Say what is wrong by one host's readings, of all sources and the oldest first."""
        return ()

    def attribute(self, components: list[Component], policy: Policy) -> list[Component]:
        """Move its faults among one host's components, to the one that caused them."""
        return components

    def evaluate(self, components: Sequence[Component], policy: Policy) -> Iterable[Assessment]:
        """Judge one host's components, each with this source's faults and readings alone."""
        return (Assessment(each, list(self.findings(each, policy))) for each in components)

    def findings(self, component: Component, policy: Policy) -> Iterable[Finding]:
        return patterns.as_logged(component.faults, self.by_name, policy)

    def next_steps(self, component: Component, finding: Finding) -> list[str]:
        """Tell an operator how to carry a finding's action out."""
        if not finding.need.action.needs_attention:
            return []
        names = {"address": component.target or "DEVICE", "part": component.part or "NAME"}
        quoted = {key: shlex.quote(name) for key, name in names.items()}
        own = [step.format(**quoted) for step in (finding.kind.steps if finding.kind else ())]
        first = _FIRST_STEPS.get(finding.need.action)
        return [first, *own] if first else own

    def probe(self, machine: Machine) -> Probe | None:
        return None

    def verification_failure(self, component: ComponentHealth) -> str | None:
        """Say why a repair has not done its job, though the component may need no other."""
        return None
