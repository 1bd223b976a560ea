"""Cuts a stream into blocks of whole lines, and finds the few lines in a block that can matter."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeward.logs.io.needles import search_for
from nodeward.logs.parse.kernel import MARK_NEEDLES
from nodeward.logs.parse.lines import MAX_LINE_BYTES, Line
from nodeward.streams import Reader

_find_marks = search_for(MARK_NEEDLES)
_WORTH_NUMPY = 16 << 20


class Block(NamedTuple):
    """Whole lines in `buffer[:size]`, valid until the next read. The last may lack a line end."""

    buffer: bytearray
    size: int
    offset: int

    def line_around(self, index: int) -> tuple[int, int]:
        start = self.buffer.rfind(b"\n", 0, index) + 1
        return start, self.buffer.find(b"\n", index, self.size) + 1 or self.size


class BlockReader:
    """Reads into one buffer over and over, so that it stays in the processor's cache."""

    def __init__(self, stream: Reader, block_bytes: int, position: int) -> None:
        self._stream, self._block_bytes, self._position = stream, block_bytes, position
        self._buffer = bytearray(block_bytes + 2 * (MAX_LINE_BYTES + 1))

    def until(self, stop: int | None) -> Iterator[Block]:
        """Yield the blocks of the lines that start before the offset `stop`."""
        view = memoryview(self._buffer)
        while (room := self._block_bytes if stop is None else stop - self._position) > 0:
            offset = self._position
            if not (size := self._stream.readinto(view[: min(room, self._block_bytes)])):
                return
            self._position += size
            rest = b"" if view[size - 1] == ord("\n") else self.rest_of_line()
            view[size : size + len(rest)] = rest
            yield Block(self._buffer, size + len(rest), offset)

    def rest_of_line(self) -> bytes:
        """Read to the end of the line.

        A line over the limit keeps only its ends: enough to show that, and what follows any NULs.
        """
        limit = MAX_LINE_BYTES + 1
        start = part = self._stream.readline(limit)
        self._position += len(part)
        end = b""
        while len(part) == limit and not part.endswith(b"\n"):
            part = self._stream.readline(limit)
            self._position += len(part)
            end = (end + part)[-limit:]
        return start + end


class LineFinder:
    """Numbers the lines of consecutive blocks, and picks out those with a needle."""

    def __init__(self, needles: Sequence[bytes]) -> None:
        self._needles, self._search = needles, search_for(needles)
        self.line_count = 0
        self.mark: bytes | None = None
        """The last line, if it may be a boot mark, which needs the line after it."""

    def is_quiet(self, block: Block) -> bool:
        """Say whether a block has no needle, as nearly all have none, and if so count its lines."""
        if self.mark or self._search(block.buffer, block.size):
            return False
        self.line_count += _count_lines(block, 0, block.size)
        return True

    def find(self, block: Block) -> list[Line]:
        starts: dict[int, bool] = {0: False} if self.mark else {}
        end = 0
        for needle, index, _ in self._search(block.buffer, block.size):
            if index >= end:
                start, end = block.line_around(index)
                starts[start] = self._needles[needle] in MARK_NEEDLES
                if starts[start] and end < block.size:
                    starts[end] = False
        lines, counted = [], 0
        for start, is_mark in starts.items():
            self.line_count += _count_lines(block, counted, start)
            counted = start
            text = bytes(block.buffer[start : block.line_around(start)[1]])
            lines.append(Line(self.line_count + 1, block.offset + start, text, self.mark))
            self.mark = text if is_mark else None
        self.line_count += _count_lines(block, counted, block.size)
        return lines


def has_mark(text: bytes) -> bool:
    return bool(_find_marks(text, len(text)))


def _count_lines(block: Block, start: int, stop: int) -> int:
    if block.offset < _WORTH_NUMPY or stop - start < 8192:
        return block.buffer.count(b"\n", start, stop)
    import numpy as np  # slow to import, and five times as fast

    return int(np.count_nonzero(np.frombuffer(block.buffer, np.uint8, stop - start, start) == 10))
