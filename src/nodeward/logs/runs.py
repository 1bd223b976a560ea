"""Folds rows into runs as they arrive."""

from collections.abc import Iterator

from msgspec import Struct

from nodeward.logs import rows
from nodeward.logs.clock import SECOND, UNKNOWN
from nodeward.logs.messages import BOOT
from nodeward.logs.rows import ROW, Batch, Record, Shelved, Source, Topic, Topics

DISORDER = 2 * SECOND
"""How far a clock may step back between lines without meaning anything."""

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
    stretch: Stretch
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
        # Runs for every line of a storm, hence the locals and the single long condition.
        packed, is_open, window, keep = (
            batch.rows,
            self._open.get,
            self._window,
            self._keep_messages,
        )
        start, size = 0, ROW.size
        for (wall, uptime, _, _, _, number), message in zip(
            ROW.iter_unpack(packed), batch.messages, strict=True
        ):
            tick = wall if wall >= 0 else max(uptime, 0)
            current = is_open(number)
            if (
                current is None
                or not (run := current.run).first - window <= tick <= run.last + window
                or wall < (stretch := current.stretch).last_wall
                or uptime < stretch.last_uptime
                or (stretch.last_wall < 0 <= wall)
                or (stretch.last_uptime < 0 <= uptime)
            ):
                current = self._place(number, wall, uptime, tick, message)
                run, stretch = current.run, current.stretch
            stretch.last_wall, stretch.last_uptime = wall, uptime
            if tick > run.last:
                run.last = tick
            current.packed += packed[start : (start := start + size)]
            if keep:
                current.messages.append(message)

    def _place(self, number: int, wall: int, uptime: int, tick: int, message: bytes) -> _Open:
        topic = self._topics.all[number]
        stretch = self._latest.get(topic.host)
        boot = topic.subject.detail if topic.subject.kind == BOOT else None
        if (
            stretch is None
            or boot is not None
            or not continues(stretch, wall, uptime, topic.boot_id)
        ):
            for run in stretch.runs if stretch else ():
                self._close(self._topics.number(run.topic))
            clocks = wall, uptime
            stretch = Stretch(topic.host, topic.boot_id, boot, topic.offset, *clocks, *clocks, [])
            self._latest[topic.host] = stretch
            self._stretches.append(stretch)
        current = self._open.get(number)
        if current and current.run.first - self._window <= tick <= current.run.last + self._window:
            current.run.first = min(current.run.first, tick)
            return current
        self._close(number)
        current = _Open(Run(topic, wall >= 0, tick, tick, message), stretch, bytearray(), [])
        if boot is None:  # a boot is no run: its stretch says all that there is to say
            stretch.runs.append(current.run)
            self._open[number] = current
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
    return boot_id == stretch.boot_id and all(
        (before < 0) == (now < 0) and now >= before - DISORDER
        for before, now in [(stretch.last_wall, wall), (stretch.last_uptime, uptime)]
    )


def store(stretches: list[Stretch], folder: str) -> None:
    """Move the rows of large runs, or of very many, to disk."""
    held = [(run, run.stored) for s in stretches for run in s.runs if isinstance(run.stored, bytes)]
    if sum(len(stored) for _, stored in held) > 4096:
        places = rows.shelve(folder, [stored for _, stored in held])
        for (run, _), place in zip(held, places, strict=True):
            run.stored = place
