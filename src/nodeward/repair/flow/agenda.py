"""Which nodes the requests for maintenance are for, and how far each request has come."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime

from msgspec.structs import replace

from nodeward import progress
from nodeward.protocol.maintenance import (
    HOLD,
    Maintenance,
    MaintenanceStatus,
    Request,
    Stage,
    check_selector,
    check_tasks,
    selects,
)
from nodeward.protocol.repairs import Outcome, Phase, Record, RepairState
from nodeward.repair.flow.settings import Settings
from nodeward.words import some_of

Labels = Mapping[str, Mapping[str, str]]
_MOST_NAMED, _FEW_BAD_NODES = 20, 3


class Agenda:
    """`labels` has those of every managed node. It is read only if there is a request."""

    def __init__(
        self,
        requests: Sequence[Request],
        labels: Labels,
        records: Mapping[str, Record],
        settings: Settings,
        now: datetime,
    ) -> None:
        self._records, self._now = records, now
        self._most_bad = settings.max_waiting.of(len(labels))
        self._by_id: dict[str, Request] = {}
        self.due: dict[str, list[Request]] = defaultdict(list)
        """By node, the requests that it has yet to have."""
        self.changed: list[Request] = []
        """Those whose stored status is out of date, each with its new one."""
        self.next_at: datetime | None = None
        for request in [*_announced(labels, settings), *requests]:
            if request.is_finished:
                self._by_id[request.id] = request
            else:
                self._take_in(request, labels)

    def request_for(self, node: str, state: RepairState | None) -> Request | None:
        """Find the request that a node is at, or has next. A cloud's goes before one that waits."""
        settled = state.settled if state else ()
        first = next((each for each in self.due.get(node, ()) if each.id not in settled), None)
        if not (state and state.open and state.maintenance):
            return first
        waits = state.phase in (Phase.NOTICED, Phase.WAITING) and not state.attempts
        if waits and first and first.due_at and not state.due_at:
            return first
        return self._by_id.get(state.maintenance)

    def _take_in(self, request: Request, labels: Labels) -> None:
        spec, latest = request.spec, (record.repair for record in self._records.values())
        # One that was deleted in the middle of it may come back, so the request is not done yet.
        away = {state.node for state in latest if state.gone_in and state.maintenance == request.id}
        nodes = _nodes_of(spec, labels) | away
        left = [
            n
            for n in nodes
            if not (r := self._records.get(n)) or request.id not in r.repair.settled
        ]
        status = self._status(request, nodes, left)
        self._by_id[request.id] = current = replace(request, status=status)
        if status != request.status and not request.due_at:
            self.changed.append(current)
        if status.stage in (Stage.RUNNING, Stage.HALTED):
            for node in left:
                self.due[node].append(current)
        elif status.stage is Stage.SCHEDULED and spec.not_before:
            self.next_at = min(spec.not_before, self.next_at or spec.not_before)

    def _status(self, request: Request, nodes: Set[str], left: Sequence[str]) -> MaintenanceStatus:
        records = (self._records[node] for node in nodes if node in self._records)
        own = [
            state for record in records for state in record.all if state.maintenance == request.id
        ]
        failed = sorted(state.node for state in own if state.open and state.failure)
        spared = {
            s.node for s in own if s.outcome is not Outcome.REPAIRED and request.id in s.settled
        }
        halting = halting_among([s for s in own if s.open and s.failure], self._most_bad)
        stage, message = self._stage(request, nodes, left, halting)
        if strangers := sorted({*request.spec.nodes} - nodes):
            message = f"{message} No managed node is called {some_of(strangers)}.".lstrip()
        return MaintenanceStatus(
            stage,
            len(nodes),
            len(nodes) - len(left) - len(spared),
            len(spared),
            sum(state.open and state.phase is not Phase.NOTICED for state in own),
            sum(state.open and bool(state.holds) for state in own),
            tuple(failed[:_MOST_NAMED]),
            message,
        )

    def _stage(
        self, request: Request, nodes: Set[str], left: Sequence[str], failed: Sequence[str]
    ) -> tuple[Stage, str]:
        spec = request.spec
        if spec.cancelled:
            return Stage.CANCELLED, ""
        try:
            check_tasks(spec.tasks)
            check_selector(spec.selector)
        except ValueError as error:
            return Stage.INVALID, f"{error}."
        if not nodes:
            return Stage.INVALID, "It matches no managed node."
        if not left:
            return Stage.DONE, ""
        if spec.not_after and self._now >= spec.not_after:
            return Stage.EXPIRED, "Its window has closed."
        if failed:
            return Stage.HALTED, halted_by(failed)
        is_early = spec.not_before and self._now < spec.not_before
        return Stage.SCHEDULED if is_early else Stage.RUNNING, ""


def halting_among(failed: Collection[RepairState], max_waiting: int) -> list[str]:
    """Name the nodes whose failure halts their request. Tests go on until they find too many bad ones."""
    others = [state for state in failed if not state.has_found_a_bad_node]
    is_too_many = len(failed) >= max(max_waiting, _FEW_BAD_NODES)
    return sorted(state.node for state in (failed if is_too_many else others))


def halted_by(failed: Sequence[str]) -> str:
    return f"The maintenance has failed on {some_of(failed)}, so no other node begins until a person has seen to that."


def _nodes_of(spec: Maintenance, labels: Labels) -> set[str]:
    chosen = (node for node, own in labels.items() if selects(spec.selector, own))
    return {node for node in spec.nodes if node in labels}.union(chosen if spec.selector else ())


def _announced(labels: Labels, settings: Settings) -> Iterator[Request]:
    """Yield a request for each node whose cloud has announced maintenance. It lasts as long as the label."""
    for node, own in labels.items() if settings.maintenance_label else ():
        said = own.get(settings.maintenance_label, "")
        if (epoch := progress.moment(said)) and 0 < epoch < 1e10:
            due = datetime.fromtimestamp(epoch, UTC)
            reason = f"The cloud has announced it for {due:%Y-%m-%d %H:%M} UTC"
            spec = Maintenance(
                (HOLD,), (node,), reason=reason, not_before=due - settings.maintenance_lead
            )
            yield Request("by the cloud", f"{node}@{said}", spec, due_at=due)
