"""Outages: a table, what `repairs export` writes, or Slurm's records."""

import functools
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo

import msgspec

from nodeward import files, times
from nodeward.errors import InputError
from nodeward.reliability.inputs import Outage
from nodeward.slurm import history
from nodeward.tables import NODE, Column, Row, parse_table, single_spaced

EXPORT_VERSION = 1
_COLUMNS = [
    NODE,
    Column("start", ("start time", "started", "started at", "begin", "from", "since", "down at")),
    Column("end", ("end time", "ended", "ended at", "stop", "to", "until", "up at", "resolved")),
    Column("reason", ("cause", "description", "comment"), required=False),
    Column("fault", required=False),
    Column("drained", required=False),
]


class _Export(msgspec.Struct):
    outages: list[dict[str, object]]
    schema: int = EXPORT_VERSION


def read_outages(
    paths: Sequence[str], zone: tzinfo | None, warn: Callable[[str], None]
) -> list[Outage]:
    outages = []
    for path in paths:
        name, data = files.display_name(path), files.read_bytes(path)
        found = history.outages_in(name, data, zone, warn)
        outages += [_outage(row, zone) for row in _rows(name, data)] if found is None else found
    return outages


def _rows(name: str, data: bytes) -> Iterator[Row]:
    if not data.lstrip().startswith(b"{"):
        return parse_table(name, files.as_text(data), _COLUMNS)
    try:
        export = msgspec.json.decode(files.as_text(data), type=_Export)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(name, f"not what `nodeward repairs export` writes: {error}") from None
    if export.schema != EXPORT_VERSION:
        cause = f"its schema is {export.schema}, and this nodeward reads {EXPORT_VERSION}; upgrade"
        raise InputError(name, cause)
    return (
        Row(name, number, {k: str(v) for k, v in item.items() if v is not None}, "", "outage")
        for number, item in enumerate(export.outages, 1)
    )


def _outage(row: Row, zone: tzinfo | None) -> Outage:
    time = functools.partial(times.parse_time, zone=zone)
    start = row.value("start", time)
    end = None if row.text("end").lower() in ("open", "ongoing") else row.optional("end", time)
    if end and end < start:
        raise row.error("end", f"{row.text('end')!r} is before the start")
    # In a table of someone's own, `fault` is more likely a reason than a time.
    exported = "drained" in row.cells or row.text("fault")[:4].isdecimal()
    fault = row.optional("fault", time) if exported else None
    reason = single_spaced(row.text("reason") or ("" if exported else row.text("fault")))
    return Outage(row.value("node", str), start, end, reason, fault, row.optional("drained", time))
