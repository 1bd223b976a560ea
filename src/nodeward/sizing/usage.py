"""What containers have really used. None is unknown, which is never zero."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from nodeward.kube.quantity import CPU, MEMORY
from nodeward.scheduler.cache.arrays import Numbers

TREND_POINTS = 24
RECENT = timedelta(days=1)
ENOUGH_HOURS, CONFIDENT_HOURS = 12, 7 * 24
_LONGEST_GAP = 3900
"""Samples further apart than an hour, and some jitter, do not cover the time between them."""


class Usage(Struct, frozen=True, kw_only=True):
    """The usage of one container, over all of a workload's pods, past ones too."""

    hours: float
    hours_by_resource: Mapping[str, float]
    cpu_percentile: float | None = None
    """Millicores: of all the history or of its last day, whichever is higher."""
    cpu_peak: float | None = None
    cpu_mean: float | None = None
    memory_peak: float | None = None
    memory_mean: float | None = None
    throttled: float | None = None
    """The share of scheduling periods, in the worst of the latest pods."""
    oom_killed_at: float | None = None
    """The highest memory limit at which it was killed."""
    cpu_trend: Sequence[float | None] = ()
    memory_trend: Sequence[float | None] = ()

    @property
    def is_enough(self) -> bool:
        return round(self.hours, 1) >= ENOUGH_HOURS

    def is_enough_of(self, resource: str) -> bool:
        return round(self.hours_by_resource[resource], 1) >= ENOUGH_HOURS


class GpuUse(NamedTuple):
    """The use of one GPU by one pod."""

    busy: float
    """The mean share of time."""
    hours: float


class FleetUsage(NamedTuple):
    containers: Mapping[tuple[str, str], Usage]
    """By the subject's reference and the container's name."""
    gpus: Mapping[str, Sequence[GpuUse]]
    working_sets: Mapping[str, int]
    """The latest, by pod."""
    warnings: Sequence[str] = ()


def from_samples(times: Numbers, cpu: Numbers, memory: Numbers, percentile: float) -> Usage:
    """Summarise samples in seconds, millicores and bytes, with NaN for a missing value."""
    has_cpu, has_memory = ~np.isnan(cpu), ~np.isnan(memory)
    busy, held = cpu[has_cpu], memory[has_memory]
    recent = busy[times[has_cpu] > times[has_cpu].max(initial=0) - RECENT.total_seconds()]
    percentiles = [float(np.percentile(part, percentile)) for part in (busy, recent) if len(part)]
    return Usage(
        hours=_hours(times),
        hours_by_resource={CPU: _hours(times[has_cpu]), MEMORY: _hours(times[has_memory])},
        cpu_percentile=max(percentiles, default=None),
        cpu_peak=float(busy.max()) if len(busy) else None,
        cpu_mean=float(busy.mean()) if len(busy) else None,
        memory_peak=float(held.max()) if len(held) else None,
        memory_mean=float(held.mean()) if len(held) else None,
        cpu_trend=_trend(times, cpu),
        memory_trend=_trend(times, memory),
    )


def _hours(times: Numbers) -> float:
    gaps = np.diff(np.unique(times))
    covered = gaps[gaps <= _LONGEST_GAP]
    return float(covered.sum() + np.median(covered)) / 3600 if len(covered) else 0.0


def _trend(times: Numbers, values: Numbers) -> list[float | None]:
    """Return the highest value in each of equal spans."""
    places = ((times - times.min()) / (np.ptp(times) + 1) * TREND_POINTS).astype(np.intp)
    highest = np.full(TREND_POINTS, np.nan)
    np.fmax.at(highest, places, values)
    return [None if np.isnan(value) else value for value in highest.tolist()]
