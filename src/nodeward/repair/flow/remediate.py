"""The phases of an empty node: the agent's tasks, a person's work, the checks and the way back."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from nodeward.protocol.actions import Action
from nodeward.protocol.health import Result, Task, TaskRequest, TaskStatus
from nodeward.protocol.node_tests import SITE_CHECK, NodeTest, NodeTestResult
from nodeward.protocol.repairs import Outcome, Phase
from nodeward.repair.flow import maintenance, power, testing
from nodeward.repair.flow.causes.base import set_action
from nodeward.repair.flow.causes.fault import is_forgotten
from nodeward.repair.flow.context import SILENT, Effect, StepContext
from nodeward.repair.flow.observation import Cordon
from nodeward.words import some_of

_MOST_REFUSALS, _BREATHER = 3, timedelta(seconds=5)
AWAITS_SERVICE = "The node is empty, and waits for a person to work on it."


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


def _rebooted(step: StepContext) -> bool:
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
    booted = kind.done_by_boot and _rebooted(step)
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
    return _stay_unless_unheard(step, repair.reason)


def _note_arrivals(step: StepContext) -> None:
    """Put on record the work that has come in spite of the cordon, when it is too late to stop."""
    if names := [work.name for work in step.drain().work]:
        text = f"{some_of(names)} arrived after the reboot had begun."
        if text not in (entry.reason for entry in step.repair.timeline):
            step.note(text)


def _stay_unless_unheard(step: StepContext, reason: str) -> Effect:
    """Give up the place of a node that is silent past its deadline, and go on once it is heard."""
    repair, phase = step.repair, step.repair.phase
    if not (step.node.silent and step.has_run_out()):
        return step.stay(reason, overdue=False)
    repair.failure = SILENT
    repair.harmed_at = step.now if _has_harmed(step) else None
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
    if repair.refusals >= _MOST_REFUSALS:
        return fail(step, reason)
    repair.retry_at = step.now + _BREATHER
    _count_attempt(step, task, -1)
    return step.go(Phase.WAITING, reason)


def fail(step: StepContext, reason: str) -> Effect:
    """Go on to what the cause tries next, or else to a person."""
    repair = step.repair
    repair.failure, repair.refusals, repair.outcome = reason, 0, None
    harmed = _has_harmed(step)  # before any new fault is taken for one of its own
    if step.node.health:
        repair.boot_id = step.node.health.boot_id
        step.cause.update(repair, step.node)
    if step.cause.escalate(repair):
        return step.go(Phase.WAITING, reason)
    repair.harmed_at = step.now if harmed else None
    return step.go(Phase.STUCK, reason)


def _has_harmed(step: StepContext) -> bool:
    return step.repair.last_task is not None and step.cause.has_harmed(step.repair, step.node)


def seems_mended(step: StepContext) -> bool:
    """Say whether a node has booted sound since a failure. It is checked once for each boot."""
    if Task.SITE_TASK in step.repair.tasks[step.repair.tasks_done :]:  # which no boot does
        return False
    return step.health is not None and _rebooted(step) and not step.health.action.needs_drain


def replacing(step: StepContext) -> Effect:
    repair, health = step.repair, step.health
    # A card that is gone from its slot stays listed until another takes its place.
    names = {component.name for component in health.components} if health else set()
    if (
        health
        and not health.unchecked
        and names.isdisjoint(repair.cards)
        and not step.blockers.place
    ):
        # The swap took a boot, so a fault that stands after it goes to a person.
        set_action(repair, Action.REBOOT_NODE)
        repair.set_attempts({Task.REBOOT_NODE: 1})
        repair.cards, repair.failure, repair.repaired_at = (), None, step.now
        return verify(step)
    return step.stay(repair.reason)


def servicing(step: StepContext) -> Effect:
    """Wait until the agent no longer asks for service. It goes on asking until the part holds."""
    repair, health = step.repair, step.health
    if repair.planned:
        return _held_for_service(step)
    if health is None or health.action is Action.SERVICE_NODE:
        return step.stay(AWAITS_SERVICE)
    if is_forgotten(repair, health):
        return step.stay(
            "Its agent has lost its state, so only a person can say that it is mended."
        )
    if health.action.needs_drain:
        set_action(repair, health.action)
        repair.fault, repair.failure = health.summary, None
        return step.go(Phase.WAITING, "The node needs another repair.")
    if reason := health.unchecked or health.unfit or step.blockers.place:
        return step.stay(f"{reason.rstrip('.')}.")
    repair.parts, repair.failure, repair.repaired_at = (), None, step.now
    return verify(step)


def _held_for_service(step: StepContext) -> Effect:
    """Keep a node out until a person releases it, or its request is gone. Then check it."""
    repair = step.repair
    if not repair.repaired_at and maintenance.is_wanted(step):
        return step.stay(
            "The node is empty, and waits for the cloud." if repair.due_at else AWAITS_SERVICE
        )
    if reason := step.blockers.place:
        return step.stay(reason)
    repair.repaired_at = step.now
    return verify(step)


def stuck(step: StepContext) -> Effect:
    repair = step.repair
    if (phase := repair.unheard_in) and step.health and not step.blockers.place:
        effect = step.go(phase, "The agent is heard again.")
        repair.failure, repair.harmed_at = None, None
        repair.order = None if phase is Phase.VERIFYING else repair.last_task
        return effect
    is_ending = repair.test_job and any(work.uses_gpus for work in step.node.work)  # the last job
    is_retest = repair.awaits_retest and repair.approved_by and not is_ending
    if (is_retest or seems_mended(step) or has_reset_after_all(step)) and not step.blockers.place:
        if is_retest:
            repair.failure = repair.harmed_at = None
        repair.repaired_at = step.now
        return verify(step)
    return step.stay(repair.reason)


def verify(step: StepContext) -> Effect:
    step.repair.refusals = step.repair.interruptions = 0
    step.repair.awaits_retest = False
    return step.go(Phase.VERIFYING, "Checking the node.")


def _verification_failure(step: StepContext) -> str | None:
    health = step.node.health
    return step.cause.verification_failure(step.repair, health) if health else None


def verifying(step: StepContext) -> Effect:
    receipt = receipt_of(step)
    if failure := _verification_failure(step):
        testing.record(step.repair, receipt.tests if receipt else ())
        return fail(step, failure)
    if receipt and receipt.result is Result.REFUSED and _rebooted(step):
        receipt = None  # it was ordered for the boot before, and is ordered again
    if receipt and receipt.result in (Result.FAILED, Result.REFUSED):
        unnamed = NodeTest(SITE_CHECK, NodeTestResult.FAILED, receipt.detail)  # by an older agent
        return _conclude(step, receipt.tests or [unnamed])
    unready = step.unready_reason()  # a driver or a device plugin can take minutes to come up
    is_checked = receipt and receipt.result is Result.SUCCEEDED and not _rebooted(step)
    if receipt and is_checked and not unready:
        return _await_job(step, receipt.tests) or _conclude(step, receipt.tests)
    return _await_agent(step, unready)


def _await_job(step: StepContext, earlier: Sequence[NodeTest]) -> Effect | None:
    """Have the site's job test the node, if it is to. `earlier` are the agent's tests."""
    repair, job = step.repair, step.node.test_job
    if repair.order is None:
        return None
    if not testing.has_job(repair):
        if repair.order.level or testing.why_no_job(step):
            return None
        repair.test_job = testing.job_name(repair.order)
        return step.stay("The site's job tests the node.")
    if job and job.outcome:
        return _conclude(step, [*earlier, job.outcome])
    trouble = step.seen.last_error or (job.waits_for if job else "")
    if step.has_run_out():
        late = NodeTest(
            f"job {repair.test_job}", NodeTestResult.BROKE, trouble or "its time ran out"
        )
        return _conclude(step, [*earlier, late])
    return step.stay(
        f"The site's job tests the node. {trouble}".rstrip(), Effect.TEST, overdue=False
    )


def _conclude(step: StepContext, tests: Sequence[NodeTest]) -> Effect:
    """End a verification. Only a test that has failed says that the repair has not worked."""
    repair, untested = step.repair, testing.why_untested(step, tests)
    testing.record(repair, tests)
    for test in tests:
        if test.result not in (NodeTestResult.PASSED, NodeTestResult.SKIPPED):
            reason = f"{test.story[0].upper()}{test.story[1:]}.".replace("Dcgmi", "dcgmi", 1)
            is_failure = test.result is NodeTestResult.FAILED
            return fail(step, reason) if is_failure else _leave_to_a_person(step, reason)
    if repair.failed_test:
        return _leave_to_a_person(step, f"No test has passed since {repair.failed_test}.")
    if untested and repair.asks_test:
        return _leave_to_a_person(step, f"The node cannot be tested: {untested}.")
    repair.untested = untested
    if untested:
        reason = f"The node passed its checks, but returns untested: {untested}."
    else:
        passed = [test.name for test in tests if test.result is NodeTestResult.PASSED]
        reason = f"The node passed its checks, and {some_of(passed)}."
    outcome = Outcome.REPAIRED if repair.repaired_at or repair.failure else Outcome.CLEARED
    return maintenance.take_up(step) or step.end(outcome, reason)


def _leave_to_a_person(step: StepContext, reason: str) -> Effect:
    """Keep a node out whose test has given no answer. An approval runs the test again."""
    repair = step.repair
    repair.failure, repair.awaits_retest, repair.approved_by = reason, True, None
    repair.harmed_at = step.now if _has_harmed(step) else None
    return step.go(Phase.STUCK, reason)


def _await_agent(step: StepContext, unready: str | None) -> Effect:
    """Wait for the node to be ready, and then for the agent's checks."""
    repair, receipt = step.repair, receipt_of(step)
    is_ordered = repair.order is not None and not _rebooted(step)
    if step.agent_has_run_out():
        if receipt and not unready and testing.is_under_way(step):
            return _conclude(step, [NodeTest("the test", NodeTestResult.BROKE, "its time ran out")])
        # A check that never began has not failed.
        if unready or receipt or repair.refusals + 1 >= _MOST_REFUSALS:
            return fail(step, f"The node did not pass its checks in time. {unready or ''}".rstrip())
        repair.refusals, is_ordered = repair.refusals + 1, False
    if unready:
        return _stay_unless_unheard(step, unready)
    if repair.order is None or not is_ordered:
        if _rebooted(step) and testing.is_under_way(step):
            repair.interruptions += 1
        if repair.interruptions > 1:
            crashed = NodeTest(
                "the test", NodeTestResult.FAILED, "the node went down under it twice"
            )
            return _conclude(step, [crashed])
        give_order(step, Task.VERIFY)
        repair.timed_from = step.now
        return step.stay("Checking the node.")
    delivered = receipt or step.node.order == repair.order.id
    return step.stay("Checking the node.", Effect.NOTHING if delivered else Effect.ORDER)


def returning(step: StepContext) -> Effect:
    repair, node = step.repair, step.node
    if node.cordon is Cordon.OURS and step.is_running():
        return step.stay("It returns once the task that its agent is at has ended.")
    if node.cordon is Cordon.OURS and repair.outcome in (Outcome.REPAIRED, Outcome.CLEARED):
        if repair.outcome is Outcome.REPAIRED and (failure := _verification_failure(step)):
            return fail(step, failure)
        if node.health and node.health.action.needs_drain:
            repair.outcome = None
            return step.go(Phase.WAITING, "The fault is back.")
        if step.health is None or step.health.beyond_this_release:
            return step.stay(step.unready_reason() or repair.reason)
    if node.cordon is Cordon.OURS or node.marked:
        return step.stay(step.seen.last_error or repair.reason, Effect.UNCORDON)
    ending = next(entry for entry in reversed(repair.timeline) if entry.phase is Phase.RETURNING)
    repair.finished_at = step.now
    return step.go(Phase.DONE, ending.reason)
