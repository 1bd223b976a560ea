"""The agent's tasks on an empty node: ordering one, following it, and what comes after it."""

from datetime import timedelta
from typing import NamedTuple

from nodeward.protocol.health import Result, Task, TaskRequest, TaskStatus
from nodeward.protocol.repairs import Phase
from nodeward.repair.flow import power, testing
from nodeward.repair.flow.context import SILENT, Effect, StepContext, running_task
from nodeward.words import some_of

MOST_REFUSALS, _BREATHER = 3, timedelta(seconds=5)


class TaskKind(NamedTuple):
    noun: str
    phase: Phase
    """In which it runs, and whose deadline it has."""
    announcement: str
    done_by_boot: bool = False
    """Whether any boot does its work."""
    done_by_receipt: bool = True
    """Whether the agent's word proves that it has worked."""


TASKS: dict[Task, TaskKind] = {
    Task.RESET_GPU: TaskKind("reset", Phase.RESETTING, "Resetting {gpus}.", done_by_boot=True),
    Task.REBOOT_NODE: TaskKind(
        "reboot", Phase.REBOOTING, "Rebooting.", done_by_boot=True, done_by_receipt=False
    ),
    Task.SITE_TASK: TaskKind("site's task", Phase.MAINTAINING, "Running {name}."),
}


def begin(step: StepContext, task: Task) -> Effect:
    """Count an attempt at a task, and make its order."""
    kind, chosen = TASKS[task], step.repair.gpus
    gpus = f"{'GPUs' if chosen[1:] else 'GPU'} {', '.join(chosen)}" if chosen else "all GPUs"
    effect = step.go(kind.phase, kind.announcement.format(gpus=gpus, name=step.repair.site_task))
    _count_attempt(step, task, 1)
    give_order(step, task)
    step.repair.overrun_task = running_task(step.repair, step.node.health)
    step.repair.last_task = step.repair.order
    return effect


def _count_attempt(step: StepContext, task: Task, change: int) -> None:
    attempts = step.repair.attempts
    step.repair.set_attempts({**attempts, task: attempts.get(task, 0) + change})


def give_order(step: StepContext, task: Task) -> None:
    repair = step.repair
    repair.orders += 1
    repair.boot_id = step.node.health.boot_id if step.node.health else repair.boot_id
    # With the time, as an agent can remember a receipt for longer than a record is kept.
    name = f"{repair.id}.{repair.orders}.{int(step.now.timestamp())}"
    repair.order = TaskRequest(
        name,
        repair.id,
        task,
        repair.boot_id,
        testing.gpus_for(step) if task is Task.VERIFY else repair.gpus,
        repair.borrowed_cordon,
        name=repair.site_task if task is Task.SITE_TASK else "",
        level=testing.agents_level(step) if task is Task.VERIFY else 0,
    )


def receipt_of(step: StepContext) -> TaskStatus | None:
    order, health = step.repair.order, step.node.health
    receipt = health.receipt if health else None
    return receipt if order and receipt and receipt.order == order.id else None


def has_rebooted(step: StepContext) -> bool:
    """Say whether the node has booted since the last order or failure."""
    return step.node.health is not None and step.node.health.boot_id != step.repair.boot_id


def has_reset_after_all(step: StepContext) -> bool:
    """Say whether the agent now reports that a reset which was given up on has worked."""
    repair, health = step.repair, step.health
    task, receipt = repair.last_task, health.receipt if health else None
    if (
        not (health and task and receipt and repair.failure)
        or repair.repaired_at
        or repair.awaits_retest
        or repair.tasks[repair.tasks_done + 1 :]
    ):
        return False
    worked = receipt.order == task.id and receipt.result is Result.SUCCEEDED
    return worked and not health.action.needs_drain


