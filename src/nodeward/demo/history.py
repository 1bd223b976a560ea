"""Half a year of synthetic errors, jobs and outages, for the demo's report."""

import itertools
import random
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

LOG, INVENTORY, JOBS, OUTAGES = "kernel.log", "inventory.csv", "sacct.txt", "outages.csv"

_HOUR, _DAY = 3600, 86400
_SPAN = 182 * _DAY
_BUSES = "1b", "3b", "4b", "5b", "87", "9b", "bb", "cb"
_MODELS = ("A100", 40), ("H100", 80)
_LEMON, _WORN = 8, 16
"""The places of a node whose firmware hangs, and of one whose memory is worn."""


class _Fault(NamedTuple):
    xids: tuple[int, ...]
    """The Xids that it logs, one a second. A negative one is on the next GPU."""
    counts: tuple[int, int]
    """How often it occurs on each model."""
    kills: float
    reason: str = ""
    """The reason of the outage that follows, if one does."""


_HANG = _Fault((119,) * 9, (22, 6), 0.97, "GSP firmware hang")
_REMAP_FAILURE = _Fault((48, 64, 95, 95, 95), (0, 0), 1, "Row remap failed")
_LINK = _Fault((74, 74, -74), (34, 5), 0.6)
_FAULTS = [
    _Fault((31,), (150, 120), 0.85),
    _Fault((13, 13, 43), (60, 60), 0.95),
    _Fault((122, 31), (11, 0), 0.95),
    _Fault((48, 63, 94), (5, 19), 0.9, "Row remap pending"),
    _Fault((63,), (2, 5), 0, "Row remap pending"),
    _Fault((48, 63, 95, 95), (1, 3), 1, "Uncontained memory error"),
    _Fault((79,), (4, 3), 1, "GPU fell off the bus"),
    _HANG,
    _LINK,
]


class _History:
    """Collects the log lines, jobs and outages that it draws. Times are epoch seconds."""

    def __init__(self, end: datetime) -> None:
        self._zone, self._end = end.tzinfo, int(end.timestamp())
        self._start, self._random = self._end - _SPAN, random.Random(6)
        self._ids = itertools.count(1000)
        self.lines: list[str] = []
        self.jobs = ["JobID|User|State|ExitCode|Start|End|NodeList|AllocTRES|JobName"]
        self.outages = ["node,start,end,reason,drained"]

    def faults(self, model: int, nodes: int) -> Iterator[tuple[int, int, int, _Fault]]:
        """Draw a model's faults, each with its node among those of the model, its time and its GPU."""
        draw = self._random.randrange
        for fault in _FAULTS:
            for _ in range(fault.counts[model]):
                yield draw(nodes), draw(self._start, self._end - 9 * _DAY), draw(7), fault

    def planted(self, place: int) -> Iterator[tuple[int, int, _Fault]]:
        if place == _LEMON:
            days = self._random.sample(range(3, 170, 3), 24)
            yield from ((self._start + day * _DAY, day % 7, _HANG) for day in days)
        if place == _WORN:
            yield from ((self._end - days * _DAY, 4, _REMAP_FAILURE) for days in (20, 6))

    def run(self, node: str, faults: list[tuple[int, int, _Fault]]) -> None:
        """Run one job after another on a node. Faults end some, and outages come between them."""
        draw, now = self._random, self._start
        self._boot(node, now)
        while now < self._end:
            end = min(now + 60 + int(min(draw.lognormvariate(2.3, 1), 72) * _HOUR), self._end)
            gpus = draw.choice([1, 4, 8, 8])
            state = "FAILED" if draw.random() < 0.08 else "COMPLETED"
            free = end
            while faults and faults[0][0] < end:
                at, gpu, fault = faults.pop(0)
                if at < now:  # the node was down
                    continue
                self._log(node, at, gpu, fault)
                if draw.random() < fault.kills and (fault is not _LINK or gpus > 1):
                    end = free = at + len(fault.xids) + draw.randrange(10)
                    state = "FAILED"
                if fault.reason:
                    free = self._outage(node, at, end, fault.reason)
                    break
            user, name = draw.choice(["vision", "speech", "llm"]), draw.choice(["train", "eval"])
            tail = f"{int(state == 'FAILED')}:0|{now}|{end}|{node}|gres/gpu={gpus}|{name}"
            self.jobs.append(f"{next(self._ids)}|{user}|{state}|{tail}")
            now = free + draw.randrange(30, 1800)
        self.lines.append(f"{self._stamp(self._end)} {node} kernel: eth0: link is up (synthetic)")

    def _stamp(self, seconds: int) -> str:
        return datetime.fromtimestamp(seconds, self._zone).isoformat()

    def _boot(self, node: str, at: int) -> None:
        self.lines.append(f"{self._stamp(at)} {node} kernel: Linux version 6.8.0 (synthetic)")

    def _log(self, node: str, at: int, gpu: int, fault: _Fault) -> None:
        for second, code in enumerate(fault.xids, at):
            xid = f"NVRM: Xid (PCI:0000:{_BUSES[gpu + (code < 0)]}:00): {abs(code)}, synthetic"
            self.lines.append(f"{self._stamp(second)} {node} kernel: {xid}")

    def _outage(self, node: str, fault: int, job_end: int, reason: str) -> int:
        """Record an outage, and return when the node is back."""
        start = fault + 60 + int(self._random.lognormvariate(1.2, 0.8) * _HOUR)
        drained = max(start + 30, job_end)
        end = drained + 600 + int(self._random.lognormvariate(0, 1.1) * _HOUR)
        self._boot(node, end - 120)
        stamps = list(map(self._stamp, (start, end, drained)))
        self.outages.append(",".join([node, *stamps[:2], reason, stamps[2]]))
        return end


def write_history(folder: Path, nodes: Sequence[str], now: datetime) -> None:
    history = _History(now.replace(hour=0, minute=0, second=0, microsecond=0))
    inventory, each = ["node,gpus,model,memory_gb"], len(nodes) // len(_MODELS)
    for model, (name, memory) in enumerate(_MODELS):
        drawn = list(history.faults(model, each))
        for number, node in enumerate(nodes[model * each : (model + 1) * each]):
            inventory.append(f"{node},{len(_BUSES)},{name},{memory}")
            own = [fault[1:] for fault in drawn if fault[0] == number]
            history.run(node, sorted([*own, *history.planted(model * each + number)]))
    folder.mkdir()
    tables = {LOG: sorted(history.lines), INVENTORY: inventory}
    for file, lines in (tables | {JOBS: history.jobs, OUTAGES: history.outages}).items():
        (folder / file).write_text("".join(f"{line}\n" for line in lines))
