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
"""wall, uptime, line, digest of the message, repeats, topic number"""
DISORDER = 2 * SECOND
"""How far a clock may step back between lines without meaning anything."""


class Source(NamedTuple):
    name: str
    date: float
    """When it was last written, in epoch seconds."""


class Topic(NamedTuple):
    """All that the rows of one run have in common."""

    subject: Subject
    host: str | None
    offset: int = 0
    year_inferred: bool = False
    boot_id: str | None = None
    origin: Source | None = None
    """For rows from an event file, the log that they were first read from."""


class Topics:
    """Numbers topics in the order met."""

    def __init__(self) -> None:
        self.all: list[Topic] = []
        self._numbers: dict[Topic, int] = {}

    def number(self, topic: Topic) -> int:
        if (number := self._numbers.get(topic)) is None:
            number = self._numbers[topic] = len(self.all)
            self.all.append(topic)
        return number


class Batch(NamedTuple):
    """Rows in the order of their lines, and the message of each."""

    rows: bytes
    messages: list[bytes]


class Record(NamedTuple):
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
    """Append to this process's own file in the folder."""
    path, places = Path(folder, f"rows-{os.getpid()}"), []
    with path.open("ab") as file:
        for part in parts:
            places.append(Shelved(str(path), file.tell(), len(part)))
            file.write(part)
    return places


def unpack(stored: bytes | Shelved, size: int, first_line: int) -> Iterator[Record]:
    """`stored` is `size` rows, followed by their messages if those were kept."""
    if isinstance(stored, Shelved):
        with Path(stored.path).open("rb") as file:
            stored = os.pread(file.fileno(), stored.size, stored.offset)
    rows, text = stored[: size * ROW.size], stored[size * ROW.size :]
    messages = text.split(b"\n") if text else repeat(b"")
    for (wall, uptime, line, digest, repeats, _), message in zip(
        ROW.iter_unpack(rows), messages, strict=False
    ):
        yield Record(wall, uptime, line + first_line, digest, repeats, message)
