"""Where a repair for maintenance differs from one for a fault."""

from nodeward.protocol.maintenance import TEST, Stage
from nodeward.protocol.repairs import Outcome, Phase
from nodeward.repair.flow.causes.fault import note_relapse
from nodeward.repair.flow.causes.maintenance import serve, site_task_of, title_of
from nodeward.repair.flow.context import Effect, StepContext


def is_wanted(step: StepContext) -> bool:
    """Say whether the request still stands. The end of its window stops no drain that has begun."""
    request = step.node.maintenance
    if request is None or request.spec.cancelled:
        return False
    closes = request.spec.not_after
    return bool(step.repair.started_at) or closes is None or not step.is_past(closes)


def intervene(step: StepContext) -> Effect | None:
    """Take the step of maintenance that has run no task yet, if it cannot go on."""
    repair = step.repair
    if repair.attempts:
        return None
    if (request := step.node.maintenance) and request.id != repair.maintenance:
        serve(repair, request)
        repair.fault, repair.approved_by = title_of(request), None
        step.note(f"{repair.fault}, which comes first.")
    if not is_wanted(step):
        return step.end(Outcome.CLEARED, step.cause.cleared)
    if step.node.hung and repair.phase is Phase.NOTICED:
        return step.end(Outcome.CLEARED, "The node hangs, which comes first.")
    is_busy = repair.only_tests and not repair.approved_by and step.drain().work
    lacking = _what_it_lacks(step, repair.site_task, asks_test=repair.asks_test)
    if reason := lacking or (is_busy and "It is tested once no work uses its GPUs."):
        if repair.phase is Phase.NOTICED:
            return step.stay(reason, overdue=bool(lacking))
        if not repair.failure:
            return step.end(Outcome.POSTPONED, reason)
    return None


def _what_it_lacks(step: StepContext, site_task: str, *, asks_test: bool) -> str | None:
    if (health := step.health) is None:
        return None
    if site_task and site_task not in health.site_tasks:
        return f"Its agent has no task {site_task}; give it one with --task."
    if asks_test and not (health.can_test or step.settings.has_test_job):
        return "Nothing can test it; give it DCGM, a --check-command or a --test-job."
    return None


def leave_to_a_fault(step: StepContext) -> None:
    """Forget the request, which is taken up again once the fault is repaired."""
    repair = step.repair
    repair.maintenance, repair.site_task, repair.due_at = "", "", None
    repair.noticed_at, repair.asks_test = step.now, False
    note_relapse(repair, None, step.node, step.settings, step.now)


def new_fault(step: StepContext) -> str | None:
    """Say what fault has come up since maintenance ran a task, unless that has failed already."""
    repair, health = step.repair, step.node.health
    if not (repair.planned and repair.repaired_at and health) or repair.failure:
        return None
    return f"A fault has followed a task. {health.summary}." if health.action.needs_drain else None


def take_up(step: StepContext) -> Effect | None:
    """Go on from a fault's repair to the maintenance that waits, if the node is empty anyway."""
    repair, request, health = step.repair, step.node.maintenance, step.health
    if repair.planned or not (request and health) or step.node.work or step.blockers.repair:
        return None
    halted = request.status and request.status.stage is Stage.HALTED
    lacking = _what_it_lacks(step, site_task_of(request), asks_test=TEST in request.spec.tasks)
    if halted or step.blockers.breaker or lacking:
        return None
    serve(repair, request)
    repair.set_attempts({})
    repair.failure, repair.repaired_at, repair.last_task, repair.approved_by = (
        None,
        None,
        None,
        None,
    )
    return step.go(Phase.DRAINING, f"The node passed its checks. {title_of(request)} follows.")
