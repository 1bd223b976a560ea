"""The phases in which the agent works: resetting, rebooting and verifying."""

from datetime import timedelta

from nodeward.health import Action
from nodeward.protocol.health import Result, Task, TaskRequest, TaskStatus
from nodeward.protocol.repairs import Outcome, Phase
from nodeward.repair.flow import targets
from nodeward.repair.flow.turn import Effect, Next, Turn

_MOST_REFUSALS, _BREATHER = 3, timedelta(seconds=5)


def give(turn: Turn, task: Task) -> Next:
    """Counts the attempt, and notes the boot that it is meant for."""
    state = turn.state
    order = _order(turn, task)
    if task is Task.RESET_GPU:
        reason = f"Resetting {', '.join(state.gpus) or 'all GPUs'}."
        return turn.go(Phase.RESETTING, reason, order=order, resets=state.resets + 1)
    return turn.go(Phase.REBOOTING, "Rebooting.", order=order, reboots=state.reboots + 1)


def _order(turn: Turn, task: Task) -> TaskRequest:
    state = turn.state
    boot_id = turn.node.health.boot_id if turn.node.health else state.boot_id
    turn.change(orders=state.orders + 1, boot_id=boot_id)
    # With the time, as an agent can remember a receipt for longer than a record is kept.
    name = f"{state.id}.{state.orders + 1}.{int(turn.now.timestamp())}"
    return TaskRequest(name, state.id, task, boot_id, state.gpus, state.borrowed_cordon)


def receipt_of(turn: Turn) -> TaskStatus | None:
    order, health = turn.state.order, turn.node.health
    receipt = health.receipt if health else None
    return receipt if order and receipt and receipt.order == order.id else None


def _rebooted(turn: Turn) -> bool:
    return turn.node.health is not None and turn.node.health.boot_id != turn.state.boot_id


def is_running(turn: Turn) -> bool:
    receipt = receipt_of(turn)
    return receipt is not None and receipt.result is Result.RUNNING and not _rebooted(turn)


def acting(turn: Turn) -> Next:
    """Resetting or rebooting."""
    state, receipt = turn.state, receipt_of(turn)
    what = "reset" if state.phase is Phase.RESETTING else "reboot"
    result, detail = (receipt.result, receipt.detail) if receipt else (None, "")
    # Any boot does what a reset would, and only a new boot proves a reboot.
    if _rebooted(turn) or (result is Result.SUCCEEDED and state.phase is Phase.RESETTING):
        return verify(turn.change(repaired_at=turn.now))
    if result is Result.FAILED:
        return failed(turn, f"The {what} failed: {detail}.")
    if result is Result.REFUSED:
        return _not_tried(turn, f"The agent refused the {what}: {detail}.")
    if receipt is None:
        return _untaken(turn, what)
    if turn.late:
        return failed(turn, f"The {what} did not end in time.")
    return turn.stay(state.reason)


def _untaken(turn: Turn, what: str) -> Next:
    """Until the agent takes an order, all that made it safe must go on holding."""
    state = turn.state
    delivered = state.order is not None and turn.node.order == state.order.id
    busy = "Work has arrived on the node." if targets.in_the_way(state, turn.node) else None
    if not (turn.late or busy or turn.blockers.repair):
        return turn.stay(
            turn.seen.obstacle or state.reason, Effect.NOTHING if delivered else Effect.ORDER
        )
    if delivered:
        return turn.stay(state.reason, Effect.WITHDRAW, overdue=False)
    if turn.blockers.repair:
        return _refunded(turn).go(Phase.WAITING, turn.blockers.repair)
    return _not_tried(turn, busy or f"The agent did not take the order for a {what} in time.")


def _refunded(turn: Turn) -> Turn:
    if turn.state.phase is Phase.RESETTING:
        return turn.change(resets=turn.state.resets - 1)
    return turn.change(reboots=turn.state.reboots - 1)


def _not_tried(turn: Turn, reason: str) -> Next:
    if turn.state.refusals + 1 >= _MOST_REFUSALS:
        return failed(turn, reason)
    turn.change(refusals=turn.state.refusals + 1, retry_at=turn.now + _BREATHER)
    return _refunded(turn).go(Phase.WAITING, reason)


def failed(turn: Turn, reason: str) -> Next:
    """A failed reset becomes a reboot, and a failed reboot goes to a person."""
    health = turn.node.health
    turn.change(failure=reason, refusals=0, outcome=None)
    if health:
        turn.state = targets.updated(turn.change(boot_id=health.boot_id).state, health)
    # The verdict can turn to wear only now, and then a reboot is of no use.
    if turn.state.reboots and not turn.state.cards:
        return turn.go(Phase.STUCK, reason)
    turn.state = targets.widened(turn.state, Action.REBOOT_NODE)
    return turn.go(Phase.WAITING, reason)


def seems_mended(turn: Turn) -> bool:
    """After a failure, a node that boots late or by a person's hand is checked once for each boot."""
    return turn.health is not None and _rebooted(turn) and not turn.health.action.needs_drain


def verify(turn: Turn) -> Next:
    return turn.go(Phase.VERIFYING, "Checking the node.", refusals=0)


def verifying(turn: Turn) -> Next:
    state, receipt = turn.state, receipt_of(turn)
    if flaw := flaw_of(turn):
        return failed(turn, flaw)
    if receipt and receipt.result in (Result.FAILED, Result.REFUSED):
        return failed(turn, f"The site's check failed: {receipt.detail}.")
    doubt = turn.doubt()  # a driver or a device plugin can take minutes to come up
    if receipt and receipt.result is Result.SUCCEEDED and not doubt and not _rebooted(turn):
        outcome = Outcome.REPAIRED if state.repaired_at or state.failure else Outcome.CLEARED
        return turn.end(outcome, "The node passed its checks.")
    if turn.late:
        return failed(turn, f"The node did not pass its checks in time. {doubt or ''}".rstrip())
    if doubt:
        return turn.stay(doubt)
    if state.order is None or _rebooted(turn):
        return turn.change(order=_order(turn, Task.VERIFY)).stay("Checking the node.")
    delivered = receipt or turn.node.order == state.order.id
    return turn.stay("Checking the node.", Effect.NOTHING if delivered else Effect.ORDER)


def flaw_of(turn: Turn) -> str | None:
    """What shows that a repair has not worked."""
    if (health := turn.node.health) is None:
        return None
    if health.action.needs_drain:
        return f"A fault stands after the repair. {health.summary}."
    mine = [gpu for gpu in health.components if not turn.state.gpus or gpu.pci in turn.state.gpus]
    pending = [gpu.pci for gpu in mine if gpu.remap_pending and not health.unchecked]
    return f"GPU {pending[0]} still has a row remap pending." if pending else None
