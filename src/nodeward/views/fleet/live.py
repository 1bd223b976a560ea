"""Fills the view model from what the controller sees, on any cluster manager."""

from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from nodeward import times
from nodeward.health import Action, Device, Need
from nodeward.protocol.health import ComponentHealth, NodeHealth
from nodeward.repair.flow import Outcome, Phase, RepairState, Switch, Work
from nodeward.repair.flow.fleet import FleetStatus, Overview
from nodeward.repair.flow.listing import ListedMaintenance, listed, listed_request
from nodeward.views import faults, repair_text
from nodeward.views.fleet import phrases
from nodeward.views.fleet.model import (
    Alert,
    Badge,
    FleetSummary,
    GpuSummary,
    MaintenanceSummary,
    NodeSummary,
    Occupant,
    RepairSummary,
    Stage,
    TimelineEntry,
    Tone,
)
from nodeward.words import counted, some_of

_MOST_FINISHED, _MOST_PAST = 10, 5
_LONGEST_PASS, _LATELY = timedelta(minutes=2), timedelta(days=1)
_SILENT = "Its agent is silent, so nothing is known of its GPUs now."
_NEEDS_PERSON, _UNDER_WAY, _HELD, _WAITING = "Needs a person", "Under repair", "Held", "Waiting"
_Nodes = Mapping[str, NodeSummary]


def summary(
    overview: Overview | None, now: datetime, unit: str, health_error: str | None
) -> FleetSummary:
    alerts = []
    if health_error:
        alerts.append(Alert(Badge("blind", Tone.BAD), phrases.sentence(health_error)))
    if overview is None or (status := overview.status) is None:
        why = "Another controller leads, or this one has not read the cluster yet."
        remedy = "The leader's page shows the fleet."
        alerts.append(Alert(Badge("unknown", Tone.PLAIN), why, remedy))
        headline = "This controller is standing by."
        return FleetSummary(headline, "Live.", now, alerts, unit=unit, live=True)
    names = overview.healths.keys() | overview.silent | overview.records.keys()
    nodes = {name: _node(name, overview, now) for name in names}
    repairs = sorted((r.repair for r in overview.records.values()), key=lambda r: (r.since, r.node))
    under_way = [r for r in repairs if r.open and not repair_text.awaits_turn(listed(r))]
    sick = {repair.node for repair in under_way if not repair.planned}
    requests = [listed_request(each) for each in overview.maintenance if not each.is_finished]
    sick.update(name for name, health in overview.healths.items() if health.action.needs_drain)
    calm = "No fault is known on {}." if overview.silent else "None of {} needs repair."
    alerts += _of_fleet(status, len(under_way), now)
    alerts += [
        *_of_repairs(under_way, nodes, by_hand=Switch.REPAIR not in status.enabled),
        *_of_requests(requests),
        *_of_agents(overview),
    ]
    return FleetSummary(
        phrases.headline(len(sick), len(nodes), calm),
        f"Live. The controller {repair_text.rights(status.enabled)}.",
        now,
        alerts,
        [*_stages(under_way, nodes, status), *_finished(overview, nodes, now)],
        list(nodes.values()),
        overview.labels,
        [repair_text.untested(overview.untested, 20)] if overview.untested else [],
        unit=unit,
        live=True,
        maintenance=[_maintenance(request, now) for request in requests],
    )


def _of_fleet(status: FleetStatus, repairs: int, now: datetime) -> Iterator[Alert]:
    if status.heard_at and status.heard_at < now - _LONGEST_PASS:
        text = f"The controller last looked at the fleet{phrases.at(status.heard_at, now)}."
        yield Alert(Badge("stale", Tone.BAD), text, "Its log should say why.")
    if status.brake:
        yield Alert(Badge("brake", Tone.BAD), repair_text.brake(status.brake))
    for node, error in status.errors.items():
        text = repair_text.error(node, error)
        yield Alert(Badge("error", Tone.BAD), text, "Its log says more.", nodes=[node])
    if status.paused:
        yield Alert(Badge("paused", Tone.WAIT), repair_text.PAUSED)
    if repairs and Switch.REPAIR not in status.enabled:
        text = f"The controller may not repair, so {counted(repairs, 'repair')} cannot finish without you."
        cap = counted(status.max_unavailable, "node")
        remedy = f"Work on at most {cap} at once. Or start it with `--enable cordon,drain,repair`."
        yield Alert(Badge("by hand", Tone.WAIT), text, remedy)


