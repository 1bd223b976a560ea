"""The tables that sacct and sacctmgr print, as columns of text."""

import functools
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nodeward import files, tables
from nodeward.errors import InputError
from nodeward.slurm.parse import formats

_TITLE_LINES = 20
_BLOCK_BYTES = 8 << 20
LINE = "line"
"""The column of line numbers."""
_UNIT = b"\x1f"
"""Stands in for a delimiter that is longer than a byte, or for none."""
Offsets = NDArray[np.intp]
_MOST_ROW_LINES = 1000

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


class Header(NamedTuple):
    titles: list[str]
    """The columns' titles, in lower case."""
    delimiter: str | None
    """What separates cells, or None where the columns have fixed widths."""
    edges: list[int]
    """Where each column of fixed width ends."""
    body: int
    lines: int
    """How many lines come before the body."""
    quoted: bool = False
    """Whether the titles are in quotes."""
    spaced: bool = False
    """Whether spaces stand around the delimiter."""


def find_header(data: bytes, *known: str) -> Header | None:
    """Find the first line that has all the `known` titles, each a pattern."""
    lines, offset = data[: 1 << 16].splitlines(keepends=True)[:_TITLE_LINES], 0
    for number, (raw, following) in enumerate(zip(lines, [*lines[1:], b""], strict=False), 1):
        line = files.as_text(formats.as_printed(raw)).lower().replace('"', "").strip("\r\n ")
        offset += len(raw)
        if not all(re.search(rf"(?<![a-z])(?:{title})(?![a-z])", line) for title in known):
            continue
        if re.fullmatch(rb"(?:-+ +)+-*\s*", rule := formats.as_printed(following)):
            edges = [dashes.end() for dashes in re.finditer(rb"-+", rule)]
            if len(edges) == len(titles := line.split()):
                return Header(titles, None, edges, offset + len(following), number + 1)
        elif match := re.match(r"[a-z]+([^a-z]+)[a-z]", line):
            delimiter = match[1].strip(" ") or match[1]
            titles = [title.strip() for title in line.split(delimiter)]
            if all(re.fullmatch(r"[a-z]*", title) for title in titles):
                quoted, spaced = b'"' in raw, delimiter != match[1]
                return Header(titles, delimiter, [], offset, number, quoted, spaced)
    return None


def read_columns(
    name: str, data: bytes, header: Header, wanted: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """Yield blocks of the wanted columns that the table has, and `LINE`. An empty cell is `""`."""
    places = {title: header.titles.index(title) for title in wanted if title in header.titles}
    if _is_from_a_spreadsheet(data, header):
        text = files.as_text(formats.as_printed(data))
        rows = tables.parse_table(name, text, list(map(tables.Column, places)))
        yield _frame([[*map(row.text, places), row.line] for row in rows], places)
        return
    yield _frame([], places)
    if header.delimiter:
        read = _DelimitedReader(name, header.titles, header.delimiter, places).read
    else:
        read = functools.partial(_read_fixed, name, header.edges, places)
    start, line, size = header.body, header.lines + 1, _BLOCK_BYTES
    while start < len(data):
        stop = data.find(b"\n", start + size) + 1 or len(data)
        block = _cleaned(data[start:stop])
        try:
            frame, count = read(block, line)
        except InputError:
            # The block may end within a row that has a line break.
            if stop == len(data) or size > _BLOCK_BYTES + (1 << 20):
                raise
            size += 1 << 18
            continue
        if header.spaced:
            frame = frame.with_columns(pl.exclude(LINE).str.strip_chars(" "))
        first = next(iter(places))  # joined files repeat the header
        yield frame.filter(pl.col(first).str.to_lowercase() != first)
        start, line, size = stop, line + count, _BLOCK_BYTES


def _is_from_a_spreadsheet(data: bytes, header: Header) -> bool:
    """Say if cells are in quotes, which Slurm never writes."""
    if header.delimiter == "|":  # Slurm's own, beside which a quote is likelier part of a name
        return header.quoted
    return header.delimiter in (",", ";", "\t") and bool(
        re.search(rb'(?:^|[,;\t])"', data[: 1 << 20])
    )


def _cleaned(block: bytes) -> bytes:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b" ")
    return block if block.endswith(b"\n") else block + b"\n"


def _frame(rows: Sequence[Sequence[object]], columns: Iterable[str]) -> pl.DataFrame:
    schema = pl.Schema({**dict.fromkeys(columns, pl.String()), LINE: pl.Int64()})
    return pl.DataFrame(rows, schema, orient="row")


def _lines(block: bytes) -> tuple[Offsets, Offsets]:
    """Return where each line starts, and where its line break is."""
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    return np.concatenate([[0], ends[:-1] + 1]), ends


def _split(
    block: bytes, separator: bytes, width: int, places: Mapping[str, int], lines: Offsets
) -> pl.DataFrame:
    """Split lines that each have `width` cells into the wanted columns."""
    if not block:
        return _frame([], places)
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


