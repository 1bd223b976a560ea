"""Watches one node: its kernel log and probes in, its health out. Any thread may call it."""

import contextlib
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nodeward.health import Policy, node_health
from nodeward.health.agent_state import AgentState, BurstAggregator
from nodeward.health.spells import ongoing
from nodeward.live.agent.kernel_log import KernelLog
from nodeward.live.agent.state_file import StateFile
from nodeward.logs.grammar import Grammars
from nodeward.logs.parse.kmsg import RecordReader
from nodeward.protocol.health import NodeHealth
from nodeward.sources import GRAMMARS, SOURCES, probes_of
from nodeward.sources.amd import Amd
from nodeward.sources.base import Machine
from nodeward.sources.model import Reading, Snapshot
from nodeward.sources.nvidia.kinds import LOST_FOR
from nodeward.sources.proc import Proc
from nodeward.sources.sysfs import Sysfs

log = logging.getLogger(__name__)
_LONGEST_READ = 0.2
"""A storm must not keep the news of its own first line waiting."""


def uptime() -> float:
    """Return the seconds since the boot, which all processes agree on."""
    return time.monotonic()


class MonitorOptions(NamedTuple):
    state_dir: str = "/var/lib/nodeward"
    kmsg: str = "/dev/kmsg"
    proc: str = "/proc"
    gpus: int | None = None
    probe_timeout: float = 20
    window: float = 5
    sysfs: str | None = None
    """By default it is beside `proc`."""


class Monitor:
    """With `patience`, it is for one check, and waits so long for another to end."""

    def __init__(
        self,
        options: MonitorOptions,
        policy: Policy,
        patience: float = 0,
        opinions: Callable[[], Snapshot] | None = None,
    ) -> None:
        self._options, self._policy, self._grammar = options, policy, Grammars(GRAMMARS)
        self.proc = Proc(options.proc)
        boot_id = self.proc.boot_id()
        self.log = KernelLog(options.kmsg)
        self._file = StateFile(options.state_dir, patience)
        self._lock, self._unsaved = threading.RLock(), True
        self.gpu_access = threading.RLock()
        """Held while a probe runs or a GPU is worked on, as the one would fail the other."""
        remembered = self._file.load()
        self._state = state = remembered or AgentState(memory=secrets.token_hex(4), unrecalled=True)
        state.follow_clock(time.time())
        if state.boot_id != boot_id:
            state.enter_boot(boot_id, time.time() - time.monotonic(), policy)
        sysfs = Sysfs(options.sysfs or str(Path(options.proc).parent / "sys"))
        maker = sysfs.gpu_maker(had_nvidia=bool(state.last_probe(SOURCES[0]).snapshot.readings))
        machine = Machine(self.proc, sysfs, options.probe_timeout, maker, not patience, opinions)
        self.probes = probes_of(machine, policy)
        state.probes = {source.name: state.last_probe(source) for source in self.probes}
        state.spells = [spell for spell in state.spells if spell.probe in state.probes]
        new = [k for s in SOURCES if s.name not in state.sources for k in s.grammar.kinds]
        self._reader = RecordReader(self._grammar, state.sequence, new)
        state.sources = [source.name for source in SOURCES]
        self._bursts = BurstAggregator(state, self._grammar, options.window)
        self.events = 0
        self._read_all(backlog=True, inherited=remembered is None)

    @property
    def state_dir(self) -> str:
        return self._options.state_dir

    @property
    def has_amd_gpus(self) -> bool:
        return any(isinstance(source, Amd) for source in self.probes)

    @property
    def is_new(self) -> bool:
        """Whether it began with no state, and has yet to `recall`."""
        return self._state.unrecalled

    def recall(self, report: NodeHealth | None) -> None:
        with self.changing() as state:
            state.recall(report)

    def catch_up(self) -> bool:
        """Read the log, and say whether it had something new: a fault, or an overrun that may hide one."""
        return self._read(time.monotonic() + _LONGEST_READ, backlog=False, inherited=False)

    def _read_all(self, *, backlog: bool = False, inherited: bool = False) -> None:
        self._read(time.monotonic() + 10, backlog=backlog, inherited=inherited)

    def _read(self, deadline: float, *, backlog: bool, inherited: bool) -> bool:
        state, reader, news = self._state, self._reader, False
        with self._lock:
            while time.monotonic() < deadline and (lines := self.log.lines()):
                now, up = time.time(), time.monotonic()
                state.follow_clock(now)
                for event in filter(None, map(reader.read, lines)):
                    # The kernel's clock drifts, so it only dates what was not seen to happen.
                    age = max(0, up - event.uptime) if backlog else 0
                    old = inherited or event.overlooked
                    news |= self._bursts.add(event, now - age, inherited=old)
                    self.events, self._unsaved = self.events + 1, True
            state.sequence = reader.sequence
            if reader.overwritten and not inherited:
                log.warning("the kernel log overran: %d records went unread", reader.overwritten)
                state.overwritten += reader.overwritten
                news = self._unsaved = True
            reader.overwritten = 0
        return news

    def probe(self) -> bool:
        """Run every source's probe, and say whether all is settled, or another look is due soon."""
        state = self._state
        with self.gpu_access:
            for source, probe in self.probes.items():
                at, snapshot = self.moment(), probe.read()
                with self._lock:
                    for subject, count in list(state.rises(source, snapshot)):
                        self._bursts.add_rise(subject, count, at)
                    before = state.spells, state.last_probe(source).same_since
                    state.note_probe(source, snapshot, at, uptime(), self._policy)
                    self._unsaved |= before != (state.spells, state.last_probe(source).same_since)
        gpus = [state.probes[source.name] for source in self.probes if source.reads_gpus]
        steady = self._policy.seconds(LOST_FOR)
        in_doubt = any(last.error or last.same_for < steady for last in gpus)
        return not in_doubt and all(spell.is_settled for spell in ongoing(state.spells))

    def moment(self) -> float:
        """Read pending records, and return a timestamp later than all of them."""
        with self._lock:
            self._read_all()
            self._state.follow_clock(time.time())
            return self._state.mark(time.time())

    def begin_reset(self) -> float:
        """Return a reset's start. What is logged from here on is not cured by it."""
        with self._lock:
            began = self.moment()
            self._bursts = BurstAggregator(self._state, self._grammar, self._options.window, began)
            return began

    def note_reset(self, gpus: Sequence[str], began: float) -> None:
        with self.changing() as state:
            state.note_reset([*gpus] or [None], min(began, state.clock))

    def health(self) -> NodeHealth:
        with self._lock:
            return node_health.evaluate(self._state, self._policy, self._options.gpus)

    def gpus(self) -> list[Reading]:
        """Return the GPUs' readings, from the last probes that worked."""
        probes = list(self._state.probes.values())
        return [r for last in probes for r in last.snapshot.readings if r.from_driver]

    @property
    def state(self) -> AgentState:
        """The state, to read. Changes go through `changing`."""
        return self._state

    @contextlib.contextmanager
    def changing(self) -> Iterator[AgentState]:
        """Lend the state for a change, which is on the disk when the block ends."""
        with self._lock:
            yield self._state
            self._unsaved = True
            self.save()

    def save(self, *, always: bool = False) -> None:
        with self._lock:
            if self._unsaved or always:
                self._file.save(self._state)
                self._unsaved = False

    def close(self) -> None:
        try:
            self.save(always=True)
        finally:
            for probe in self.probes.values():
                probe.close()
            self.log.close()
            self._file.close()
