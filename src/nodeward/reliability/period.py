"""The time under study."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

from msgspec import Struct

from nodeward.reliability.statistics import HOUR

_TOO_UNLIKELY = 0.01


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

    def covered_by(self, times: Sequence[datetime], span: Self) -> Self:
        """The part for which there are logs, given some of their times and the span of these.

        A few lines may lie close together by chance, and then silence is good news. Many do not:
        the rest was rotated away, and was not free of errors.
        """
        if span.hours >= self.hours:
            return self
        count = len({time.timestamp() // HOUR for time in times}) or 1
        chance = count * (span.hours / self.hours) ** (count - 1)  # at most, of so narrow a span
        return span if chance < _TOO_UNLIKELY else self

    @property
    def ends(self) -> tuple[float, float]:
        return self.since.timestamp(), self.until.timestamp()

    @property
    def hours(self) -> float:
        return (self.until.timestamp() - self.since.timestamp()) / HOUR

    def time_of(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, self.since.tzinfo)
