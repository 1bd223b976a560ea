"""Results as JSON and CSV, for programs and spreadsheets."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from nodeward.views.page import printable

SCHEMA = 1


def as_json(result: msgspec.Struct) -> str:
    document = {"schema": SCHEMA, **msgspec.to_builtins(result)}
    return msgspec.json.format(msgspec.json.encode(document), indent=2).decode() + "\n"


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def fields_as_csv(fields: Sequence[str], items: Iterable[object]) -> str:
    return as_csv(fields, ([getattr(item, field) for field in fields] for item in items))


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list):
        value = "; ".join(map(str, value))
    if not isinstance(value, str):
        return value
    # A spreadsheet would run it as a formula.
    return printable(f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value)
