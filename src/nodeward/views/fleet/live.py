"""The fleet as the controller sees it, on any cluster manager."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from nodeward.health import Action
from nodeward.repair.flow import Phase, Record, RepairState, Switch
from nodeward.repair.flow.fleet import FleetStatus, Overview
from nodeward.views.fleet import live_nodes, phrases
from nodeward.views.fleet.model import Badge, Call, Fleet, Node, Stage, Tone
from nodeward.words import counted, some_of

_MOST_FINISHED, _LONGEST_PASS = 10, timedelta(minutes=2)
_NEEDS_PERSON, _UNDER_WAY, _HELD, _WAITING = "Needs a person", "Under repair", "Held", "Waiting"


def fleet_of(
    overview: Overview | None, now: datetime, unit: str, health_error: str | None
) -> Fleet:
    blind = [Call(Badge("blind", Tone.BAD), phrases.sentence(health_error))] if health_error else []
    if overview is None or (status := overview.status) is None:
        why = "Another controller leads, or this one has not read the cluster yet."
        calls = [
            *blind,
            Call(Badge("unknown", Tone.PLAIN), why, "The leader's page shows the fleet."),
        ]
        return Fleet("This controller is standing by.", "Live.", now, calls, unit=unit, live=True)
    names = overview.healths.keys() | overview.silent | overview.records.keys()
    nodes = {name: live_nodes.node_of(name, overview, now) for name in names}
    repairs = sorted((r.repair for r in overview.records.values()), key=lambda r: (r.since, r.node))
    under_way = [repair for repair in repairs if repair.open]
    sick = {repair.node for repair in under_way}
    sick.update(name for name, health in overview.healths.items() if health.action.needs_drain)
    calm = "No fault is known on {}." if overview.silent else "None of {} needs repair."
    return Fleet(
        phrases.headline(len(sick), len(nodes), calm),
        _mode(status),
        now,
        [
            *blind,
            *_of_fleet(status, len(under_way), now),
            *_of_repairs(under_way, nodes),
            *_of_agents(overview),
        ],
        [*_stages(under_way, nodes, status), *_finished(overview.records, nodes, now)],
        list(nodes.values()),
        overview.labels,
        unit=unit,
        live=True,
    )


def _mode(status: FleetStatus) -> str:
    if not status.enabled:
        return "Live. The controller only observes."
    return f"Live. The controller may {some_of(status.enabled)}."


def _of_fleet(status: FleetStatus, repairs: int, now: datetime) -> Iterator[Call]:
    if status.heard_at and status.heard_at < now - _LONGEST_PASS:
        text = f"The controller last looked at the fleet{phrases.at(status.heard_at, now)}."
        yield Call(Badge("stale", Tone.BAD), text, "Its log should say why.")
    if status.brake:
        remedy = "Find the cause. `nodeward repairs approve NODE` lets one node through."
        yield Call(Badge("brake", Tone.BAD), status.brake, remedy)
    if status.paused:
        yield Call(Badge("paused", Tone.WAIT), "Repairs are paused.", "`nodeward repairs resume`")
    if repairs and Switch.REPAIR not in status.enabled:
        text = f"The controller may not repair, so {counted(repairs, 'repair')} cannot finish without you."
        yield Call(
            Badge("by hand", Tone.WAIT), text, "Or start it with `--enable cordon,drain,repair`."
        )


def _of_repairs(repairs: Sequence[RepairState], nodes: Mapping[str, Node]) -> Iterator[Call]:
    for state in repairs:
        node = nodes[state.node]
        if node.repair and node.status and (state.needs_person or state.held):
            text = state.reason if state.held else f"{phrases.sentence(state.fault)} {state.reason}"
            tone = Tone.BAD if state.needs_person else node.repair.order.tone
            yield Call(Badge(node.status.text, tone), text, node.repair.release, state.node)


def _of_agents(overview: Overview) -> Iterator[Call]:
    if silent := sorted(overview.silent):
        remedy = "Until it speaks, those GPUs are not checked."
        yield Call(Badge("silent", Tone.WAIT), "No word from the agent on", remedy, nodes=silent)
    for name, health in sorted(overview.healths.items()):
        if health.action is Action.INSPECT:
            yield Call(Badge("inspect", Tone.INFO), phrases.sentence(health.summary), node=name)


def _title(state: RepairState) -> str:
    if state.needs_person:
        return _NEEDS_PERSON
    if state.phase.under_repair or state.phase is Phase.RETURNING:
        return _UNDER_WAY
    return _HELD if state.held else _WAITING


def _stages(
    repairs: Sequence[RepairState], nodes: Mapping[str, Node], status: FleetStatus
) -> Iterator[Stage]:
    notes = {
        _NEEDS_PERSON: "",
        _UNDER_WAY: f"At most {status.max_unavailable:,} at once, and {status.max_per_hour:,} an hour.",
        _HELD: "A drain would cost something.",
        _WAITING: "",
    }
    for title, note in notes.items():
        if members := [nodes[state.node] for state in repairs if _title(state) == title]:
            yield Stage(title, members, note)


def _finished(
    records: Mapping[str, Record], nodes: Mapping[str, Node], now: datetime
) -> Iterator[Stage]:
    done = [
        r.repair
        for r in records.values()
        if not r.repair.open and r.repair.since > now - live_nodes.LATELY
    ]
    done.sort(key=lambda state: state.since, reverse=True)
    if done:
        shown = [
            live_nodes.with_repair(nodes[state.node], state, now) for state in done[:_MOST_FINISHED]
        ]
        yield Stage("Finished", shown, f"{len(done):,} in the last day.")
