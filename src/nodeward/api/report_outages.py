"""Outages: a table, what `repairs export` writes, or Slurm's records."""

import functools
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo

import msgspec

from nodeward import files, times
from nodeward.api.report_inventory import nodes_in
from nodeward.errors import InputError
from nodeward.reliability.inputs import Outage
from nodeward.slurm import history
from nodeward.tables import NODE, Column, Row, parse_table, single_spaced

EXPORT_VERSION = 1
_STARTS = (
    *("start time", "start date", "time start", "outage start", "fault start"),
    *("started", "started at", "begin", "from", "since", "down at", "down"),
)
_ENDS = (
    *("end time", "end date", "time end", "outage end", "fault end"),
    *("ended", "ended at", "stop", "to", "until", "up at", "up", "resolved", "resolved at"),
)
_COLUMNS = [
    NODE,
    Column("start", _STARTS),
    Column("end", _ENDS),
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
        if found is None:
            found = [outage for row in _rows(name, data) for outage in _of_row(row, zone)]
        outages += found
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


def _of_row(row: Row, zone: tzinfo | None) -> list[Outage]:
    time = functools.partial(times.parse_time, zone=zone)
    start = row.value("start", time)
    end = None if row.text("end").lower() in ("open", "ongoing") else row.optional("end", time)
    if end and end < start:
        raise row.error("end", f"{row.text('end')!r} is before the start")
    # In a table of someone's own, `fault` is more likely a reason than a time.
    exported = "drained" in row.cells or row.text("fault")[:4].isdecimal()
    fault = row.optional("fault", time) if exported else None
    reason = single_spaced(row.text("reason") or ("" if exported else row.text("fault")))
    rest = start, end, reason, fault, row.optional("drained", time)
    return [Outage(node, *rest) for node in row.value("node", nodes_in)]
