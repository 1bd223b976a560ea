"""The one clock of the controller, which a simulation replaces with its own."""

import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        """Return the time of day, for what is stored."""
        return datetime.now(UTC)

    def monotonic(self) -> float:
        """Return seconds that never run backwards, for the pauses within one process."""
        return time.monotonic()


REAL_CLOCK = Clock()
