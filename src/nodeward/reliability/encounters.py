"""Which jobs met which errors.

Jobs are never paired with errors, of which a long job on a sick node meets thousands. It is enough
to know, for each job, the latest line of any error that began on its hardware before it ended.
"""

import numpy as np
import polars as pl

from nodeward.reliability.fleet import StudyFleet
from nodeward.reliability.statistics import Array

_ALL_TIME = 1 << 36
"""More seconds than any date has, so that place and time make one number."""
_WHOLE_NODE = ""


def placements(jobs: pl.DataFrame, fleet: StudyFleet) -> pl.DataFrame:
    """List each job's `row` for each node `id` that it ran on, or each `pci` if that is known."""
    jobs = jobs.select("nodes", "cards").with_row_index("row")
    by_card = pl.col("cards").list.len().fill_null(0) > 0
    nodes = jobs.filter(~by_card).select("row", node="nodes").explode("node")
    cards = jobs.filter(by_card).select("row", "cards").explode("cards")
    parts = pl.col("cards").str.splitn(" ", 2).struct.rename_fields(["node", "pci"])
    both = nodes.with_columns(pci=pl.lit(_WHOLE_NODE)), cards.with_columns(parts).unnest("cards")
    placed = pl.concat(both)
    return placed.select("row", fleet.ids_of(placed["node"]), "pci").drop_nulls("id")


def encounters(jobs: pl.DataFrame, placed: pl.DataFrame, errors: pl.DataFrame) -> pl.DataFrame:
    """Pair each job's `row` with each `code` that it met, the node, and the error's `last` line."""
    places = errors.select("id", "pci").unique()
    places = pl.concat([places, places.with_columns(pci=pl.lit(_WHOLE_NODE))]).unique()
    places = places.with_row_index("place")
    errors = (
        errors.join(places, "id")
        .filter((pl.col("pci_right") == pl.col("pci")) | (pl.col("pci_right") == _WHOLE_NODE))
        .sort("place", "first")
    )
    placed = placed.join(places, ["id", "pci"])
    placed = placed.hstack(jobs.select("start", "end")[placed["row"]])
    placed = placed.filter(_latest_line(placed, errors) >= placed["start"].to_numpy())
    met = [
        placed.with_columns(code=pl.lit(code, pl.Int64), last=_latest_line(placed, own))
        for (code,), own in errors.partition_by("code", as_dict=True).items()
    ]
    none = placed.clear().with_columns(code=pl.lit(0, pl.Int64), last=pl.lit(0, pl.Float64))
    return (
        pl.concat([none, *(part.filter(pl.col("last") >= pl.col("start")) for part in met)])
        .sort("row", "code", "last", "id")
        .unique(["row", "code"], keep="last", maintain_order=True)
        .select("row", "code", "id", "last")
    )


def _latest_line(placed: pl.DataFrame, errors: pl.DataFrame) -> Array:
    """Find the latest line of the errors that began before each job's end, else minus infinity.

    The errors are in order of place and time.
    """

    def key(seconds: pl.Expr) -> pl.Expr:
        return pl.col("place").cast(pl.Int64) * _ALL_TIME + seconds.cast(pl.Int64)

    # Slurm's times are whole seconds, so an error in a job's last second is within it.
    began = errors.select(key(pl.col("first").floor())).to_series().to_numpy()
    ended = placed.select(key(pl.col("end").fill_null(_ALL_TIME - 1))).to_series().to_numpy()
    reach = errors.select(pl.col("last").cum_max().over("place")).to_series().to_numpy()
    before = np.searchsorted(began, ended, side="right")
    same_place = np.append(-1, errors["place"].to_numpy())[before] == placed["place"].to_numpy()
    return np.where(same_place, np.append(0, reach)[before], -np.inf)
