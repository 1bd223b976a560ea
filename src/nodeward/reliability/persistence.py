"""How long errors go on, and how much their number owes to the window that joins their lines."""

import polars as pl
from msgspec import Struct

from nodeward.reliability import xids
from nodeward.reliability.statistics import HOUR

_WIDER_WINDOWS = 10, 60, HOUR


class Persistence(Struct, frozen=True):
    """From an error's first line to its last."""

    model: str
    code: int
    count: int
    lines: int
    mean_seconds: float
    median_seconds: float
    p95_seconds: float
    longest_seconds: float


class WindowCount(Struct, frozen=True):
    window_seconds: float
    count: int


def persistence(errors: pl.DataFrame) -> list[Persistence]:
    seconds = (pl.col("last") - pl.col("first")).round(6)
    table = errors.group_by("model", "code").agg(
        pl.len(),
        pl.col("lines").sum(),
        mean=seconds.mean(),
        median=seconds.median(),
        p95=seconds.quantile(0.95, "linear"),
        longest=seconds.max(),
    )
    return [Persistence(*row) for row in table.sort("model", "code").iter_rows()]


def at_other_windows(errors: pl.DataFrame, window: float) -> list[WindowCount]:
    """A hung GSP logs every 6 s, for one, so that 5 s makes many errors of it."""
    errors = xids.counted_errors(errors)
    return [WindowCount(window, len(errors))] + [
        WindowCount(
            wider, xids.chained(errors, ["gpu", "code"], "first", "last", wider)["chain"].n_unique()
        )
        for wider in _WIDER_WINDOWS
        if wider > window
    ]
