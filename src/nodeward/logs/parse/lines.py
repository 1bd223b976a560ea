"""Reads the lines that hold a needle, one at a time, into rows."""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from nodeward.logs.grammar import BOOT, MARK, Grammar, Notes, Subject
from nodeward.logs.hosts import LOCALHOST
from nodeward.logs.parse.clock import UNKNOWN, Calendar, Stamp
from nodeward.logs.parse.envelope import Envelope, clean, is_continuation, sighting, unwrap
from nodeward.logs.parse.kernel import BOOT_MARK
from nodeward.logs.parse.rows import ROW, Topic, Topics

MAX_LINE_BYTES = 64 << 10


class Line(NamedTuple):
    number: int
    offset: int
    text: bytes
    """With its line end, if it has one."""
    after_mark: bytes | None = None
    """The line before it, if that may be a journal's boot mark."""


class LineReader:
    def __init__(
        self, grammar: Grammar, calendar: Calendar, topics: Topics, host: str | None
    ) -> None:
        self.grammar, self._notes = grammar, Notes()
        self.calendar, self.topics, self._host = calendar, topics, host
        self.saw_kernel = False
        self.too_long = self.unread = self.first_unread = 0
        self.cut_line: int | None = None

    def host_of(self, envelope: Envelope) -> str | None:
        return self._host if self._host and envelope.host in (None, LOCALHOST) else envelope.host

    def topic(self, envelope: Envelope, subject: Subject) -> int:
        _, offset, inferred = envelope.stamp or Stamp(UNKNOWN, 0)
        host = self.host_of(envelope)
        return self.topics.number(Topic(subject, host, offset, inferred, envelope.boot_id))

    def read(self, line: Line) -> Iterator[tuple[bytes, bytes]]:
        """Yield a packed row and its message for each record that the line completes."""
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
            if line.after_mark and (mark := BOOT_MARK.match(clean(line.after_mark))):
                yield line.number, *self._marked_boot(mark, text)
            continued = is_continuation(text)
            envelope = Envelope(text.lstrip()) if continued else unwrap(text, self.calendar)
            notes = self._notes
            notes.host, notes.offset, notes.line = (
                envelope.host,
                line.offset,
                (line.number, envelope),
            )
            if not continued and (subject := self._parse(envelope, line, part)):
                yield line.number, envelope, subject
            elif joined := self.grammar.parse_spanning(envelope.message, notes):
                number, first = notes.line
                yield number, first._replace(message=joined[1]), joined[0]

    def _parse(self, envelope: Envelope, line: Line, raw: bytes) -> Subject | None:
        """Parse a message of one line, and count those that had to be left out."""
        grammar, message, numbered = self.grammar, envelope.message, self.grammar.numbered
        self.saw_kernel |= envelope.from_kernel or message.startswith(grammar.prefixes)
        if numbered and not line.text.endswith(b"\n") and numbered.is_cut_at_code(message):
            self.cut_line = line.number
        elif subject := grammar.parse(message, self._notes):
            self.saw_kernel = True
            return subject
        elif numbered and numbered.start in raw:
            self.unread += 1
            self.first_unread = self.first_unread or line.number
        return None

    def _marked_boot(self, mark: re.Match[str], following: str) -> tuple[Envelope, Subject]:
        """Read a journal's boot mark, which takes its time and host from the next line."""
        envelope = sighting(following, self.calendar)
        envelope = envelope._replace(message="", host=mark[1] or envelope.host)
        return envelope, Subject(BOOT, detail=MARK)
