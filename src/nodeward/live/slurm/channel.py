"""The agent's side: it reports in its node's Extra field, and finds orders in Comment."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from nodeward.errors import NodewardError
from nodeward.health.node import NodeHealth, Order
from nodeward.health.survey import Survey
from nodeward.live.slurm import reports
from nodeward.live.slurm.occupancy import Occupancy
from nodeward.repair.slurm_cluster import Node
from nodeward.slurm import messages, reasons
from nodeward.slurm.control import Slurm
from nodeward.words import some_of

log = logging.getLogger(__name__)
_DEAF_AFTER = 120


class SlurmChannel:
    """It asks Slurm only with each heartbeat, until its node needs a repair or is out for one."""

    def __init__(
        self, slurm: Slurm, name: str, survey: Callable[[], Survey], heartbeat: float, poll: float
    ) -> None:
        self._slurm, self._name, self._survey = slurm, name, survey
        self._heartbeat, self._poll = heartbeat, poll
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._occupancy = Occupancy(slurm)
        self._indices: dict[tuple[int, int | None], tuple[int, ...] | None] = {}
        self._node: Node | None = None
        self._health: NodeHealth | None = None
        self._answered_at = time.monotonic()

    def start(self, wake: Callable[[], None]) -> None:
        threading.Thread(target=self._listen, args=[wake], name="orders", daemon=True).start()

    def _listen(self, wake: Callable[[], None]) -> None:
        failures = 0
        while not self._closed.wait(self._poll * min(2**failures, 16)):
            try:
                if self._expects_orders():
                    with self._lock:
                        # Slurm can lose the field, and its form depends on the node's state.
                        self._report(self._look())
                    wake()
                failures = 0
            except NodewardError as error:
                failures = min(failures + 1, 10)
                log.warning("%s", error)

    def _expects_orders(self) -> bool:
        node, health = self._node, self._health
        if node is None or health is None:
            return False
        return bool(health.action.needs_drain or reasons.repair_of(node) or self.order())

    def _look(self) -> Node:
        with self._lock:
            self._node, self._answered_at = self._slurm.node(self._name), time.monotonic()
            return self._node

    def publish(self, health: NodeHealth) -> None:
        with self._lock:
            self._health = health
            self._report(self._look())

    def _report(self, node: Node) -> None:
        if self._health:
            report = reports.report_of(self._health, node, self._survey())
            self._node = reports.publish(self._slurm, node, report)

    def order(self) -> Order | None:
        return messages.dispatch_in(self._node.comment).order if self._node else None

    def objection(self, order: Order) -> str | None:
        node = self._look()
        if node.in_service:
            return "the node is not drained"
        if reasons.repair_of(node) != order.repair and not order.borrowed_cordon:
            return "the node's drain is not this repair's"
        jobs = [job.id for job in self._slurm.allocations([self._name])]
        # Where some GPUs are reset alone and their holders are known, those were checked.
        if (jobs or node.busy) and not (order.gpus and self.holders() is not None):
            return f"the node still runs {some_of(jobs) or 'a job'}"
        return None

    def claim(self, order: Order, health: NodeHealth) -> bool:
        """The controller withdraws and then looks for a receipt, so one of the two sees the other."""
        with self._lock:
            self.publish(health)
            self._look()
            return self.order() == order

    def holders(self) -> Mapping[str, Sequence[str]] | None:
        with self._lock:
            node = self._node or self._look()
            report = reports.reported(node.extra)
            cards = report.cards if report and report.indexed else ()
            uuids = {gpu.pci: gpu.uuid for gpu in report.health.gpus} if report else {}
            uuids |= {gpu.pci: gpu.uuid for gpu in self._survey().gpus if gpu.uuid}
            holders: dict[str, list[str]] = {}
            for job, indices in self._held(node).items():
                if indices is None or max(indices, default=-1) >= len(cards):
                    return None
                for index in indices:
                    if not (uuid := uuids.get(cards[index])):
                        return None
                    holders.setdefault(uuid, []).append(job)
            return holders

    def _held(self, node: Node) -> dict[str, tuple[int, ...] | None]:
        """Slurm forgets a job's indices as soon as it begins to end, so they are kept."""
        jobs = {(job.number, job.start): job for job in self._occupancy.of([node])[node.name]}
        for key in jobs.keys() - self._indices.keys():
            detail = self._slurm.job(jobs[key].number)
            self._indices[key] = detail.nodes.get(self._name) if detail else None
        self._indices = {key: self._indices[key] for key in jobs}
        return {job.id: self._indices[key] for key, job in jobs.items()}

    def park(self, parked: bool) -> None:
        """Slurm has no service of its own that holds a GPU."""

    def trouble(self) -> str | None:
        waited = time.monotonic() - self._answered_at
        patience = _DEAF_AFTER + (0 if self._expects_orders() else self._heartbeat)
        return f"Slurm has not answered for {waited:.0f} s" if waited > patience else None

    def close(self) -> None:
        self._closed.set()
