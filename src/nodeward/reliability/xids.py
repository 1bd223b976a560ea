"""The errors that the study counts: dated Xid incidents of the fleet's GPUs."""

from collections.abc import Iterable, Sequence

import polars as pl

from nodeward.health import Incident
from nodeward.logs.folding import is_apart
from nodeward.reliability.fleet import Period, StudyFleet
from nodeward.sources.nvidia import catalog
from nodeward.sources.nvidia.catalog import NvidiaKind

NOT_COUNTED = (13, 43, 45, 154)
"""Faults of user code, and notices that follow another error."""
ALL, UNCORRECTABLE = "all", "uncorrectable_memory"
GROUPS = {
    ALL: ~pl.col("code").is_in(NOT_COUNTED),
    # Each uncorrectable error ends in one or the other, and not each is logged as Xid 48.
    UNCORRECTABLE: pl.col("code").is_in([catalog.ROW_REMAP, catalog.REMAP_FAILED]),
}
_COLUMNS = pl.Schema(
    {
        "host": pl.String(),
        "pci": pl.String(),
        "code": pl.Int64(),
        "first": pl.Float64(),  # epoch seconds
        "last": pl.Float64(),
        "lines": pl.Int64(),
        "line": pl.Int64(),
    }
)


def is_xid(incident: Incident) -> bool:
    return incident.kind in (NvidiaKind.XID, NvidiaKind.OFF_BUS)


def code_of(incident: Incident) -> int:
    """Return an incident's Xid, which the driver may leave out for a GPU that fell off the bus."""
    return catalog.OFF_THE_BUS if incident.code is None else incident.code


def entry(code: int) -> catalog.CatalogEntry:
    return catalog.look_up(NvidiaKind.XID, code)


def errors_of(incidents: Iterable[Incident], fleet: StudyFleet, period: Period) -> pl.DataFrame:
    """Tabulate the errors by node and time, with its `id`, name and model, and a `gpu` number."""
    rows = [
        (
            incident.host,
            incident.pci or "",
            code_of(incident),
            incident.first.timestamp(),
            incident.last.timestamp(),
            incident.count,
            incident.line,
        )
        for incident in incidents
        if is_xid(incident) and incident.first and incident.last
    ]
    frame = pl.DataFrame(rows, _COLUMNS, orient="row")
    components = {code: entry(code).component for code in frame["code"].unique()}
    return (
        frame.with_columns(fleet.ids_of(frame["host"]))
        .join(fleet.during(period).select("id", "node", "model", "since", "until"), on="id")
        .filter(pl.col("first").is_between("since", "until"))
        .sort("id", "first", "line", "pci", "code")  # lines order those of the same second
        .with_columns(
            gpu=pl.struct("id", "pci").rank("dense"),
            component=pl.col("code").replace_strict(components, default="", return_dtype=pl.String),
        )
        .drop("host", "since", "until", "line")
    )


def counted_errors(errors: pl.DataFrame) -> pl.DataFrame:
    return errors.filter(GROUPS[ALL])


def chained(
    rows: pl.DataFrame, by: Sequence[str], start: str, end: str, gap: float
) -> pl.DataFrame:
    """Number each `chain` of rows that are alike and start within `gap` of an earlier one's end."""
    reach = pl.col(end).cum_max().shift().over(by)
    starts_chain = is_apart(reach, pl.col(start), gap).fill_null(True)
    return rows.sort(*by, start, maintain_order=True).with_columns(chain=starts_chain.cum_sum())
