"""Mean time between errors, as the Delta study defines it: calendar hours over errors."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import polars as pl
from msgspec import Struct

from nodeward.reliability import xids
from nodeward.reliability.fleet import Exposure, by_model, exposure_of
from nodeward.reliability.statistics import (
    ALPHA,
    Array,
    Interval,
    RateRatio,
    mean_time_interval,
    per,
    rate_ratio,
)

_RESAMPLES, _FEWEST_TO_RESAMPLE = 1000, 10


class Mtbe(Struct, frozen=True):
    """The mean time between one group's errors. Hours are None without an error or an exposure."""

    model: str
    group: str
    count: int
    system_hours: float | None
    node_hours: float | None
    gpu_hours: float | None
    gb_hours: float | None
    node_hours_ci95: Interval | None
    gpu_hours_ci95: Interval | None
    node_hours_resampled_ci95: Interval | None = None
    """The interval from resampling whole nodes: wider than the exact one if errors cluster on a few."""


class WorstGpu(Struct, frozen=True):
    model: str
    node: str
    pci: str
    count: int
    share: float
    """Its share of its model's errors."""
    without: Mtbe


def mtbe_of(group: str, count: int, exposure: Exposure, resampled: Interval | None = None) -> Mtbe:
    hours = exposure.hours, exposure.node_hours, exposure.gpu_hours, exposure.gb_hours
    system, node, gpu, gb = (per(amount or None, count) for amount in hours)
    node_ci, gpu_ci = (mean_time_interval(count, h) if h else None for h in hours[1:3])
    return Mtbe(exposure.model, group, count, system, node, gpu, gb, node_ci, gpu_ci, resampled)


def by_xid(errors: pl.DataFrame, nodes: pl.DataFrame) -> list[Mtbe]:
    each = {f"xid_{code}": pl.col("code") == code for code in errors["code"].unique().sort()}
    return list(_by_group(errors, nodes, xids.GROUPS | each))


def by_component(errors: pl.DataFrame, nodes: pl.DataFrame) -> list[Mtbe]:
    errors = xids.counted_errors(errors)
    each = {name: pl.col("component") == name for name in errors["component"].unique().sort()}
    return list(_by_group(errors, nodes, each)) if each else []


def _by_group(
    errors: pl.DataFrame, nodes: pl.DataFrame, groups: Mapping[str, pl.Expr]
) -> Iterator[Mtbe]:
    tally = errors.group_by("id").agg(rule.sum().alias(name) for name, rule in groups.items())
    for _, own in by_model(nodes):
        exposure = exposure_of(own)
        counts = own.select("id").join(tally, "id", how="left", maintain_order="left").drop("id")
        table = counts.fill_null(0).to_numpy().astype(float)
        intervals = _resampled(table, own["hours"].to_numpy())
        for group, count, interval in zip(groups, table.sum(axis=0), intervals, strict=True):
            yield mtbe_of(group, int(count), exposure, interval)


def _resampled(counts: Array, hours: Array) -> list[Interval | None]:
    """Bootstrap an MTBE interval for each column of a table that has a row for each node."""
    nodes, groups = counts.shape
    if nodes < _FEWEST_TO_RESAMPLE or not hours.all():
        return [None] * groups
    random, table = np.random.default_rng(0), np.column_stack([hours, counts])
    draws = (random.integers(nodes, size=nodes) for _ in range(_RESAMPLES))
    sums = np.array([np.bincount(draw, minlength=nodes) @ table for draw in draws])
    rates = np.quantile(sums[:, 1:] / sums[:, :1], [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    return [(1 / high, per(1, low)) if high else None for low, high in rates.T.tolist()]


def worst_gpus(errors: pl.DataFrame, nodes: pl.DataFrame) -> Iterator[WorstGpu]:
    """Find each model's GPU with the most errors, since one bad GPU can make most of a fleet's."""
    for model, own in by_model(xids.counted_errors(errors)):
        tally = own.group_by("id", "node", "pci").len().sort(-pl.col("len").cast(int), "id", "pci")
        number, node, pci, count = tally.row(0)
        one_less = pl.col("gpus") - (pl.col("id") == number).cast(pl.Int64)
        rest = exposure_of(nodes.filter(model=model).with_columns(one_less))
        without = mtbe_of(xids.ALL, len(own) - count, rest)
        yield WorstGpu(model, node, pci, count, count / len(own), without)


class Comparison(Struct, frozen=True):
    group: str
    model: str
    """The model with more errors for each GPU-hour."""
    other: str
    count: int
    other_count: int
    per_gpu: RateRatio
    per_gb: RateRatio | None


def compare(rows: Sequence[Mtbe], exposures: Sequence[Exposure]) -> Iterator[Comparison]:
    gpu_hours = {e.model: e.gpu_hours for e in exposures if e.gpu_hours}
    gb_hours = {e.model: e.gb_hours for e in exposures if e.gb_hours}

    def ratio(one: Mtbe, other: Mtbe, hours: dict[str, float]) -> RateRatio:
        return rate_ratio(one.count, hours[one.model], other.count, hours[other.model])

    for group in xids.GROUPS:
        own = [row for row in rows if row.group == group and row.model in gpu_hours]
        own.sort(key=lambda row: -row.count / gpu_hours[row.model])
        for one, other in combinations(own, 2):
            if one.count:
                sized = one.model in gb_hours and other.model in gb_hours
                per_gb = ratio(one, other, gb_hours) if sized else None
                pair = one.model, other.model, one.count, other.count
                yield Comparison(group, *pair, ratio(one, other, gpu_hours), per_gb)
