"""The limits that hold for the whole fleet. They are worked out from present state alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from datetime import datetime, timedelta

from nodeward.protocol.actions import Urgency
from nodeward.protocol.repairs import Phase, Record, RepairState
from nodeward.repair.flow.agenda import halted_by, halting_among
from nodeward.repair.flow.brakes import HARM_COUNTS_FOR, OUTBREAK, Breaker, Hangs, Outbreak
from nodeward.repair.flow.observation import Blockers
from nodeward.repair.flow.settings import Settings, Switch
from nodeward.words import counted

WAITS_ITS_TURN = "It waits its turn"
_HOUR = timedelta(hours=1)
_LEAST_PER_HOUR = 3
"""A share of a small fleet would leave a second fault waiting for an hour."""


class RepairBudget:
    """Says what each repair may do. `nodes` counts the managed ones, and `faulty` has the sick."""

    def __init__(
        self,
        settings: Settings,
        records: Mapping[str, Record],
        *,
        nodes: int,
        faulty: Mapping[str, Urgency | None],
        paused: bool,
        acknowledged: Set[str],
        now: datetime,
    ) -> None:
        self._settings, self._paused, self._nodes = settings, paused, nodes
        self.max_unavailable = settings.rules.max_unavailable.of(nodes)
        self.max_waiting = settings.max_waiting.of(nodes)
        rate = settings.max_per_hour
        self.max_per_hour = max(rate.of(nodes), _LEAST_PER_HOUR if rate.is_share else 0)
        self._outbreak = Outbreak(faulty, records, nodes, now)
        self._hangs = Hangs(records, nodes)
        self._breaker = Breaker(acknowledged, now)
        self._hour_ago, self._latest = now - _HOUR, now + _HOUR
        self._under_repair: set[str] = set()
        self._max_planned = settings.rules.maintenance_places(nodes)
        self._planned: set[str] = set()
        """The nodes that maintenance keeps out. It counts towards neither the waiting nor the rate."""
        self._returning: set[str] = set()
        self._failed: dict[str, dict[str, RepairState]] = defaultdict(dict)
        """By request for maintenance, and by node."""
        self._waiting: set[str] = set()
        self._started: dict[str, datetime] = {}
        horizon = now - HARM_COUNTS_FOR
        for record in records.values():
            for state in reversed(record.all):
                if not state.open and state.since <= horizon:
                    break
                if state.open or state.harmed_at or state.since > self._hour_ago:
                    self.count(state)

    @property
    def tripped(self) -> str | None:
        """Why new repairs are stopped, if they are."""
        outbreak = self._outbreak.is_on or self._hangs.is_outbreak
        return self._breaker.reason or (OUTBREAK if outbreak else None)

    def count(self, state: RepairState) -> None:
        """Take in a state that has been stored."""
        for members, belongs in [
            (self._under_repair, state.phase.under_repair),
            (self._returning, state.phase.under_repair and not state.action.by_hand),
            (
                self._planned,
                _is_budgeted(state) and (state.phase.under_repair or state.phase.waits),
            ),
            (self._waiting, state.phase.waits and not state.planned),
        ]:
            (members.add if belongs else members.discard)(state.id)
        self._breaker.count(state)
        self._hangs.count(state)
        if state.maintenance:
            failed = self._failed[state.maintenance]
            failed.pop(state.node, None)
            if state.open and state.failure:
                failed[state.node] = state
        # One that is far ahead was dated by a clock that has been put right since.
        if (
            state.started_at
            and not state.planned
            and self._hour_ago < state.started_at < self._latest
        ):
            self._started[state.id] = state.started_at

    @property
    def rate_eases_at(self) -> datetime | None:
        """When the hourly limit lets another repair begin, if it lets none now."""
        full = len(self._started) >= self.max_per_hour
        return min(self._started.values()) + _HOUR if full else None

    @property
    def returning(self) -> int:
        return len(self._returning)

    def has_places(self, state: RepairState, count: int) -> bool:
        """Say whether so many repairs like this could begin now, or as many as ever can."""
        free = self.max_unavailable - len(self._under_repair)
        if state.planned:
            free = min(free, self._max_planned - len(self._planned - self._cordoned_for(state)))
        return count <= free or not self._under_repair

    def _cordoned_for(self, state: RepairState) -> set[str]:
        return self._planned - self._under_repair if state.phase.waits else set()

    def blockers(self, state: RepairState) -> Blockers:
        paused = "Repairs are paused." if self._paused else None
        # A repair that has begun is seen through, as that is how nodes come back.
        fresh = state.started_at is None
        caught = (
            fresh
            and self._outbreak.is_on
            and (state.planned or self._outbreak.covers(state.noticed_at, state.urgency))
        )
        brake = OUTBREAK if caught and not state.approved_by else None
        breaker = None if state.approved_by else self._breaker.reason or self._halt(state)
        rate = self._full(self._started, self.max_per_hour, state, "--max-per-hour")
        place = self._full(self._under_repair, self.max_unavailable, state, "--max-unavailable")
        wait = self._full(self._waiting, self.max_waiting, state, "--max-waiting")
        if state.planned:
            rate = wait = None
        if _is_budgeted(state) and state.phase is Phase.NOTICED:
            place = place or self._full(
                self._planned, self._max_planned, state, "--max-maintenance"
            )
        # A broken node leaves service all the same, since it would fail every job.
        spared = None if state.urgency is Urgency.NOW else breaker
        ready = state.phase is Phase.DRAINING and not state.approved_by
        return Blockers(
            cordon=self._off(Switch.CORDON) or paused or brake or spared,
            wait=wait,
            place=place,
            start=paused or brake or breaker or place or (rate if fresh else None),
            evict=self._off(Switch.DRAIN) or paused,
            repair=self._off(Switch.REPAIR) or paused,
            tasks=self._breaker.blocked_tasks(state) if ready else {},
            breaker=breaker,
            power_cycle=None if state.approved_by else self._hangs.why_blocked(state),
        )

    def _halt(self, state: RepairState) -> str | None:
        failed = self._failed.get(state.maintenance, {})
        halting = halting_among(failed.values(), self.max_waiting)
        return halted_by(halting) if halting and state.node not in failed else None

    def _off(self, switch: Switch) -> str | None:
        if switch in self._settings.enabled:
            return None
        if not self._settings.enabled:
            return "The controller only observes; --enable switches it on."
        return f"It would go on, but --enable does not list {switch}."

    @staticmethod
    def _full(members: Collection[str], cap: int, state: RepairState, flag: str) -> str | None:
        if len(members) - (state.id in members) < cap:
            return None
        return f"{WAITS_ITS_TURN}: {flag} allows {counted(cap, 'node')}."


def _is_budgeted(state: RepairState) -> bool:
    """Say whether it is maintenance that can be put off, as a cloud's cannot."""
    return state.planned and state.due_at is None and not state.has_found_a_bad_node
