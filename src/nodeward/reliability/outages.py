"""Outages as intervals: merged, cut to the period, and counted at each instant."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime

import numpy as np
import polars as pl

from nodeward.reliability import xids
from nodeward.reliability.fleet import Fleet
from nodeward.reliability.inputs import Outage
from nodeward.reliability.period import Period
from nodeward.reliability.statistics import HOUR, Array

_COLUMNS = {"name": pl.String(), "reason": pl.String()} | dict.fromkeys(
    ["start", "end", "fault", "drained"], pl.Float64()
)


def times_of(outages: Iterable[Outage]) -> Iterator[datetime]:
    return (time for outage in outages for time in (outage.start, outage.end) if time)


def merged(outages: Iterable[Outage], fleet: Fleet, period: Period) -> pl.DataFrame:
    """Those of the fleet that touch the period, in order of node and time.

    `end` is cut to the period, and `ended` says if it is a real end. `down_hours` is the part of
    the outage within the period.
    """
    rows = pl.DataFrame(map(_row, outages), _COLUMNS, orient="row")
    rows = rows.with_columns(fleet.ids_of(rows["name"])).drop_nulls("id")
    start, end, since, until = map(pl.col, ("start", "end", "since", "until"))
    return (
        xids.chained(rows, ["id"], "start", "end", 0)
        .group_by("id", "chain")
        .agg(
            pl.col("start", "fault", "drained").min(),
            end.max(),
            pl.col("reason").drop_nulls().first().fill_null(""),
        )
        .join(fleet.during(period).select("id", "node", "model", "since", "until"), "id")
        .filter(start <= until, (end > since) | (start >= since))
        .with_columns(ended=end <= until, end=pl.min_horizontal(end, until))
        .with_columns(down_hours=(end - pl.max_horizontal(start, since)) / HOUR)
        .sort("id", "start")
        .drop("chain", "since", "until")
    )


def _row(outage: Outage) -> tuple[object, ...]:
    return (
        outage.node,
        outage.reason or None,
        outage.start.timestamp(),
        outage.end.timestamp() if outage.end else math.inf,
        outage.fault and outage.fault.timestamp(),
        outage.drained and outage.drained.timestamp(),
    )


def hours_of(outages: pl.DataFrame) -> tuple[Array, Array]:
    """The length of each, and whether it has ended."""
    return ((outages["end"] - outages["start"]) / HOUR).to_numpy(), outages["ended"].to_numpy()


def nodes_down(outages: pl.DataFrame, period: Period) -> tuple[Array, Array]:
    """Times from the period's start to its end, and how many nodes were down from each to the next."""
    starts, ends = (np.sort(outages[c].clip(*period.ends).to_numpy()) for c in ("start", "end"))
    times = np.unique(np.concatenate([period.ends, starts, ends]))
    down = np.searchsorted(starts, times, side="right") - np.searchsorted(ends, times, side="right")
    return times, down[:-1]


def shares_of_time(outages: pl.DataFrame, period: Period) -> Array:
    """With no node down, with one, and so on."""
    times, down = nodes_down(outages, period)
    return np.asarray(np.bincount(down, weights=np.diff(times)) / (times[-1] - times[0]))


def fewest(shares: Array, target: float) -> int:
    """The least count that is not exceeded for this share of the whole."""
    return min(int(np.searchsorted(np.cumsum(shares), target - 1e-12)), len(shares) - 1)
