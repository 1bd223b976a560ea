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
AN_HOUR = timedelta(hours=1)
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


def spares(question: SparesQuestion, model: FailureModel) -> Spares:
    nodes = question.nodes or model.fleet_size or 1
    estimates = list(_estimates(nodes, question, model))
    faster_recovery, mttr = None, question.faster / AN_HOUR
    if faster := model.with_mttr(mttr):
        size, then = _job_size(nodes, question, faster), list(_estimates(nodes, question, faster))
        faster_recovery = FasterRecovery(mttr, faster.availability, size, then)
    return Spares(
        nodes,
        question.unit,
        question.target,
        question.duration / AN_HOUR,
        question.checkpoint / AN_HOUR,
        question.restart / AN_HOUR,
        model.availability,
        model.mttf_hours,
        model.mttr_hours,
        _job_size(nodes, question, model),
        estimates,
        faster_recovery,
        [_job_size(size, question, model) for size in sorted({*_SIZES, nodes})],
        [*model.warnings, *_warnings(question, model, estimates)],
    )


def _job_size(nodes: int, question: SparesQuestion, model: FailureModel) -> JobSize:
    whole = model.availability**nodes
    if not model.mttf_hours:
        return JobSize(nodes, whole, (1 - whole) * MINUTES_A_DAY)
    mttf, checkpoint = model.mttf_hours / nodes, question.checkpoint / AN_HOUR
    interval = checkpoint_interval(mttf, checkpoint)
    effective = effective_time(mttf, interval, checkpoint, question.restart / AN_HOUR)
    return JobSize(nodes, whole, (1 - whole) * MINUTES_A_DAY, mttf, interval, effective)


def _estimates(nodes: int, question: SparesQuestion, model: FailureModel) -> Iterator[Estimate]:
    target, replayed = question.target, model.shares_down(nodes)

    def share_within(count: int, shares: Array) -> float:
        return min(1.0, float(shares[: count + 1].sum()))

    def estimate(method: Method, count: int, achieved: float, runs: int | None = None) -> Estimate:
        in_replay = None if replayed is None else share_within(count, replayed)
        return Estimate(method, count, count / nodes, achieved, runs, in_replay)

    # A replay has only the recorded nodes, and the two should differ in nothing but independence.
    binomial = binomial_spares(nodes, model.availability, target, spares_fail=replayed is None)
    yield estimate("independent", *binomial)

    if model.mttf_hours and model.mttr_hours is not None:
        rate = nodes / model.mttf_hours
        failures = simulation.Failures(rate, model.mttr_hours, model.repair_times())
        peaks = simulation.peaks(failures, question.duration / AN_HOUR, question.seed)
        if peaks is not None:
            count = fewest(shares := np.bincount(peaks) / len(peaks), target)
            yield estimate("simulated", count, share_within(count, shares), len(peaks))

    if replayed is not None:
        count = fewest(replayed, target)
        yield estimate("replay", count, share_within(count, replayed))


def _warnings(
    question: SparesQuestion, model: FailureModel, estimates: list[Estimate]
) -> Iterator[str]:
    runs = next((estimate.runs for estimate in estimates if estimate.runs), None)
    if runs is None and model.mttf_hours and model.mttr_hours is not None:
        yield "the job has too many failures to simulate; a shorter --duration would do"
    elif runs and runs * (1 - question.target) < _RUNS_BEYOND_TARGET:
        yield f"{runs:,} simulated runs are too few for this target, so that estimate may be low"
    if model.history and model.fleet_size < (question.nodes or 0):
        yield f"the outages of {counted(model.fleet_size, 'node')} cannot be replayed for a larger job"
