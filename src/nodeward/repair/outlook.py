"""Says what a repair waits for, and until when."""

from collections.abc import Sequence
from datetime import UTC, datetime

from nodeward.protocol.repairs import Hold
from nodeward.repair.planner import Prediction
from nodeward.repair.pricing import Awaited
from nodeward.repair.rules import Rules
from nodeward.words import all_of

CHEAPER_LATER = "Waiting loses less than draining now."


def outlook_of(
    prediction: Prediction,
    holds: Sequence[Hold],
    rules: Rules,
    deadline: float | None = None,
    told_at: float | None = None,
) -> str:
    """Give the outlook of a drain, or nothing if it can go. It names no time that moves with the clock."""
    exposure, price = prediction.exposure, prediction.price
    name_of = prediction.impact.name_of
    if prediction.waits and all(hold.cost in prediction.payable for hold in holds):
        latest = _time(deadline or exposure.now + rules.assumptions.longest_wait.total_seconds())
        job = name_of(price.awaited_job or "")
        event = {
            Awaited.CHECKPOINT: f"at the next checkpoint of {job}",
            Awaited.END: f"when {job} ends",
        }.get(price.awaits or Awaited.DEADLINE, "when that changes")
        return f"{CHEAPER_LATER} It goes ahead {event}, or by {latest}."
    if not holds:
        return ""
    names = {name for hold in holds for name in hold.subjects}
    stakes = [s for s in exposure.stakes if s.name in names or not names.isdisjoint(s.members)]
    ends = [s.progress.end for s in stakes if s.progress.end and s.progress.end > exposure.now]
    covered = names <= {name for stake in stakes for name in (stake.name, *stake.members)}
    if covered and len(ends) == len(stakes):
        work = all_of([name_of(stake.name) for stake in stakes])
        text = f"The end of {work} would release it, by {_time(max(ends))}."
    else:
        text = "Nothing shows when this hold would end by itself."
    return (
        f"{text} If it lasts, it is flagged for a person at {_time(told_at)}." if told_at else text
    )


def _time(epoch: float) -> str:
    latest = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
    return f"{datetime.fromtimestamp(min(epoch, latest), UTC):%Y-%m-%d %H:%M} UTC"
