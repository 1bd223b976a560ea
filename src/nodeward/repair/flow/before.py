"""The phases before anything is done to a GPU: noticed, cordoning, waiting and draining."""

from collections.abc import Set

from nodeward.health import Action, Urgency
from nodeward.protocol.health import Task
from nodeward.protocol.repairs import Outcome, Phase
from nodeward.repair.flow import orders
from nodeward.repair.flow.observation import Cordon, Work
from nodeward.repair.flow.targets import in_the_way, widened
from nodeward.repair.flow.turn import CLEARED, SILENT, Effect, Next, Turn
from nodeward.repair.holds import ALLOWABLE, Cost, Hold
from nodeward.words import some_of

_MOST_LISTED = 50


def noticed(turn: Turn) -> Next:
    state, blockers = turn.state, turn.blockers
    if _has_cleared(turn):
        return turn.end(Outcome.CLEARED, CLEARED)
    if turn.node.cordon is Cordon.THEIRS and not state.approved_by:
        return turn.stay("Someone else has cordoned the node; it is theirs until they lift that.")
    if blockers.cordon:
        # What a drain would do is what a site that only observes wants to see.
        return turn.stay(
            blockers.cordon, Effect.ASK if _objections(turn) is None else Effect.NOTHING
        )
    if state.urgency is Urgency.WHEN_IDLE and blockers.wait and not _could_start(turn):
        ask = not (_obstacle(turn) or _spared(turn)) and turn.seen.forecast is None
        reason = f"{blockers.wait} It stays in service meanwhile."
        return turn.stay(reason, Effect.ASK if ask else Effect.NOTHING, overdue=_long_overdue(turn))
    return turn.go(Phase.CORDONING, "Taking the node out of service.")


def cordoning(turn: Turn) -> Next:
    state, node = turn.state, turn.node
    borrowed = node.cordon is Cordon.THEIRS
    if borrowed and not state.approved_by:
        return turn.end(Outcome.HANDED_OVER, "Someone else cordoned the node first.")
    if node.cordon is Cordon.NONE:
        if turn.blockers.cordon:
            return turn.go(Phase.NOTICED, turn.blockers.cordon)
        return turn.stay(turn.seen.obstacle or state.reason, Effect.CORDON)
    turn.change(cordoned_at=turn.now, borrowed_cordon=borrowed)
    if turn.blockers.wait and _spared(turn):
        return turn.end(Outcome.POSTPONED, f"{turn.blockers.wait} Work has arrived meanwhile.")
    return turn.go(Phase.WAITING, "The node is cordoned.")


def waiting(turn: Turn) -> Next:
    state = turn.state
    if _has_cleared(turn) or (state.failure and not state.cards and orders.seems_mended(turn)):
        return _back(turn)
    if state.reboots and state.action is not Action.REPLACE_GPU:
        return turn.go(Phase.STUCK, "The node needs a repair again, so soon after a reboot.")
    if spared := _spared(turn):
        names = some_of([work.name for work in spared])
        return turn.change(holds=()).stay(f"It lets {names} finish first.", overdue=False)
    work, overdue = in_the_way(state, turn.node), _long_overdue(turn)
    timed_out = bool(state.holds)  # else it follows an order that was not carried out
    if state.retry_at and turn.now < state.retry_at and (work or not timed_out):
        return turn.stay(state.reason, overdue=timed_out)
    holds = _objections(turn)
    if obstacle := _obstacle(turn):
        # At a cap that may be thousands of nodes, so only those that nobody will drain are asked.
        ask = holds is None and turn.blockers.evict
        return turn.stay(obstacle, Effect.ASK if ask else Effect.NOTHING, overdue=overdue)
    if holds is None:
        return turn.stay(state.reason, Effect.ASK, overdue=overdue)
    if holds:
        return turn.stay(" ".join(hold.reason for hold in turn.state.holds), overdue=overdue)
    reason = f"Moving {some_of([w.name for w in work])}." if work else "No work is in the way."
    turn.change(started_at=state.started_at or turn.now, retry_at=None)
    return turn.go(Phase.DRAINING, reason, leaving=tuple(item.name for item in work))


def _back(turn: Turn) -> Next:
    """The fault has gone without our doing. The site's check needs the GPUs to itself."""
    if doubt := turn.doubt():
        return turn.stay(doubt)
    if not turn.state.failure and any(work.uses_gpus for work in turn.node.work):
        return turn.end(Outcome.CLEARED, CLEARED)
    return (
        turn.stay(turn.blockers.place)
        if turn.blockers.place
        else orders.verify(turn.change(holds=()))
    )


