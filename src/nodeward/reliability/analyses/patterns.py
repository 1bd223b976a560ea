"""Whether failures come by chance, in bursts or with age, and which nodes (lemons) have too many."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct
from scipy import special

from nodeward.reliability import statistics, xids
from nodeward.reliability.fleet import by_model
from nodeward.reliability.statistics import ALPHA, DAY, HOUR, RateRatio

Basis = Literal["errors", "outages"]
"""What is taken for a node's failure: a spell of errors, or an outage."""
SPELL_GAP = HOUR
"""The quiet time that ends a spell. One fault logs many errors, which are not many failures."""
_FEWEST_FAILURES, _FEWEST_DAYS = 10, 7


class Pattern(Struct, frozen=True):
    model: str
    basis: Basis
    failures: int
    gap_variation: float | None
    """The deviation of the gaps between the fleet's failures over their mean: 1 by chance."""
    daily_dispersion: float | None
    """The variance of the daily counts over their mean: 1 by chance."""
    weibull: statistics.Weibull | None
    """The fit of the times for which a node ran until it failed."""


def spells(errors: pl.DataFrame) -> pl.DataFrame:
    """Join a node's errors with no quiet hour between them, with `start` and `end` like outages."""
    return (
        xids.chained(xids.counted_errors(errors), ["id"], "first", "last", SPELL_GAP)
        .group_by("id", "chain")
        .agg(start=pl.col("first").min(), end=pl.col("last").max() + SPELL_GAP)
        .sort("id", "start")
    )


def patterns(basis: Basis, failures: pl.DataFrame, nodes: pl.DataFrame) -> Iterator[Pattern]:
    for model, own in by_model(nodes):
        theirs = failures.select("id", "start", "end").join(own, "id").sort("id", "start")
        starts = np.sort(theirs.filter(pl.col("start") >= pl.col("since"))["start"].to_numpy())
        if len(starts) < _FEWEST_FAILURES:
            continue
        since, until = own["since"].to_numpy().min(), own["until"].to_numpy().max()
        gaps, days = np.diff(starts), int((until - since) // DAY)
        daily = np.bincount(((starts - since) // DAY).astype(int), minlength=days)[:days]
        variation = float(gaps.std() / gaps.mean()) if gaps.any() else None
        enough = days >= _FEWEST_DAYS and daily.any()
        dispersion = float(daily.var(ddof=1) / daily.mean()) if enough else None
        yield Pattern(model, basis, len(starts), variation, dispersion, _weibull(theirs, own))


def _weibull(failures: pl.DataFrame, nodes: pl.DataFrame) -> statistics.Weibull | None:
    """Fit the times between a node's failures. Its time since the last one is censored."""
    back = pl.col("end").shift().over("id").fill_null(pl.col("since"))
    ran = failures.select(pl.col("start") - back).to_series()
    latest = nodes.join(failures.group_by("id").agg(pl.col("end").max()), "id", how="left")
    running = latest.sort("id").select(pl.col("until") - pl.coalesce("end", "since")).to_series()
    seconds = np.concatenate([ran.to_numpy(), running.to_numpy()])
    return statistics.fit_weibull(seconds / HOUR, np.arange(len(seconds)) < len(ran))


class Lemon(Struct, frozen=True):
    node: str
    model: str
    basis: Basis
    failures: int
    expected: float
    """The failures that it would have, were it like all the nodes of its model."""
    p_value: float
    q_value: float


class Holdout(Struct, frozen=True):
    """Whether the lemons of the period's first half went on failing in its second."""

    basis: Basis
    flagged: int
    later_failures: int
    against_others: RateRatio


def lemons(basis: Basis, failures: pl.DataFrame, nodes: pl.DataFrame) -> list[Lemon]:
    flagged = _flagged(failures, nodes).sort("p_value", "node")
    return [Lemon(basis=basis, **row) for row in flagged.drop("id").iter_rows(named=True)]


def holdout(basis: Basis, failures: pl.DataFrame, nodes: pl.DataFrame) -> Holdout | None:
    since, until = pl.col("since"), pl.col("until")
    middle = nodes.select((since.min() + until.max()) / 2).item()
    early = nodes.with_columns(hours=(until.clip(upper_bound=middle) - since).clip(0) / HOUR)
    flagged = _flagged(failures.filter(pl.col("start") < middle), early)
    late = nodes.with_columns(pl.col("hours") - early["hours"])
    late = _tally(failures.filter(pl.col("start") >= middle), late)
    late = late.join(flagged, "model", how="semi")
    (count, hours), (others, other_hours) = (
        side.select(pl.col("failures", "hours").sum()).row(0)
        for side in (late.join(flagged, "id", how="semi"), late.join(flagged, "id", how="anti"))
    )
    if not (hours and other_hours and count + others):
        return None
    ratio = statistics.rate_ratio(count, hours, others, other_hours)
    return Holdout(basis, len(flagged), count, ratio)


def _tally(failures: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
    counts = failures.group_by("id").agg(failures=pl.len().cast(pl.Int64))
    joined = nodes.join(counts, "id", how="left", maintain_order="left")
    return joined.with_columns(pl.col("failures").fill_null(0))


def _flagged(failures: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
    """Find the nodes that fail too often. Those that never failed count in the correction too."""
    exposure = pl.col("hours") * pl.col("gpus").fill_null(1)
    parts = []
    for _, own in by_model(_tally(failures, nodes)):
        shares = own.select((exposure / exposure.sum()).fill_nan(1)).to_series().to_numpy()
        counts, total = own["failures"].to_numpy(), int(own["failures"].sum())
        chances = special.bdtrc(counts - 1, total, shares)  # of each count or more
        parts.append(own.with_columns(expected=shares * total, p_value=chances))
    tested = pl.concat(parts).select("id", "node", "model", "failures", "expected", "p_value")
    corrected = statistics.q_values(tested["p_value"].to_numpy())
    return tested.with_columns(q_value=corrected).filter(pl.col("q_value") <= ALPHA)
