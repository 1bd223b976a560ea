"""The fleet of a plan for Kubernetes."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec.structs import replace

from nodeward.health import Scan
from nodeward.kube.quantity import is_gpu
from nodeward.repair import Plan, Repair
from nodeward.repair.hosts import aliases_of
from nodeward.scheduler.state import State
from nodeward.views.fleet import planned
from nodeward.views.fleet.model import Badge, Fleet, Occupant, Tone
from nodeward.views.fleet.planned import Machine
from nodeward.words import counted

_Fate = tuple[Badge, str]
_CARDS = "nvidia.com/gpu.count"


def fleet_of(plan: Plan, scan: Scan, state: State, now: datetime) -> Fleet:
    repairs, aliases = {repair.node: repair for repair in plan.repairs}, aliases_of(state.nodes)
    machines = [
        _machine(state, number, aliases[name], repairs.get(name))
        for name, number in state.number.items()
    ]
    start = "Cordon every node that needs repair, then drain and repair"
    hint = "To see where they would go: `nodeward whatif --drain NODE`"
    return replace(planned.fleet_of(plan, scan, machines, now, start), hint=hint)


def _machine(state: State, number: int, aliases: list[str], repair: Repair | None) -> Machine:
    node, residents = state.nodes[number], state.residents[number]
    units, cards = sum(node.gpus.values()), node.labels.get(_CARDS, "")
    # With MIG or time slicing, one card is several of the resource.
    total = min(units, int(cards)) if cards.isdecimal() and 0 < len(cards) < 4 else units
    offered = sum(count for name, count in node.allocatable.units().items() if is_gpu(name))
    remarks = ["not ready"] * (not node.ready) + ["cordoned"] * node.spec.unschedulable
    closed = units if remarks else units - offered
    if units > offered:
        remarks.append(f"{counted(units - offered, 'GPU')} withdrawn")
    listed = [r for r in residents if r.demand.gpus or (repair and not r.pod.belongs_to_node)]
    fates: Mapping[str, _Fate] = dict(_fates(repair)) if repair else {}
    work = [Occupant(r.pod.key, r.demand.gpus, *fates.get(r.pod.key, (None, ""))) for r in listed]
    work.sort(
        key=lambda pod: (
            list(Tone).index(pod.fate.tone if pod.fate else Tone.PLAIN),
            -pod.gpus,
            pod.name,
        )
    )

    def in_cards(count: int) -> int:
        return math.ceil(count * total / units) if units else 0

    busy = in_cards(sum(pod.gpus for pod in work))
    others = len(residents) - len(work)
    return Machine(
        node.name,
        aliases,
        total,
        busy,
        in_cards(closed),
        node.labels,
        tuple(remarks),
        tuple(work),
        others,
    )


def _fates(repair: Repair) -> Iterator[tuple[str, _Fate]]:
    """Of two for one pod, the later counts."""
    drain = repair.impact
    moves = {e.pod: f"moves to {e.to}" for e in drain.moved}
    yield from ((pod, (Badge(move, Tone.GOOD), "")) for pod, move in moves.items())
    yield from ((e.pod, (Badge("unknown", Tone.INFO), e.reason)) for e in drain.unknown)
    yield from ((e.pod, (Badge("Pending", Tone.BAD), e.reason)) for e in drain.pending)
    yield from ((e.pod, (Badge("lost", Tone.BAD), e.reason)) for e in drain.lost)
    for gang in drain.stalled:
        for pod in moves.keys() & gang.pods:
            yield pod, (Badge(moves[pod], Tone.WAIT), f"{gang.gang} stalls meanwhile")
    for entry in drain.blocked:
        yield entry.pod, (Badge("blocked", Tone.WAIT), f"{entry.budget}: {entry.reason}")