def _row_pattern(titles: list[str], delimiter: str) -> re.Pattern[str]:
    """Match a row whose free text has delimiters, by the shapes of the cells that follow it."""
    mark, pattern = re.escape(delimiter), "(?>"
    for place, title in enumerate(titles):
        shape = _SHAPES.get(title, rf"[^{mark}\n]*")
        if _is_free_text(title):
            # Atomic groups, so that text with many delimiters does not take exponential time.
            shape, pattern = ".*?", pattern + ")(?>"
        after = mark if place < len(titles) - 1 else r"[ \t]*\Z"
        pattern += f"(?P<c{place}>{shape}){after}"
    return re.compile(pattern + ")", re.S)


class _DelimitedReader:
    """Reads delimited rows. Slurm escapes nothing, so lines with odd cell counts are read singly."""

    def __init__(
        self, name: str, titles: list[str], delimiter: str, places: Mapping[str, int]
    ) -> None:
        self._name, self._delimiter, self._places = name, delimiter.encode(), places
        self._separator = self._delimiter if len(self._delimiter) == 1 else _UNIT
        self._width, self._row = len(titles), _row_pattern(titles, self._separator.decode())
        self._ends_in_text = bool(_is_free_text([*filter(None, titles)][-1]))

    def read(self, block: bytes, first: int) -> tuple[pl.DataFrame, int]:
        if not block.isascii():
            block = files.as_text(block).encode()
        block = formats.as_printed(block)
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
                cells, count = self._row_at(number, line, first)
                if cells:
                    rows.append([*cells, first + number])
                kept.append(block[starts[taken] : starts[number]])
                taken = number + count
                plain[number:taken] = False
        if taken < len(ends):
            kept.append(block[starts[taken] :])
        numbers = first + np.flatnonzero(plain)
        frame = _split(b"".join(kept), self._separator, self._width, self._places, numbers)
        return pl.concat([frame, _frame(rows, self._places)]), len(ends)

    def _row_at(
        self, number: int, line: Callable[[int], str | None], first: int
    ) -> tuple[list[str], int]:
        """Return the wanted cells of the row that starts there, if any, and its number of lines."""
        separator = self._separator.decode()
        opening = text = line(number) or ""
        for count in range(1, _MOST_ROW_LINES):
            marks = text.count(separator)
            if marks >= self._width - 1 and (match := self._row.match(text)):
                return [match[f"c{place}"] for place in self._places.values()], count
            if marks >= 2 * self._width or (following := line(number + count)) is None:
                break
            text += "\n" + following
        # A remark, or the rest of the last cell of the row before.
        if separator not in opening or (self._ends_in_text and not opening[0].isdigit()):
            return [], 1
        cells = opening.count(separator) + 1
        cause = f"{cells} cells under {self._width} titles; is the row cut off?"
        raise InputError(self._name, cause, f"line {first + number}")


def _realigned(line: bytes, edges: list[int]) -> bytes:
    """Undo what copying did to a line. One that lines up is left: Slurm has counted its bytes."""
    lines_up = not line[edges[-1] :].strip() and not any(line[e : e + 1].strip() for e in edges)
    return line if lines_up else formats.as_printed(line)


def _read_fixed(
    name: str, edges: list[int], places: Mapping[str, int], block: bytes, first: int
) -> tuple[pl.DataFrame, int]:
    """Read columns of fixed width. They are padded by bytes, of which a line break is one."""
    lines, width = block.split(b"\n")[:-1], edges[-1] + 1
    if formats.as_printed(block) != block:
        lines = [_realigned(line, edges) for line in lines]
    rows, numbers, pieces = [], [], list[bytes]()
    for number, line in enumerate(lines, first):
        if pieces and len(joined := b" ".join([*pieces, line])) <= width and line.strip():
            line, pieces = joined, []
        if len(line) < edges[len(edges) // 2] or line.startswith((b"--", b"```")):
            pieces = [line] if re.match(rb" *\d", line) else []
            continue
        rows.append(line.ljust(width)[:width])
        numbers.append(number)
    if pieces:
        raise InputError(name, "the row is cut off", f"line {first + len(lines) - 1}")
    grid = np.frombuffer(bytearray().join(rows), np.uint8).reshape(-1, width)
    if (askew := (grid[:, edges] != ord(" ")).any(axis=1)).any():
        place = f"line {numbers[askew.argmax()]}"
        raise InputError(name, "the row does not line up with the header; use -P", place)
    grid[:, edges[:-1]], grid[:, -1] = ord(_UNIT), ord("\n")
    # A cut can fall within a character.
    text = grid.tobytes().decode(errors="replace").encode()
    frame = _split(text, _UNIT, len(edges), places, np.array(numbers))
    return frame.with_columns(pl.exclude(LINE).str.strip_chars(" ")), len(lines)
