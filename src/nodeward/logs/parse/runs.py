"""Folds rows into runs as they arrive."""

from collections.abc import Iterator

from msgspec import Struct

from nodeward.logs.folding import is_apart
from nodeward.logs.grammar import BOOT
from nodeward.logs.parse import rows
from nodeward.logs.parse.clock import UNKNOWN
from nodeward.logs.parse.rows import DISORDER, ROW, Batch, Record, Shelved, Source, Topic, Topics

_BULK_ROWS = 5000
"""Fewer rows are added sooner than numpy is imported."""

_DIGEST_AND_REPEATS = ROW.size // 4, 5, 6  # in 32-bit words: the stride, and their places


class Run(Struct, gc=False):
    """Rows of one topic from one stretch, each within the window of another."""

    topic: Topic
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
    stored: bytes | Shelved = b""
    first_line: int = 0
    """What to add to the stored line numbers, which a worker counts from its own start."""
    source: Source = Source("", 0)
    copy: int = 0
    """Rows of one copy are distinct records. Two copies may hold the same record."""

    def records(self) -> Iterator[Record]:
        return rows.unpack(self.stored, self.size, self.first_line)

    def seal(self, packed: bytes, messages: list[bytes]) -> None:
        stride, digest, repeats = _DIGEST_AND_REPEATS
        words = memoryview(packed).cast("I")
        head, tail = ROW.unpack_from(packed), ROW.unpack_from(packed, len(packed) - ROW.size)
        self.uptimes, self.lines = (head[1], tail[1]), (head[2], tail[2])
        self.size = len(packed) // ROW.size
        self.digest, self.count = sum(words[digest::stride]), sum(words[repeats::stride])
        self.stored = packed + b"\n".join(messages)


class Stretch(Struct, gc=False):
    """One host's consecutive rows, with the same clocks, none of which goes back."""

    host: str | None
    boot_id: str | None
    boot: str | None
    """If its first row is a boot, that row's detail."""
    offset: int
    first_wall: int
    first_uptime: int
    last_wall: int
    last_uptime: int
    runs: list[Run]


class _Open(Struct, gc=False):
    run: Run
    packed: bytearray
    messages: list[bytes]


class RunBuilder:
    """Starts a new stretch wherever something may have happened; `boots` decides what did."""

    def __init__(self, topics: Topics, window: int, keep_messages: bool) -> None:
        self._topics, self._window, self._keep_messages = topics, window, keep_messages
        self._stretches: list[Stretch] = []
        self._latest: dict[str | None, Stretch] = {}
        self._open: dict[int, _Open] = {}

    def add(self, batch: Batch) -> None:
        if len(batch.messages) >= _BULK_ROWS and self._add_in_bulk(batch):
            return
        for place, message in enumerate(batch.messages):
            packed = batch.rows[place * ROW.size : (place + 1) * ROW.size]
            wall, uptime, *_, number = ROW.unpack(packed)
            self._advance(number, wall, uptime)
            if self._topics.all[number].subject.kind != BOOT:  # its stretch says it all
                tick = wall if wall >= 0 else max(uptime, 0)
                current = self._extend(number, tick, tick, packed, message)
                if self._keep_messages:
                    current.messages.append(message)

    def _add_in_bulk(self, batch: Batch) -> bool:
        from nodeward.logs.parse import bulk

        if (spans := bulk.group(batch.rows, self._topics.all, self._window)) is None:
            return False
        for first, last, groups in spans:
            wall, uptime, *_, number = ROW.unpack_from(batch.rows, first * ROW.size)
            stretch = self._advance(number, wall, uptime)
            stretch.last_wall, stretch.last_uptime, *_ = ROW.unpack_from(
                batch.rows, last * ROW.size
            )
            for topic, earliest, latest, places, packed in groups:
                current = self._extend(topic, earliest, latest, packed, batch.messages[places[0]])
                if self._keep_messages:
                    current.messages += map(batch.messages.__getitem__, places.tolist())
        return True

    def _advance(self, number: int, wall: int, uptime: int) -> Stretch:
        """Move a host's clocks on to a row."""
        topic = self._topics.all[number]
        stretch = self._latest.get(topic.host)
        boot = topic.subject.detail if topic.subject.kind == BOOT else None
        if stretch and boot is None and continues(stretch, wall, uptime, topic.boot_id):
            stretch.last_wall, stretch.last_uptime = wall, uptime
            return stretch
        for run in stretch.runs if stretch else ():
            self._close(self._topics.number(run.topic))
        stretch = Stretch(
            topic.host, topic.boot_id, boot, topic.offset, wall, uptime, wall, uptime, []
        )
        self._latest[topic.host] = stretch
        self._stretches.append(stretch)
        return stretch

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
            topic = self._topics.all[number]
            stretch = self._latest[topic.host]
            stretch.runs.append(
                run := Run(topic, stretch.first_wall >= 0, earliest, latest, message)
            )
            current = self._open[number] = _Open(run, bytearray(), [])
        current.packed += packed
        return current

    def _close(self, number: int) -> None:
        if current := self._open.pop(number, None):
            current.run.seal(bytes(current.packed), current.messages)

    def take(self) -> list[Stretch]:
        """All stretches so far. What follows starts new ones."""
        for number in list(self._open):
            self._close(number)
        stretches, self._stretches, self._latest = self._stretches, [], {}
        return stretches


def continues(stretch: Stretch, wall: int, uptime: int, boot_id: str | None) -> bool:
    return (
        boot_id == stretch.boot_id
        and (wall < 0, uptime < 0) == (stretch.last_wall < 0, stretch.last_uptime < 0)
        and min(wall - stretch.last_wall, uptime - stretch.last_uptime) >= -DISORDER
    )


def store(stretches: list[Stretch], folder: str) -> None:
    """Move the rows of large runs, or of very many, to disk."""
    held = [(run, run.stored) for s in stretches for run in s.runs if isinstance(run.stored, bytes)]
    if sum(len(stored) for _, stored in held) > 4096:
        places = rows.shelve(folder, [stored for _, stored in held])
        for (run, _), place in zip(held, places, strict=True):
            run.stored = place
