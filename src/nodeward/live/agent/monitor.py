"""Watches one node: its kernel log and probes in, its health out. Any thread may call it."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeward.health import Policy, node_health
from nodeward.health.agent_state import AgentState, BurstAggregator
from nodeward.live.agent.kernel_log import KernelLog
from nodeward.live.agent.state_file import StateFile
from nodeward.logs.grammar import Grammars
from nodeward.logs.parse.kmsg import RecordReader
from nodeward.protocol.actions import Device
from nodeward.protocol.health import NodeHealth
from nodeward.sources import GRAMMARS, SOURCES
from nodeward.sources.model import Reading
from nodeward.sources.proc import Proc

log = logging.getLogger(__name__)
_LONGEST_READ = 0.2
"""A storm must not keep the news of its own first line waiting."""


class MonitorOptions(NamedTuple):
    state_dir: str = "/var/lib/nodeward"
    kmsg: str = "/dev/kmsg"
    proc: str = "/proc"
    gpus: int | None = None
    probe_timeout: float = 20
    window: float = 5


class Monitor:
    def __init__(self, options: MonitorOptions, policy: Policy, patience: float = 0) -> None:
        self._options, self._policy = options, policy
        self.proc = Proc(options.proc)
        probes = {source: source.probe(self.proc, options.probe_timeout) for source in SOURCES}
        self.probes = {source: probe for source, probe in probes.items() if probe}
        boot_id = self.proc.boot_id()
        self.log = KernelLog(options.kmsg)
        self._file = StateFile(options.state_dir, patience)
        self._lock, self._unsaved = threading.RLock(), True
        self.gpu_access = threading.RLock()
        """Held while a probe runs or a GPU is worked on, as the one would fail the other."""
        remembered = self._file.load()
        self._state = state = remembered or AgentState()
        if state.boot_id != boot_id:
            state.enter_boot(boot_id, time.time() - time.monotonic())
        state.probes = {source.name: state.last_probe(source) for source in self.probes}
        new = [k for s in SOURCES if s.name not in state.sources for k in s.grammar.kinds]
        self._reader = RecordReader(Grammars(GRAMMARS), state.sequence, new)
        state.sources = [source.name for source in SOURCES]
        self._bursts = BurstAggregator(state, options.window)
        self.events = 0
        self._read_all(backlog=True, inherited=remembered is None)

    def catch_up(self) -> bool:
        """Read the log, and say whether it had something new: a fault, or an overrun that may hide one."""
        return self._read(time.monotonic() + _LONGEST_READ, backlog=False, inherited=False)

    def _read_all(self, *, backlog: bool = False, inherited: bool = False) -> None:
        self._read(time.monotonic() + 10, backlog=backlog, inherited=inherited)

    def _read(self, deadline: float, *, backlog: bool, inherited: bool) -> bool:
        state, reader, news = self._state, self._reader, False
        with self._lock:
            while time.monotonic() < deadline and (lines := self.log.lines()):
                now, uptime = time.time(), time.monotonic()
                for event in filter(None, map(reader.read, lines)):
                    # The kernel's clock drifts, so it only dates what was not seen to happen.
                    age = max(0, uptime - event.uptime) if backlog else 0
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
        """Run every source's probe, and say whether all of them worked."""
        with self.gpu_access:
            for source, probe in self.probes.items():
                at, snapshot = self.moment(), probe.read()
                with self._lock:
                    self._state.note_probe(source, snapshot, at)
            return not any(last.error for last in self._state.probes.values())

    def moment(self) -> float:
        """Read pending records, and return a timestamp later than all of them."""
        with self._lock:
            self._read_all()
            return self._state.mark(time.time())

    def begin_reset(self) -> float:
        """Return a reset's start. What is logged from here on is not cured by it."""
        with self._lock:
            began = self.moment()
            self._bursts = BurstAggregator(self._state, self._options.window, began)
            return began

    def note_reset(self, gpus: Sequence[str], began: float) -> None:
        with self.changing() as state:
            state.note_reset([*gpus] or [None], began)

    def health(self) -> NodeHealth:
        with self._lock:
            return node_health.evaluate(self._state, self._policy, self._options.gpus)

    def gpus(self) -> list[Reading]:
        """Return the GPUs' readings, from the last probes that worked."""
        probes = list(self._state.probes.values())
        return [r for last in probes for r in last.snapshot.readings if r.device is Device.GPU]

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
            self.log.close()
            self._file.close()
