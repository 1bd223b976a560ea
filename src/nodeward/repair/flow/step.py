"""The step function: `(state, observation, now) -> (state, next action)`.

The caller stores the new state before it acts, and steps again until nothing changes.
"""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from nodeward.protocol.repairs import Outcome, Phase, RepairState, Request, Verb
from nodeward.repair.flow import after, before, dismissals, orders, targets
from nodeward.repair.flow.observation import Cordon, Observation
from nodeward.repair.flow.settings import Settings
from nodeward.repair.flow.turn import Effect, Next, Turn

_PHASES: dict[Phase, Callable[[Turn], Next]] = {
    Phase.NOTICED: before.noticed,
    Phase.CORDONING: before.cordoning,
    Phase.WAITING: before.waiting,
    Phase.DRAINING: before.draining,
    Phase.RESETTING: orders.acting,
    Phase.REBOOTING: orders.acting,
    Phase.VERIFYING: orders.verifying,
    Phase.REPLACING: after.replacing,
    Phase.STUCK: after.stuck,
    Phase.RETURNING: after.returning,
}
_UNDECIDED = (Phase.NOTICED, Phase.CORDONING, Phase.WAITING, Phase.DRAINING)


def step(
    node: str, state: RepairState | None, seen: Observation, now: datetime, settings: Settings
) -> tuple[RepairState | None, Effect]:
    """`state` is the node's latest repair, if it ever had one."""
    wanted = state.order.id if state and state.order else None
    if seen.node.order not in (None, wanted):
        return state, Effect.WITHDRAW
    if state is None or not state.open:
        return _at_rest(node, state, seen, now, settings)
    if state.dismissed and seen.node.health:
        health = dismissals.standing(seen.node.health, state.dismissed)
        seen = replace(seen, node=replace(seen.node, health=health))
    turn = Turn(state, seen, now, settings)
    if (request := _unanswered(state, seen)) is not None:
        return _answer(turn, request)
    if state.phase is not Phase.RETURNING and (ending := _ending(turn)):
        return _break_off(turn, *ending)
    if state.phase in _UNDECIDED and seen.node.health:
        turn.state = targets.updated(state, seen.node.health)
    return _PHASES[state.phase](turn)


def _at_rest(
    node: str, last: RepairState | None, seen: Observation, now: datetime, settings: Settings
) -> tuple[RepairState | None, Effect]:
    view, health = seen.node, seen.node.health
    if last and (request := _unanswered(last, seen)):
        dismissed = () if request.verb is Verb.APPROVE else last.dismissed
        return replace(last, request=request.id, dismissed=dismissed), Effect.NOTHING
    if health is None or view.unmanaged:
        return last, Effect.NOTHING
    standing = dismissals.standing(health, last.dismissed if last else ())
    if standing.action.needs_drain:
        return targets.opened(node, last, standing, settings.relapse, now), Effect.NOTHING
    if last and not (view.silent or health.unchecked):  # a dismissal ends with its fault
        marks = dismissals.marks_of(health)
        last = replace(last, dismissed=tuple(mark for mark in last.dismissed if mark in marks))
    return last, Effect.NOTHING


def _unanswered(state: RepairState, seen: Observation) -> Request | None:
    request = seen.node.request
    return (
        request if request and request.repair == state.id and request.id != state.request else None
    )


def _answer(turn: Turn, request: Request) -> Next:
    state, by = turn.change(request=request.id).state, request.by or "a person"
    if request.verb is not Verb.APPROVE:
        outcome = Outcome.CANCELLED if request.verb is Verb.CANCEL else Outcome.RELEASED
        return _break_off(turn, outcome, f"{outcome.capitalize()} by {by}.")
    if state.phase is Phase.RETURNING:
        return state, Effect.NOTHING
    if state.phase is Phase.STUCK:
        return turn.go(
            Phase.WAITING, f"Another try was approved by {by}.", reboots=0, approved_by=by
        )
    return turn.change(approved_by=by, retry_at=None).note(
        f"Approved by {by}."
    ).state, Effect.NOTHING


def _ending(turn: Turn) -> tuple[Outcome, str] | None:
    """Why the repair must end early."""
    state, node = turn.state, turn.node
    if state.outcome:
        return state.outcome, state.reason
    if node.unmanaged:
        return Outcome.HANDED_OVER, node.unmanaged
    if state.cordoned_at is None and not (state.phase is Phase.CORDONING and node.marked):
        return None
    if node.cordon is Cordon.NONE:
        if state.borrowed_cordon:  # lifting their own cordon is no word on our repair
            return Outcome.HANDED_OVER, "The cordon that the repair relied on was lifted."
        return Outcome.CANCELLED, "Someone uncordoned the node."
    if node.cordon is Cordon.THEIRS and not state.borrowed_cordon:
        return Outcome.HANDED_OVER, "Someone else has taken the cordon over."
    return None


def _break_off(turn: Turn, outcome: Outcome, reason: str) -> Next:
    """The node is not returned while its agent could still reset or reboot it."""
    turn.change(outcome=outcome)
    if orders.is_running(turn) and not turn.late:
        return turn.stay(reason)
    if turn.node.order is not None:
        return turn.stay(reason, Effect.WITHDRAW)
    return turn.end(outcome, reason)
