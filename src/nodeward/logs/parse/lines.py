"""Reads the lines that hold a needle, one at a time, into rows."""

import re
import zlib
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from nodeward.logs.events import Kind
from nodeward.logs.hosts import LOCALHOST
from nodeward.logs.parse import messages, oom
from nodeward.logs.parse.clock import UNKNOWN, Calendar, Stamp
from nodeward.logs.parse.envelope import Envelope, clean, is_continuation, sighting, unwrap
from nodeward.logs.parse.messages import Subject
from nodeward.logs.parse.rows import ROW, Topic, Topics

MAX_LINE_BYTES = 64 << 10
LOOK_BACK_BYTES = 64 << 10
"""How far one line can depend on an earlier one. A worker that starts in the middle of a file
first reads this much of what precedes, so where the file was cut changes nothing."""

T = TypeVar("T")


class Line(NamedTuple):
    number: int
    offset: int
    text: bytes
    """With its line end, if it has one."""
    after_mark: bytes | None = None
    """The line before it, if that may be a journal's boot mark."""


class _Recent(Generic[T]):
    """What each host said last, forgotten beyond the look-back distance."""

    def __init__(self) -> None:
        self._said: dict[str | None, tuple[int, T]] = {}

    def note(self, host: str | None, offset: int, value: T) -> None:
        self._said[host] = offset, value

    def take(self, host: str | None, offset: int) -> T | None:
        since, value = self._said.pop(host, (0, None))
        return value if offset - since <= LOOK_BACK_BYTES else None


class LineReader:
    def __init__(self, calendar: Calendar, topics: Topics, host: str | None) -> None:
        self.calendar, self.topics, self._host = calendar, topics, host
        self.saw_kernel = False
        self.too_long = self.unread = self.first_unread = 0
        self.cut_line: int | None = None
        self._named_gpu: _Recent[tuple[int, Envelope, str]] = _Recent()
        self._identified: _Recent[str] = _Recent()
        self._oom_clue: _Recent[oom.OomClue] = _Recent()

    def host_of(self, envelope: Envelope) -> str | None:
        return self._host if self._host and envelope.host in (None, LOCALHOST) else envelope.host

    def topic(self, envelope: Envelope, subject: Subject) -> int:
        _, offset, inferred = envelope.stamp or Stamp(UNKNOWN, 0)
        host = self.host_of(envelope)
        return self.topics.number(Topic(subject, host, offset, inferred, envelope.boot_id))

    def read(self, line: Line) -> Iterator[tuple[bytes, bytes]]:
        """A packed row and its message for each record that the line completes."""
        for number, envelope, subject in self._records(line):
            message = envelope.message.encode()
            wall = envelope.stamp.wall if envelope.stamp else UNKNOWN
            fields = wall, envelope.uptime, number, zlib.crc32(message), envelope.repeats
            yield ROW.pack(*fields, self.topic(envelope, subject)), message

    def _records(self, line: Line) -> Iterator[tuple[int, Envelope, Subject]]:
        # After a crash, the next boot's first line follows a run of NULs with no line end.
        whole = line.text.removesuffix(b"\n")
        for part in re.split(rb"\0+", whole) if b"\0" in whole else [whole]:
            if len(part) > MAX_LINE_BYTES:
                self.too_long += 1
                continue
            text = clean(part)
            if line.after_mark and (mark := messages.BOOT_MARK.match(clean(line.after_mark))):
                yield line.number, *self._marked_boot(mark, text)
            if is_continuation(text):
                envelope = Envelope(text.lstrip())
                yield from self._off_bus(envelope, line)
                continue
            envelope = unwrap(text, self.calendar)
            self.saw_kernel |= envelope.from_kernel or envelope.message.startswith("NVRM: ")
            if whole == line.text and messages.is_cut_at_code(envelope.message):
                self.cut_line = line.number
            elif subject := messages.parse_fault(envelope.message) or self._other(envelope, line):
                self.saw_kernel = True
                yield line.number, envelope, subject
            elif messages.XID_START in part:
                self.unread += 1
                self.first_unread = self.first_unread or line.number
            else:
                yield from self._off_bus(envelope, line)

    def _marked_boot(self, mark: re.Match[str], following: str) -> tuple[Envelope, Subject]:
        """A mark has no time or host of its own, so it takes those of the next line."""
        envelope = sighting(following, self.calendar)
        envelope = envelope._replace(message="", host=mark[1] or envelope.host)
        return envelope, Subject(messages.BOOT, detail=messages.MARK)

    def _off_bus(self, envelope: Envelope, line: Line) -> Iterator[tuple[int, Envelope, Subject]]:
        """The message that spans three lines. Its later lines may have no host."""
        if named := messages.GPU_NAMED.match(envelope.message):
            start = line.number, envelope, messages.parse_pci(named[1])
            self._named_gpu.note(None, line.offset, start)
            self._named_gpu.note(envelope.host, line.offset, start)
        ends_here = envelope.message.startswith(messages.NOT_RESPONDING) or (
            named and "fallen off the bus" in envelope.message
        )
        if ends_here and (found := self._named_gpu.take(envelope.host, line.offset)):
            number, first, pci = found
            text = f"NVRM: The NVIDIA GPU {pci} has fallen off the bus and is not responding."
            yield number, first._replace(message=text), Subject(Kind.OFF_BUS, None, pci)

    def _other(self, envelope: Envelope, line: Line) -> Subject | None:
        message, host = envelope.message, envelope.host
        if match := messages.IDENTITY.match(message):
            pci = messages.parse_pci(match[1])
            self._identified.note(host, line.offset, pci)
            return Subject(messages.UUID, None, pci, "GPU-" + match[2][4:].lower())
        if match := messages.SERIAL_NUMBER.match(message):
            slot = (
                messages.parse_pci(match[1])
                if match[1]
                else self._identified.take(host, line.offset)
            )
            return Subject(messages.SERIAL, None, slot, match[2]) if slot else None
        if messages.BANNER.match(message):
            return Subject(messages.BOOT)
        if message.startswith("NVRM"):
            return None
        earlier = self._oom_clue.take(host, line.offset)
        if match := messages.KILLED.match(message):
            cause = oom.cause_of(match[1], int(match[2]), earlier)
            return Subject(Kind.OOM_KILL, detail=cause.detail)
        if clue := oom.read_clue(message, earlier) or earlier:
            self._oom_clue.note(host, line.offset, clue)
        return None
