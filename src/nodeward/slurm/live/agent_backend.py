"""The agent's side: it reports in its node's Extra field, and finds orders in Comment."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from nodeward.errors import NodewardError
from nodeward.protocol.health import NodeHealth, SetupTopic, TaskRequest
from nodeward.slurm.client import messages, reasons
from nodeward.slurm.client.control import Slurm
from nodeward.slurm.client.messages import AgentReport
from nodeward.slurm.live import reports
from nodeward.slurm.live.cache import JobCache
from nodeward.slurm.model import Node
from nodeward.sources.model import Reading
from nodeward.times import clock_problem
from nodeward.words import some_of

log = logging.getLogger(__name__)
_DEAF_AFTER, _JOBS_KEPT, _MOST_POLLS_SKIPPED = 120, 900, 15
_BEATS_AT_REST = 5
"""How many heartbeats a sound node leaves out. Each write takes slurmctld's locks and wakes its scheduler."""


class SlurmAgentBackend:
    """Reads its node with each heartbeat, and polls once it needs a repair or is out for one."""

    report_is_lost = can_restart_plugin = reboots_by_slurm = False

    def __init__(
        self,
        slurm: Slurm,
        name: str,
        gpus: Callable[[], Sequence[Reading]],
        heartbeat: float,
        poll: float,
    ) -> None:
        self._slurm, self._name, self._gpus = slurm, name, gpus
        self._heartbeat, self._poll = heartbeat, poll
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._holders = _Holders(slurm)
        self._node: Node | None = None
        self._health: NodeHealth | None = None
        self._answered_at = self._changed_at = time.monotonic()
        self._wrote_at = float("-inf")

    def start(self, wake: Callable[[], None]) -> None:
        threading.Thread(target=self._listen, args=[wake], name="orders", daemon=True).start()

    def _listen(self, wake: Callable[[], None]) -> None:
        asked_at = 0.0
        while not self._closed.wait(self._poll):
            # The longer nothing has changed, the less often it asks.
            quiet = time.monotonic() - self._changed_at
            pause = min(quiet / 10, self._poll * _MOST_POLLS_SKIPPED)
            if not self._expects_orders() or time.monotonic() - asked_at < pause:
                continue
            try:
                with self._lock:  # in case Slurm has lost the report, or the node was drained
                    self._report(self._read_node())
                wake()
            except NodewardError as error:
                log.warning("%s", error)
            asked_at = time.monotonic()

    def _expects_orders(self) -> bool:
        node, health = self._node, self._health
        if node is None or health is None:
            return False
        return bool(health.action.needs_drain or reasons.repair_of(node) or self.order())

    def _read_node(self) -> Node:
        with self._lock:
            node, self._answered_at = self._slurm.node(self._name), time.monotonic()
            if node != self._node:
                self._node, self._changed_at = node, self._answered_at
            return node

    def publish(self, health: NodeHealth) -> None:
        with self._lock:
            if not self._health or _news(health) != _news(self._health):
                self._changed_at = time.monotonic()
            self._health = health
            self._report(self._read_node())

    def _report(self, node: Node) -> None:
        if not self._health:
            return
        report = reports.report_of(self._health, node, self._gpus())
        if node.takes_jobs and not self._health.action.needs_attention:
            report = replace(report, rests=math.ceil(_BEATS_AT_REST * self._heartbeat))
            if time.monotonic() - self._wrote_at < report.rests and _is_told(report, node):
                return
        self._node, self._wrote_at = reports.publish(self._slurm, node, report), time.monotonic()

    def last_report(self) -> NodeHealth | None:
        report = reports.reported(self._read_node().extra)
        return report.health if report else None

    def await_go(self, order: TaskRequest) -> bool:
        """Say yes at once: nothing ignores a drain."""
        return True

    def restart_plugin(self) -> None:
        """Do nothing: Slurm has no device plugin."""

    def order(self) -> TaskRequest | None:
        return messages.dispatch_in(self._node.comment).order if self._node else None

    def refusal_reason(self, order: TaskRequest) -> str | None:
        node = self._read_node()
        if node.in_service:
            return "the node is not drained"
        if reasons.repair_of(node) != order.repair and not order.borrowed_cordon:
            return "the node's drain is not this repair's"
        if order.gpus and (holders := self.holders(max_age=0)) is not None:
            uuids = [gpu.uuid or "" for gpu in self._gpus() if gpu.pci in order.gpus]
            jobs = sorted({job for uuid in uuids for job in holders.get(uuid, ())})
        else:
            jobs = [job.id for job in self._slurm.allocations([self._name])]
            if node.busy and not jobs:
                return "the node is busy"
        return f"the node still runs {some_of(jobs)}" if jobs else None

    def claim(self, order: TaskRequest, health: NodeHealth) -> bool:
        """Publish, then look for the order. The controller withdraws, then looks: one sees the other."""
        with self._lock:
            self.publish(health)
            self._read_node()
            return self.order() == order

    def holders(self, max_age: float = _JOBS_KEPT) -> Mapping[str, Sequence[str]] | None:
        """List each GPU's jobs, if the node is drained. Else thousands might fetch every job at once."""
        with self._lock:
            node = self._node
            report = reports.reported(node.extra) if node else None
            if not (node and report) or node.in_service:
                return None
            uuids = {gpu.pci: gpu.uuid for gpu in report.health.components}
            uuids |= {gpu.pci: gpu.uuid for gpu in self._gpus() if gpu.uuid}
            cards = report.cards if report.indexed else ()
            try:
                return self._holders.of(node, list(map(uuids.get, cards)), max_age)
            except NodewardError as error:  # it must not keep the node's health from going out
                log.warning("%s", error)
                return None

    def park(self, parked: bool) -> None:
        """Do nothing: Slurm has no service of its own that holds a GPU."""

    def setup_problems(self) -> dict[str, str]:
        problems = {}
        if self.reboots_by_slurm:
            has_one = self._slurm.config().get("RebootProgram")
            problems[SetupTopic.REBOOT.value] = "" if has_one else "slurm.conf has no RebootProgram"
        with contextlib.suppress(NodewardError):  # a node may have no sdiag
            before, theirs, after = time.time(), self._slurm.time(), time.time()
            ahead = min(max(theirs, before), after) - theirs
            problems[SetupTopic.CLOCK.value] = clock_problem(ahead, "slurmctld's")
        return problems

    def health_error(self) -> str | None:
        waited = time.monotonic() - self._answered_at
        patience = _DEAF_AFTER + (0 if self._expects_orders() else self._heartbeat)
        return f"Slurm has not answered for {waited:.0f} s" if waited > patience else None

    def close(self) -> None:
        self._closed.set()


