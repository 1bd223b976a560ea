"""How much of the time nodes could take work."""

import polars as pl
from msgspec import Struct

from nodeward.reliability import survival
from nodeward.reliability.outages import hours_of
from nodeward.reliability.statistics import MINUTES_A_DAY, Interval, mean_time_interval, per


class Availability(Struct, frozen=True):
    """Of one node. None is what the inputs do not show."""

    measured: float | None = None
    outages: int = 0
    """Merged ones, open ones included."""
    open: int = 0
    down_hours: float | None = None
    minutes_lost_per_day: float | None = None
    mttf_hours: float | None = None
    mttf_hours_ci95: Interval | None = None
    mttr_hours: float | None = None
    mttr_median_hours: float | None = None
    mttr_p90_hours: float | None = None
    formula: float | None = None
    """MTTF / (MTTF + MTTR)"""
    formula_from_errors: float | None = None
    """The same with a node's MTBE as its MTTF, as the Delta study has it."""


class Reason(Struct, frozen=True):
    reason: str
    outages: int
    down_hours: float


def steady_state(mttf: float | None, mttr: float | None) -> float | None:
    return None if mttf is None or mttr is None else per(mttf, mttf + mttr)


def availability(
    outages: pl.DataFrame | None, nodes: pl.DataFrame, mtbe: float | None, mttr: float | None
) -> Availability:
    """`mtbe` is a node's. An `mttr` that is given stands in for the measured one in the formula."""
    if outages is None:
        return Availability(mttr_hours=mttr, formula_from_errors=steady_state(mtbe, mttr))
    exposure, down = float(nodes["hours"].sum()), float(outages["down_hours"].sum())
    hours, ended = hours_of(outages)
    up = max(exposure - down, 0)
    # An open outage adds its time but no repair. To drop it would hide the longest ones.
    mttf, repair = per(up, len(outages)), per(down, int(ended.sum()))
    return Availability(
        per(up, exposure),
        len(outages),
        int((~ended).sum()),
        down,
        per(down * MINUTES_A_DAY, exposure),
        mttf,
        mean_time_interval(len(outages), up) if up else None,
        repair,
        survival.quantile(hours, ended, 0.5),
        survival.quantile(hours, ended, 0.9),
        steady_state(mttf, repair),
        steady_state(mtbe, repair if mttr is None else mttr),
    )


def reasons(outages: pl.DataFrame, most: int = 10) -> list[Reason]:
    """Those that cost the most time."""
    table = outages.group_by("reason").agg(pl.len(), pl.col("down_hours").sum())
    ranked = table.sort("down_hours", "reason", descending=[True, False])
    return [Reason(*row) for row in ranked.head(most).iter_rows()]
