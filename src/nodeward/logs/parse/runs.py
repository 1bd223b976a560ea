"""Folds rows into runs as they arrive."""

from collections.abc import Iterator

from msgspec import Struct

from nodeward.logs.folding import is_apart
from nodeward.logs.grammar import BOOT
from nodeward.logs.parse import rows
from nodeward.logs.parse.clock import UNKNOWN
from nodeward.logs.parse.rows import DISORDER, ROW, Batch, RowKey, RowKeys, Source

_BULK_ROWS = 5000
"""Fewer rows are added sooner than numpy is imported."""

_DIGEST_AND_REPEATS = ROW.size // 4, 5, 6  # in 32-bit words: the stride, and their places


class RowRun(Struct, gc=False):
    """Rows of one key from one segment, each within the window of another."""

    key: RowKey
    dated: bool
    first: int
    """The earliest tick: wall time if the run is dated, else uptime, else zero."""
    last: int
    message: bytes
    uptimes: tuple[int, int] = (UNKNOWN, UNKNOWN)
    lines: tuple[int, int] = (0, 0)
    size: int = 0
    count: int = 0
    digest: int = 0
    stored: bytes | rows.Shelved = b""
    first_line: int = 0
    """What to add to the stored line numbers, which a worker counts from its own start."""
    source: Source = Source("", 0)
    copy: int = 0
    """The number of its copy. Rows of one copy are distinct records; of two, they may not be."""

    def order(self) -> tuple[int, int, tuple[int, int]]:
        return self.first, self.copy, self.lines

    def records(self) -> Iterator[rows.LogRecord]:
        return rows.unpack(self.stored, self.size, self.first_line)

    def seal(self, packed: bytes, messages: list[bytes]) -> None:
        stride, digest, repeats = _DIGEST_AND_REPEATS
        words = memoryview(packed).cast("I")
        head, tail = ROW.unpack_from(packed), ROW.unpack_from(packed, len(packed) - ROW.size)
        self.uptimes, self.lines = (head[1], tail[1]), (head[2], tail[2])
        self.size = len(packed) // ROW.size
        self.digest, self.count = sum(words[digest::stride]), sum(words[repeats::stride])
        self.stored = packed + b"\n".join(messages)


class Segment(Struct, gc=False):
    """One host's consecutive rows, with the same clocks, none of which goes back."""

    host: str | None
    boot_id: str | None
    boot: str | None
    """The detail of its first row, if that is a boot."""
    offset: int
    first_wall: int
    first_uptime: int
    last_wall: int
    last_uptime: int
    runs: list[RowRun]


class _Open(Struct, gc=False):
    run: RowRun
    packed: bytearray
    messages: list[bytes]


class RunBuilder:
    """Folds rows into runs, and starts a segment wherever the host may have booted."""

    def __init__(self, keys: RowKeys, window: int, keep_messages: bool) -> None:
        self._keys, self._window, self._keep_messages = keys, window, keep_messages
        self._segments: list[Segment] = []
        self._latest: dict[str | None, Segment] = {}
        self._open: dict[int, _Open] = {}

    def add(self, batch: Batch) -> None:
        if len(batch.messages) >= _BULK_ROWS and self._add_in_bulk(batch):
            return
        for place, message in enumerate(batch.messages):
            packed = batch.rows[place * ROW.size : (place + 1) * ROW.size]
            wall, uptime, *_, number = ROW.unpack(packed)
            self._advance(number, wall, uptime)
            if self._keys.all[number].subject.kind != BOOT:  # its segment says it all
                tick = wall if wall >= 0 else max(uptime, 0)
                current = self._extend(number, tick, tick, packed, message)
                if self._keep_messages:
                    current.messages.append(message)

    def _add_in_bulk(self, batch: Batch) -> bool:
        from nodeward.logs.parse import bulk

        if (grouped := bulk.group(batch.rows, self._keys.all, self._window)) is None:
            return False
        for first, last, runs in grouped:
            wall, uptime, *_, number = ROW.unpack_from(batch.rows, first * ROW.size)
            segment = self._advance(number, wall, uptime)
            last_row = ROW.unpack_from(batch.rows, last * ROW.size)
            segment.last_wall, segment.last_uptime = last_row[:2]
            for key, earliest, latest, places, packed in runs:
                current = self._extend(key, earliest, latest, packed, batch.messages[places[0]])
                if self._keep_messages:
                    current.messages += map(batch.messages.__getitem__, places.tolist())
        return True

    def _advance(self, number: int, wall: int, uptime: int) -> Segment:
        """Move a host's clocks on to a row."""
        key = self._keys.all[number]
        segment = self._latest.get(key.host)
        boot = key.subject.detail if key.subject.kind == BOOT else None
        if segment and boot is None and continues(segment, wall, uptime, key.boot_id):
            segment.last_wall, segment.last_uptime = wall, uptime
            return segment
        for run in segment.runs if segment else ():
            self._close(self._keys.number(run.key))
        segment = Segment(key.host, key.boot_id, boot, key.offset, wall, uptime, wall, uptime, [])
        self._latest[key.host] = segment
        self._segments.append(segment)
        return segment

    def _extend(
        self, number: int, earliest: int, latest: int, packed: bytes, message: bytes
    ) -> _Open:
        current, window = self._open.get(number), self._window
        if (
            current
            and not is_apart(latest, current.run.first, window)
            and not is_apart(current.run.last, earliest, window)
        ):
            run = current.run
            run.first, run.last = min(run.first, earliest), max(run.last, latest)
        else:
            self._close(number)
            key = self._keys.all[number]
            segment = self._latest[key.host]
            run = RowRun(key, segment.first_wall >= 0, earliest, latest, message)
            segment.runs.append(run)
            current = self._open[number] = _Open(run, bytearray(), [])
        current.packed += packed
        return current

    def _close(self, number: int) -> None:
        if current := self._open.pop(number, None):
            current.run.seal(bytes(current.packed), current.messages)

    def take(self) -> list[Segment]:
        """Hand over all segments so far. What follows starts new ones."""
        for number in list(self._open):
            self._close(number)
        segments, self._segments, self._latest = self._segments, [], {}
        return segments


def continues(segment: Segment, wall: int, uptime: int, boot_id: str | None) -> bool:
    return (
        boot_id == segment.boot_id
        and (wall < 0, uptime < 0) == (segment.last_wall < 0, segment.last_uptime < 0)
        and min(wall - segment.last_wall, uptime - segment.last_uptime) >= -DISORDER
    )


def store(segments: list[Segment], shelf: str | None) -> list[Segment]:
    """Move the rows of large runs, or of very many, to the shelf if there is one."""
    held = [(run, run.stored) for s in segments for run in s.runs if isinstance(run.stored, bytes)]
    if shelf and sum(len(stored) for _, stored in held) > 4096:
        places = rows.shelve(shelf, [stored for _, stored in held])
        for (run, _), place in zip(held, places, strict=True):
            run.stored = place
    return segments
