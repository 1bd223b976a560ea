"""The GPU work that a drain stops on Kubernetes."""

from collections.abc import Iterable, Mapping, Sequence, Set

from nodeward.kube.meta import epoch
from nodeward.kube.objects import PriorityClass
from nodeward.kube.pods import Pod
from nodeward.kube.requests import demand_of
from nodeward.kube.workloads.members import gang_of
from nodeward.progress import Progress
from nodeward.protocol.repairs import Hold
from nodeward.repair.allowances import Subject
from nodeward.repair.pricing import Exposure, Stake
from nodeward.scheduler.gangs import Gangs
from nodeward.scheduler.impact import Impact
from nodeward.scheduler.simulation import Simulation
from nodeward.scheduler.state import PodInfo

_SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet")


def is_batch(pod: Pod) -> bool:
    return not pod.controller or pod.controller.kind not in _SERVICES


class Stakes:
    """Follows a simulation. `broken` has the number of broken GPUs on each node that needs a repair."""

    def __init__(
        self, simulation: Simulation, killed: Set[str], broken: Mapping[str, int], now: float
    ) -> None:
        self._simulation, self._state = simulation, simulation.state
        self._killed, self._broken, self._now = killed, broken, now
        self._pods = self._state.cluster.all(Pod)
        self._stopped: dict[str, Stake] = {}
        """By pod, the gangs that a reserved drain has stopped."""
        self._short = self._gangs_that_lack_pods()

    def _gangs_that_lack_pods(self) -> set[str]:
        state, short = self._state, set()
        gangs = (gang_of(pod, state.cluster) for pod in state.waiting)
        for name, gang in {gang.reference: gang for gang in gangs if gang}.items():
            running = [each.pod for each in state.index(Gangs).members[name]]
            if gang.falls_short(len(running) + 1, running):
                short.add(name)
        return short

    def idle_gpus(self, node: str) -> int:
        """Count a node's GPUs that do no work: the free ones, and those of pods that a fault killed."""
        state, number = self._state, self._state.number[node]
        installed = state.gpus_at(number).installed
        working = (each for each in state.residents[number] if self._works(each.pod))
        free = installed - sum(map(state.gpus_of, working))
        return max(free, min(self._broken.get(node, 0), installed))

    def _works(self, pod: Pod) -> bool:
        return not pod.terminating and pod.key not in self._killed

    def exposure(self, node: str, idle: int, left: Sequence[PodInfo], impact: Impact) -> Exposure:
        """Describe a drain that has just been simulated, which took these pods off their nodes."""
        state = self._state
        gpus = {each.pod.key: n for each in left if (n := state.gpus_of(each))}
        pods = {each.pod.key: each.pod for each in left}
        for victim in impact.preempted:
            if pod := self._pods.get(victim.pod):
                pods[pod.key], gpus[pod.key] = pod, demand_of(pod).gpus
        lost = {each.pod for each in impact.lost}
        lost.update(each.pod for each in impact.preempted if not each.replaced)
        stakes, counted = {}, set[str]()
        for gang in impact.stalled:
            others = [
                each for each in state.index(Gangs).members[gang.gang] if each.pod.key not in pods
            ]
            members = [*(pods[key] for key in gang.pods if key in pods), *(e.pod for e in others)]
            total = gang.idle_gpus + sum(gpus.get(key, 0) for key in gang.pods)
            nodes = sorted({state.nodes[each.node].name for each in others})
            if total and not self._killed >= {*gang.pods}:
                stakes[gang.gang] = self._stake(gang.gang, total, members, lost)._replace(
                    nodes=nodes
                )
            counted.update(gang.pods)
        for key in gpus.keys() - counted:
            if gpus[key] and self._works(pods[key]):
                stake = self._stake(key, gpus[key], [pods[key]], lost)
                stakes[stake.name] = stake
        beside = {other for stake in stakes.values() for other in stake.nodes} & self._broken.keys()
        idle_beside = sum(map(self.idle_gpus, beside - {node}))
        return Exposure([stakes[name] for name in sorted(stakes)], idle, idle_beside, self._now)

    def _stake(self, name: str, gpus: int, members: Sequence[Pod], lost: Set[str]) -> Stake:
        keys = [pod.key for pod in members]
        if earlier := next(filter(None, map(self._stopped.get, keys)), None):
            return earlier
        gang = gang_of(members[0], self._state.cluster) if self._short else None
        is_short = bool(gang and gang.reference in self._short)
        return Stake(
            name,
            gpus,
            any(map(is_batch, members)),
            max(filter(None, (epoch(pod.status.start_time) for pod in members)), default=None),
            Progress.joined(Progress.of_annotations(pod.annotations) for pod in members),
            stranded=any(key in self._simulation.waiting for key in keys),
            lost=not lost.isdisjoint(keys),
            stopped=is_short,
            running=not is_short,
            members=sorted(keys),
        )

    def subjects(self, costs: Iterable[Hold], impact: Impact) -> dict[str, list[Subject]]:
        """Describe the pods behind the pods and gangs that some costs name, for scoped allowances."""
        evicted = {gang.gang: gang.pods for gang in impact.stalled}

        def keys_of(name: str) -> list[str]:
            if name not in evicted:
                return [name]
            return [*evicted[name], *(e.pod.key for e in self._state.index(Gangs).members[name])]

        names = (name for hold in costs for name in hold.subjects)
        return {name: [self._subject(self._pods[key]) for key in keys_of(name)] for name in names}

    def _subject(self, pod: Pod) -> Subject:
        given = self._state.cluster.all(PriorityClass).get(pod.spec.priority_class_name)
        priority = given.value if given and pod.spec.priority is None else pod.priority
        return Subject(pod.namespace, pod.labels, priority)

    def stop(self, exposure: Exposure) -> None:
        """Take in a drain that is reserved, so that no other pays for the same gangs."""
        for stake in exposure.stakes:
            if stake.members[1:]:
                self._stopped |= dict.fromkeys(stake.members, stake._replace(stopped=True))

    def restart(self) -> None:
        self._stopped.clear()
        self._short.clear()
