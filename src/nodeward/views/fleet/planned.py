"""Fills the view model from a plan and its logs, on any cluster manager."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from nodeward.health import Action, Incident, Need, Scan, Verdict, strongest
from nodeward.repair import Plan, Repair
from nodeward.repair.hosts import match_hosts
from nodeward.sources import BY_KIND
from nodeward.views import faults, plan_text
from nodeward.views.fleet import phrases
from nodeward.views.fleet.model import (
    Alert,
    Badge,
    FleetSummary,
    GpuSummary,
    NodeSummary,
    Occupant,
    RepairSummary,
    Stage,
    TimelineEntry,
    Tone,
)
from nodeward.words import counted

_MOST_EVENTS = 25


class ClusterNode(NamedTuple):
    """A node as its cluster manager has it."""

    name: str
    aliases: Sequence[str]
    gpus: int
    busy: int
    closed: int
    """GPUs that can be given to nobody."""
    labels: Mapping[str, str]
    remarks: Sequence[str]
    work: Sequence[Occupant]
    more_work: int
    owners: Sequence[str] = ()


def summary(plan: Plan, scan: Scan, members: Sequence[ClusterNode], now: datetime) -> FleetSummary:
    hosts = scan.checked_hosts
    node_of = match_hosts(hosts, {node.name: node.aliases for node in members}).node_of
    logs = {node: _Log([], []) for node in node_of.values()}
    for gpu in scan.verdicts:
        if gpu.host in node_of:
            logs[node_of[gpu.host]].verdicts.append(gpu)
    for incident in scan.incidents:
        if incident.host in node_of:
            logs[node_of[incident.host]].incidents.append(incident)
    repairs = {repair.node: repair for repair in plan.repairs}
    nodes = {
        node.name: _node(node, repairs.get(node.name), log, now)
        for node in members
        if ((log := logs.get(node.name)) and log.verdicts) or node.gpus or node.name in repairs
    }
    waves = groupby(plan.repairs, lambda repair: repair.wave)
    return FleetSummary(
        plan_text.answer(plan),
        "A plan, from logs. Nothing has been changed.",
        now,
        [*_to_do(plan, now), *_left_out(plan, logs, now)],
        [_stage(wave, [nodes[repair.node] for repair in same]) for wave, same in waves],
        list(nodes.values()),
        {node.name: node.labels for node in members},
        _notes(plan),
    )


class _Log(NamedTuple):
    verdicts: list[Verdict]
    incidents: list[Incident]


def _node(node: ClusterNode, repair: Repair | None, log: _Log | None, now: datetime) -> NodeSummary:
    verdicts, incidents = log or _Log([], [])
    need = strongest([gpu.need for gpu in verdicts])
    status = phrases.badge(need) if need.action.needs_attention else None
    if repair:
        status = Badge(plan_text.place(repair), Tone.GOOD if repair.wave else Tone.WAIT)
    needs = [(gpu.device, gpu.need) for gpu in verdicts]
    return NodeSummary(
        node.name,
        phrases.cells(node.gpus, needs, node.busy, node.closed),
        status,
        "" if log else "No log was given for this node, so its GPUs were not checked.",
        tuple(node.remarks),
        _repair(repair, now) if repair else None,
        gpus=tuple(map(_gpu, verdicts)),
        events=tuple(_events(incidents, now)),
        work=tuple(node.work),
        more_work=node.more_work,
        owners=tuple(node.owners),
        aliases=tuple(sorted({*node.aliases, *(v.host for v in verdicts)} - {node.name})),
    )


def _stage(wave: int | None, nodes: list[NodeSummary]) -> Stage:
    if wave is None:
        return Stage("Held", nodes, "A drain would cost something.")
    return Stage(f"Wave {wave}", nodes, f"Once wave {wave - 1} is back." if wave > 1 else "Now.")


def _to_do(plan: Plan, now: datetime) -> Iterator[Alert]:
    """Yield the next step, and then each repair that can begin, is held, or is a person's work."""
    if step := plan_text.next_step(plan):
        is_urgent = any(Need(r.action, r.urgency).is_urgent_repair for r in plan.repairs)
        names = [repair.node for repair in plan.repairs]
        yield Alert(Badge("first", Tone.BAD if is_urgent else Tone.WAIT), step, nodes=names)
    for repair in plan.repairs:
        if repair.wave in (1, None) or repair.action.by_hand:
            told = _repair(repair, now)
            text = repair.reason if repair.holds else " ".join(map(phrases.sentence, told.faults))
            badge = Badge(plan_text.place(repair), told.order.tone)
            remedy = " ".join(told.advice) if repair.holds else ""
            yield Alert(badge, text, remedy, repair.node, need=told.order)


