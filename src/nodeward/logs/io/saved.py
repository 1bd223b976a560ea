"""Event files: a Parquet table of events, boots and identities that stands in for the logs.

Rows keep the name, date and line of the log that they came from. Loading yields the same rows
as a log does, so a saved file merges with other files, and with those logs, like any copy.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path

import polars as pl

from nodeward import files
from nodeward.errors import InputError
from nodeward.logs.events import Boot, Coverage, Moment
from nodeward.logs.grammar import BOOT, SERIAL, UUID, Grammar
from nodeward.logs.io.saved_rows import Loader
from nodeward.logs.merge.history import Chain
from nodeward.logs.options import ReadOptions
from nodeward.logs.parse import runs
from nodeward.logs.parse.clock import UNKNOWN, Stamp, wall_of
from nodeward.logs.parse.pieces import Piece
from nodeward.logs.parse.rows import Source

FORMAT_VERSION = 1
_VERSION_KEY = "nodeward.events.version"
_SEEN = "seen"
_FIRST_KINDS = ["xid", "sxid", "off_bus", "init_failed", "oom_kill", BOOT, UUID, SERIAL, _SEEN]
"""All that `kind` may hold, as earlier releases fail on any other value. A later kind is written
as `seen`, which only says that the host had a log, with its own name in `later_kind`."""
_BATCH = 100_000

_SCHEMA = pl.Schema(
    {
        "host": pl.String(),
        "kind": pl.String(),
        "code": pl.Int32(),
        "pci": pl.String(),
        "detail": pl.String(),
        "boots_since": pl.Int32(),
        "file": pl.String(),
        "file_date": pl.Float64(),
        "utc_offset": pl.Int32(),
        "year_inferred": pl.Boolean(),
        "time": pl.Datetime("us", "UTC"),
        "uptime": pl.Duration("us"),
        "line": pl.Int64(),
        "repeats": pl.Int64(),
        "digest": pl.UInt32(),  # files of the first release lack it
        "message": pl.String(),
        "pid": pl.Int64(),
        "process": pl.String(),
    }
)
_PLAIN_SCHEMA = {**_SCHEMA, "time": pl.Int64(), "uptime": pl.Int64()}

_Row = tuple[object, ...]


def save(
    path: str, chains: list[Chain], boots: list[Boot], coverage: list[Coverage], grammar: Grammar
) -> None:
    rows = _rows(chains, boots, coverage, grammar)
    with files.replacing(path) as scratch, tempfile.TemporaryDirectory() as folder:
        parts: list[Path] = []
        while (batch := list(islice(rows, _BATCH))) or not parts:
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            frame = pl.DataFrame(batch, _PLAIN_SCHEMA, orient="row").cast(_SCHEMA)
            is_later = ~pl.col("kind").is_in(_FIRST_KINDS)
            frame.with_columns(
                kind=pl.when(is_later).then(pl.lit(_SEEN)).otherwise("kind"),
                later_kind=pl.when(is_later).then("kind"),
            ).write_parquet(parts[-1])
        pl.scan_parquet(parts).sink_parquet(scratch, metadata={_VERSION_KEY: str(FORMAT_VERSION)})


def _rows(
    chains: list[Chain], boots: list[Boot], coverage: list[Coverage], grammar: Grammar
) -> Iterator[_Row]:
    for covered in coverage:
        for time in {covered.first, covered.last}:
            yield _marker(covered.host, _SEEN, Moment(0, time))
    yield from (_marker(boot.host, BOOT, boot.moment) for boot in boots)
    for chain in chains:
        shared = chain.host, *chain.subject, chain.epoch.boots_since
        for (wall, uptime, line, digest, repeats, text), run in chain.records():
            message = text.decode()
            yield (
                *shared,
                *run.source,
                run.topic.offset,
                run.topic.year_inferred,
                wall if run.dated else None,
                None if uptime == UNKNOWN else uptime,
                line,
                repeats,
                digest,
                message,
                *grammar.process_of(chain.subject.kind, message),
            )


def _marker(host: str, kind: str, moment: Moment) -> _Row:
    cells = {"host": host, "kind": kind, "detail": "", "boots_since": moment.boots_since}
    cells |= {"utc_offset": _offset(moment.time), "year_inferred": False}
    return tuple(map((cells | {"time": moment.time and wall_of(moment.time)}).get, _SCHEMA))


def _offset(time: datetime | None) -> int:
    return int(offset.total_seconds()) if time and (offset := time.utcoffset()) else 0


def load(path: str, name: str, options: ReadOptions, shelf: str | None) -> list[Piece]:
    try:
        _check_version(name, pl.read_parquet_metadata(path).get(_VERSION_KEY))
        table = pl.scan_parquet(path, glob=False).cast({"time": pl.Int64(), "uptime": pl.Int64()})
        if "later_kind" in table.collect_schema():
            table = table.with_columns(kind=pl.coalesce("later_kind", "kind"))
        known = [*map(str, options.grammar().kinds), BOOT, UUID, SERIAL]
        kinds = table.select(pl.col("kind").drop_nulls().unique()).collect().to_series()
        source = Source(name, table.select(pl.col("file_date").max()).collect().item() or 0.0)
        piece = Piece(source, line_count=1, saw_kernel=True, sightings=_sightings(table))
        piece.unknown_kinds = tuple(sorted({*kinds} - {*known, _SEEN}))
        loader = Loader(table, pl.col("kind").is_in(known), options)
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(name, f"not a whole event file ({cause})") from None
    for stretches in loader.stretches():
        if shelf:
            runs.store(stretches, shelf)
        piece.stretches += stretches
    return [piece]


def _check_version(name: str, version: str | None) -> None:
    if version is None:
        raise InputError(name, "this Parquet file was not written by `nodeward scan --save`")
    if version != str(FORMAT_VERSION):
        cause = (
            f"its format version is {version}, and this nodeward reads {FORMAT_VERSION}; upgrade"
        )
        raise InputError(name, cause)


def _sightings(table: pl.LazyFrame) -> dict[str | None, list[Stamp]]:
    sightings: dict[str | None, list[Stamp]] = defaultdict(list)
    seen = table.filter(kind=_SEEN).select("host", "time", "utc_offset").collect()
    for host, wall, offset in seen.iter_rows():
        sightings[host] += [] if wall is None else [Stamp(wall, offset)]
    return dict(sightings)
