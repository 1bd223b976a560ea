"""The cluster as the scheduler's cache holds it, with every change undoable."""

import contextlib
import functools
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, MutableMapping
from typing import Any, Protocol, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from nodeward.kube.cluster import Cluster
from nodeward.kube.devices import DeviceId, DeviceTaintRule, ResourceClaim, ResourceSlice, SliceSpec
from nodeward.kube.gpus import NodeGpus, gpu_devices, gpu_slices
from nodeward.kube.objects import Node, PriorityClass
from nodeward.kube.pods import Pod
from nodeward.kube.quantity import CPU, MEMORY, PODS, is_gpu
from nodeward.kube.requests import Demand, demand_of
from nodeward.scheduler.cache.arrays import Mask, Numbers
from nodeward.scheduler.cache.topology import Topology
from nodeward.scheduler.dra.ledger import Grant, Ledger
from nodeward.scheduler.features import Features
from nodeward.scheduler.profile import DEFAULT_PROFILES, Profiles

T = TypeVar("T")
K = TypeVar("K")
_MOST_REMEMBERED = 20_000


class PodInfo(Struct, frozen=True, eq=False, gc=False):
    """A pod on a node. It compares by identity."""

    __hash__ = object.__hash__

    pod: Pod
    node: int
    demand: Demand
    grants: tuple[Grant, ...] = ()
    """The allocations of its resource claims."""

    @property
    def devices(self) -> list[DeviceId]:
        return [device for grant in self.grants for device in grant.held]


class Index(Protocol):
    """What a plugin keeps so as not to look at every pod. It starts from the state as it is."""

    def __init__(self, state: "State") -> None: ...

    def update(self, resident: PodInfo, sign: int) -> None: ...


IndexType = TypeVar("IndexType", bound=Index)


class Trial:
    kept = False

    def keep(self) -> None:
        self.kept = True


