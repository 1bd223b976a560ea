"""What an agent remembers of its node, across its own restarts and the node's.

Its timeline never runs backwards, so what came before a boot, a reset or a reading is settled by
the order of arrival, whatever the clocks say.
"""

from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import Struct

from nodeward.health.records import RecordedRepair
from nodeward.logs import Boot, Burst, History, Identity, Kind, Moment, Origin
from nodeward.logs.parse.kmsg import Sighting
from nodeward.protocol.health import Task, TaskStatus
from nodeward.sources.nvidia.readings import NvmlSnapshot

FORMAT_VERSION = 1
UNASKED = "it has not been asked in this boot"
_TICK = 0.001
_KEEP_SECONDS = 90 * 86400
_MOST_ALIKE, _MOST_TRACES, _MOST_MARKS = 16, 1000, 200


class FaultBurst(Struct, gc=False):
    """Like records, each within the window of the one before."""

    kind: Kind
    code: int | None
    pci: str | None
    detail: str
    first: float
    last: float
    sequences: tuple[int, int]
    uptime: float
    """Of the last one."""
    count: int = 1
    inherited: bool = False
    """It was logged before the agent first ran, and NVML has not confirmed it."""


class Slot(Struct, gc=False):
    uuid: str | None
    model: str | None


class Undo(Struct, gc=False):
    """What a reset has stopped, and must restore."""

    gpus: list[str]
    persistent: list[str]
    restarted: bool = False
    """Whether only the cluster manager's part is left."""


class LastProbe(Struct, frozen=True):
    """The latest survey that worked, and what has gone wrong since."""

    survey: NvmlSnapshot = NvmlSnapshot()
    at: float = 0
    error: str | None = UNASKED
    hangs: tuple[float, ...] = ()
    """When the first and the latest of the tries in a row have hung."""


class AgentState(Struct):
    version: int = FORMAT_VERSION
    boot_id: str = ""
    sequence: int = -1
    """Of the last record that was read in that boot."""
    overwritten: int = 0
    traces: list[FaultBurst] = []
    boots: list[float] = []
    resets: list[tuple[float, str | None]] = []
    cards: list[tuple[float, str, str]] = []
    """When a slot was first seen to hold a UUID."""
    slots: dict[str, Slot] = {}
    """The GPUs to expect."""
    look: LastProbe = LastProbe()
    clock: float = 0
    floor: float = 0
    receipt: TaskStatus | None = None
    task: Task | None = None
    """That of the receipt."""
    undo: Undo | None = None

    def mark(self, now: float) -> float:
        """A moment after all that is known, and before all that is not yet."""
        self.clock = max(now, self.clock + _TICK)
        self.floor = self.clock + _TICK
        return self.clock

    def enter_boot(self, boot_id: str, began: float) -> None:
        self.boot_id, self.sequence, self.overwritten = boot_id, -1, 0
        self.boots = [*self.boots[-_MOST_MARKS:], self.mark(began)]
        self.look = LastProbe(self.look.survey, self.look.at)
        horizon = self.clock - _KEEP_SECONDS
        self.traces = [t for t in self.traces if t.last > horizon and not t.inherited]

    def note_reset(self, gpus: Iterable[str | None], at: float) -> None:
        self.resets = [*self.resets[-_MOST_MARKS:], *((at, pci) for pci in gpus)]

    def note_survey(self, survey: NvmlSnapshot, at: float) -> None:
        old, hangs = self.look, (*self.look.hangs[:1], at) * survey.hung
        failed = LastProbe(old.survey, old.at, survey.error, hangs)
        self.look = failed if survey.error else LastProbe(survey, at, None)
        present = {pci: gpu for pci, gpu in survey.by_pci.items() if not gpu.lost}
        for pci, gpu in present.items():
            if gpu.uuid and (pci not in self.slots or self.slots[pci].uuid != gpu.uuid):
                self.cards = [*self.cards[-_MOST_MARKS:], (at, pci, gpu.uuid)]
        slots = {pci: Slot(gpu.uuid, gpu.model) for pci, gpu in present.items()}
        # Addresses can change at a boot, so it is the count that says whether one is missing.
        self.slots = slots if len(slots) >= len(self.slots) else self.slots | slots
        for trace in self.traces:
            trace.inherited = trace.inherited and not _confirms(survey, trace)

    def history(self, host: str, *, inherited: bool = False) -> History:
        def moment(at: float) -> Moment:
            later = sum(boot > at for boot in self.boots)
            return Moment(at, as_time(at), boots_since=later)

        bursts = [
            Burst(
                *(host, t.kind, t.code, t.pci, t.detail),
                *(moment(t.first), moment(t.last), t.count),
                *(Origin("kmsg", t.sequences[0]), t.sequences[1], t.last),
            )
            for t in self.traces
            if t.inherited is inherited
        ]
        boots = [Boot(host, moment(at)) for at in self.boots]
        names = [Identity(host, pci, moment(at), uuid) for at, pci, uuid in self.cards]
        current = [name for name in names if name.pci in self.slots]
        return History(bursts, boots, current, [], [], [], [], [], None)

    def repairs(self, host: str) -> list[RecordedRepair]:
        return [RecordedRepair(host, pci, as_time(at)) for at, pci in self.resets]


def as_time(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


def _confirms(survey: NvmlSnapshot, trace: FaultBurst) -> bool:
    """Someone may have reset the GPU since, which leaves no line in the log."""
    if survey.error:
        return survey.hung
    if trace.pci is None or trace.kind is Kind.SXID:
        return any(gpu.troubled for gpu in survey.gpus)
    gpu = survey.by_pci.get(trace.pci)
    return gpu is None or gpu.troubled


class BurstAggregator:
    """Folds records into a memory's traces, so that a storm takes no room."""

    def __init__(self, memory: AgentState, window: float, since: float = 0) -> None:
        self._memory, self._window = memory, window
        self._alike: dict[tuple[object, ...], list[FaultBurst]] = {}
        since = max([since, *memory.boots, *(at for at, _ in memory.resets)])
        for trace in memory.traces:
            if trace.first > since:
                key = (trace.kind, trace.code, trace.pci, trace.detail), trace.inherited
                self._alike.setdefault(key, []).append(trace)

    def add(self, sighting: Sighting, at: float, *, inherited: bool) -> bool:
        """Whether it began a new trace."""
        memory, (subject, sequence, uptime) = self._memory, sighting
        at = max(at, memory.floor)
        memory.clock = max(memory.clock, at)
        alike = self._alike.setdefault((subject, inherited), [])
        if alike and (uptime - alike[-1].uptime <= self._window or len(alike) >= _MOST_ALIKE):
            last = alike[-1]
            last.last, last.uptime = max(last.last, at), uptime
            last.sequences, last.count = (last.sequences[0], sequence), last.count + 1
            return False
        what = Kind(subject.kind), subject.code, subject.pci, subject.detail
        trace = FaultBurst(*what, at, at, (sequence, sequence), uptime, inherited=inherited)
        alike.append(trace)
        memory.traces.append(trace)
        if len(memory.traces) > _MOST_TRACES:
            self._forget_one()
        return True

    def _forget_one(self) -> None:
        """One from an earlier boot, else the middle one of the commonest kind."""
        traces = self._memory.traces
        commonest = max(self._alike.values(), key=len)
        if traces[0].last < max(self._memory.boots, default=0) or len(commonest) < 3:
            del traces[0]
        else:
            gone = commonest.pop(len(commonest) // 2)
            traces[:] = [trace for trace in traces if trace is not gone]
