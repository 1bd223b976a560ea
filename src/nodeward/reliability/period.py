"""The time under study."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

from msgspec import Struct

from nodeward.reliability.statistics import HOUR


class Period(Struct, frozen=True):
    since: datetime
    until: datetime

    @classmethod
    def spanning(
        cls, times: Sequence[datetime], since: datetime | None, until: datetime | None
    ) -> Self | None:
        """An end that is not given is that of the times."""
        since, until = since or min(times, default=None), until or max(times, default=None)
        return cls(since, until) if since and until and since <= until else None

    @property
    def ends(self) -> tuple[float, float]:
        return self.since.timestamp(), self.until.timestamp()

    @property
    def hours(self) -> float:
        return (self.until.timestamp() - self.since.timestamp()) / HOUR

    def time_of(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, self.since.tzinfo)
