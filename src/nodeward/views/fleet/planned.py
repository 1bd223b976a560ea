"""The fleet as a plan sees it, on any cluster manager."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from nodeward import repair as repairing
from nodeward.health import Action, Incident, Need, Scan, Verdict, strongest
from nodeward.repair import Plan
from nodeward.repair.hosts import match_hosts
from nodeward.views.fleet import phrases, stories
from nodeward.views.fleet.model import Badge, Call, Fleet, Node, Occupant, Stage, Tone
from nodeward.words import counted


class Machine(NamedTuple):
    """A node as its cluster manager has it."""

    name: str
    aliases: Sequence[str]
    gpus: int
    busy: int
    closed: int
    """GPUs that can be given to nobody."""
    labels: Mapping[str, str]
    remarks: tuple[str, ...]
    work: tuple[Occupant, ...]
    more_work: int = 0


def fleet_of(
    plan: Plan, scan: Scan, machines: Sequence[Machine], now: datetime, start: str
) -> Fleet:
    """`start` says how to begin, and leads up to the nodes of the first wave."""
    hosts = {covered.host for covered in scan.hosts} | {gpu.host for gpu in scan.verdicts}
    node_of = match_hosts(hosts, {machine.name: machine.aliases for machine in machines}).node_of
    logs = {node: _Log([], []) for node in node_of.values()}
    for gpu in scan.verdicts:
        if gpu.host in node_of:
            logs[node_of[gpu.host]].verdicts.append(gpu)
    for incident in scan.incidents:
        if incident.host in node_of:
            logs[node_of[incident.host]].incidents.append(incident)
    repairs = {repair.node: repair for repair in plan.repairs}
    nodes = {
        machine.name: _node(machine, repairs.get(machine.name), log, now)
        for machine in machines
        if ((log := logs.get(machine.name)) and log.verdicts) or machine.gpus
    }
    waves = groupby(plan.repairs, lambda repair: repair.wave)
    return Fleet(
        phrases.headline(len(repairs), len(nodes), "None of {} needs repair, by these logs."),
        "A plan, from logs. Nothing has been changed.",
        now,
        [*_first_wave(plan, start), *_waiting(plan, now), *_left_out(plan, logs, now)],
        [_stage(wave, [nodes[repair.node] for repair in same]) for wave, same in waves],
        list(nodes.values()),
        {machine.name: machine.labels for machine in machines},
        list(dict.fromkeys(_notes(plan))),
    )


class _Log(NamedTuple):
    verdicts: list[Verdict]
    incidents: list[Incident]


def _node(
    machine: Machine, repair: repairing.Repair | None, log: _Log | None, now: datetime
) -> Node:
    verdicts, incidents = log or _Log([], [])
    need = strongest([gpu.need for gpu in verdicts])
    status = phrases.order(need) if need.action.needs_attention else None
    if repair:
        status = (
            Badge(f"wave {repair.wave}", Tone.GOOD) if repair.wave else Badge("held", Tone.WAIT)
        )
    needs = [(gpu.device, gpu.need) for gpu in verdicts]
    return Node(
        machine.name,
        phrases.cells(machine.gpus, needs, machine.busy, machine.closed),
        status,
        "" if log else "No log was given for this node, so its GPUs were not checked.",
        machine.remarks,
        stories.repair(repair, now) if repair else None,
        gpus=tuple(map(stories.gpu, verdicts)),
        events=stories.events(incidents, now),
        work=machine.work,
        more_work=machine.more_work,
    )


def _stage(wave: int | None, nodes: list[Node]) -> Stage:
    if wave is None:
        return Stage("Held", nodes, "A drain would cost something.")
    return Stage(f"Wave {wave}", nodes, f"Once wave {wave - 1} is back." if wave > 1 else "Now.")


def _first_wave(plan: Plan, start: str) -> Iterator[Call]:
    if first := [repair for repair in plan.repairs if repair.wave == 1]:
        urgent = any(Need(repair.action, repair.urgency).is_urgent_repair for repair in first)
        names = [repair.node for repair in first]
        yield Call(Badge("wave 1", Tone.BAD if urgent else Tone.WAIT), start, nodes=names)


def _waiting(plan: Plan, now: datetime) -> Iterator[Call]:
    for repair in plan.repairs:
        if repair.action is Action.REPLACE_GPU or repair.holds:
            told = stories.repair(repair, now)
            if repair.action is Action.REPLACE_GPU:
                yield Call(Badge("replace", Tone.BAD), f"{told.faults[0]}.", node=repair.node)
            if repair.holds:
                held = Badge("held", told.order.tone)
                yield Call(held, repair.reason, told.release, repair.node)


def _left_out(plan: Plan, logs: Mapping[str, _Log], now: datetime) -> Iterator[Call]:
    for gpu in plan.unmatched_gpus:
        order = phrases.order(gpu.need)
        text = f"{gpu.host}, {stories.fault(gpu, now)}: {order.text}."
        yield Call(
            Badge("unmatched", order.tone),
            text,
            "No node is known by that name, so the plan leaves it out.",
        )
    for node, (verdicts, _) in logs.items():
        if verdicts and (worst := verdicts[0]).action is Action.INSPECT:
            yield Call(phrases.order(worst.need), f"{stories.fault(worst, now)}.", node=node)


def _notes(plan: Plan) -> Iterator[str]:
    for release in plan.releases:
        yield f"`--allow {','.join(release.allow)}` would release {counted(release.repairs, 'repair')}."
    yield from (note for repair in plan.repairs for note in repair.impact.notes)
    yield from plan.notes
    yield from map(phrases.sentence, plan.warnings)
