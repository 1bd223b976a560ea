"""What an agent stores about each run of the site's capture command."""

from datetime import datetime, timedelta

from nodeward.protocol.health import Task
from nodeward.protocol.stored import OpenEnum, Stored, with_zones

LONGEST_CAPTURE = timedelta(minutes=30)
"""The most that an agent may take, and that the controller adds to a deadline."""


class CaptureEnding(OpenEnum):
    COMPLETE = "complete"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    TOO_LARGE = "too_large"
    NO_ROOM = "no_room"
    """The disk was nearly full, so it did not run."""
    INTERRUPTED = "interrupted"


class CaptureRecord(Stored, frozen=True):
    time: datetime
    task: Task
    """The one that came next."""
    ending: CaptureEnding

    def __post_init__(self) -> None:
        with_zones(self, "time")
