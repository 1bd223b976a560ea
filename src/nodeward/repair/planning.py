"""The plan: every repair that a scan calls for, and any maintenance, in waves."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import closing
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from nodeward.errors import NodewardError, did_you_mean
from nodeward.health import Action, Urgency, Verdict, strongest
from nodeward.logs import Skipped
from nodeward.protocol.actions import Need
from nodeward.protocol.maintenance import REBOOT, action_of, selects
from nodeward.protocol.repairs import CauseName, Cost, Hold
from nodeward.repair.allowances import ALLOWABLE, Allowed
from nodeward.repair.holds import reason_of
from nodeward.repair.hosts import NodeVerdicts
from nodeward.repair.outlook import outlook_of
from nodeward.repair.planner import Drain, DrainPredictor, Work, priority
from nodeward.repair.pricing import Awaited, Price
from nodeward.repair.rules import Rules, Strategy
from nodeward.repair.waves import Schedule, Slot
from nodeward.scheduler.impact import Impact, Moved
from nodeward.words import all_of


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
    """The costs that `allow` covers, or that waiting would outweigh."""
    killed: list[str]
    """The node's pods that a fault has stopped already."""
    notes: list[str]
    components: list[Verdict]
    """All that need the repair, of which `gpus` has the GPUs and their switches."""
    cost: Price = Price()
    outlook: str = ""
    """What it waits for, and until when."""
    cause: CauseName = CauseName.FAULT
    maintenance: list[str] = []
    """The tasks that were asked for."""
    stops: list[str] = []
    """The GPU pods, gangs and jobs that draining now stops."""
    awaits: list[str] = []
    """The work that it lets finish first."""
    requeues: list[str] = []
    makes_room: list[Moved] = []
    """The pods of other nodes that move first."""


class Release(Struct, frozen=True):
    allow: list[Cost]
    """To be added to those allowed already."""
    repairs: int


class OutOfService(Struct, frozen=True):
    """A GPU node that Slurm keeps from work, though the logs call for no repair."""

    node: str
    state: str
    reason: str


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
    not_checked: list[str] = []
    """The hosts that an input shows as unreached."""
    out_of_service: list[OutOfService] = []
    strategy: Strategy = Strategy.CAREFUL
    assumptions: str = ""
    drain_gpu_hours: float = 0
    """Of the repairs that have a wave, and do not wait for their work."""
    duration_hours: float = 0
    """Of all waves, without the time for which they let work finish."""
    unchecked_nodes: list[str] = []
    """The GPU nodes of which nothing was read."""


class Wanted(NamedTuple):
    """Maintenance that is asked for. Each of `nodes` is a name, or a selector such as `pool=a100`."""

    nodes: Sequence[str] = ()
    tasks: Sequence[str] = (REBOOT,)

    def among(self, labels: Mapping[str, Mapping[str, str]], with_gpus: Set[str]) -> "Wanted":
        """Resolve it to names. `all` is every node with GPUs, unless a node has that name."""
        found = set()
        for word in self.nodes:
            if "=" in word:
                chosen = {node for node, own in labels.items() if selects(word, own)}
            else:
                chosen = {word} & labels.keys() or (set(with_gpus) if word == "all" else set())
            if not chosen:
                hint = "" if "=" in word else did_you_mean(word, labels)
                raise NodewardError(f"--maintain: no node matches {word}{hint}")
            found |= chosen
        return self._replace(nodes=sorted(found))


NO_MAINTENANCE = Wanted()


def make_plan(
    found: NodeVerdicts,
    work_on: Callable[[str], Sequence[Work]],
    new_predictor: Callable[[], DrainPredictor],
    rules: Rules,
    maintenance: Wanted,
    *,
    slurm: bool = False,
) -> Plan:
    gpu_nodes, maintained = (
        len(found.gpu_nodes),
        dict.fromkeys(maintenance.nodes, maintenance.tasks),
    )
    cap, drains = rules.max_unavailable.of(gpu_nodes), []
    for node in {**found.verdicts, **maintained}:
        needs = [verdict.need for verdict in found.verdicts.get(node, ())]
        if node in maintained:
            needs.append(Need(action_of(maintenance.tasks), Urgency.WHEN_IDLE))
        need, planned = strongest(needs), node not in found.verdicts
        patient = need.urgency is not Urgency.NOW and not rules.cheapest
        drains.append(Drain(node, need, work_on(node), patient, rules.cheapest, planned=planned))

    def scheduled(allow: Allowed) -> dict[str, Slot]:
        with closing(new_predictor()) as predictor:
            return Schedule(predictor, rules._replace(allow=allow), gpu_nodes).run(drains)

    def ready(slots: Mapping[str, Slot]) -> int:
        return sum(slot.wave is not None for slot in slots.values())

    slots = scheduled(rules.allow)
    drains.sort(key=lambda drain: (slots[drain.node].wave or len(slots) + 1, priority(drain)))
    repairs = [
        _repair(
            drain, slots, found.verdicts.get(drain.node, []), maintained.get(drain.node, ()), rules
        )
        for drain in drains
    ]
    begun = [repair for repair in repairs if repair.wave]
    releases = [
        Release(words, gain)
        for words in _worth_allowing(repairs)
        if (gain := ready(scheduled({*rules.allow, *words})) - ready(slots)) > 0
    ]
    return Plan(
        repairs=repairs,
        unmatched_hosts=found.unmatched_hosts,
        unmatched_gpus=found.unmatched_gpus,
        releases=releases,
        nodes=found.nodes,
        gpu_nodes=gpu_nodes,
        max_unavailable=cap,
        notes=[*found.notes(), *_stopped_again(begun, slots)],
        skipped=found.scan.skipped,
        warnings=[
            *found.scan.warnings,
            *found.strays(),
            *filter(None, [rules.max_unavailable.warning]),
        ],
        not_checked=found.scan.not_checked,
        unchecked_nodes=found.unchecked,
        strategy=rules.strategy,
        assumptions=rules.assumptions.in_words(slurm=slurm),
        drain_gpu_hours=round(
            sum(repair.cost.drain_gpu_hours for repair in begun if not repair.awaits), 3
        ),
        duration_hours=_duration(begun, rules),
    )


