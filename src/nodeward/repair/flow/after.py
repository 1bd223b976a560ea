"""The phases that wait for a person, and the way back: replacing, stuck and returning."""

from nodeward.health import Action
from nodeward.protocol.repairs import Outcome, Phase
from nodeward.repair.flow import orders
from nodeward.repair.flow.observation import Cordon
from nodeward.repair.flow.turn import Effect, Next, Turn


def replacing(turn: Turn) -> Next:
    state, health = turn.state, turn.health
    # A card that is gone from its slot stays listed until another takes its place.
    swapped = (
        health and not health.unchecked and not {g.name for g in health.components} & {*state.cards}
    )
    if swapped and not turn.blockers.place:
        # The swap took a boot, so a fault that stands after it goes to a person.
        turn.change(action=Action.REBOOT_NODE, cards=(), resets=0, reboots=1)
        return orders.verify(turn.change(failure=None, repaired_at=turn.now))
    return turn.stay(state.reason)


def stuck(turn: Turn) -> Next:
    if orders.seems_mended(turn) and not turn.blockers.place:
        return orders.verify(turn.change(repaired_at=turn.now))
    return turn.stay(turn.state.reason)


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
        return turn.stay(turn.seen.obstacle or state.reason, Effect.UNCORDON)
    ending = next(entry for entry in reversed(state.timeline) if entry.phase is Phase.RETURNING)
    return turn.go(Phase.DONE, ending.reason, finished_at=turn.now)
