"""From verdicts and a cluster to a plan."""

from collections.abc import Mapping, Sequence, Set
from enum import StrEnum

from msgspec import Struct

from nodeward.health import Action, Scan, Urgency, Verdict, strongest
from nodeward.logs import Skipped
from nodeward.repair import waves
from nodeward.repair.findings import Findings
from nodeward.repair.holds import ALLOWABLE, Cost, Hold
from nodeward.repair.hosts import aliases_of
from nodeward.repair.killed import killed_pods
from nodeward.repair.rules import Rules
from nodeward.repair.waves import Job, Slot
from nodeward.scheduler import gaps
from nodeward.scheduler.impact import Impact
from nodeward.scheduler.state import State
from nodeward.words import counted, some_of


class Status(StrEnum):
    READY = "ready"
    HELD = "held"


class Repair(Struct, frozen=True):
    node: str
    action: Action
    urgency: Urgency | None
    gpus: list[Verdict]
    status: Status
    reason: str
    wave: int | None
    impact: Impact
    holds: list[Hold]
    accepted: list[Hold]
    """The costs that `allow` covers."""
    killed: list[str]
    """The node's pods that a fault has stopped already."""
    notes: list[str]


class Release(Struct, frozen=True):
    allow: list[Cost]
    """To be added to those allowed already."""
    repairs: int


class Plan(Struct, frozen=True):
    repairs: list[Repair]
    unmatched_hosts: list[str]
    unmatched_gpus: list[Verdict]
    """What the GPUs of those hosts need. The plan does not cover them."""
    releases: list[Release]
    nodes: int
    gpu_nodes: int
    max_unavailable: int
    notes: list[str]
    skipped: list[Skipped]
    warnings: list[str]


def make_plan(scan: Scan, state: State, rules: Rules) -> Plan:
    found = Findings(scan, aliases_of(state.nodes), {n.name for n in state.nodes if n.gpus})
    verdicts = {state.number[node]: gpus for node, gpus in found.verdicts.items()}
    jobs = [Job(node, strongest([gpu.need for gpu in gpus])) for node, gpus in verdicts.items()]
    cap, killed = rules.max_unavailable.of(len(found.gpu_nodes)), killed_pods(state, verdicts)

    def count_ready(allow: Set[Cost]) -> int:
        return sum(
            bool(slot.wave) for slot in waves.schedule(state, jobs, cap, allow, killed).values()
        )

    slots = waves.schedule(state, jobs, cap, rules.allow, killed)
    repairs = [
        _repair(state, job, slots, verdicts[job.node], rules, killed)
        for job in sorted(jobs, key=lambda job: (slots[job].wave or len(jobs) + 1, job.turn))
    ]
    ready = sum(repair.status is Status.READY for repair in repairs)
    releases = [
        Release(words, gain)
        for words in _worth_allowing(repairs)
        if (gain := count_ready(rules.allow.union(words)) - ready) > 0
    ]
    messages = (pending.message for repair in repairs for pending in repair.impact.pending)
    return Plan(
        repairs,
        found.unmatched_hosts,
        found.unmatched_gpus,
        releases,
        len(state.nodes),
        len(found.gpu_nodes),
        cap,
        [*found.notes(), *gaps.missing_kinds(state.cluster) * bool(repairs)],
        scan.skipped,
        [
            *scan.warnings,
            *state.cluster.warnings,
            *gaps.missing_objects(messages),
            *found.strays(),
        ],
    )


def _repair(
    state: State,
    job: Job,
    slots: Mapping[Job, Slot],
    gpus: list[Verdict],
    rules: Rules,
    killed: Set[str],
) -> Repair:
    node, slot = state.nodes[job.node], slots[job]
    holds = [hold for hold in slot.costs if hold.cost not in rules.allow]
    reason = " ".join(hold.reason for hold in holds) or _outcome(slot.impact)
    notes = []
    earlier = {
        state.nodes[j.node].name for j, s in slots.items() if s.wave and s.wave < (slot.wave or 0)
    }
    if hosts := sorted(earlier.intersection(move.to for move in slot.impact.moved)):
        notes.append(f"That is once {some_of(hosts)} {'is' if len(hosts) == 1 else 'are'} back.")
    elif slot.wave and slot.waited_for:
        notes.append(f"It cannot share an earlier wave. {slot.waited_for.reason}")
    if job.need.action is Action.REPLACE_GPU:
        notes.append("It stays out until the card is swapped; later waves do not wait for that.")
    elif node.spec.unschedulable:
        notes.append(
            "It is cordoned already, so later waves do not count on its room; uncordon it and plan again."
        )
    if not node.ready:
        notes.append("The node is not ready.")
    for host in sorted({gpu.host for gpu in gpus} - {node.name}):
        notes.append(f"Its logs call it {host}.")
    return Repair(
        node.name,
        *job.need,
        gpus=gpus,
        status=Status.HELD if holds else Status.READY,
        reason=reason,
        wave=slot.wave,
        impact=slot.impact,
        holds=holds,
        accepted=[hold for hold in slot.costs if hold.cost in rules.allow],
        killed=[resident.pod.key for resident in state.on(job.node) if resident.pod.key in killed],
        notes=notes,
    )


def _outcome(impact: Impact) -> str:
    moved, stay = len(impact.moved), len(impact.pending) + len(impact.lost) + len(impact.unknown)
    if not moved + stay:
        return "Draining moves no pod."
    if stay:
        return f"Draining evicts {counted(moved + stay, 'pod')}; {moved or 'none'} of them would run elsewhere."
    fit = "it fits" if moved == 1 else "all of them fit"
    return f"Draining moves {counted(moved, 'pod')}; {fit} elsewhere{' by preempting' * bool(impact.preempted)}."


def _worth_allowing(repairs: Sequence[Repair]) -> list[list[Cost]]:
    """The sets of words that some held repair needs."""
    needs = {frozenset(hold.cost for hold in repair.holds) for repair in repairs}
    # A budget that waits for a Pending pod may open once another cost is accepted.
    lists = {tuple(cost for cost in ALLOWABLE if cost in costs) for costs in needs}
    return [list(words) for words in sorted(lists, key=lambda words: (len(words), words)) if words]
