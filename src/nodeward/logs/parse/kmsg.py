"""Records as /dev/kmsg gives them, of which only the kernel's own are believed."""

from typing import NamedTuple

from nodeward.logs.events import Kind
from nodeward.logs.parse import messages
from nodeward.logs.parse.messages import Subject

_LEVELS = 8
"""A priority is `facility * 8 + level`. The kernel gives no process its own facility, 0."""


class Sighting(NamedTuple):
    subject: Subject
    sequence: int
    uptime: float


class RecordReader:
    """Reads one boot's records in order. `sequence` is that of the last one read."""

    def __init__(self, sequence: int) -> None:
        self.sequence = sequence
        self.overwritten = 0
        """How many records the ring buffer lost before they were read."""
        self._named: str | None = None

    def read(self, line: bytes) -> Sighting | None:
        head, _, text = line.partition(b";")
        try:
            priority, sequence, micros = map(int, head.split(b",", 3)[:3])
        except ValueError:  # such as the indented properties of a record
            return None
        if sequence <= self.sequence:
            return None
        self.overwritten += sequence - self.sequence - 1
        self.sequence = sequence
        if priority >= _LEVELS or not text.startswith((b"NVRM: ", b"nvidia-nvswitch")):
            return None
        # An escaped line break stays escaped: what follows it may be a name that a user chose.
        subject = self._subject(text.decode("ascii", "replace").removesuffix("\\x0a"))
        return subject and Sighting(subject, sequence, micros / 1e6)

    def _subject(self, message: str) -> Subject | None:
        if subject := messages.parse_fault(message):
            return subject
        # This message spans three lines, which are one record or three.
        if named := messages.GPU_NAMED.match(message):
            self._named = messages.parse_pci(named[1])
        if self._named and (
            message.startswith(messages.NOT_RESPONDING)
            or (named and "fallen off the bus" in message)
        ):
            pci, self._named = self._named, None
            return Subject(Kind.OFF_BUS, None, pci)
        return None