class State:
    """Nodes by number, the pods on them, and the pods that wait.

    `demand_of` is for a caller that has worked the pods' demands out already.
    """

    def __init__(
        self,
        cluster: Cluster,
        profiles: Profiles = DEFAULT_PROFILES,
        demand_of: Callable[[Pod], Demand] = demand_of,
    ) -> None:
        self.cluster, self.profiles = cluster, profiles
        self.nodes = sorted(cluster.all(Node).values(), key=lambda node: node.name)
        self.number = {node.name: number for number, node in enumerate(self.nodes)}
        self.features = Features.for_nodes(self.nodes)
        self.warnings = cluster.warnings + self.features.warnings
        """What to tell the user with any answer that comes from the scheduler."""
        self.topology = Topology(self.nodes)
        self.everywhere: Mask = np.ones(len(self.nodes), np.bool_)
        self.cordoned: Mask = np.array([node.spec.unschedulable for node in self.nodes], np.bool_)
        self.closed: Mask = ~self.everywhere
        """Cordoned by a simulation, which keeps off even the pods that tolerate a cordon."""
        self.dead: Mask = ~self.everywhere

        self.allocatable: dict[str, Numbers] = defaultdict(self.zeros)
        for number, node in enumerate(self.nodes):
            for resource, units in node.allocatable.units().items():
                self.allocatable[resource][number] = units
        self.requested: dict[str, Numbers] = defaultdict(self.zeros)
        self.scored: dict[str, Numbers] = {CPU: self.zeros(), MEMORY: self.zeros()}
        """As `requested`, with a stand-in for each container that asks for nothing."""
        self.residents: list[dict[PodInfo, None]] = [{} for _ in self.nodes]
        self.in_dump_order: dict[PodInfo, None] = {}
        """All of them, much as they lie in memory, which makes a pass three times as fast."""
        draw = functools.partial(random.Random(0).getrandbits, 52)
        self._tokens: dict[object, int] = defaultdict(draw)
        self.loads = np.array([self._tokens[node.allocatable] for node in self.nodes], np.int64)
        """Equal for nodes of one size with like pods: the sum of a random number for each."""
        self.nominated: dict[str, PodInfo] = {}
        """By pod: those that wait for the victims of their preemption to leave."""
        self.waiting: list[Pod] = []
        self.ledger = Ledger(cluster.all(ResourceClaim))
        self.hanging: dict[str, Pod] = {}
        """The pods that were taken off a dead node, and whose claims live on."""
        self.lost_cards: dict[DeviceId, str] = {}
        """For each device that a simulation has failed, its card."""

        self._free: dict[str, Numbers] = {}
        self._gpus: dict[int, NodeGpus] = {}
        self._indexes: dict[type, Any] = {}
        self._remembered: dict[Hashable, Any] = {}
        self._journal: list[Callable[[], object]] | None = None
        self._populate(demand_of)

    def zeros(self) -> Numbers:
        return np.zeros(len(self.nodes))

    def _populate(self, demand_of: Callable[[Pod], Demand]) -> None:
        alike: dict[Demand, list[int]] = defaultdict(list)
        classes, holders = self.cluster.all(PriorityClass), []
        for key, pod in self.cluster.all(Pod).items():
            if pod.spec.priority is None and (given := classes.get(pod.spec.priority_class_name)):
                pod = replace(pod, spec=replace(pod.spec, priority=given.value))  # a typed file
            number = self.number.get(pod.spec.node_name)
            if number is not None and not pod.finished:
                demand = demand_of(pod)
                grants: tuple[Grant, ...] = ()
                if pod.spec.resource_claims or pod.status.extended_resource_claim_status:
                    holders.append((number, grants := self.ledger.grants_of(pod)))
                resident = PodInfo(pod, number, demand, grants)
                self.residents[number][resident] = self.in_dump_order[resident] = None
                alike[demand].append(number)
            elif pod.waiting:
                self.waiting.append(pod)
                if (number := self.number.get(pod.status.nominated_node_name)) is not None:
                    self.nominated[key] = PodInfo(pod, number, demand_of(pod))
        for demand, numbers in alike.items():
            where = np.array(numbers)
            np.add.at(self.loads, where, self._tokens[demand])
            for resource, units in demand.units.items():
                np.add.at(self.requested[resource], where, float(units))
            for resource, units in demand.scored_resident.items():
                np.add.at(self.scored[resource], where, float(units))
        self.requested[PODS][:] = [len(residents) for residents in self.residents]
        self.waiting.sort(key=queue_order)
        self.ledger.open(holders)

    def all_residents(self) -> Iterator[PodInfo]:
        """Yield the pods node by node."""
        return itertools.chain.from_iterable(self.residents)

    def on(self, node: int) -> list[PodInfo]:
        """List a node's pods in the order of their names, whatever came and went."""
        return sorted(self.residents[node], key=lambda resident: resident.pod.key)

    def resident_of(self, pod: Pod) -> PodInfo | None:
        node = self.number.get(pod.spec.node_name)
        residents = () if node is None else self.residents[node]
        return next((r for r in residents if r.pod.metadata is pod.metadata), None)

    def gpus_of(self, resident: PodInfo) -> int:
        """Count the cards that a pod holds, by requests and by claims. A part of one counts as one."""
        if not resident.demand.gpus and not resident.grants:
            return 0
        return self._gpus_held_on(resident.node, [resident])

    def gpus_held_by(self, residents: Iterable[PodInfo]) -> int:
        """Count the cards that some pods hold between them. One that they share counts once."""
        by_node = defaultdict(list)
        for resident in residents:
            if resident.demand.gpus or resident.grants:
                by_node[resident.node].append(resident)
        return sum(self._gpus_held_on(node, holders) for node, holders in by_node.items())

    def _gpus_held_on(self, node: int, residents: Iterable[PodInfo]) -> int:
        gpus, offered = self.gpus_at(node), self.nodes[node].capacity
        cards: set[str] = set()
        requested: Counter[str] = Counter()
        for resident in residents:
            claimed = gpus.cards_of(resident.devices) if resident.grants else ()
            cards.update(claimed)
            for resource, units in resident.demand.units.items():
                # A request that no device plugin here serves has been met by a claim.
                if is_gpu(resource) and (offered.get(resource) or not claimed):
                    requested[resource] += units
        return len(cards) + gpus.in_cards(requested)

    def gpus_at(self, node: int) -> NodeGpus:
        """Return a node's cards, as the dump has them."""
        if (found := self._gpus.get(node)) is None:
            slices = self._gpu_slices.get(self.nodes[node].name, [])
            devices = gpu_devices(slices, self.cluster.all(DeviceTaintRule).values())
            found = self._gpus[node] = NodeGpus(self.nodes[node], devices)
        return found

    @functools.cached_property
    def _gpu_slices(self) -> dict[str, list[SliceSpec]]:
        return gpu_slices(self.cluster.all(ResourceSlice).values())

    def free(self, resource: str) -> Numbers:
        """Return what each node has left of a resource. The array stays up to date."""
        if (free := self._free.get(resource)) is None:
            free = self._free[resource] = self.allocatable[resource] - self.requested[resource]
        return free

    def index(self, kind: type[IndexType]) -> IndexType:
        """Get the index of a type. It is built at the first call, and kept up to date from then on."""
        if (index := self._indexes.get(kind)) is None:
            index = self._indexes[kind] = kind(self)
        return index

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Cache a value that can be computed again at any time. It outlasts trials."""
        try:
            found: T = self._remembered[key]
        except KeyError:
            if len(self._remembered) > _MOST_REMEMBERED:
                self._remembered.clear()
            found = self._remembered[key] = compute()
        return found

    def add(self, resident: PodInfo) -> None:
        self._move(resident, 1)

    def remove(self, resident: PodInfo) -> None:
        """Take a pod off its node. That frees its claims, unless a dead node never lets it end."""
        if resident.grants and (self.dead[resident.node] or self.nodes[resident.node].unreachable):
            self.hold(resident.node, resident.grants)
            self.put(self.hanging, resident.pod.key, resident.pod)
        self._move(resident, -1)

    def hold(self, node: int, grants: tuple[Grant, ...]) -> None:
        """Keep devices allocated, whichever pods leave."""
        self.ledger.use(node, grants, 1)
        self.on_undo(functools.partial(self.ledger.use, node, grants, -1))

    def resize(self, node: int, resource: str, allocatable: float) -> None:
        growth, token = allocatable - self.allocatable[resource][node], self._tokens[object()]

        def grow(sign: int) -> None:
            self.free(resource)[node] += sign * growth
            self.allocatable[resource][node] += sign * growth
            self.loads[node] += sign * token

        grow(1)
        self.on_undo(lambda: grow(-1))

    def _move(self, resident: PodInfo, sign: int) -> None:
        self._change(resident, sign)
        self.on_undo(functools.partial(self._change, resident, -sign))

    def _change(self, resident: PodInfo, sign: int) -> None:
        node = resident.node
        self.loads[node] += sign * self._tokens[resident.demand]
        if sign > 0:
            self.residents[node][resident] = self.in_dump_order[resident] = None
        else:
            del self.residents[node][resident], self.in_dump_order[resident]
        for resource, units in ((PODS, 1), *resident.demand.units.items()):
            self.free(resource)[node] -= sign * units
            self.requested[resource][node] += sign * units
        for resource, units in resident.demand.scored_resident.items():
            self.scored[resource][node] += sign * units
        if resident.grants:
            self.ledger.use(node, resident.grants, sign)
        for index in self._indexes.values():
            index.update(resident, sign)

    def set(self, array: Mask, node: int, value: bool) -> None:
        """Change one node's entry in one of this state's masks."""
        self.on_undo(functools.partial(array.put, node, array[node]))
        array[node] = value

    def put(self, mapping: MutableMapping[K, T], key: K, value: T | None) -> None:
        """Change a mapping so that a trial undoes it. None takes the key out."""
        if key in mapping:
            self.on_undo(functools.partial(mapping.__setitem__, key, mapping.pop(key)))
        if value is not None:
            mapping[key] = value
            self.on_undo(functools.partial(mapping.pop, key))

    def on_undo(self, undo: Callable[[], object]) -> None:
        if self._journal is not None:
            self._journal.append(undo)

    @contextlib.contextmanager
    def trial(self) -> Iterator[Trial]:
        """Undo the changes made within the block, unless they are kept. Trials nest."""
        outer, trial = self._journal, Trial()
        journal = self._journal = []
        try:
            yield trial
        finally:
            self._journal = outer
            if not trial.kept:
                for undo in reversed(journal):
                    undo()
            elif outer is not None:
                outer += journal


def queue_order(pod: Pod) -> tuple[int, str, str]:
    """The scheduling queue's sort key: the highest priority first, and of equals, the oldest."""
    return -pod.priority, pod.metadata.creation_timestamp or "~", pod.key
