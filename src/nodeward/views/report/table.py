"""A table for a terminal or a page. A title that starts with `>` is of a column of numbers."""

from collections.abc import Sequence
from typing import NamedTuple

from nodeward.reliability.fleet import UNKNOWN_MODEL
from nodeward.views.figures import UNKNOWN
from nodeward.views.report import names

Cells = list[str]


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: list[Cells]
    note: str = ""


def table(title: str, header: Sequence[str], rows: list[Cells], note: str = "") -> Table:
    """Without the columns of which nothing is known."""
    unknown = "", UNKNOWN, names.model(UNKNOWN_MODEL)
    known = [n for n in range(len(header)) if any(row[n] not in unknown for row in rows)]
    return Table(title, [header[n] for n in known], [[row[n] for n in known] for row in rows], note)
