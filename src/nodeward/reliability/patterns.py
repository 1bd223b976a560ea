"""Whether failures come by chance, in bursts, or with age."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from nodeward.reliability import survival, xids
from nodeward.reliability.fleet import by_model
from nodeward.reliability.statistics import DAY, HOUR

Basis = Literal["errors", "outages"]
"""What is taken for a node's failure: a spell of errors, or an outage."""
SPELL_GAP = HOUR
"""One fault logs many errors, which would pass for many failures."""
_FEWEST_FAILURES, _FEWEST_DAYS = 10, 7


class Pattern(Struct, frozen=True):
    model: str
    basis: Basis
    failures: int
    gap_variation: float | None
    """The deviation of the gaps between the fleet's failures over their mean: 1 by chance."""
    daily_dispersion: float | None
    """The variance of the daily counts over their mean: 1 by chance."""
    weibull: survival.Weibull | None
    """Of the times for which a node ran until it failed."""


def spells(errors: pl.DataFrame) -> pl.DataFrame:
    """A node's errors with no quiet hour between them, as `start` and `end`, like outages."""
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
        yield Pattern(
            model,
            basis,
            len(starts),
            float(gaps.std() / gaps.mean()) if gaps.any() else None,
            float(daily.var(ddof=1) / daily.mean())
            if days >= _FEWEST_DAYS and daily.any()
            else None,
            _weibull(theirs, own),
        )


def _weibull(failures: pl.DataFrame, nodes: pl.DataFrame) -> survival.Weibull | None:
    """Each node's time since its last failure is censored."""
    back = pl.col("end").shift().over("id").fill_null(pl.col("since"))
    ran = failures.select(pl.col("start") - back).to_series()
    latest = nodes.join(failures.group_by("id").agg(pl.col("end").max()), "id", how="left")
    running = latest.sort("id").select(pl.col("until") - pl.coalesce("end", "since")).to_series()
    seconds = np.concatenate([ran.to_numpy(), running.to_numpy()])
    return survival.fit_weibull(seconds / HOUR, np.arange(len(seconds)) < len(ran))
