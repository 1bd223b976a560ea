"""The work that a fault has certainly stopped already."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Protocol

from nodeward.kube.meta import timestamp
from nodeward.scheduler.gangs import Gangs, gang_of
from nodeward.scheduler.state import PodInfo, State


class Faulty(Protocol):
    @property
    def broken(self) -> bool: ...

    @property
    def last_fault(self) -> datetime | None: ...


def killed_pods(state: State, verdicts: Mapping[int, Sequence[Faulty]]) -> set[str]:
    """The holders of broken GPUs, and their gangs.

    The API server does not know which pod has which GPU. But a pod with more GPUs than its node
    has sound ones must hold a broken one.
    """
    holders = []
    for node, gpus in verdicts.items():
        if broken := [gpu for gpu in gpus if gpu.broken]:
            holders += [r for r in state.residents[node] if _must_hold_one(r, broken, state)]
    return with_gangs(state, holders)


def with_gangs(state: State, residents: Iterable[PodInfo]) -> set[str]:
    killed = set()
    for resident in residents:
        gang = gang_of(resident.pod, state.cluster)
        members = state.index(Gangs).members[gang] if gang else ()
        killed |= {member.pod.key for member in (resident, *members)}
    return killed


def _must_hold_one(resident: PodInfo, broken: Sequence[Faulty], state: State) -> bool:
    kinds = state.nodes[resident.node].gpus
    if (
        len(kinds) != 1 or resident.demand.gpus == 0
    ):  # with MIG, the broken GPU may be of another kind
        return False
    ((resource, capacity),) = kinds.items()
    if resident.demand.gpus <= capacity - len(broken):
        return False
    pod, times = resident.pod, [gpu.last_fault for gpu in broken]
    if all(times):
        # A pod that started later and is ready has sound GPUs: the verdict must be stale.
        latest = max(timestamp(time) for time in times if time)
        return not pod.ready or (pod.status.start_time or "") <= latest
    # A device plugin that restarts forgets a GPU that is gone. The node then looks smaller than
    # its like, and the pod may have come later.
    whole = capacity + len(broken)
    return capacity == 1 or all(node.gpus.get(resource) != whole for node in state.nodes)