def draining(turn: Turn) -> Next:
    state = turn.state
    if _has_cleared(turn):
        return turn.go(Phase.WAITING, CLEARED)
    if obstacle := _obstacle(turn):
        return turn.go(Phase.WAITING, obstacle)
    if work := in_the_way(state, turn.node):
        return _evict(turn, work)
    turn.change(drained_at=state.drained_at or turn.now)
    if state.action is Action.REPLACE_GPU:
        return turn.go(Phase.REPLACING, f"Swap {some_of(state.cards)}, or release the node.")
    return orders.give(turn, Task(state.action.value))


def _evict(turn: Turn, work: list[Work]) -> Next:
    names, unkillable = [item.name for item in work], all(item.unkillable for item in work)
    if not {*names} <= {*turn.state.leaving}:
        return turn.go(Phase.WAITING, "More work is in the way than the scheduler was asked about.")
    if unkillable and Cost.UNKNOWN in _accepted(turn):
        turn.state = widened(turn.state, Action.REBOOT_NODE)
        return turn.go(Phase.WAITING, f"Only a reboot will end {some_of(names)}.", abandons=True)
    why = turn.seen.obstacle or f"Waiting for {some_of(names)} to leave."
    if not turn.late:
        return turn.stay(why, Effect.EVICT)
    # It gives up its place, so that it holds no other node up.
    reason, release = f"The drain did not end in time. {why}", f"see why {some_of(names)} cannot go"
    release += ", which an approval ends with a reboot" * unkillable
    hold = Hold(Cost.UNKNOWN, names[:_MOST_LISTED], reason, release)
    retry_at = turn.now + turn.settings.deadlines.drain
    return turn.go(Phase.WAITING, reason, holds=(hold,), retry_at=retry_at)


def _accepted(turn: Turn) -> Set[Cost]:
    return set(ALLOWABLE) if turn.state.approved_by else turn.settings.rules.allow


def _has_cleared(turn: Turn) -> bool:
    """After a failed attempt only a verification can say so, and wear never clears."""
    state, health = turn.state, turn.health
    return not (health is None or health.action.needs_drain or state.failure or state.cards)


def _spared(turn: Turn) -> list[Work]:
    """The work that may finish first."""
    state = turn.state
    patient = turn.now - state.noticed_at <= turn.settings.deadlines.idle
    if state.urgency is Urgency.NOW or state.approved_by or not patient:
        return []
    return [work for work in in_the_way(state, turn.node) if work.uses_gpus or work.batch]


def _long_overdue(turn: Turn) -> bool:
    """The time for which work may finish first does not count as a hold."""
    state, deadlines = turn.state, turn.settings.deadlines
    patient = turn.now - state.noticed_at <= deadlines.idle + deadlines.hold
    return turn.late and not (state.urgency is Urgency.WHEN_IDLE and patient and not state.holds)


def _obstacle(turn: Turn) -> str | None:
    """What keeps a drain from starting or going on, whatever it would cost."""
    state, blockers = turn.state, turn.blockers
    swap = state.action is Action.REPLACE_GPU
    unrepairable = None if swap else blockers.repair
    needed = blockers.evict if in_the_way(state, turn.node) else unrepairable
    unknown = SILENT if turn.health is None and not swap else None
    return needed or unknown or (None if state.phase is Phase.DRAINING else blockers.start)


def _could_start(turn: Turn) -> bool:
    return not _obstacle(turn) and not _spared(turn) and _objections(turn) == []


def _objections(turn: Turn) -> list[Hold] | None:
    """The costs that nobody has accepted, which it notes. None until the scheduler is asked."""
    state, forecast = turn.state, turn.seen.forecast
    if not in_the_way(state, turn.node):
        turn.change(holds=())
        return []
    if forecast is None:
        return None
    holds = [
        Hold(hold.cost, hold.subjects[:_MOST_LISTED], hold.reason, hold.release)
        for hold in forecast.holds
        if hold.cost not in _accepted(turn)
    ]
    moves = tuple(forecast.moves[:_MOST_LISTED])
    # On a busy cluster the words and places differ every time, which is no reason for a write.
    same = [(h.cost, h.subjects) for h in holds] == [(h.cost, h.subjects) for h in state.holds]
    starts = not holds and not _obstacle(turn) and state.phase is Phase.WAITING
    if starts or not same or [m.pod for m in moves] != [m.pod for m in state.moves]:
        turn.change(holds=tuple(holds), moves=moves)
    return holds