def _of_repairs(repairs: Sequence[RepairState], nodes: _Nodes, *, by_hand: bool) -> Iterator[Alert]:
    for state in repairs:
        node, is_held = nodes[state.node], _is_held(state)
        if node.repair and node.status and (state.needs_person or is_held or by_hand):
            text = state.reason if is_held else f"{phrases.sentence(state.fault)} {state.reason}"
            tone = Tone.BAD if state.needs_person else node.repair.order.tone
            badge, remedy = Badge(node.status.text, tone), " ".join(node.repair.advice)
            yield Alert(badge, text, remedy, state.node, need=node.repair.order)


def _of_requests(requests: Sequence[ListedMaintenance]) -> Iterator[Alert]:
    for request in requests:
        if request.stage.needs_person:
            text = f"Maintenance {request.name}: {request.message}"
            yield Alert(Badge(request.stage, Tone.BAD), text, nodes=request.failed)


def _maintenance(request: ListedMaintenance, now: datetime) -> MaintenanceSummary:
    stage = Badge(request.stage, Tone.BAD if request.stage.needs_person else Tone.INFO)
    title = f"{request.name}: {', '.join(request.tasks)}"
    return MaintenanceSummary(title, stage, repair_text.progress(request, now.tzinfo))


def _of_agents(overview: Overview) -> Iterator[Alert]:
    if silent := sorted(overview.silent):
        text = repair_text.silent(len(silent), silent)
        yield Alert(Badge("silent", Tone.WAIT), text, "`nodeward doctor` says more.", nodes=silent)
    for name, health in sorted(overview.healths.items()):
        if health.action is Action.INSPECT:
            yield Alert(Badge("inspect", Tone.INFO), phrases.sentence(health.summary), node=name)


def _is_held(state: RepairState) -> bool:
    return repair_text.is_held(listed(state))


def _title(state: RepairState) -> str:
    if state.needs_person:
        return _NEEDS_PERSON
    if state.phase.under_repair or state.phase is Phase.RETURNING:
        return _UNDER_WAY
    return _HELD if _is_held(state) else _WAITING


def _stages(repairs: Sequence[RepairState], nodes: _Nodes, status: FleetStatus) -> Iterator[Stage]:
    notes = {
        _NEEDS_PERSON: "",
        _UNDER_WAY: f"At most {status.max_unavailable:,} at once, and {status.max_per_hour:,} an hour.",
        _HELD: "A drain would cost something.",
        _WAITING: "",
    }
    for title, note in notes.items():
        if members := [nodes[state.node] for state in repairs if _title(state) == title]:
            yield Stage(title, members, note)


def _finished(overview: Overview, nodes: _Nodes, now: datetime) -> Iterator[Stage]:
    latest = (record.repair for record in overview.records.values())
    done = [state for state in latest if not state.open and state.since > now - _LATELY]
    done.sort(key=lambda state: state.since, reverse=True)
    if shown := [_with_repair(nodes[state.node], state, now) for state in done[:_MOST_FINISHED]]:
        yield Stage("Finished", shown, f"{len(done):,} in the last day.")


def _node(name: str, overview: Overview, now: datetime) -> NodeSummary:
    """Sum one node up, from its agent's report and the controller's record."""
    health, record = overview.healths.get(name) or NodeHealth(""), overview.records.get(name)
    state = record.repair if record and record.repair.open else None
    work, cordoned = overview.work.get(name, ()), name in overview.cordoned
    total = sum(gpu.device is Device.GPU for gpu in health.components)
    told = [gpu for gpu in health.components if _is_worth_telling(gpu)]
    busy = overview.busy.get(name, sum(item.gpus for item in work))
    shown = tuple(_occupant(w, state, overview.cordoned) for w in work if state or w.uses_gpus)
    past = [each for each in reversed(record.all) if not each.open] if record else []
    need = Need(health.action, health.urgency)
    node = NodeSummary(
        name,
        phrases.cells(total, [(g.device, g.need) for g in told], busy, total if cordoned else 0),
        phrases.badge(need) if need.action.needs_attention else None,
        _SILENT if name in overview.silent else health.unchecked or "",
        ("out of service",) if cordoned else (),
        timeline=_timeline(record.repair, now) if record else (),
        gpus=tuple(map(_gpu, told)),
        events=tuple(_events(told, health.notes, now)),
        history=tuple(_past(each, now) for each in past[:_MOST_PAST]),
        work=shown,
        more_work=len(work) - len(shown),
        owners=tuple(overview.owners.get(name, ())),
    )
    is_shown = state and not repair_text.awaits_turn(listed(state))
    return _with_repair(node, state, now) if state and is_shown else node


