"""Checks what is known of a node's failures, and estimates the spares that a job needs."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from msgspec.structs import replace

from nodeward.errors import InputError, NodewardError
from nodeward.inputs.outages import read_outages
from nodeward.reliability.spares import estimates
from nodeward.reliability.spares.estimates import Spares, SparesQuestion
from nodeward.reliability.spares.failure_model import FailureModel

_ONLY_MEASURED = "repairs", "fleet_size", "history", "warnings"
_LEAST_AVAILABILITY = 0.01


class NodeFailures(NamedTuple):
    """How a node fails, as the user states it: an availability, or two of the first three fields.

    Outages supply what is not stated.
    """

    availability: float | None = None
    mttf: timedelta | None = None
    mttr: timedelta | None = None
    outages: Sequence[str] = ()
    fleet_size: int | None = None
    since: datetime | None = None
    until: datetime | None = None
    zone: tzinfo | None = None

    def failure_model(self) -> FailureModel:
        share = self.availability
        mttf, mttr = (
            None if span is None else span / estimates.AN_HOUR for span in (self.mttf, self.mttr)
        )
        if None not in (share, mttf, mttr):
            raise NodewardError("--mttf and --mttr set the availability; give only two of them")
        if not self.outages:
            return replace(_stated(share, mttf, mttr), fleet_size=self.fleet_size or 0)
        warnings: list[str] = []
        outages = read_outages(self.outages, self.zone, warnings.append)
        model = FailureModel.of_outages(outages, self.fleet_size, self.since, self.until)
        if (share, mttf, mttr) != (None, None, None):
            if mttr is None and None in (share, mttf):
                mttr = model.mttr_hours
            if mttf is None and share is None:
                mttf = model.mttf_hours
            stated = _stated(share, mttf, mttr)
            model = replace(stated, **{field: getattr(model, field) for field in _ONLY_MEASURED})
        return replace(model, warnings=[*warnings, *model.warnings])


def _stated(share: float | None, mttf: float | None, mttr: float | None) -> FailureModel:
    if mttf == 0:
        raise InputError("--mttf", "it must be longer than zero")
    if share is None:
        if mttf is None or mttr is None:
            raise NodewardError("give --availability, or --mttf and --mttr, or --outages")
        return FailureModel.of_means(mttf, mttr)
    if not 0 < share <= 1:
        raise InputError("--availability", "it must be above 0 and at most 1; write 0.993 or 99.3%")
    if mttf:
        return FailureModel(share, mttf, mttf * (1 - share) / share)
    if mttr and share < 1:
        return FailureModel(share, mttr * share / (1 - share), mttr)
    return FailureModel(share)


def spares(question: SparesQuestion, failures: NodeFailures) -> Spares:
    if not 0 < question.target < 1:
        raise InputError("--target", "it must be above 0 and below 1; write 0.999 or 99.9%")
    for flag, span in [("--duration", question.duration), ("--checkpoint", question.checkpoint)]:
        if not span:
            raise InputError(flag, "it must be longer than zero")
    model = failures.failure_model()
    if model.availability < _LEAST_AVAILABILITY:
        raise NodewardError("by these figures a node is up under 1% of the time; check their units")
    return estimates.spares(question, model)
