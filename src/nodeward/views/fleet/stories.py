"""What the logs and the plan tell of one node."""

from collections.abc import Sequence
from datetime import datetime

from nodeward import repair as repairing
from nodeward.health import Incident, Need, Verdict
from nodeward.repair import Cost
from nodeward.sources import BY_KIND
from nodeward.views import faults, impact
from nodeward.views.fleet import phrases
from nodeward.views.fleet.model import Gpu, Moment, Repair
from nodeward.words import counted, some_of

_MOST_EVENTS = 25


def fault(verdict: Verdict, now: datetime) -> str:
    return (
        f"{faults.device_name(verdict)}: {verdict.reasons[0]}{phrases.at(verdict.last_fault, now)}"
    )


def repair(planned: repairing.Repair, now: datetime) -> Repair:
    targets = [gpu.pci for gpu in planned.components if gpu.action is planned.action and gpu.pci]
    why = [hold.reason for hold in planned.holds] or [planned.reason]
    why += [f"The fault has already stopped {some_of(planned.killed)}."] * bool(planned.killed)
    why += [f"Allowed: {hold.reason}" for hold in planned.accepted]
    why += filter(None, [*planned.notes, impact.lost_data(planned.impact)])
    return Repair(
        phrases.order(Need(planned.action, planned.urgency), targets),
        [fault(gpu, now) for gpu in planned.components],
        why,
        " ".join(
            phrases.sentence(
                hold.release + f"; or `--allow {hold.cost}`" * (hold.cost is not Cost.BUDGET)
            )
            for hold in planned.holds
        ),
    )


def gpu(verdict: Verdict) -> Gpu:
    wear = verdict.wear
    return Gpu(
        faults.device_name(verdict),
        phrases.order(verdict.need),
        verdict.reasons,
        ", ".join(filter(None, [verdict.uuid, verdict.serial and f"serial {verdict.serial}"])),
        phrases.wear(wear.remaps, wear.remap_failures, wear.repairs),
        verdict.next_steps,
    )


def events(incidents: Sequence[Incident], now: datetime) -> tuple[Moment, ...]:
    """The latest, in the order in which they happened."""
    earlier = len(incidents) - _MOST_EVENTS
    cut = [Moment("", counted(earlier, "earlier incident"), "`nodeward scan -o json` lists all")]
    return (*cut * (earlier > 0), *(_event(item, now) for item in incidents[-_MOST_EVENTS:]))


def _event(incident: Incident, now: datetime) -> Moment:
    kind, code, uptime = incident.kind, incident.code, incident.first_uptime
    what, meaning = "OOM kill", ""
    if source := BY_KIND.get(kind):
        what, (_, meaning) = source.label(kind, code), source.meaning(kind, code, "")
    details = [meaning, incident.pci, "before the last boot" * bool(incident.boots_since)]
    return Moment(
        phrases.clock(incident.first, now) or ("" if uptime is None else f"uptime {uptime:.0f} s"),
        what + f" ×{incident.count:,}" * (incident.count > 1),
        " · ".join(filter(None, details)),
        f"{incident.file}:{incident.line}",
    )
