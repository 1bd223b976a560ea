"""What failures cost a job that needs all of its nodes, and how often it should checkpoint."""

import math

from msgspec import Struct

from nodeward.reliability.statistics import MINUTES_A_DAY


class JobSize(Struct, frozen=True):
    """All but the first three are None where the MTTF is not known."""

    nodes: int
    availability: float
    """The share of time for which all of its nodes are up, with no spare."""
    downtime_minutes_per_day: float
    mttf_hours: float | None = None
    checkpoint_interval_hours: float | None = None
    effective_training_time: float | None = None
    """The share of time that makes lasting progress, with a spare always at hand."""


def job_size(
    nodes: int, availability: float, mttf: float | None, checkpoint: float, restart: float
) -> JobSize:
    """`availability` and `mttf` are of one node. Times are in hours."""
    whole = availability**nodes
    if not mttf:
        return JobSize(nodes, whole, (1 - whole) * MINUTES_A_DAY)
    interval = checkpoint_interval(mttf / nodes, checkpoint)
    effective = effective_time(mttf / nodes, interval, checkpoint, restart)
    return JobSize(nodes, whole, (1 - whole) * MINUTES_A_DAY, mttf / nodes, interval, effective)


def checkpoint_interval(mttf: float, cost: float) -> float:
    """Daly's (2006) optimum."""
    x = cost / (2 * mttf)
    if x >= 1:
        return mttf
    return math.sqrt(2 * cost * mttf) * (1 + math.sqrt(x) / 3 + x / 9) - cost


def effective_time(mttf: float, interval: float, cost: float, restart: float) -> float:
    """Exact for memoryless failures, so it holds for the largest jobs too."""
    step = (interval + cost) / mttf
    return interval / mttf * math.exp(-step - restart / mttf) / -math.expm1(-step)