def _duration(repairs: Sequence[Repair], rules: Rules) -> float:
    """Sum the longest repair of each wave. No wave waits for a person's work."""
    longest: dict[int | None, float] = {}
    for repair in repairs:
        if not repair.action.by_hand:
            outage = rules.assumptions.outage(repair.action)
            longest[repair.wave] = max(outage, longest.get(repair.wave, 0))
    return round(sum(longest.values()) / 3600, 3)


def _stopped_again(repairs: Sequence[Repair], slots: Mapping[str, Slot]) -> list[str]:
    """Name the gangs that several waves stop."""
    stops = [
        (repair.impact.name_of(stake.name), repair.wave)
        for repair in repairs
        for stake in slots[repair.node].prediction.exposure.stakes
        if stake.members[1:] and (stake.name in repair.stops or stake.stopped)
    ]
    nodes, waves = Counter(name for name, _ in stops), Counter(name for name, _ in set(stops))
    return [
        f"{name} is stopped {count} times, for {nodes[name]} of its nodes; "
        f"--max-unavailable {nodes[name]} would let them go together."
        for name, count in sorted(waves.items())
        if count > 1
    ]


def _repair(
    drain: Drain,
    slots: Mapping[str, Slot],
    verdicts: list[Verdict],
    tasks: Sequence[str],
    rules: Rules,
) -> Repair:
    wave, prediction, waited_for = slots[drain.node]
    holds, notes = prediction.holds(rules.allow), []
    targets = {move.to for move in prediction.impact.moved} & slots.keys()
    if hosts := sorted(node for node in targets if 0 < (slots[node].wave or 0) < (wave or 0)):
        back = f"{all_of(hosts)} {'are' if hosts[1:] else 'is'} back"
        notes.append(f"Its pods move once {back}, and use the room there.")
    elif wave and waited_for:
        notes.append(f"It cannot share an earlier wave. {waited_for.reason}")
    if drain.need.action.by_hand:
        work = (
            "the card is swapped" if drain.need.action is Action.REPLACE_GPU else "it is serviced"
        )
        notes.append(f"It stays out until {work}; later waves do not wait for that.")
    other_names = sorted({verdict.host for verdict in verdicts} - {drain.node})
    if prediction.room:
        pods, donors = zip(*((move.pod, move.source) for move in prediction.room), strict=True)
        notes.append(f"To make room, first move {all_of(pods)} off {all_of(sorted({*donors}))}.")
    awaited = [
        work.name
        for work in (drain.work if prediction.waits else drain.awaited)
        if work.worth_sparing or work in drain.awaited
    ]
    if prediction.waits and prediction.price.awaits is Awaited.CHECKPOINT:
        awaited = [work.name for work in drain.awaited]
    requeued = [
        work.name for work in drain.work if prediction.exposure.slurm and work.name not in awaited
    ]
    return Repair(
        drain.node,
        *drain.need,
        gpus=[verdict for verdict in verdicts if verdict.device.is_accelerator],
        status=Status.HELD if holds else Status.READY,
        reason=reason_of(holds) or prediction.summary,
        wave=wave,
        impact=prediction.impact,
        holds=holds,
        accepted=[hold for hold in prediction.costs if hold not in holds],
        killed=list(prediction.killed),
        notes=[*notes, *prediction.notes, *(f"Its logs call it {name}." for name in other_names)],
        components=verdicts,
        cost=prediction.price,
        outlook=outlook_of(prediction, holds, rules),
        cause=CauseName.MAINTENANCE if drain.planned else CauseName.FAULT,
        maintenance=list(tasks),
        stops=[stake.name for stake in prediction.exposure.stakes if not stake.stopped],
        awaits=awaited,
        requeues=requeued,
        makes_room=list(prediction.room),
    )


def _worth_allowing(repairs: Sequence[Repair]) -> list[list[Cost]]:
    """Return the sets of words that some held repair needs."""
    needs = {frozenset(hold.cost for hold in repair.holds) for repair in repairs}
    # A budget that waits for a Pending pod may open once another cost is accepted.
    lists = {tuple(cost for cost in ALLOWABLE if cost in costs) for costs in needs}
    return [list(words) for words in sorted(lists, key=lambda words: (len(words), words)) if words]