def _left_out(plan: Plan, logs: Mapping[str, _Log], now: datetime) -> Iterator[Alert]:
    for gpu in plan.unmatched_gpus:
        need = phrases.badge(gpu.need)
        text = f"{gpu.host}, {_fault(gpu, now)}: {need.text}."
        remedy = "No node is known by that name, so the plan leaves it out."
        yield Alert(Badge("unmatched", need.tone), text, remedy)
    for out in plan.out_of_service:
        text = phrases.sentence(f"Slurm has it {out.state}: {out.reason or 'no reason is given'}")
        text = text.replace("`", "'")  # anybody's words must not look like our commands
        yield Alert(Badge("drained", Tone.WAIT), text, node=out.node)
    for node, (verdicts, _) in logs.items():
        if verdicts and (worst := verdicts[0]).action is Action.INSPECT:
            yield Alert(phrases.badge(worst.need), f"{_fault(worst, now)}.", node=node)


def _notes(plan: Plan) -> list[str]:
    totals = [plan_text.totals(plan)] if any(repair.wave for repair in plan.repairs) else []
    warnings = map(phrases.sentence, plan.warnings)
    return [*totals, *plan_text.gains(plan), *plan_text.notes(plan), *warnings]


def _fault(verdict: Verdict, now: datetime) -> str:
    when = phrases.at(verdict.last_fault, now)
    return f"{faults.device_name(verdict)}: {verdict.reasons[0]}{when}"


def _repair(repair: Repair, now: datetime) -> RepairSummary:
    tone = phrases.badge(Need(repair.action, repair.urgency)).tone
    return RepairSummary(
        Badge(plan_text.need(repair).text, tone),
        [_fault(gpu, now) for gpu in repair.components],
        [*plan_text.reasons(repair), *phrases.ask_why(repair.killed)],
        [f"To release it: {way}" for way in plan_text.releases(repair)],
    )


def _gpu(verdict: Verdict) -> GpuSummary:
    name, need = faults.device_name(verdict), phrases.badge(verdict.need)
    wear = faults.wear(verdict.wear)
    return GpuSummary(name, need, verdict.reasons, faults.card(verdict), wear, verdict.next_steps)


def _events(incidents: Sequence[Incident], now: datetime) -> Iterator[TimelineEntry]:
    """List the latest incidents, in the order in which they happened."""
    if (earlier := len(incidents) - _MOST_EVENTS) > 0:
        left_out = counted(earlier, "earlier incident")
        yield TimelineEntry("", left_out, "`nodeward scan -o json` lists all")
    yield from (_event(incident, now) for incident in incidents[-_MOST_EVENTS:])


def _event(incident: Incident, now: datetime) -> TimelineEntry:
    kind, code, uptime = incident.kind, incident.code, incident.first_uptime
    what, meaning = "OOM kill", ""
    if source := BY_KIND.get(kind):
        what, (_, meaning) = source.label(kind, code), source.meaning(kind, code, "")
    details = [meaning, incident.pci, "before the last boot" if incident.boots_since else ""]
    return TimelineEntry(
        phrases.clock(incident.first, now) or faults.moment(None, uptime),
        f"{what} ×{incident.count:,}" if incident.count > 1 else what,
        " · ".join(filter(None, details)),
        f"{incident.file}:{incident.line}",
    )
