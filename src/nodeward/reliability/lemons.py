"""The nodes that fail more than chance allows."""

import polars as pl
from msgspec import Struct

from nodeward.reliability import statistics
from nodeward.reliability.fleet import by_model
from nodeward.reliability.patterns import Basis
from nodeward.reliability.statistics import ALPHA, HOUR, RateRatio


class Lemon(Struct, frozen=True):
    node: str
    model: str
    basis: Basis
    failures: int
    expected: float
    """Were it like all the nodes of its model."""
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
    """Every node is tested, so those that never failed count in the correction."""
    exposure = pl.col("hours") * pl.col("gpus").fill_null(1)
    parts = []
    for _, own in by_model(_tally(failures, nodes)):
        shares = own.select((exposure / exposure.sum()).fill_nan(1)).to_series().to_numpy()
        counts, total = own["failures"].to_numpy(), int(own["failures"].sum())
        chances = statistics.at_least(counts, total, shares)
        parts.append(own.with_columns(expected=shares * total, p_value=chances))
    tested = pl.concat(parts).select("id", "node", "model", "failures", "expected", "p_value")
    corrected = statistics.q_values(tested["p_value"].to_numpy())
    return tested.with_columns(q_value=corrected).filter(pl.col("q_value") <= ALPHA)
