"""Watches one node: its kernel log and NVML in, its health out. Any thread may call it."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeward.health import Policy
from nodeward.health.agent_state import AgentState, BurstAggregator
from nodeward.health.node_health import check_up
from nodeward.live.agent.kernel_log import KernelLog
from nodeward.live.agent.state_file import StateFile
from nodeward.logs.parse.kmsg import RecordReader
from nodeward.protocol.health import NodeHealth
from nodeward.sources.nvidia.nvml import Nvml
from nodeward.sources.nvidia.readings import NvmlSnapshot
from nodeward.sources.proc import Proc

log = logging.getLogger(__name__)
_LONGEST_READ = 0.2
"""A storm must not keep the news of its own first line waiting."""


class Sources(NamedTuple):
    state_dir: str = "/var/lib/nodeward"
    kmsg: str = "/dev/kmsg"
    proc: str = "/proc"
    gpus: int | None = None
    nvml_timeout: float = 20
    window: float = 5


class Monitor:
    def __init__(self, sources: Sources, policy: Policy, patience: float = 0) -> None:
        self._sources, self._policy = sources, policy
        self.proc, self.nvml = Proc(sources.proc), Nvml(sources.nvml_timeout)
        boot_id = self.proc.boot_id()
        self.log = KernelLog(sources.kmsg)
        self._file = StateFile(sources.state_dir, patience)
        self._lock, self._unsaved = threading.RLock(), True
        self.gpu_access = threading.RLock()
        """Held while NVML is open or a GPU is worked on, as the one would fail the other."""
        remembered = self._file.load()
        self._memory = memory = remembered or AgentState()
        if memory.boot_id != boot_id:
            memory.enter_boot(boot_id, time.time() - time.monotonic())
        self._reader = RecordReader(memory.sequence)
        self._tracer = BurstAggregator(memory, sources.window)
        self.events = 0
        self._read_all(backlog=True, inherited=remembered is None)

    def catch_up(self) -> bool:
        """Whether the log had something new: a fault, or an overrun that may hide one."""
        return self._read(time.monotonic() + _LONGEST_READ, backlog=False, inherited=False)

    def _read_all(self, *, backlog: bool = False, inherited: bool = False) -> None:
        self._read(time.monotonic() + 10, backlog=backlog, inherited=inherited)

    def _read(self, deadline: float, *, backlog: bool, inherited: bool) -> bool:
        memory, reader, news = self._memory, self._reader, False
        with self._lock:
            while time.monotonic() < deadline and (lines := self.log.lines()):
                now, uptime = time.time(), time.monotonic()
                for sighting in filter(None, map(reader.read, lines)):
                    # The kernel's clock drifts, so it only dates what was not seen to happen.
                    age = max(0, uptime - sighting.uptime) * backlog
                    news |= self._tracer.add(sighting, now - age, inherited=inherited)
                    self.events, self._unsaved = self.events + 1, True
            memory.sequence = reader.sequence
            if reader.overwritten and not inherited:
                log.warning("the kernel log overran: %d records went unread", reader.overwritten)
                memory.overwritten += reader.overwritten
                news = self._unsaved = True
            reader.overwritten = 0
        return news

    def probe(self) -> NvmlSnapshot:
        with self.gpu_access:
            at, survey = self.moment(), self.nvml.survey()
            if any(gpu.switched for gpu in survey.gpus):
                survey = replace(survey, fabric_manager=self.proc.runs_fabric_manager())
            with self._lock:
                self._memory.note_survey(survey, at)
        return survey

    def moment(self) -> float:
        """After every record that has been logged so far."""
        with self._lock:
            self._read_all()
            return self._memory.mark(time.time())

    def begin_reset(self) -> float:
        """What is logged from here on makes traces of its own, which the reset does not cure."""
        with self._lock:
            began = self.moment()
            self._tracer = BurstAggregator(self._memory, self._sources.window, began)
            return began

    def note_reset(self, gpus: Sequence[str], began: float) -> None:
        with self.remembering() as memory:
            memory.note_reset([*gpus] or [None], began)

    def health(self) -> NodeHealth:
        with self._lock:
            return check_up(self._memory, self._policy, self._sources.gpus)

    @property
    def survey(self) -> NvmlSnapshot:
        """The last one that worked."""
        return self._memory.look.survey

    @property
    def memory(self) -> AgentState:
        """To read. Changes go through `remembering`."""
        return self._memory

    @contextlib.contextmanager
    def remembering(self) -> Iterator[AgentState]:
        """The change is on the disk when the block ends."""
        with self._lock:
            yield self._memory
            self._unsaved = True
            self.save()

    def save(self, *, always: bool = False) -> None:
        with self._lock:
            if self._unsaved or always:
                self._file.save(self._memory)
                self._unsaved = False

    def close(self) -> None:
        try:
            self.save(always=True)
        finally:
            self.log.close()
            self._file.close()
