"""Errors and outages over time, in steps that suit a chart."""

import math
from datetime import datetime

import numpy as np
import polars as pl
from msgspec import Struct

from nodeward.reliability import xids
from nodeward.reliability.analyses.outages import nodes_down
from nodeward.reliability.fleet import Period
from nodeward.reliability.statistics import DAY, HOUR

_WEEK = 7 * DAY
_STEPS = 60, 600, HOUR, 6 * HOUR, DAY, _WEEK
_MOST_NODES = 40
_SLIVER = 0.1
"""The share of a step that joins the one before, as alone it would pass for a sudden calm."""


class Timeline(Struct, frozen=True):
    since: datetime
    step_seconds: int
    series: dict[str, list[float]]
    """A value for every step, by series. The last step may be cut short, or a little longer."""


def errors_by_component(errors: pl.DataFrame, period: Period) -> Timeline:
    return _counts(errors, "component", period, _step(period, 140))


def errors_by_node(errors: pl.DataFrame, period: Period) -> Timeline:
    """Count errors for the nodes with the most, by week unless the period is only a few weeks."""
    return _counts(errors, "node", period, max(_step(period, 28, _WEEK), _step(period, 160)))


def down_at_once(outages: pl.DataFrame, period: Period) -> Timeline:
    """Count the nodes that were down in each step: the `mean` and the `most`."""
    step = _step(period, 400)
    times, down = nodes_down(outages, period)
    edges = np.append(times[0] + step * np.arange(_length(period, step)), times[-1])
    so_far = np.interp(edges, times, np.append(0, np.cumsum(down * np.diff(times))))
    firsts = np.searchsorted(times, edges[:-1], side="right") - 1
    most = [down[a:b].max() for a, b in zip(firsts, np.searchsorted(times, edges[1:]), strict=True)]
    mean = np.round(np.diff(so_far) / np.diff(edges), 3)
    return Timeline(period.since, step, {"mean": mean.tolist(), "most": np.array(most).tolist()})


def _step(period: Period, most: int, longest: int | None = None) -> int:
    """Choose the shortest step that divides the period into no more than `most`."""
    least = period.hours * HOUR / most
    return next((s for s in _STEPS if s >= least), longest or math.ceil(least / _WEEK) * _WEEK)


def _length(period: Period, step: int) -> int:
    return max(1, math.ceil(period.hours * HOUR / step - _SLIVER))


def _counts(errors: pl.DataFrame, by: str, period: Period, step: int) -> Timeline:
    length = _length(period, step)
    place = ((pl.col("first") - period.ends[0]) // step).cast(pl.Int64).clip(0, length - 1)
    table = xids.counted_errors(errors).group_by(by).agg(pl.len(), place)
    ranked = table.sort("len", by, descending=[True, False]).head(_MOST_NODES)
    series = {name: np.bincount(at, minlength=length).tolist() for name, _, at in ranked.rows()}
    return Timeline(period.since, step, series)
