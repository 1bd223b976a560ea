"""The controller's side. Every write is conditional, as a Lease alone keeps no old leader out."""

import contextlib
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from itertools import islice
from socket import gethostname

from msgspec.structs import replace

from nodeward.clock import REAL_CLOCK, Clock
from nodeward.errors import NodewardError
from nodeward.kube.site_kinds import SiteKinds
from nodeward.kubeapi.client import ApiError, Client
from nodeward.kubeapi.events import Events
from nodeward.kubeapi.lease import Lease
from nodeward.kubeapi.node_health import NodeHealth, Orders
from nodeward.kubeapi.repairs import NodeMaintenance, NodeRepair, put_fleet
from nodeward.kubeapi.resources import CORDON, FIELD_MANAGER, GROUP, MERGE_PATCH, node_path
from nodeward.live.controller.backend import FleetSnapshot
from nodeward.live.kubernetes import views
from nodeward.live.kubernetes.cache import ClusterCache, KnownNode
from nodeward.live.kubernetes.drains import Drains
from nodeward.live.kubernetes.testing import Manifest, NodeTestJobs
from nodeward.protocol.health import Task
from nodeward.protocol.maintenance import Request
from nodeward.protocol.notices import Notice
from nodeward.repair.flow import NodeView, Record, RepairState, Work
from nodeward.repair.flow.fleet import FleetStatus, Overview
from nodeward.repair.kubernetes import KubernetesPredictor
from nodeward.scheduler.profile import Profiles
from nodeward.scheduler.state import State

_BATCH_SIZE = 50
"""How many conditions are put right at once. The rest wait for the next heartbeat."""


