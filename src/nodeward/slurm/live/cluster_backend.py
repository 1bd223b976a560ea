"""The controller's side: a cordon is a drain, and an eviction is a wait or a requeue."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from typing import NamedTuple

from msgspec.structs import replace

from nodeward.clock import REAL_CLOCK, Clock
from nodeward.errors import NodewardError
from nodeward.live.controller.backend import FleetSnapshot
from nodeward.progress import UNSTATED
from nodeward.protocol.health import NodeHealth, Task
from nodeward.protocol.maintenance import Request
from nodeward.protocol.notices import Notice
from nodeward.repair.allowances import Allowed
from nodeward.repair.flow import (
    Cordon,
    NodeView,
    OperatorRequest,
    Phase,
    Record,
    RepairState,
    Switch,
    Work,
    in_the_way,
)
from nodeward.repair.flow.fleet import FleetStatus, Overview
from nodeward.slurm.client import reasons
from nodeward.slurm.client.commands import SlurmError
from nodeward.slurm.client.control import Slurm
from nodeward.slurm.live import reports
from nodeward.slurm.live.cache import JobCache, NodeCache
from nodeward.slurm.live.hearing import SlurmHearing
from nodeward.slurm.live.housekeeping import Housekeeping
from nodeward.slurm.live.journal import Journal
from nodeward.slurm.live.lease import DoubtfulRivalError, Leader, RivalError
from nodeward.slurm.live.node_view import cordon_of, detailed, is_down, require_drain, view_of
from nodeward.slurm.live.testing import NodeTestJobs, Script
from nodeward.slurm.model import SlurmCluster
from nodeward.slurm.predictor import Requeue, SlurmPredictor, work_of

_BLIND_AFTER, _JOBS_KEPT = 120, 20
NOTICE_SIGNAL = "USR1"


class Options(NamedTuple):
    enabled: frozenset[Switch]
    """A controller that only observes writes nothing to Slurm."""
    requeue: Requeue = Requeue.NONE
    poll: float = 2
    agent_silence: float = 300
    allow: Allowed = frozenset()
    test_job: Script | None = None


class SlurmBackend:
    def __init__(
        self, slurm: Slurm, journal: Journal, options: Options, clock: Clock = REAL_CLOCK
    ) -> None:
        self._clock, self._allowed = clock, options.allow
        self._signalled: dict[str, float] = {}
        """By job, until when its notice lasts."""
        self._slurm, self._journal, self._requeue = slurm, journal, options.requeue
        self._frees_hit_jobs = Switch.DRAIN in options.enabled and self._requeue is not Requeue.NONE
        self._hearing = SlurmHearing(clock, options.agent_silence)
        self._unreadable: dict[str, str] = {}
        self._records = journal.records(self._unreadable)
        self._cache = NodeCache(slurm, options.poll, clock)
        self._leader = Leader(self._cache, journal.identity()) if options.enabled else None
        self._housekeeping = Housekeeping(slurm, self._cache)
        self._test_jobs = NodeTestJobs(slurm, self._cache, options.test_job)
        self._pages_jobs = JobCache(slurm, clock)
        self._requests: dict[str, OperatorRequest] = {}
        self._drain_seen_at: dict[str, float] = {}
        self._seen_at = self._clock.monotonic()

    def start(self, wake: Callable[[], None]) -> None:
        """Refuse if another controller is at work. A Slurm that is down is waited for."""
        with contextlib.suppress(SlurmError, DoubtfulRivalError):
            self._cache.poll()
            if self._leader:
                self._leader.leads(self._clock.now())

    def snapshot(self) -> FleetSnapshot | None:
        cache = self._cache
        try:
            cache.poll()
            leads = not self._leader or self._leader.leads(self._clock.now())
        except NodewardError:
            self._hearing.went_blind()
            raise
        if not leads:
            self._hearing.went_blind()
            return None
        self._hearing.saw()
        self._seen_at, self._requests = self._clock.monotonic(), self._journal.requests()
        self._read_mended_records()
        healths, silent, hung = self._listen()
        faulty = {name for name, health in healths.items() if health.action.needs_drain}
        watched = {n for n, r in self._records.items() if r.repair.open or r.repair.dismissed}
        unsettled = set(self._requests)
        if self._leader:
            marked = (name for name, node in cache.nodes.items() if node.comment)
            unsettled.update(name for name in marked if cache.dispatch(name).order)
        cache.jobs(faulty | watched | unsettled | hung, _JOBS_KEPT)  # all in one call
        paused = self._journal.paused()
        if self._leader:
            repairs = [record.repair for record in self._records.values() if record.repair.open]
            self._test_jobs.follow(repairs)
            self._housekeeping.reconcile(
                repairs, frees_hit_jobs=self._frees_hit_jobs and not paused
            )
            self._housekeeping.note_faults(faulty)
        known = self._journal.acknowledged(), self._journal.status(), self._unreadable
        return FleetSnapshot(
            healths,
            silent,
            dict(self._records),
            paused,
            unsettled,
            hung,
            *known,
            self._journal.maintenance(),
        )

    def _read_mended_records(self) -> None:
        """Try the unreadable records again, since a person may have mended or deleted them."""
        errors: dict[str, str] = {}
        for node in self._unreadable:
            self._records |= self._journal.records(errors, node)
        self._unreadable = errors

    def _listen(self) -> tuple[dict[str, NodeHealth], set[str], set[str]]:
        """Return the health of the managed nodes, those that are silent, and those that hang."""
        healths, silent, hung = {}, set(), set()
        for name, node in self._cache.nodes.items():
            record = self._records.get(name)
            if reports.exemption(node, under_repair=bool(record and record.repair.open)):
                continue
            if report := reports.reported(node.extra):
                healths[name] = report.health
            if not self._hearing.hears(node, report):
                silent.add(name)
                if report and is_down(node) and not reasons.is_spoken_for(node):
                    hung.add(name)
        return healths, silent, hung

    def view(self, node: str) -> NodeView:
        request = self._requests.get(node)
        if (known := self._cache.nodes.get(node)) is None:
            return NodeView(unmanaged="Slurm no longer has the node.", request=request)
        state = record.repair if (record := self._records.get(node)) else None
        order = self._cache.dispatch(node).order if self._leader else None
        jobs = self._cache.jobs([node])[node]
        view = view_of(
            known,
            jobs,
            state,
            order,
            request,
            self._clock.now(),
            self._hearing,
            self._requeue,
            self._allowed,
        )
        if state and state.open and state.test_job:
            view = replace(view, test_job=self._test_jobs.view(state))
            if view.cordon is Cordon.NONE and self._test_jobs.has_reserved(state):
                view = replace(view, cordon=Cordon.OURS, marked=True)
        ended = [work_of(job) for job in self._cache.job_cache.last_on(node) if not job.on_nodes]
        notified = {name for job in state.notified for name in job.members} if state else set()
        running = (job.id for job in jobs if job.id in notified and not job.ending)
        checkpoints = {
            name: self._cache.progress().get(name, UNSTATED).checkpoint or 0 for name in running
        }
        return replace(
            view,
            wiped=self._went_with_a_restart(view, state) or view.wiped,
            checkpoints=checkpoints,
            ended=ended,
            evicted=self._housekeeping.requeued.of(state),
        )

    def _went_with_a_restart(self, view: NodeView, state: RepairState | None) -> bool:
        """Say whether a drain that is gone may have gone by nobody's word, while nobody looked.

        A job can wake a node that Slurm has powered down, and slurmctld can lose its last changes.
        """
        if not (state and state.open and state.cordoned_at) or state.phase is Phase.RETURNING:
            return False
        if view.cordon is not Cordon.NONE:
            self._drain_seen_at[state.node] = self._cache.polled_at
            return False
        seen_at = max(self._drain_seen_at.get(state.node, 0), state.cordoned_at.timestamp())
        return self._slurm.restarted_at(state.node) >= int(seen_at)

    def labels(self) -> dict[str, Mapping[str, str]]:
        return {name: node.labels for name, node in self._cache.nodes.items()}

    def predictor(self) -> SlurmPredictor:
        nodes, said = list(self._cache.nodes.values()), self._cache.progress()
        jobs = {job.number: job for n in nodes for job in self._cache.job_cache.last_on(n.name)}
        stated = [replace(job, progress=said.get(job.id, UNSTATED), ran=0) for job in jobs.values()]
        told = ((node.name, reports.reported(node.extra)) for node in nodes)
        faulty = {name: each.health for name, each in told if each and each.health.faulty}
        return SlurmPredictor(
            SlurmCluster(nodes, stated), {}, UTC, faulty, self._clock.now().timestamp()
        )

    def save(self, node: str, record: Record | None) -> None:
        self._journal.save(node, record)
        if record:
            self._records[node] = record
        else:
            self._records.pop(node, None)

    def fence(self) -> None:
        """Raise if the lease may have lapsed. The journal's lock lasts as long as the process."""
        if self._clock.monotonic() - self._seen_at > _BLIND_AFTER:
            raise RivalError("this pass has taken so long that another controller may lead")

    def cordon(self, state: RepairState) -> None:
        if cordon_of(self._cache.refresh(state.node), state) is Cordon.NONE:
            self._slurm.drain(state.node, reasons.reason_for(state.fault, state.id))
            self._cache.refresh(state.node)

    def notify(self, state: RepairState) -> None:
        """Signal each job once, though several of its nodes give it notice."""
        now = self._clock.monotonic()
        self._signalled = {job: until for job, until in self._signalled.items() if until > now}
        notices = {name: job.seconds for job in state.notified for name in job.members}
        for job in self._cache.jobs([state.node])[state.node]:
            if job.id in notices and job.id not in self._signalled and not job.ending:
                self._slurm.signal(job, NOTICE_SIGNAL)
                self._signalled[job.id] = now + notices[job.id]

    def evict(self, state: RepairState, work: Sequence[Work]) -> str | None:
        self._housekeeping.requeue(state, Requeue.ALL, {each.name for each in work})
        return None

    def order(self, state: RepairState) -> None:
        require_drain(self._cache.refresh(state.node), state)
        if state.order and state.order.task is not Task.VERIFY:
            self._cache.jobs([state.node], max_age=0)
            if in_the_way(state, self.view(state.node)):
                raise NodewardError("a job is on the node")
        self._cache.put_order(state.node, state.order)

    def test(self, state: RepairState) -> None:
        self._test_jobs.advance(state)

    def end_test(self, state: RepairState) -> None:
        self._test_jobs.end(state)

    def withdraw(self, node: str) -> None:
        """Remove the order. The agent leaves its receipt before it looks, so one sees the other."""
        self._cache.put_order(node, None)

    def uncordon(self, state: RepairState) -> None:
        before = self.view(state.node).health
        node = self._cache.refresh(state.node)
        after = self.view(state.node).health
        if before and after and after.action.strength > before.action.strength:
            raise NodewardError("the agent has found a new fault")
        if cordon_of(node, state) is Cordon.OURS:
            self._slurm.resume(state.node)
            self._cache.refresh(state.node)

    def announce(self, notice: Notice) -> None:
        """Do nothing. Slurm has no events, and a new reason could overwrite an administrator's."""

    def publish(self, status: FleetStatus) -> None:
        self._journal.publish(status)

    def publish_progress(self, request: Request) -> None:
        self._journal.publish_progress(request)

    def detailed(self, overview: Overview) -> Overview:
        nodes, jobs = list(self._cache.nodes.values()), {}
        with contextlib.suppress(SlurmError):  # the page says so if Slurm stays away
            jobs = self._pages_jobs.of([node for node in nodes if node.busy], _JOBS_KEPT)
        return detailed(overview, nodes, jobs)

    def health_error(self) -> str | None:
        waited = self._clock.monotonic() - self._seen_at
        return f"the nodes have not been read for {waited:.0f} s" if waited > _BLIND_AFTER else None

    def close(self) -> None:
        with contextlib.suppress(SlurmError):
            if self._leader:
                self._leader.resign()
        self._journal.close()
