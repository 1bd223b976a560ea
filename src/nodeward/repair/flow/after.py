"""The phases that wait for a person, and the way back: replacing, stuck and returning."""

from nodeward.repair.flow import orders
from nodeward.repair.flow.observation import Cordon
from nodeward.repair.flow.state import Outcome, Phase
from nodeward.repair.flow.turn import Do, Next, Turn


def replacing(turn: Turn) -> Next:
    state, health = turn.state, turn.health
    # A card that is gone from its slot stays listed until another takes its place.
    swapped = health and not health.unchecked and not {g.name for g in health.gpus} & {*state.cards}
    if swapped and not turn.permits.start:
        fresh = turn.change(cards=(), resets=0, reboots=1, failure=None, repaired_at=turn.now)
        return orders.verify(fresh)
    return turn.stay(state.reason)


def stuck(turn: Turn) -> Next:
    """A node that comes back late, or that a person has rebooted, is checked once for each boot."""
    state, health = turn.state, turn.health
    mended = health and health.boot_id != state.boot_id and not health.action.needs_drain
    if mended and not turn.permits.start:
        return orders.verify(turn.change(repaired_at=turn.now))
    return turn.stay(state.reason)


def returning(turn: Turn) -> Next:
    state, node = turn.state, turn.node
    if node.cordon is Cordon.OURS and state.outcome in (Outcome.REPAIRED, Outcome.CLEARED):
        if state.outcome is Outcome.REPAIRED and (flaw := orders.flaw_of(turn)):
            return orders.failed(turn, flaw)
        if node.health and node.health.action.needs_drain:
            return turn.go(Phase.WAITING, "The fault is back.", outcome=None)
        if turn.health is None:
            return turn.stay(turn.doubt() or state.reason)
    if node.cordon is Cordon.OURS or node.marked:
        return turn.stay(turn.seen.obstacle or state.reason, Do.UNCORDON)
    ending = next(entry for entry in reversed(state.timeline) if entry.phase is Phase.RETURNING)
    return turn.go(Phase.DONE, ending.reason, finished_at=turn.now)