def executing(step: StepContext) -> Effect:
    """Follow the agent's work on a task."""
    repair, receipt = step.repair, receipt_of(step)
    task = repair.order.task if repair.order else repair.tasks[0]
    kind, (result, detail) = (
        TASKS[task],
        (receipt.result, receipt.detail) if receipt else (None, ""),
    )
    booted = kind.done_by_boot and has_rebooted(step)
    if booted or (kind.done_by_receipt and result is Result.SUCCEEDED):
        repair.repaired_at = step.now
        if repair.tasks_done + 1 == len(repair.tasks):
            return verify(step)
        repair.tasks_done, repair.refusals = repair.tasks_done + 1, 0
        return step.go(Phase.DRAINING, f"The {kind.noun} is done.")
    if result is Result.FAILED:
        return fail(step, f"The {kind.noun} failed: {detail}.")
    if result is Result.REFUSED:
        return _not_tried(step, task, f"The agent refused the {kind.noun}: {detail}.")
    if repair.order is None and step.seen.last_error:  # the controller's own power cycle
        return fail(step, step.seen.last_error)
    # A report that was deleted with its Node may have had the receipt.
    if receipt is None and repair.order and step.node.health:
        return _untaken(step, task)
    if step.node.awaits_go:
        clear = not (step.drain().work or step.blockers.repair)
        if clear and not step.is_late():
            return step.stay(repair.reason, Effect.ORDER)
    elif task is Task.REBOOT_NODE and repair.order:
        _note_arrivals(step)
    # A reboot fails by silence. Of a reset, silence says nothing.
    if step.agent_has_run_out() or (
        kind.phase is Phase.REBOOTING and step.node.silent and step.has_run_out()
    ):
        if step.node.hung and repair.order and not power.why_not(step):
            return power.cycle(step)
        return fail(step, f"The {kind.noun} did not end in time.")
    return stay_unless_unheard(step, repair.reason)


def _note_arrivals(step: StepContext) -> None:
    """Put on record the work that has come in spite of the cordon, when it is too late to stop."""
    if names := [work.name for work in step.drain().work]:
        text = f"{some_of(names)} arrived after the reboot had begun."
        if text not in (entry.reason for entry in step.repair.timeline):
            step.note(text)


def stay_unless_unheard(step: StepContext, reason: str) -> Effect:
    """Give up the place of a node that is silent past its deadline, and go on once it is heard."""
    repair, phase = step.repair, step.repair.phase
    if not (step.node.silent and step.has_run_out()):
        return step.stay(reason, overdue=False)
    repair.failure = SILENT
    repair.harmed_at = step.now if has_harmed(step) else None
    effect = step.go(Phase.STUCK, f"{SILENT} The repair goes on when it is heard again.")
    repair.unheard_in = phase
    return effect


def _untaken(step: StepContext, task: Task) -> Effect:
    """Deliver an order. Until the agent takes it, all that made it safe must go on holding."""
    repair = step.repair
    delivered = repair.order is not None and step.node.order == repair.order.id
    busy = "Work has arrived on the node." if step.drain().work else None
    called_off = step.cause.cleared if step.has_cleared() else step.blockers.repair
    if not (step.has_run_out() or busy or called_off):
        effect = Effect.NOTHING if delivered else Effect.ORDER
        return step.stay(step.seen.last_error or repair.reason, effect)
    if delivered:
        return step.stay(repair.reason, Effect.WITHDRAW, overdue=False)
    if called_off:
        _count_attempt(step, task, -1)
        return step.go(Phase.WAITING, called_off)
    if step.health is None:  # which is no refusal
        _count_attempt(step, task, -1)
        return step.go(Phase.WAITING, SILENT)
    late = f"The agent did not take the order for a {TASKS[task].noun} in time."
    return _not_tried(step, task, busy or late)


def _not_tried(step: StepContext, task: Task, reason: str) -> Effect:
    repair = step.repair
    repair.refusals += 0 if step.unrunnable_reason() else 1
    if repair.refusals >= MOST_REFUSALS:
        return fail(step, reason)
    repair.retry_at = step.now + _BREATHER
    _count_attempt(step, task, -1)
    return step.go(Phase.WAITING, reason)


def fail(step: StepContext, reason: str) -> Effect:
    """Go on to what the cause tries next, or else to a person."""
    repair = step.repair
    repair.failure, repair.refusals, repair.outcome = reason, 0, None
    harmed = has_harmed(step)  # before any new fault is taken for one of its own
    if step.node.health:
        repair.boot_id = step.node.health.boot_id
        step.cause.update(repair, step.node)
    if step.cause.escalate(repair):
        return step.go(Phase.WAITING, reason)
    repair.harmed_at = step.now if harmed else None
    return step.go(Phase.STUCK, reason)


def has_harmed(step: StepContext) -> bool:
    """Say whether a task has left the node worse than it was."""
    return step.repair.last_task is not None and step.cause.has_harmed(step.repair, step.node)


def seems_mended(step: StepContext) -> bool:
    """Say whether a node has booted sound since a failure. It is checked once for each boot."""
    if Task.SITE_TASK in step.repair.tasks[step.repair.tasks_done :]:  # which no boot does
        return False
    return step.health is not None and has_rebooted(step) and not step.health.action.needs_drain


def verify(step: StepContext) -> Effect:
    """Go on to the checks."""
    step.repair.refusals = step.repair.interruptions = 0
    step.repair.awaits_retest = False
    return step.go(Phase.VERIFYING, "Checking the node.")
