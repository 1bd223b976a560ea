"""The tables that sacct and sacctmgr print, as columns of text."""

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nodeward import files, tables
from nodeward.errors import InputError

_TITLE_LINES = 20
_BLOCK_BYTES = 8 << 20


class Header(NamedTuple):
    titles: list[str]
    """In lower case."""
    delimiter: str | None
    """None where the columns have fixed widths."""
    edges: list[int]
    """Where each column of fixed width ends."""
    body: int
    lines: int
    """How many come before the body."""


def find_header(data: bytes, *known: str) -> Header | None:
    """The first line that has all the `known` titles, each a pattern."""
    lines, offset = data[: 1 << 16].splitlines(keepends=True)[:_TITLE_LINES], 0
    for number, (raw, following) in enumerate(zip(lines, [*lines[1:], b""], strict=False), 1):
        line, offset = files.as_text(raw).lower().replace('"', "").strip("\r\n "), offset + len(raw)
        if not all(re.search(rf"(?<![a-z])(?:{title})(?![a-z])", line) for title in known):
            continue
        if re.fullmatch(rb"(?:-+ +)+-*\s*", following):
            edges = [dashes.end() for dashes in re.finditer(rb"-+", following)]
            if len(edges) == len(titles := line.split()):
                return Header(titles, None, edges, offset + len(following), number + 1)
        elif match := re.match(r"[a-z]+([^a-z]+)[a-z]", line):
            delimiter = match[1].strip(" ") or match[1]
            titles = [title.strip() for title in line.split(delimiter)]
            if all(re.fullmatch(r"[a-z]*", title) for title in titles):
                return Header(titles, delimiter, [], offset, number)
    return None


def read_columns(
    name: str, data: bytes, header: Header, wanted: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """The wanted columns that it has, and `rows.LINE`, in blocks. An empty cell is `""`."""
    places = {title: header.titles.index(title) for title in wanted if title in header.titles}
    if header.delimiter in (",", ";", "\t") and re.search(rb'(?:^|[,;\t])"', data[: 1 << 20]):
        yield _quoted(name, data, list(places))
        return
    yield frame_of([], places)
    reader = (
        Delimited(name, header.titles, header.delimiter, places)
        if header.delimiter
        else Fixed(name, header.edges, places)
    )
    start, line, size = header.body, header.lines + 1, _BLOCK_BYTES
    while start < len(data):
        stop = data.find(b"\n", start + size) + 1 or len(data)
        block = _cleaned(data[start:stop])
        try:
            frame, count = reader.read(block, line)
        except InputError:
            # The block may end within a row that has a line break.
            if stop == len(data) or size > _BLOCK_BYTES + (1 << 20):
                raise
            size += 1 << 18
            continue
        first = next(iter(places))  # joined files repeat the header
        yield frame.filter(pl.col(first).str.to_lowercase() != first)
        start, line, size = stop, line + count, _BLOCK_BYTES


def _cleaned(block: bytes) -> bytes:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b" ")
    return block if block.endswith(b"\n") else block + b"\n"


def _quoted(name: str, data: bytes, titles: list[str]) -> pl.DataFrame:
    """Slurm quotes nothing: this has been through a spreadsheet."""
    rows = tables.parse_table(name, files.as_text(data), list(map(tables.Column, titles)))
    return frame_of([[*map(row.text, titles), row.line] for row in rows], titles)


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


MAX_LINES = 1000
"""Of one row."""

_is_free_text = re.compile(
    r"jobname|\w*comment|constraints|container|extra|submitline|workdir|reason|std\w+|wckey"
).fullmatch
_TIME = r"\d[\d:T/. +-]*|Unknown|None|"
_JOB = r"\d[\w.+-]*(?:\[[^]]*\])?"
_CODE = r"\d+:\d+|"
_TRES = r"|[\w/:.-]+=[\w/:.,=-]+?"
_SHAPES = {
    **dict.fromkeys(["start", "end", "submit", "eligible", "timestart", "timeend"], _TIME),
    **dict.fromkeys(["jobid", "jobidraw"], _JOB),
    **dict.fromkeys(["exitcode", "derivedexitcode"], _CODE),
    **dict.fromkeys(["alloctres", "reqtres", "tres"], _TRES),
    **dict.fromkeys(["nnodes", "ncpus", "alloccpus", "elapsedraw", "cputimeraw"], r"\d[\d.K]*"),
    "suspended": r"[\d:-]+",
    "uid": r"\d*",
    "state": r"[A-Z_]*[*~#!%$@^+-]?(?: by \d+)?",
    "nodelist": r"[\w.,\[\] -]*?",
    "": "",
}


class Mender:
    """Finds where free text ends by the shapes of the cells that follow it."""

    def __init__(self, name: str, titles: list[str], delimiter: str, places: Sequence[int]) -> None:
        self._name, self._delimiter, self._width = name, delimiter, len(titles)
        self._groups = [f"c{place}" for place in places]
        self._ends_in_text = bool(_is_free_text([*filter(None, titles)][-1]))
        mark, pattern = re.escape(delimiter), "(?>"
        for place, title in enumerate(titles):
            # Atomic groups, so that text with many delimiters does not take exponential time.
            free = bool(_is_free_text(title))
            shape = ".*?" if free else _SHAPES.get(title, rf"[^{mark}\n]*")
            after = mark if place < len(titles) - 1 else r"[ \t]*\Z"
            pattern += f"{')(?>' * free}(?P<c{place}>{shape}){after}"
        self._row = re.compile(pattern + ")", re.S)

    def row_at(
        self, number: int, line: Callable[[int], str | None], first: int
    ) -> tuple[list[str], int]:
        """The wanted cells of the row that starts there, if one does, and how many lines it takes."""
        opening = text = line(number) or ""
        for count in range(1, MAX_LINES):
            marks = text.count(self._delimiter)
            if marks >= self._width - 1 and (match := self._row.match(text)):
                return [match[group] for group in self._groups], count
            if marks >= 2 * self._width or (following := line(number + count)) is None:
                break
            text += "\n" + following
        # A remark, or the rest of the last cell of the row before.
        if self._delimiter not in opening or (self._ends_in_text and not opening[0].isdigit()):
            return [], 1
        cells = opening.count(self._delimiter) + 1
        cause = f"{cells} cells under {self._width} titles; is the row cut off?"
        raise InputError(self._name, cause, f"line {first + number}")