def _is_told(report: AgentReport, node: Node) -> bool:
    """Say whether a node has this report already, but for its date."""
    if (last := reports.reported(node.extra)) is None:
        return False
    redated = replace(report, health=replace(report.health, heard_at=last.health.heard_at))
    return messages.written(node.extra, redated) == node.extra


def _news(health: NodeHealth) -> object:
    return health.action, health.urgency, health.receipt, health.unchecked


class _Holders:
    """Knows which of a node's jobs has which GPU."""

    def __init__(self, slurm: Slurm) -> None:
        self._slurm, self._jobs = slurm, JobCache(slurm)
        self._indices: dict[tuple[int, int | None], tuple[int, ...] | None] = {}
        """The GPUs of each job's run. Slurm forgets them as soon as a job begins to end."""

    def of(
        self, node: Node, uuids: Sequence[str | None], max_age: float
    ) -> Mapping[str, Sequence[str]] | None:
        """List the jobs by GPU, given the UUID of each index, unless some job's are not known."""
        jobs = {(j.number, j.start): j for j in self._jobs.of([node], max_age)[node.name]}
        for run in jobs.keys() - self._indices.keys():
            detail = self._slurm.job(jobs[run].number)
            self._indices[run] = detail.nodes.get(node.name) if detail else None
        self._indices = {run: self._indices[run] for run in jobs}
        holders: dict[str, list[str]] = {}
        for run, indices in self._indices.items():
            if indices is None:
                return None
            for index in indices:
                if not (uuid := uuids[index] if index < len(uuids) else None):
                    return None
                holders.setdefault(uuid, []).append(jobs[run].id)
        return holders
