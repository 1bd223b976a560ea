"""What the controller does on Slurm besides the steps of a repair."""

import logging
from collections import deque
from collections.abc import Iterable, Set
from datetime import datetime
from typing import NamedTuple

from nodeward.errors import NodewardError
from nodeward.live.controller.backend import Evictions
from nodeward.repair.flow import Cordon, Phase, RepairState
from nodeward.slurm.client import reasons
from nodeward.slurm.client.commands import SlurmError
from nodeward.slurm.client.control import Slurm
from nodeward.slurm.client.messages import AgentReport
from nodeward.slurm.live import job_notes, reports
from nodeward.slurm.live.cache import NodeCache
from nodeward.slurm.live.node_view import cordon_of, require_drain
from nodeward.slurm.model import Job, Node
from nodeward.slurm.predictor import Requeue

log = logging.getLogger(__name__)
_MOST_NOTED_A_PASS, _MOST_TRIES = 3, 5


class _Fault(NamedTuple):
    node: Node
    report: AgentReport
    seen: datetime
    tries: int = 0


class Housekeeping:
    def __init__(self, slurm: Slurm, cache: NodeCache) -> None:
        self._slurm, self._cache = slurm, cache
        self._known: set[tuple[str, datetime | None]] = set()
        self._unnoted: deque[_Fault] = deque()
        self.requeued = Evictions()

    def reconcile(self, repairs: Iterable[RepairState], *, frees_hit_jobs: bool) -> None:
        """Look after each open repair. One node's trouble holds no other up."""
        for state in (state for state in repairs if state.node in self._cache.nodes):
            try:
                self._keep_drained(state)
                # A job on a broken GPU only hangs, so it need not wait for the node's other jobs.
                if frees_hit_jobs and state.phase is Phase.WAITING:
                    self.requeue(state, Requeue.HIT)
            except NodewardError as error:
                log.warning("%s", error, extra={"node": state.node})
            except Exception:
                log.exception("its drain was not looked after", extra={"node": state.node})

    def requeue(self, state: RepairState, which: Requeue, among: Set[str] | None = None) -> None:
        cache, name = self._cache, state.node

        def due() -> list[Job]:
            jobs, report = cache.jobs([name])[name], reports.reported(cache.nodes[name].extra)
            health = report.health if report else None
            chosen = (job for job in jobs if among is None or job.id in among)
            return [j for j in chosen if j.requeueable and not j.ending and which.covers(j, health)]

        if due():
            require_drain(cache.refresh(name), state)
            cache.jobs([name], max_age=0)
            for job in due():
                log.info("requeueing job %s", job.id, extra={"node": name})
                self._slurm.requeue(job)
                self.requeued.add(state, job.id)
            cache.refresh(name)
            cache.jobs([name], max_age=0)

    def note_faults(self, faulty: Set[str]) -> None:
        # Before new faults are taken in, so that their drains come first.
        for _ in range(min(len(self._unnoted), _MOST_NOTED_A_PASS)):
            self._note(self._unnoted.popleft())
        known, self._known = self._known, set()
        for name in sorted(faulty):
            if report := reports.reported((node := self._cache.nodes[name]).extra):
                faults = {(name, gpu.first_fault) for gpu in report.health.faulty}
                self._known |= faults
                if faults - known:
                    self._unnoted.append(_Fault(node, report, self._cache.clock.now()))

    def _keep_drained(self, state: RepairState) -> None:
        """Renew a drain that Slurm has half undone.

        It can erase the reason. And 22.05 drops the drain when a reboot times out, and may then
        revive the node.
        """
        node = self._cache.nodes[state.node]
        is_rebooting = node.reason and any(flag.startswith("REBOOT") for flag in node.state)
        if "DRAIN" in node.state and (is_rebooting or not reasons.is_erased(node)):
            return
        if cordon_of(node, state) is Cordon.OURS:
            node = self._cache.refresh(state.node)
            if cordon_of(node, state) is Cordon.OURS:
                own = reasons.reason_for(state.fault, state.id)
                self._slurm.drain(node.name, own if reasons.is_erased(node) else node.reason)

    def _note(self, fault: _Fault) -> None:
        try:
            job_notes.note_fault(self._slurm, fault.node, fault.report, fault.seen)
        except SlurmError as error:
            if fault.tries + 1 < _MOST_TRIES:
                self._unnoted.append(fault._replace(tries=fault.tries + 1))
            else:
                extra = {"node": fault.node.name}
                log.warning("the fault was not noted on its jobs: %s", error, extra=extra)
        except Exception:
            log.exception("the fault was not noted on its jobs", extra={"node": fault.node.name})
