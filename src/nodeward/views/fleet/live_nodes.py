"""One node, from its agent's word and the controller's record."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from nodeward import times
from nodeward.health import Action, Device, Need
from nodeward.protocol.health import ComponentHealth, NodeHealth
from nodeward.repair import Cost
from nodeward.repair.flow import Outcome, Phase, RepairState, Work
from nodeward.repair.flow.fleet import Overview
from nodeward.views.fleet import phrases
from nodeward.views.fleet.model import Badge, Gpu, Moment, Node, Occupant, Repair, Tone
from nodeward.words import counted

LATELY = timedelta(days=1)
_MOST_PAST = 5
_SILENT = "Its agent is silent, so nothing is known of its GPUs now."


def node_of(name: str, overview: Overview, now: datetime) -> Node:
    health, record = overview.healths.get(name) or NodeHealth(""), overview.records.get(name)
    state = record.repair if record and record.repair.open else None
    work, cordoned = overview.work.get(name, ()), name in overview.cordoned
    total = sum(gpu.device is Device.GPU for gpu in health.components)
    told = [
        g
        for g in health.components
        if g.action is not Action.NONE or g.remaps or g.remap_failures or g.repairs
    ]
    busy = sum(item.gpus for item in work)
    listed = tuple(_occupant(item, state) for item in work if state or item.uses_gpus)
    past = [each for each in reversed(record.all) if not each.open] if record else []
    need = Need(health.action, health.urgency)
    node = Node(
        name,
        phrases.cells(total, [(g.device, g.need) for g in told], busy, total * cordoned),
        phrases.order(need) if need.action.needs_attention else None,
        _SILENT if name in overview.silent else health.unchecked or "",
        ("out of service",) * cordoned,
        timeline=_timeline(record.repair, now) if record else (),
        gpus=tuple(map(_gpu, told)),
        events=tuple(_events(told, health.notes, now)),
        history=tuple(_past(each, now) for each in past[:_MOST_PAST]),
        work=listed,
        more_work=len(work) - len(listed),
    )
    return with_repair(node, state, now) if state else node


def with_repair(node: Node, state: RepairState, now: datetime) -> Node:
    order = phrases.order(Need(state.action, state.urgency), state.gpus or state.cards)
    repair = Repair(
        order if state.open else Badge(order.text.partition(",")[0], Tone.PLAIN),
        [state.fault + phrases.at(state.fault_at, now)],
        [state.reason],
        " ".join(_releases(state)),
    )
    return replace(node, status=_status(state), repair=repair)


def _timeline(state: RepairState, now: datetime) -> tuple[Moment, ...]:
    entries = state.timeline if state.open or state.since > now - LATELY else ()
    return tuple(Moment(phrases.clock(e.time, now), e.phase, e.reason) for e in entries)


def _status(state: RepairState) -> Badge:
    if state.outcome and not state.open:
        tone = Tone.GOOD if state.outcome is Outcome.REPAIRED else Tone.PLAIN
        return Badge(state.outcome.replace("_", " "), tone)
    word = "held" if state.held else "replace" if state.phase is Phase.REPLACING else state.phase
    if state.needs_person:
        return Badge(word + ", overdue" * state.overdue, Tone.BAD)
    return Badge(
        word, Tone.WAIT if state.phase.waits or state.phase is Phase.NOTICED else Tone.INFO
    )


def _releases(state: RepairState) -> Iterator[str]:
    if state.held:
        yield from (phrases.sentence(hold.release) for hold in state.holds)
        if all(hold.cost is not Cost.BUDGET for hold in state.holds):
            yield f"Or accept the cost: `nodeward repairs approve {state.node}`"
    elif state.phase in (Phase.STUCK, Phase.REPLACING):
        yield f"Once it is fit for work: `nodeward repairs release {state.node}`"


def _gpu(gpu: ComponentHealth) -> Gpu:
    kind = gpu.kind or gpu.device
    return Gpu(
        "an unnamed GPU" if kind is Device.NODE else kind.at(gpu.pci or gpu.uuid),
        phrases.order(gpu.need),
        [gpu.reason] * bool(gpu.reason),
        ", ".join(filter(None, [gpu.uuid, gpu.model])),
        phrases.wear(gpu.remaps, gpu.remap_failures, gpu.repairs),
    )


def _events(
    gpus: Sequence[ComponentHealth], notes: Sequence[str], now: datetime
) -> Iterator[Moment]:
    for time, gpu in sorted(
        ((g.last_fault, g) for g in gpus if g.last_fault), key=lambda pair: pair[0]
    ):
        records = counted(gpu.events, "log record") if gpu.events else ""
        yield Moment(phrases.clock(time, now), "fault", gpu.story, records)
    yield from (Moment("", "note", note) for note in notes)


def _past(state: RepairState, now: datetime) -> Moment:
    took = times.describe_duration((state.finished_at or state.since) - state.noticed_at)
    order = phrases.order(Need(state.action, state.urgency), state.gpus).text.partition(",")[0]
    return Moment(
        phrases.clock(state.since, now), _status(state).text, state.fault, f"{order}, after {took}"
    )


def _occupant(work: Work, state: RepairState | None) -> Occupant:
    for hold in state.holds if state else ():
        if work.name in hold.subjects:
            return Occupant(work.name, work.gpus, Badge("holds it up", Tone.WAIT), hold.reason)
    to = next((move.to for move in state.moves if move.pod == work.name), None) if state else None
    return Occupant(work.name, work.gpus, Badge(f"moves to {to}", Tone.GOOD) if to else None)
