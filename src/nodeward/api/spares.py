"""From what is known of a node's failures to the spares that a job needs."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

import msgspec

from nodeward.api.report_outages import read_outages
from nodeward.errors import InputError, NodewardError
from nodeward.reliability import spares as model
from nodeward.reliability.spares import Question, Spares
from nodeward.reliability.track_record import TrackRecord

_HOUR = timedelta(hours=1)


class NodeFailures(NamedTuple):
    """An availability, two of the first three, or outages."""

    availability: float | None = None
    mttf: timedelta | None = None
    mttr: timedelta | None = None
    outages: Sequence[str] = ()
    fleet_size: int | None = None
    since: datetime | None = None
    until: datetime | None = None
    zone: tzinfo | None = None

    def track_record(self) -> TrackRecord:
        stated = [value for value in self[:3] if value is not None]
        if not self.outages:
            if len(stated) == 3:
                raise NodewardError("--mttf and --mttr set the availability; give only two of them")
            return self._as_stated()
        if stated:
            raise NodewardError("--outages cannot go with --availability, --mttf or --mttr")
        warnings: list[str] = []
        outages = read_outages(self.outages, self.zone, warnings.append)
        record = TrackRecord.of_outages(outages, self.fleet_size, self.since, self.until)
        return msgspec.structs.replace(record, warnings=[*warnings, *record.warnings])

    def _as_stated(self) -> TrackRecord:
        share = self.availability
        mttf, mttr = (None if span is None else span / _HOUR for span in (self.mttf, self.mttr))
        if mttf == 0:
            raise InputError("--mttf", "it must be longer than zero")
        if share is None:
            if mttf is None or mttr is None:
                raise NodewardError("give --availability, or --mttf and --mttr, or --outages")
            return TrackRecord.of_means(mttf, mttr)
        if not 0 < share <= 1:
            raise InputError("--availability", "it must be above 0 and at most 1, or 100%")
        if mttf:
            return TrackRecord(share, mttf, mttf * (1 - share) / share)
        if mttr and share < 1:
            return TrackRecord(share, mttr * share / (1 - share), mttr)
        return TrackRecord(share)


def spares(question: Question, failures: NodeFailures) -> Spares:
    if not 0 < question.target < 1:
        raise InputError("--target", "it must be above 0 and below 1, or 100%")
    for flag, span in [("--duration", question.duration), ("--checkpoint", question.checkpoint)]:
        if not span:
            raise InputError(flag, "it must be longer than zero")
    return model.spares(question, failures.track_record())
