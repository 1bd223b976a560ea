"""Where usage comes from: Prometheus, or a table."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, NamedTuple

from nodeward.inputs.usage_table import read_usage_table
from nodeward.sizing.subjects import Subject
from nodeward.sizing.usage import FleetUsage

if TYPE_CHECKING:
    from nodeward.prometheus import Server

USUAL_HISTORY = timedelta(days=14)


class UsageSource(NamedTuple):
    now: datetime
    server: "Server | None" = None
    table: str | None = None
    until: datetime | None = None
    history: timedelta | None = None
    """By default two weeks from Prometheus, and all of a table."""
    zone: tzinfo | None = None

    @property
    def given(self) -> bool:
        return bool(self.server or self.table)

    def read(self, subjects: Sequence[Subject], percentile: float) -> FleetUsage:
        if self.table:
            return read_usage_table(
                self.table, subjects, percentile, self.until, self.history, self.zone
            )
        if self.server is None or not subjects:
            return FleetUsage({}, {}, {})
        from nodeward import prometheus

        until, history = self.until or self.now, self.history or USUAL_HISTORY
        return prometheus.read_usage(self.server, subjects, until, history, percentile)

    def working_sets(self, subjects: Sequence[Subject]) -> dict[str, int]:
        if self.server is None:
            return dict(self.read(subjects, 0).working_sets)
        from nodeward import prometheus

        namespaces = {subject.sample.namespace for subject in subjects}
        return prometheus.read_working_sets(self.server, namespaces, self.until or self.now)
