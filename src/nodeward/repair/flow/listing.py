"""Repairs as `nodeward repairs` gives them. Unlike what is stored, these fields are public."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from nodeward.errors import NodewardError, did_you_mean
from nodeward.health import Action, Urgency
from nodeward.protocol.health import Task
from nodeward.protocol.maintenance import MaintenanceStatus, Request, Stage
from nodeward.protocol.node_tests import NodeTestResult
from nodeward.protocol.repairs import (
    CauseName,
    Estimate,
    Hit,
    Hold,
    Move,
    Outcome,
    Phase,
    Record,
    RepairState,
    Verb,
)
from nodeward.repair.flow.fleet import Overview

T = TypeVar("T", bound=Struct)
_STALE = timedelta(minutes=3)


class Step(Struct, frozen=True):
    time: datetime
    phase: Phase
    reason: str


class ListedTest(Struct, frozen=True):
    name: str
    result: NodeTestResult
    detail: str


class Listed(Struct, frozen=True):
    id: str
    node: str
    phase: Phase
    since: datetime
    open: bool
    held: bool
    needs_person: bool
    action: Action
    urgency: Urgency
    fault: str
    reason: str
    gpus: tuple[str, ...]
    holds: tuple[Hold, ...]
    moves: tuple[Move, ...]
    resets: int
    reboots: int
    approved_by: str | None
    outcome: Outcome | None
    fault_at: datetime | None
    noticed_at: datetime
    cordoned_at: datetime | None
    started_at: datetime | None
    drained_at: datetime | None
    repaired_at: datetime | None
    finished_at: datetime | None
    timeline: tuple[Step, ...]
    cause: CauseName
    tasks: tuple[Task, ...]
    attempts: dict[str, int]
    hit: dict[str, Hit]
    evicted: tuple[str, ...]
    cost: Estimate | None
    outlook: str
    tests: tuple[ListedTest, ...]
    untested: str | None
    """Why the node went back into service without having passed a test."""


class Fleet(Struct, frozen=True):
    enabled: tuple[str, ...]
    paused: bool
    brake: str | None
    nodes: int
    faulty: int
    silent: int
    silent_nodes: tuple[str, ...]
    max_unavailable: int
    max_waiting: int
    max_per_hour: int
    heard_at: datetime | None
    errors: dict[str, str]
    """By node, why the controller cannot deal with it."""


class ListedMaintenance(Struct, frozen=True):
    name: str
    tasks: tuple[str, ...]
    reason: str
    by: str
    not_before: datetime | None
    not_after: datetime | None
    stage: Stage
    nodes: int
    done: int
    skipped: int
    under_way: int
    held: int
    failed: tuple[str, ...]
    message: str


class Listing(Struct, frozen=True):
    repairs: list[Listed]
    """Those that need a person first, then the other open ones, and of those alike the newest."""
    fleet: Fleet | None
    maintenance: list[ListedMaintenance] = []
    untested: list[str] = []
    """The nodes that their last repair has returned untested."""

    def silence(self, now: datetime) -> timedelta | None:
        """Say for how long the controller has not been heard, if that is too long."""
        heard_at = self.fleet.heard_at if self.fleet else None
        return now - heard_at if heard_at and now - heard_at > _STALE else None

    def needs_person(self, now: datetime) -> bool:
        stopped = self.silence(now) or (self.fleet and (self.fleet.brake or self.fleet.errors))
        stuck = any(each.stage.needs_person for each in self.maintenance)
        return bool(stopped) or stuck or any(repair.needs_person for repair in self.repairs)


class Outage(Struct, frozen=True):
    node: str
    start: datetime
    end: datetime | None
    reason: str
    fault: datetime | None
    drained: datetime | None


class Outages(Struct, frozen=True):
    outages: list[Outage]


class Told(Struct, frozen=True):
    message: str
    repairs: list[str] = []
    maintenance: str | None = None


def _copied(kind: type[T], source: object) -> T:
    return kind(*(getattr(source, field) for field in kind.__struct_fields__))


def listing_of(
    overview: Overview, states: Iterable[RepairState], *, finished: bool = False
) -> Listing:
    ordered = sorted(states, key=lambda s: (not s.needs_person, not s.open, -s.since.timestamp()))
    fleet = _copied(Fleet, overview.status) if overview.status else None
    requests = [
        listed_request(each) for each in overview.maintenance if finished or not each.is_finished
    ]
    return Listing(list(map(listed, ordered)), fleet, requests, overview.untested)


def listed_request(request: Request) -> ListedMaintenance:
    spec = request.spec
    status = request.status or MaintenanceStatus(
        Stage.SCHEDULED, message="No controller has seen it yet."
    )
    asked = spec.tasks, spec.reason, spec.by, spec.not_before, spec.not_after
    return ListedMaintenance(request.name, *asked, *astuple(status))


def listed(state: RepairState) -> Listed:
    timeline = tuple(_copied(Step, entry) for entry in state.timeline)
    tests = tuple(_copied(ListedTest, test) for test in state.tests)
    return replace(_copied(Listed, state), timeline=timeline, tests=tests)


def outages_of(overview: Overview) -> Outages:
    """List the times for which nodeward kept each node out."""
    outages = [
        Outage(s.node, s.cordoned_at, s.finished_at, s.fault, s.fault_at, s.drained_at)
        for record in overview.records.values()
        for s in record.all
        if s.cordoned_at
    ]
    return Outages(sorted(outages, key=lambda outage: (outage.start, outage.node)))


def record_of(overview: Overview, node: str, *, acts: bool) -> Record:
    """Find a node's record. A command that `acts` is never offered another machine's name."""
    if (record := overview.records.get(node)) is None:
        hint = "; `nodeward repairs` lists them" if acts else did_you_mean(node, overview.records)
        raise NodewardError(f"{node} has no repair{hint}")
    return record


def check_request(state: RepairState, verb: Verb) -> None:
    """Refuse a word that would do nothing, or not what a person would expect."""
    if not state.open and not (verb is Verb.APPROVE and state.dismissed):
        raise NodewardError(f"{state.node} has no open repair; the last one was {state.outcome}")
    if verb is Verb.RELEASE and not state.phase.parked:
        raise NodewardError(
            f"{state.node} is {state.phase}; `release` is for a node that is replacing, servicing or stuck, "
            "and `cancel` for any other"
        )
