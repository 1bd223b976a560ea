"""How many spares a job needs, what failures cost it, and how often it should checkpoint."""

import math
from collections.abc import Iterator
from datetime import timedelta
from typing import Literal

import numpy as np
from msgspec import Struct

from nodeward.reliability.analyses.outages import fewest
from nodeward.reliability.spares import simulation
from nodeward.reliability.spares.failure_model import FailureModel
from nodeward.reliability.statistics import MINUTES_A_DAY, Array, binomial_spares
from nodeward.words import counted

Method = Literal["independent", "simulated", "replay"]
_AN_HOUR = timedelta(hours=1)
_SIZES = 1, 4, 8, 32, 128, 512, 2048
_RUNS_BEYOND_TARGET = 5
"""The fewest simulated runs beyond the target that can place it."""


class JobSize(Struct, frozen=True):
    """What failures cost a job of one size. The last three fields need a known MTTF."""

    nodes: int
    availability: float
    """The share of time for which all of its nodes are up, with no spare."""
    downtime_minutes_per_day: float
    mttf_hours: float | None = None
    checkpoint_interval_hours: float | None = None
    effective_training_time: float | None = None
    """The share of time that makes lasting progress, with a spare always at hand."""


def checkpoint_interval(mttf: float, cost: float) -> float:
    """Return the best time between checkpoints, by Daly (2006)."""
    x = cost / (2 * mttf)
    if x >= 1:
        return mttf
    return math.sqrt(2 * cost * mttf) * (1 + math.sqrt(x) / 3 + x / 9) - cost


def effective_time(mttf: float, interval: float, cost: float, restart: float) -> float:
    """Return the share of time that makes progress. It is exact for memoryless failures."""
    step = (interval + cost) / mttf
    return interval / mttf * math.exp(-step - restart / mttf) / -math.expm1(-step)


class SparesQuestion(Struct, frozen=True, kw_only=True):
    nodes: int | None = None
    """How many the job needs. None is the whole fleet, or one if its size is not known."""
    unit: Literal["node", "gpu"] = "node"
    """What `nodes` counts, and what the failure figures are about."""
    target: float = 0.999
    duration: timedelta = timedelta(days=30)
    faster: timedelta = timedelta(minutes=5)
    checkpoint: timedelta = timedelta(minutes=1)
    restart: timedelta = timedelta(minutes=5)
    seed: int = 0


class Estimate(Struct, frozen=True):
    method: Method
    spare_nodes: int
    share: float
    """The spares as a share of the job's nodes."""
    achieved: float
    """The share of time with enough nodes; for `simulated`, of runs that never lacked one."""
    runs: int | None = None
    achieved_in_replay: float | None = None
    """The share of time for which this many would have been enough in the real outages."""


class FasterRecovery(Struct, frozen=True):
    mttr_hours: float
    availability: float
    without_spares: JobSize
    estimates: list[Estimate]


class Spares(Struct, frozen=True):
    nodes: int
    unit: str
    target: float
    job_hours: float
    checkpoint_hours: float
    restart_hours: float
    availability: float
    """The availability of one node. The next two fields are of one node too."""
    mttf_hours: float | None
    mttr_hours: float | None
    without_spares: JobSize
    estimates: list[Estimate]
    faster_recovery: FasterRecovery | None
    job_sizes: list[JobSize]
    warnings: list[str]


def spares(question: SparesQuestion, record: FailureModel) -> Spares:
    nodes = question.nodes or record.fleet_size or 1
    estimates = list(_estimates(nodes, question, record))
    return Spares(
        nodes,
        question.unit,
        question.target,
        question.duration / _AN_HOUR,
        question.checkpoint / _AN_HOUR,
        question.restart / _AN_HOUR,
        record.availability,
        record.mttf_hours,
        record.mttr_hours,
        _job_size(nodes, question, record),
        estimates,
        _faster(nodes, question, record),
        [_job_size(size, question, record) for size in sorted({*_SIZES, nodes})],
        [*record.warnings, *_warnings(question, record, estimates)],
    )


def _job_size(nodes: int, question: SparesQuestion, record: FailureModel) -> JobSize:
    whole = record.availability**nodes
    if not record.mttf_hours:
        return JobSize(nodes, whole, (1 - whole) * MINUTES_A_DAY)
    mttf, checkpoint = record.mttf_hours / nodes, question.checkpoint / _AN_HOUR
    interval = checkpoint_interval(mttf, checkpoint)
    effective = effective_time(mttf, interval, checkpoint, question.restart / _AN_HOUR)
    return JobSize(nodes, whole, (1 - whole) * MINUTES_A_DAY, mttf, interval, effective)


def _faster(nodes: int, question: SparesQuestion, record: FailureModel) -> FasterRecovery | None:
    mttr = question.faster / _AN_HOUR
    if (faster := record.with_mttr(mttr)) is None:
        return None
    size, estimates = _job_size(nodes, question, faster), _estimates(nodes, question, faster)
    return FasterRecovery(mttr, faster.availability, size, list(estimates))


def _estimates(nodes: int, question: SparesQuestion, record: FailureModel) -> Iterator[Estimate]:
    target, replayed = question.target, record.shares_down(nodes)

    def share_within(count: int, shares: Array) -> float:
        return min(1.0, float(shares[: count + 1].sum()))

    def estimate(method: Method, count: int, achieved: float, runs: int | None = None) -> Estimate:
        in_replay = None if replayed is None else share_within(count, replayed)
        return Estimate(method, count, count / nodes, achieved, runs, in_replay)

    # A replay has only the recorded nodes, and the two should differ in nothing but independence.
    binomial = binomial_spares(nodes, record.availability, target, spares_fail=replayed is None)
    yield estimate("independent", *binomial)

    if record.mttf_hours and record.mttr_hours is not None:
        rate = nodes / record.mttf_hours
        failures = simulation.Failures(rate, record.mttr_hours, record.repair_times())
        peaks = simulation.peaks(failures, question.duration / _AN_HOUR, question.seed)
        if peaks is not None:
            count = fewest(shares := np.bincount(peaks) / len(peaks), target)
            yield estimate("simulated", count, share_within(count, shares), len(peaks))

    if replayed is not None:
        count = fewest(replayed, target)
        yield estimate("replay", count, share_within(count, replayed))


def _warnings(
    question: SparesQuestion, record: FailureModel, estimates: list[Estimate]
) -> Iterator[str]:
    runs = next((estimate.runs for estimate in estimates if estimate.runs), None)
    if runs is None and record.mttf_hours and record.mttr_hours is not None:
        yield "the job has too many failures to simulate; a shorter --duration would do"
    elif runs and runs * (1 - question.target) < _RUNS_BEYOND_TARGET:
        yield f"{runs:,} simulated runs are too few for this target, so that estimate may be low"
    if record.history and record.fleet_size < (question.nodes or 0):
        yield f"the outages of {counted(record.fleet_size, 'node')} cannot be replayed for a larger job"
