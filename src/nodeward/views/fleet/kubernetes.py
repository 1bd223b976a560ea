"""Describes Kubernetes' nodes for the page of a plan, with what a drain does to each pod."""

import math
from collections.abc import Iterator, Mapping

from nodeward.kube.quantity import is_gpu
from nodeward.repair import Plan, Repair
from nodeward.repair.hosts import aliases_of
from nodeward.scheduler.state import State
from nodeward.views.fleet.model import Badge, Occupant, Tone
from nodeward.views.fleet.planned import ClusterNode
from nodeward.words import counted

FIRST_STEP = "Cordon every node that needs repair, then drain and repair"
_Fate = tuple[Badge, str]
_CARDS = "nvidia.com/gpu.count"


def cluster_nodes(plan: Plan, state: State) -> list[ClusterNode]:
    repairs, aliases = {repair.node: repair for repair in plan.repairs}, aliases_of(state.nodes)
    return [_node(state, n, aliases[name], repairs.get(name)) for name, n in state.number.items()]


def _node(state: State, number: int, aliases: list[str], repair: Repair | None) -> ClusterNode:
    node, residents = state.nodes[number], state.residents[number]
    units, cards = sum(node.gpus.values()), node.labels.get(_CARDS, "")
    # With MIG or time slicing, one card is several of the resource.
    total = min(units, int(cards)) if cards.isdecimal() and 0 < len(cards) < 4 else units
    offered = sum(count for name, count in node.allocatable.units().items() if is_gpu(name))
    remarks = [] if node.ready else ["not ready"]
    if node.spec.unschedulable:
        remarks.append("cordoned")
    closed = units if remarks else units - offered
    if units > offered:
        remarks.append(f"{counted(units - offered, 'GPU')} withdrawn")
    listed = [r for r in residents if r.demand.gpus or (repair and not r.pod.belongs_to_node)]
    fates: Mapping[str, _Fate] = dict(_fates(repair)) if repair else {}
    work = [Occupant(r.pod.key, r.demand.gpus, *fates.get(r.pod.key, (None, ""))) for r in listed]
    work.sort(key=_worst_first)

    def in_cards(count: int) -> int:
        return math.ceil(count * total / units) if units else 0

    busy, closed = in_cards(sum(pod.gpus for pod in work)), in_cards(closed)
    others = len(residents) - len(work)
    return ClusterNode(node.name, aliases, total, busy, closed, node.labels, remarks, work, others)


def _worst_first(pod: Occupant) -> tuple[int, int, str]:
    return list(Tone).index(pod.fate.tone if pod.fate else Tone.PLAIN), -pod.gpus, pod.name


def _fates(repair: Repair) -> Iterator[tuple[str, _Fate]]:
    """Yield what the drain does to each pod. Of two fates for one pod, the later counts."""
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
