"""From one container's usage to its requests and limits. The defaults come from a backtest."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from nodeward.kube.quantity import CPU, MEMORY, approximately
from nodeward.sizing.heaps import MIB, Heap
from nodeward.sizing.usage import Usage

THROTTLED = 0.25
"""The share of periods above which a CPU limit is too low."""
AFTER_A_KILL = 1.25
_WHOLE_CPU = 1000
_LEAST_CPU, _LEAST_REQUEST, _LEAST_LIMIT = 10, 32 * MIB, 128 * MIB


class Formula(NamedTuple):
    percentile: float = 90
    cpu_headroom: float = 0.10
    memory_headroom: float = 0.30

    def cpu(self, used: float) -> int:
        return max(_LEAST_CPU, math.ceil(round(used * (1 + self.cpu_headroom), 6)))

    def memory_limit(self, peak: float) -> int:
        return max(_LEAST_LIMIT, _whole_mib(peak * (1 + self.memory_headroom)))


class Situation(NamedTuple):
    """What, apart from usage, bears on one container's numbers."""

    requests: Mapping[str, int]
    limits: Mapping[str, int]
    guaranteed: bool = False
    heap: Heap | None = None
    killed_at: float | None = None
    maybe_killed: bool = False
    """Perhaps for memory, or by its node and so at no known size."""
    hidden_heap: str | None = None


class Sizing(NamedTuple):
    request: int
    limit: int | None
    notes: list[str]


def _whole_mib(size: float) -> int:
    return math.ceil(size / MIB) * MIB


def size_cpu(usage: Usage, situation: Situation, formula: Formula) -> Sizing | None:
    if usage.cpu_percentile is None:
        return None
    request, limit, notes = formula.cpu(usage.cpu_percentile), situation.limits.get(CPU), []
    peak = max(request, formula.cpu(usage.cpu_peak or 0))
    if limit and (usage.throttled or 0) > THROTTLED:
        request, peak = max(request, situation.requests.get(CPU, 0)), max(peak, 2 * limit)
        notes.append(
            f"Throttled in {usage.throttled:.0%} of periods, so its use understates its need; measure again."
        )
    if situation.guaranteed:
        notes.append(
            "It stays Guaranteed, so its CPU request is also its limit, and covers the peak."
        )
        if limit and limit % _WHOLE_CPU == 0:
            peak = math.ceil(peak / _WHOLE_CPU) * _WHOLE_CPU
            notes.append("It keeps whole CPUs, as the static CPU manager pins only those.")
        return Sizing(peak, peak, notes)
    # A CPU limit saves nothing, so none is added or lowered.
    return Sizing(request, limit and max(limit, peak), notes)


def size_memory(usage: Usage, situation: Situation, formula: Formula) -> Sizing | None:
    """Size memory. It cannot be throttled, so the request covers the peak and the limit is more."""
    if (peak := usage.memory_peak) is None:
        return None
    request, limit, notes = max(_LEAST_REQUEST, _whole_mib(peak)), formula.memory_limit(peak), []
    for floor, why in _floors(peak, situation):
        if floor > limit:
            limit, notes = _whole_mib(floor), [why]
    heap, present, doubt = situation.heap, situation.limits.get(MEMORY, 0), _doubt(situation)
    # It was cut short or will grow, so what was seen is less than what it needs.
    unseen = [
        situation.killed_at or 0,
        (heap.size or heap.initial) if heap else 0,
        situation.requests.get(MEMORY, 0) if doubt else 0,
    ]
    request = max(request, *map(_whole_mib, unseen))
    if doubt:
        notes.append(f"{doubt}, so its memory is not lowered, and no limit is added.")
        if not present:
            return Sizing(request, None, notes)
        limit = max(limit, present)
    request = min(limit, request)
    return Sizing(limit if situation.guaranteed else request, limit, notes)


def _doubt(situation: Situation) -> str | None:
    if situation.maybe_killed:
        return "It was killed, perhaps for memory"
    return situation.hidden_heap and f"{situation.hidden_heap} may set a heap that is not seen"


def _floors(peak: float, situation: Situation) -> list[tuple[float, str]]:
    floors: list[tuple[float, str]] = []
    present = situation.limits.get(MEMORY, 0)
    if killed := situation.killed_at:
        why = f"It was OOM-killed at {approximately(MEMORY, killed)}."
        floors.append((killed * AFTER_A_KILL, why))
    if (heap := situation.heap) and (fixed := heap.size or heap.initial):
        why = f"The limit covers {heap.setting} and its overhead."
        floors.append((heap.with_overhead(fixed), why))
    if heap and heap.share:
        why = f"With {heap.setting} a lower limit shrinks the heap, which must still hold the peak."
        floors.append((min(present or math.inf, peak / heap.share), why))
    return floors
