"""Splits a block of a table's lines into columns."""

import io
import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nodeward import files
from nodeward.errors import InputError
from nodeward.slurm.history.row_repair import Mender

LINE = "line"
_UNIT = b"\x1f"
"""Stands in for a delimiter that is longer than a byte, or for none."""

Offsets = NDArray[np.intp]


def frame_of(
    rows: Sequence[Sequence[object]], columns: Mapping[str, int] | list[str]
) -> pl.DataFrame:
    schema = pl.Schema({**dict.fromkeys(columns, pl.String()), LINE: pl.Int64()})
    return pl.DataFrame(rows, schema, orient="row")


def _lines(block: bytes) -> tuple[Offsets, Offsets]:
    """Where each starts, and where its line break is."""
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    return np.concatenate([[0], ends[:-1] + 1]), ends


def _split(
    block: bytes, separator: bytes, width: int, places: Mapping[str, int], lines: Offsets
) -> pl.DataFrame:
    """Lines that each have `width` cells."""
    if not block:
        return frame_of([], places)
    titles = separator.join(b"c%d" % place for place in range(width)) + b"\n"
    frame = pl.read_csv(
        io.BytesIO(titles + block),
        separator=separator.decode(),
        columns=[f"c{place}" for place in places.values()],
        quote_char=None,
        infer_schema=False,
    )
    cells = {title: pl.col(f"c{place}").fill_null("") for title, place in places.items()}
    return frame.select(**cells).with_columns(pl.Series(LINE, lines, pl.Int64))


class Delimited:
    """Slurm escapes nothing, so the few lines with too many or too few cells are mended apart."""

    def __init__(
        self, name: str, titles: list[str], delimiter: str, places: Mapping[str, int]
    ) -> None:
        self._delimiter, self._places = delimiter.encode(), places
        self._separator = self._delimiter if len(self._delimiter) == 1 else _UNIT
        self._width = len(titles)
        self._mender = Mender(name, titles, self._separator.decode(), list(places.values()))

    def read(self, block: bytes, first: int) -> tuple[pl.DataFrame, int]:
        if not block.isascii():
            block = files.as_text(block).encode()
        if self._separator != self._delimiter:
            block = block.replace(self._delimiter, self._separator)
        starts, ends = _lines(block)
        marks = np.flatnonzero(np.frombuffer(block, np.uint8) == ord(self._separator))
        plain = np.diff(np.searchsorted(marks, ends), prepend=0) == self._width - 1
        rows, kept, taken = [], [], 0

        def line(number: int) -> str | None:
            return block[starts[number] : ends[number]].decode() if number < len(ends) else None

        for number in np.flatnonzero(~plain).tolist():
            if number >= taken:
                cells, count = self._mender.row_at(number, line, first)
                rows += [[*cells, first + number]] * bool(cells)
                kept.append(block[starts[taken] : starts[number]])
                taken = number + count
                plain[number:taken] = False
        if taken < len(ends):
            kept.append(block[starts[taken] :])
        numbers = first + np.flatnonzero(plain)
        frame = _split(b"".join(kept), self._separator, self._width, self._places, numbers)
        return pl.concat([frame, frame_of(rows, self._places)]), len(ends)


class Fixed:
    """Columns are padded by bytes, and a line break in a name counts as one."""

    def __init__(self, name: str, edges: list[int], places: Mapping[str, int]) -> None:
        self._name, self._edges, self._places = name, edges, places

    def read(self, block: bytes, first: int) -> tuple[pl.DataFrame, int]:
        lines, width = block.split(b"\n")[:-1], self._edges[-1] + 1
        rows, numbers, pieces = [], [], list[bytes]()
        for number, line in enumerate(lines, first):
            if pieces and len(joined := b" ".join([*pieces, line])) <= width and line.strip():
                line, pieces = joined, []
            if len(line) < self._edges[len(self._edges) // 2] or line.startswith((b"--", b"```")):
                pieces = [line] * bool(re.match(rb" *\d", line))
                continue
            rows.append(line.ljust(width)[:width])
            numbers.append(number)
        if pieces:
            raise InputError(self._name, "the row is cut off", f"line {first + len(lines) - 1}")
        grid = np.frombuffer(bytearray().join(rows), np.uint8).reshape(-1, width)
        if (askew := (grid[:, self._edges] != ord(" ")).any(axis=1)).any():
            place = f"line {numbers[askew.argmax()]}"
            raise InputError(self._name, "the row does not line up with the header; use -P", place)
        grid[:, self._edges[:-1]], grid[:, -1] = ord(_UNIT), ord("\n")
        # A cut can fall within a character.
        text = grid.tobytes().decode(errors="replace").encode()
        frame = _split(text, _UNIT, len(self._edges), self._places, np.array(numbers))
        return frame.with_columns(pl.exclude(LINE).str.strip_chars(" ")), len(lines)