class KubernetesBackend:
    def __init__(
        self,
        client: Client,
        profiles: Profiles,
        namespace: str,
        lease: int,
        silence: float,
        clock: Clock = REAL_CLOCK,
        site_kinds: SiteKinds | None = None,
        test_job: Manifest | None = None,
    ) -> None:
        self._client, self._profiles = client, profiles
        self._site_kinds = site_kinds or {}
        self._name = f"{gethostname()}_{uuid.uuid4().hex[:8]}"
        self._lease = Lease(client, namespace, self._name, lease)
        self._wake: Callable[[], None] = lambda: None
        self.cache = ClusterCache(client, lambda: self._wake(), clock, silence)
        self._drains = Drains(client, self.cache)
        self._test_jobs = NodeTestJobs(client, self.cache, test_job) if test_job else None
        self._events = Events(client, "nodeward-controller")
        self._term: int | None = None
        self._repairs: dict[str, NodeRepair] = {}
        self._viewed: tuple[KnownNode | None, NodeHealth | None] = None, None
        """What the last decision was made on, and so what its write is conditional on."""

    def start(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        for watch in self.cache.watches:
            watch.start()
        self._lease.start()

    def snapshot(self) -> FleetSnapshot | None:
        if (term := self._lease.term) is None or not self.cache.can_step:
            self.cache.hearing.went_blind()
            return None
        if term != self._term:
            self.cache.hearing.went_blind()
            self._take_over(term)
            self._term = term
        self._repairs = self.cache.repairs.copy()
        self.cache.hearing.saw()
        return views.snapshot_of(self.cache, self._repairs)

    def _take_over(self, term: int) -> None:
        """Touch each open repair, to fail any write that the last leader still has in flight."""
        cache = self.cache
        cache.repairs.catch_up()
        for name, found in cache.repairs.copy().items():
            if found.status and found.status.repair.open:
                stamp = {"annotations": {f"{GROUP}/leader": f"{self._name}/{term}"}}
                answer = self._client.send(
                    "PATCH", found.path(name), {"metadata": stamp}, MERGE_PATCH
                )
                cache.repairs.accept(answer)
        for watch in (cache.nodes, cache.healths, cache.fleets):  # they may lag its last writes
            watch.catch_up()

    def view(self, node: str) -> NodeView:
        self._viewed = self.cache.nodes.items.get(node), self.cache.healths.items.get(node)
        pods, repair = self.cache.pods_on(node), self._repairs.get(node)
        view = views.view_of(node, *self._viewed, repair, pods, self.cache)
        state = repair.status.repair if repair and repair.status else None
        job = self._test_jobs.view(state) if self._test_jobs and state and state.open else None
        return replace(view, evicted=self._drains.evicted.of(state), test_job=job)

    def labels(self) -> dict[str, Mapping[str, str]]:
        return {name: known.marks.labels for name, known in self.cache.nodes.copy().items()}

    def predictor(self) -> KubernetesPredictor | None:
        cache = self.cache
        if self._drains.unsettled or not cache.can_predict:
            return None
        records = {name: r.status for name, r in cache.repairs.copy().items() if r.status}
        healths = {name: h.status for name, h in cache.healths.copy().items() if h.status}
        cluster = cache.cluster()
        cluster.site_kinds = self._site_kinds
        state = State(cluster, self._profiles, cache.demand_of)
        return views.predictor_of(state, records, healths, cache.clock.now())

    def save(self, node: str, record: Record | None) -> None:
        client, accept = self._client, self.cache.repairs.accept
        known = self._repairs.get(node) or accept(NodeRepair.create(client, node))
        version = known.metadata.resource_version
        if record is None:
            client.send("DELETE", known.path(node), {"preconditions": {"resourceVersion": version}})
        else:
            self._repairs[node] = accept(NodeRepair.put(client, node, "status", record, version))

    def fence(self) -> None:
        self._lease.confirm(self._term)

    def cordon(self, state: RepairState) -> None:
        self._patch_node(state.node, state.id, {"unschedulable": True})

    def uncordon(self, state: RepairState) -> None:
        ours = self._viewed[0] and self._viewed[0].marks.ours
        self._patch_node(state.node, None, {"unschedulable": None} if ours else {})

    def _patch_node(self, node: str, mark: str | None, spec: Mapping[str, object]) -> None:
        """Change the cordon and its mark together."""
        if (known := self._viewed[0]) is None:
            return
        metadata = {"resourceVersion": known.marks.version, "annotations": {CORDON: mark}}
        path = f"{node_path(node)}?fieldManager={FIELD_MANAGER}"
        with self._unless_overtaken():
            answer = self._client.send(
                "PATCH", path, {"metadata": metadata, "spec": spec}, MERGE_PATCH
            )
            self.cache.nodes.accept(answer)

    def notify(self, state: RepairState) -> None:
        self._drains.notify(state, self._events)

    def evict(self, state: RepairState, work: Sequence[Work]) -> str | None:
        if self._lease.term != self._term:
            raise NodewardError("this controller no longer leads")
        return self._drains.evict(state, work)

    def order(self, state: RepairState) -> None:
        if (order := state.order) and order.task.takes_gpus:
            self._drains.confirm_clear(state, self._viewed[1])
        if order and order.task is Task.REBOOT_NODE:
            # A pod that tolerates the cordon can come at any time, and the agent cannot list pods.
            order = replace(order, needs_go=True, go=views.awaits_go(self._viewed[1]))
        self._put_order(state.node, Orders(order))

    def test(self, state: RepairState) -> None:
        if self._test_jobs:
            self._test_jobs.start(state)

    def end_test(self, state: RepairState) -> None:
        if self._test_jobs:
            self._test_jobs.end(state)

    def withdraw(self, node: str) -> None:
        self._put_order(node, Orders())

    def _put_order(self, node: str, orders: Orders) -> None:
        if (health := self._viewed[1]) is not None:
            version = health.metadata.resource_version
            with self._unless_overtaken():
                self.cache.healths.accept(health.put(self._client, node, "spec", orders, version))

    @contextlib.contextmanager
    def _unless_overtaken(self) -> Iterator[None]:
        """Ignore a conflict: the write that came first will start another pass."""
        try:
            yield
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            self._wake()

    def announce(self, notice: Notice) -> None:
        if notice.node and notice.phase:
            word = notice.topic if notice.for_people else notice.phase
            self._events.emit(
                notice.node, f"Repair{word.title()}", notice.text, warning=notice.for_people
            )

    def publish(self, status: FleetStatus) -> None:
        if self._test_jobs:
            status = replace(status, test_namespace=self._test_jobs.namespace)
        self.cache.fleets.accept(put_fleet(self._client, "status", status))
        for node, condition in islice(views.stale_conditions(self.cache), _BATCH_SIZE):
            condition.show(self._client, node)

    def publish_progress(self, request: Request) -> None:
        stored = NodeMaintenance.put(self._client, request.name, "status", request.status)
        self.cache.maintenance.accept(stored)

    def detailed(self, overview: Overview) -> Overview:
        return views.detailed(overview, self.cache)

    def health_error(self) -> str | None:
        return self.cache.health_error() or self._lease.health_error()

    def close(self) -> None:
        self._lease.close()
        for watch in self.cache.watches:
            watch.close()
