"""Records that matter, packed 32 bytes to a row, and where they wait until they are needed.

Rows are needed again only to tell overlapping copies apart, to cut at `--since`, or to list
events. A storm's rows wait on disk.
"""

import os
import struct
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from nodeward.logs.grammar import Subject
from nodeward.logs.parse.clock import SECOND

ROW = struct.Struct("<qqIIII")
"""A row: wall, uptime, line, digest of the message, repeats, number of its key"""
DISORDER = 2 * SECOND
"""How far a clock may step back between lines without meaning anything."""


class Source(NamedTuple):
    name: str
    date: float
    """When it was last written, in epoch seconds."""


class RowKey(NamedTuple):
    """All that the rows of one run have in common."""

    subject: Subject
    host: str | None
    offset: int = 0
    year_inferred: bool = False
    boot_id: str | None = None
    origin: Source | None = None
    """The log from which the rows of an event file were first read."""


class RowKeys:
    """Numbers keys in the order met."""

    def __init__(self) -> None:
        self.all: list[RowKey] = []
        self._numbers: dict[RowKey, int] = {}

    def number(self, key: RowKey) -> int:
        if (number := self._numbers.get(key)) is None:
            number = self._numbers[key] = len(self.all)
            self.all.append(key)
        return number


class Batch(NamedTuple):
    """Rows in the order of their lines, and the message of each."""

    rows: bytes
    messages: list[bytes]


class LogRecord(NamedTuple):
    """A row, unpacked."""

    wall: int
    uptime: int
    line: int
    digest: int
    repeats: int
    message: bytes


class Shelved(NamedTuple):
    path: str
    offset: int
    size: int


def shelve(folder: str, parts: list[bytes]) -> list[Shelved]:
    """Append rows to this process's own file in the folder, and return where each part is."""
    path, places = Path(folder, f"rows-{os.getpid()}"), []
    with path.open("ab") as file:
        for part in parts:
            places.append(Shelved(str(path), file.tell(), len(part)))
            file.write(part)
    return places


def unpack(stored: bytes | Shelved, size: int, first_line: int) -> Iterator[LogRecord]:
    """Unpack `size` rows. Their messages follow them, if those were kept."""
    if isinstance(stored, Shelved):
        with Path(stored.path).open("rb") as file:
            stored = os.pread(file.fileno(), stored.size, stored.offset)
    rows, text = stored[: size * ROW.size], stored[size * ROW.size :]
    messages = text.split(b"\n") if text else repeat(b"")
    for row, message in zip(ROW.iter_unpack(rows), messages, strict=False):
        wall, uptime, line, digest, repeats, _ = row
        yield LogRecord(wall, uptime, line + first_line, digest, repeats, message)
