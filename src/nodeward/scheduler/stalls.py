"""Which gangs stop when some of their pods leave."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import UNSET

from nodeward.kube import kueue
from nodeward.kube.workloads.base import Consequence, Fate
from nodeward.kube.workloads.members import gang_of, title_of
from nodeward.scheduler.gangs import Gangs
from nodeward.scheduler.impact import Stalled
from nodeward.scheduler.kueue import topology
from nodeward.scheduler.state import PodInfo, State
from nodeward.words import all_of


@dataclass
class _Losses:
    members: set[PodInfo]
    """As they were before the first left."""
    gone: list[PodInfo] = field(default_factory=list)
    stopped: set[PodInfo] = field(default_factory=set)
    reason: str = ""


class Stalls:
    """Follows one disruption. Tell it of each pod that leaves, while that is still on its node.

    `swapping` has, by Workload, the node that Kueue is replacing for a drain that runs beside this.
    """

    def __init__(self, state: State, swapping: dict[str, str]) -> None:
        self._state, self._swapping = state, swapping
        self._gangs: dict[str, _Losses] = {}
        self._pinned: dict[str, _Losses] = {}
        """By Kueue's Workload, for those whose nodes it has chosen."""

    def leave(self, resident: PodInfo, consequence: Consequence) -> bool:
        """Note that a pod leaves, and say whether that stops others."""
        pod = resident.pod
        if pod.terminating or consequence.fate is Fate.NOTHING:
            return False
        if topology.is_pinned(pod) and (workload := kueue.workload_of(pod)):
            self._losses(self._pinned, workload).gone.append(resident)
        if (gang := gang_of(pod, self._state.cluster)) is None:
            return False
        losses = self._losses(self._gangs, gang.reference)
        losses.gone.append(resident)
        left = [each.pod for each in losses.members.difference(losses.gone)]
        if gang.falls_short(len(losses.members), left):
            losses.stopped |= losses.members
        if consequence.fate.stops_gang:
            within = consequence.within.items()
            losses.stopped |= {each for each in losses.members if within <= each.pod.labels.items()}
            losses.reason = losses.reason or (
                "" if consequence.fate.is_loss else consequence.reason
            )
        return len(losses.stopped) > 1

    def _losses(self, known: dict[str, _Losses], name: str) -> _Losses:
        if name not in known:
            known[name] = _Losses(set(self._state.index(Gangs).members[name]))
        return known[name]

    def finish(self, pending: set[str]) -> list[Stalled]:
        """List the gangs that stop. `pending` are the pods whose replacements have no node."""
        for workload, losses in self._pinned.items():
            if reason := self._why_evicted(workload, losses, pending):
                gangs = (gang_of(each.pod, self._state.cluster) for each in losses.gone)
                name = next((gang.reference for gang in gangs if gang), workload)
                whole = self._gangs.setdefault(name, losses)
                whole.stopped, whole.reason = whole.stopped | losses.members, reason
        return list(self._stalled())

    def _why_evicted(self, workload: str, losses: _Losses, pending: set[str]) -> str | None:
        evicts = "Kueue evicts the whole workload and queues it again"
        nodes = {self._state.nodes[each.node].name for each in losses.gone}
        beside = self._swapping.get(workload, min(nodes))
        self._state.put(self._swapping, workload, min(nodes))
        if len(failed := {*nodes, beside, *topology.failed_nodes(workload, self._state)}) > 1:
            return f"{evicts}, since it swaps only one node at a time, and not {all_of(sorted(failed))}"
        if any(each.pod.key in pending for each in losses.gone):
            return f"{evicts}, since no node can take the place of {nodes.pop()}"
        return None

    def _stalled(self) -> Iterator[Stalled]:
        for name, losses in sorted(self._gangs.items()):
            if len(losses.stopped) > 1:
                idle = self._state.gpus_held_by(losses.stopped.difference(losses.gone))
                pods, title = [e.pod.key for e in losses.gone], title_of(name, losses.gone[0].pod)
                yield Stalled(name, pods, idle, losses.reason or UNSET, title)
