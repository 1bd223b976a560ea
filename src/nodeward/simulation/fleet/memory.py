"""The part of a controller's backend that only stores, and keeps time."""

import math
from collections.abc import Callable, Set
from concurrent.futures import Executor, Future
from datetime import datetime, timedelta
from typing import ParamSpec, TypeVar

from nodeward.clock import Clock
from nodeward.live.controller.backend import Evictions
from nodeward.live.controller.contact import Hearing
from nodeward.protocol.maintenance import Request
from nodeward.protocol.notices import Notice
from nodeward.repair.flow import Contact, Record, RepairState
from nodeward.repair.flow.fleet import FleetStatus, Overview

P = ParamSpec("P")
T = TypeVar("T")


class SimulatedClock(Clock):
    def __init__(self, start: datetime) -> None:
        self.start = self.time = start
        self.error = timedelta()
        """By how much its time of day is ahead."""

    def now(self) -> datetime:
        return self.time + self.error

    def monotonic(self) -> float:
        return (self.time - self.start).total_seconds()


class InlineExecutor(Executor):
    """Does work at once, so that it takes no simulated time."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


class MemoryBackend:
    """Holds the records. A subclass adds the nodes and their work."""

    def __init__(self, start: datetime) -> None:
        self.clock, self.paused = SimulatedClock(start), False
        self.records: dict[str, Record] = {}
        self.acknowledged: frozenset[str] = frozenset()
        self.status: FleetStatus | None = None
        self.maintenance: dict[str, Request] = {}
        self.hearing = Hearing(self.clock, 0, longest_gap=math.inf)  # time jumps between passes
        self.evictions, self.writes = Evictions(), 0
        self._silent_since: dict[str, float] = {}
        self._heard_since: dict[str, float] = {}

    def resume(self) -> None:
        """End a pause, and close the circuit breaker."""
        self.paused, self.acknowledged = False, frozenset(Overview(None, self.records).harms)

    def write(self) -> None:
        """Count one of the controller's writes, each of which would wake a real one."""
        self.writes += 1

    def listen(self, silent: Set[str]) -> None:
        """Note which agents are silent, as a pass begins."""
        now = self.clock.monotonic()
        self.hearing.saw()
        self._heard_since |= dict.fromkeys(self._silent_since.keys() - silent, now)
        self._silent_since = {name: self._silent_since.get(name, now) for name in silent}

    def contact(self, node: str) -> Contact:
        now = self.clock.monotonic()
        quiet = now - self._silent_since.get(node, now)
        heard_for = now - self._heard_since.get(node, -math.inf)
        return Contact(quiet, heard_for, self.hearing.contact(node).watched_for)

    def save(self, node: str, record: Record | None) -> None:
        self.write()
        self.records.pop(node, None)
        if record:
            self.records[node] = record

    def announce(self, notice: Notice) -> None: ...

    def test(self, state: RepairState) -> None:
        raise NotImplementedError("a simulated site has no test job")

    def end_test(self, state: RepairState) -> None: ...

    def detailed(self, overview: Overview) -> Overview:
        return overview

    def health_error(self) -> str | None:
        return None

    def start(self, wake: Callable[[], None]) -> None: ...

    def fence(self) -> None: ...

    def publish(self, status: FleetStatus) -> None:
        self.status = status

    def publish_progress(self, request: Request) -> None:
        self.maintenance[request.name] = request

    def close(self) -> None: ...
