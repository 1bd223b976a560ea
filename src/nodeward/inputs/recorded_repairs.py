"""The resets and swaps that a user records, on the command line or in a file."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo

from nodeward import files, logs, times
from nodeward.errors import InputError
from nodeward.health import RecordedRepair

_REPLACED = {"replaced", "replace", "replace_gpu", "replacement", "swap", "swapped"}
_REPAIRED = {"repaired", "repair", "reset", "reset_gpu", "reboot", "rebooted", "reboot_node"}


def read_recorded(
    repaired: Sequence[str], replaced: Sequence[str], zone: tzinfo | None, now: datetime
) -> list[RecordedRepair]:
    return [*_each(repaired, zone, now, replaced=False), *_each(replaced, zone, now, replaced=True)]


def _each(
    given: Sequence[str], zone: tzinfo | None, now: datetime, *, replaced: bool
) -> Iterator[RecordedRepair]:
    """Read each `HOST[:PCI]@TIME`, or file of them: one to a line, or a table."""
    flag = "--replaced" if replaced else "--repaired"
    for text in given:
        if "@" in text and not files.exists(text):
            yield _parse_repair(text, zone, now, replaced, flag)
        elif not files.exists(text):
            raise InputError(flag, f"{text!r} is neither HOST[:PCI]@TIME nor a file")
        else:
            yield from _read_repairs(text, zone, now, replaced)


def _parse_repair(
    text: str,
    zone: tzinfo | None,
    now: datetime,
    replaced: bool,
    file: str,
    place: str | None = None,
) -> RecordedRepair:
    try:
        if not (match := re.fullmatch(r"([^:@\s]+)(?::([^@]+))?@(.+)", text.strip())):
            raise ValueError(f"{text!r} is not HOST[:PCI]@TIME")
        pci = logs.parse_slot(match[2]) if match[2] else None
        return RecordedRepair(match[1], pci, times.parse_moment(match[3], zone, now), replaced)
    except ValueError as error:
        raise InputError(file, str(error), place) from None


def _read_repairs(
    path: str, zone: tzinfo | None, now: datetime, replaced: bool
) -> Iterator[RecordedRepair]:
    from nodeward.tables import Column, parse_table

    name, text = files.display_name(path), files.read_text(path)
    lines = [
        (n, line)
        for n, line in enumerate(text.splitlines(), 1)
        if line.strip()[:1] not in ("", "#")
    ]
    if not lines or re.match(r"\s*[\w.:-]+@", lines[0][1]):
        yield from (
            _parse_repair(line, zone, now, replaced, name, f"line {n}") for n, line in lines
        )
        return
    columns = [
        Column("host", ("node", "hostname", "node name")),
        Column("time", ("date", "when", "timestamp", "at")),
        Column("pci", ("gpu", "pci address", "bus id", "pci bus id"), required=False),
        Column("action", ("kind", "type", "repair"), required=False),
    ]
    for row in parse_table(name, text, columns):
        yield RecordedRepair(
            row.value("host", str),
            row.value("pci", logs.parse_slot) if row.text("pci") else None,
            row.value("time", lambda cell: times.parse_time(cell, zone)),
            row.value("action", _is_replacement) if row.text("action") else replaced,
        )


def _is_replacement(action: str) -> bool:
    word = action.lower().replace(" ", "_")
    if word not in _REPLACED | _REPAIRED:
        raise ValueError(f"{action!r} is neither `repaired` nor `replaced`")
    return word in _REPLACED
