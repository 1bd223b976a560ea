"""The tables that sacct and sacctmgr print, as columns of text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from nodeward import files, tables
from nodeward.errors import InputError
from nodeward.slurm.history.rows import Delimited, Fixed, frame_of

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
