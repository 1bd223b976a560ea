"""Describes Kubernetes' nodes for the page of a plan, with what a drain does to each pod."""

from collections.abc import Iterator, Mapping

from nodeward.repair import Plan, Repair
from nodeward.repair.hosts import aliases_of
from nodeward.scheduler.gpus import count_gpus
from nodeward.scheduler.state import State
from nodeward.views.fleet import phrases
from nodeward.views.fleet.model import Badge, Occupant, Tone
from nodeward.views.fleet.planned import ClusterNode
from nodeward.words import counted

_Fate = tuple[Badge, str]


def cluster_nodes(plan: Plan, state: State) -> list[ClusterNode]:
    repairs, aliases = {repair.node: repair for repair in plan.repairs}, aliases_of(state.nodes)
    return [_node(state, n, aliases[name], repairs) for name, n in state.number.items()]


def _node(
    state: State, number: int, aliases: list[str], repairs: Mapping[str, Repair]
) -> ClusterNode:
    node, residents = state.nodes[number], state.residents[number]
    gpus, repair = count_gpus(state, number), repairs.get(node.name)
    remarks = [] if node.ready else ["not ready"]
    if node.spec.unschedulable:
        remarks.append("cordoned")
    closed = gpus.total if remarks else gpus.withdrawn
    if gpus.withdrawn:
        remarks.append(f"{counted(gpus.withdrawn, 'GPU')} withdrawn")
    fates: Mapping[str, _Fate] = dict(_fates(repair, repairs)) if repair else {}
    work = [
        Occupant(resident.pod.key, held, *fates.get(resident.pod.key, (None, "")))
        for resident in residents
        if (held := state.gpus_of(resident)) or (repair and not resident.pod.belongs_to_node)
    ]
    work.sort(key=_worst_first)
    busy, others = min(gpus.requested, gpus.total), len(residents) - len(work)
    listed = {pod.name for pod in work}
    owners = state.cluster.owner_names(each.pod for each in residents if each.pod.key in listed)
    return ClusterNode(
        node.name, aliases, gpus.total, busy, closed, node.labels, remarks, work, others, owners
    )


def _worst_first(pod: Occupant) -> tuple[int, int, str]:
    return list(Tone).index(pod.fate.tone if pod.fate else Tone.PLAIN), -pod.gpus, pod.name


def _fates(repair: Repair, repairs: Mapping[str, Repair]) -> Iterator[tuple[str, _Fate]]:
    """Yield what the drain does to each pod. Of two fates for one pod, the later counts."""
    drain = repair.impact

    def is_out(node: str) -> bool:
        """Say whether a node leaves service before this drain: at once for a fault, else in its wave."""
        other = repairs.get(node)
        return bool(other and (other.components or 0 < (other.wave or 0) < (repair.wave or 0)))

    moves = {e.pod: phrases.move(e.to, is_out=is_out(e.to)) for e in drain.moved}
    yield from ((pod, (Badge(move, Tone.GOOD), "")) for pod, move in moves.items())
    yield from ((e.pod, (Badge("unknown", Tone.INFO), e.reason)) for e in drain.unknown)
    yield from ((e.pod, (Badge("Pending", Tone.BAD), e.reason)) for e in drain.pending)
    yield from ((e.pod, (Badge("lost", Tone.BAD), e.reason)) for e in drain.lost)
    for gang in drain.stalled:
        for pod in moves.keys() & gang.pods:
            yield pod, (Badge(moves[pod], Tone.WAIT), f"{gang.name} stalls meanwhile")
    for entry in drain.blocked:
        yield entry.pod, (Badge("blocked", Tone.WAIT), f"{entry.budget}: {entry.reason}")