def _is_worth_telling(gpu: ComponentHealth) -> bool:
    worn = gpu.remaps or gpu.remap_failures or gpu.repairs
    return gpu.action is not Action.NONE or gpu.unfit or bool(worn)


def _with_repair(node: NodeSummary, state: RepairState, now: datetime) -> NodeSummary:
    told = listed(state)
    tone = phrases.badge(Need(state.action, state.urgency)).tone if state.open else Tone.PLAIN
    why = [*repair_text.reasons(told), *(f"Test: {test.story}." for test in state.tests)]
    if state.hit:
        why.append(f"The fault hit {some_of(repair_text.victims(told), 8)}.")
    repair = RepairSummary(
        Badge(repair_text.need(told), tone),
        [state.fault + phrases.at(state.fault_at, now)],
        [*why, *phrases.ask_why([*state.hit])],
        list(filter(None, [repair_text.advice(told)])),
    )
    return replace(node, status=_status(state), repair=repair)


def _timeline(state: RepairState, now: datetime) -> tuple[TimelineEntry, ...]:
    entries = state.timeline if state.open or state.since > now - _LATELY else ()
    return tuple(TimelineEntry(phrases.clock(e.time, now), e.phase, e.reason) for e in entries)


def _status(state: RepairState) -> Badge:
    if state.outcome and not state.open:
        tone = Tone.GOOD if state.outcome is Outcome.REPAIRED else Tone.PLAIN
        return Badge(state.outcome.replace("_", " "), tone)
    words = {Phase.REPLACING: "replace", Phase.SERVICING: "service"}
    word = "held" if _is_held(state) else words.get(state.phase, state.phase)
    if state.needs_person:
        return Badge(f"{word}, overdue" if state.overdue else word, Tone.BAD)
    waits = state.phase.waits or state.phase is Phase.NOTICED
    return Badge(word, Tone.WAIT if waits else Tone.INFO)


def _gpu(gpu: ComponentHealth) -> GpuSummary:
    kind = gpu.kind or gpu.device
    return GpuSummary(
        "an unnamed GPU" if kind is Device.NODE else kind.at(gpu.pci or gpu.uuid, gpu.part),
        phrases.badge(gpu.need),
        [gpu.reason] if gpu.reason else [],
        ", ".join(filter(None, [gpu.uuid, gpu.model])),
        faults.wear(gpu),
    )


def _events(
    gpus: Sequence[ComponentHealth], notes: Sequence[str], now: datetime
) -> Iterator[TimelineEntry]:
    faulty = [(gpu.last_fault, gpu) for gpu in gpus if gpu.last_fault]
    for time, gpu in sorted(faulty, key=lambda pair: pair[0]):
        records = counted(gpu.events, "log record") if gpu.events else ""
        yield TimelineEntry(phrases.clock(time, now), "fault", gpu.story, records)
    yield from (TimelineEntry("", "note", note) for note in notes)


def _past(state: RepairState, now: datetime) -> TimelineEntry:
    took = times.describe_duration((state.finished_at or state.since) - state.noticed_at)
    detail = (
        f"{repair_text.need(listed(state))}, after {took}{', untested' if state.untested else ''}"
    )
    return TimelineEntry(phrases.clock(state.since, now), _status(state).text, state.fault, detail)


def _occupant(work: Work, state: RepairState | None, cordoned: Container[str]) -> Occupant:
    if state is None:
        return Occupant(work.name, work.gpus)
    for hold in state.holds:
        if work.name in hold.subjects:
            return Occupant(work.name, work.gpus, Badge("holds it up", Tone.WAIT), hold.reason)
    to = next((move.to for move in state.moves if move.pod == work.name), None)
    fate = Badge(phrases.move(to, is_out=to in cordoned), Tone.GOOD) if to else None
    return Occupant(work.name, work.gpus, fate)
