"""`sacctmgr show event`. A row opens when the node is empty, so it leaves out the time to drain."""

from collections.abc import Callable
from datetime import tzinfo

import polars as pl

from nodeward.errors import InputError
from nodeward.reliability.inputs import Outage
from nodeward.slurm.history import text_table
from nodeward.slurm.history.rows import LINE
from nodeward.slurm.parse import command_lines, values

_COLUMNS = ["nodename", "timestart", "timeend", "reason", "state"]
_NO_OUTAGE = ("Powered down", "FUTURE", "Set to State=FUTURE")
"""Slurm notes nodes that it has switched off to save power, and nodes yet to be bought."""
_ADVICE = f"save the output of `{command_lines.EVENTS}`"


def parse_events(
    name: str, data: bytes, zone: tzinfo | None, warn: Callable[[str], None]
) -> list[Outage] | None:
    """None if this is something else."""
    if not (header := text_table.find_header(data, "nodename", "timestart")):
        return None
    if "timeend" not in header.titles:
        raise InputError(name, f"it has no TimeEnd; {_ADVICE}")
    table = pl.concat(text_table.read_columns(name, data, header, _COLUMNS)).sort(LINE)
    outages, fixed = [], header.delimiter is None
    for row in table.iter_rows(named=True):
        node, reason = row["nodename"].strip(), row.get("reason", "").strip()
        if not node or reason.startswith(_NO_OUTAGE):
            continue
        try:
            if node.endswith("+"):
                raise ValueError(f"sacctmgr cut {node!r} short; {_ADVICE}")
            start, end = (values.moment(row[key].strip(), zone) for key in ("timestart", "timeend"))
            if not start:
                raise ValueError("the event has no start")
        except ValueError as error:
            raise InputError(name, str(error), f"line {row[LINE]}") from None
        # An end before the start is in the hour that repeats when the clocks go back.
        outages.append(Outage(node, start, end and max(start, end), reason))
    if fixed and any(outage.reason.endswith("+") for outage in outages):
        warn(f"{name}: sacctmgr cut reasons short; {_ADVICE}")
    return outages
