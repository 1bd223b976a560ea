"""The step function: `(state, observation, now) -> (state, effect, when to run again)`.

The caller stores the new state before it acts, and steps again until nothing changes.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from msgspec.structs import replace

from nodeward.protocol.actions import Urgency
from nodeward.protocol.health import Task
from nodeward.protocol.repairs import (
    POWER_CYCLE,
    TIMES,
    CauseName,
    OperatorRequest,
    Outcome,
    Phase,
    RepairState,
    Verb,
)
from nodeward.repair.flow import (
    cordon,
    drain,
    maintenance,
    parked,
    plugin,
    power,
    remediate,
    testing,
    verification,
)
from nodeward.repair.flow.causes import CAUSES, fault
from nodeward.repair.flow.context import Effect, StepContext, StepResult, capacity_of, running_task
from nodeward.repair.flow.observation import Cordon, NodeView, Observation
from nodeward.repair.flow.settings import Settings, Switch

_PHASES: dict[Phase, Callable[[StepContext], Effect]] = {
    Phase.NOTICED: drain.noticed,
    Phase.CORDONING: drain.cordoning,
    Phase.WAITING: drain.waiting,
    Phase.DRAINING: drain.draining,
    **{kind.phase: remediate.executing for kind in remediate.TASKS.values()},
    Phase.VERIFYING: verification.verifying,
    Phase.REPLACING: parked.replacing,
    Phase.SERVICING: parked.servicing,
    Phase.STUCK: parked.stuck,
    Phase.RETURNING: verification.returning,
}
_UNDECIDED = (Phase.NOTICED, Phase.CORDONING, Phase.WAITING, Phase.DRAINING)
_MOST_EVICTED = 200
_SKEW = timedelta(minutes=1)
"""By how much the clocks of two controllers may differ."""


def step(
    node: str, state: RepairState | None, seen: Observation, now: datetime, settings: Settings
) -> StepResult:
    """Decide what follows for a node. `state` is its latest repair, if it ever had one."""
    if state and state.open and not (state.understood and state.cause in CAUSES):
        return StepResult(state)
    state = state and _dated_by(state, now, settings)
    wanted = state.order.id if state and state.order else None
    if seen.node.order not in (None, wanted):
        return StepResult(state, Effect.WITHDRAW)
    if state and (job := seen.node.test_job) and job.is_active and not testing.has_job(state):
        if seen.last_error:  # nothing goes on until the job has gone, so a person must know
            state = replace(state, reason=seen.last_error, overdue=True)
        return StepResult(state, Effect.END_TEST)
    view = seen.node
    if state and state.dismissed and view.health:
        view = replace(view, health=fault.standing(view.health, state.dismissed))
    if state is None or not state.open:
        return StepResult(_at_rest(node, state, seen.node, view, now, settings))
    context = StepContext(state.draft(), replace(seen, node=view), now, settings)
    effect = _advance(context, _unanswered(state, view))
    return StepResult(context.repair.freeze(), effect, context.requeue_at)


def _dated_by(state: RepairState, now: datetime, settings: Settings) -> RepairState:
    """Bring back to the present what a clock that was ahead has dated in the future."""
    ahead = {name: now for name in TIMES if (time := getattr(state, name)) and time > now + _SKEW}
    if state.retry_at and state.retry_at > now + settings.deadlines.drain + _SKEW:
        ahead["retry_at"] = now
    return replace(state, **ahead) if ahead else state


def _advance(step: StepContext, request: OperatorRequest | None) -> Effect:
    repair = step.repair
    repair.evicted = tuple(dict.fromkeys([*repair.evicted, *step.node.evicted]))[:_MOST_EVICTED]
    if request is not None:
        return _answer(step, request)
    if repair.phase is not Phase.RETURNING:
        cordon.note_boot(step)
        if step.node.unmanaged and not repair.outcome:
            cordon.note_deletion(step)
            return _break_off(step, Outcome.HANDED_OVER, step.node.unmanaged)
        if repair.outcome:
            return _break_off(step, repair.outcome, repair.reason)
        if cordon.is_lost(step) and Switch.CORDON in step.settings.enabled:
            return cordon.restore(step)
        if ending := cordon.ending(step):
            return _break_off(step, *ending)
    return _undecided(step) if repair.phase in _UNDECIDED else _PHASES[repair.phase](step)


def _undecided(step: StepContext) -> Effect:
    """Step a repair that has no task under way, and so can still change its aim."""
    repair = step.repair
    # These two have not touched the node, so a fault gets a repair of its own after them.
    if repair.cause is CauseName.WITHDRAWN:
        return plugin.restarting(step)
    if repair.cause is CauseName.HANG and repair.phase is Phase.NOTICED and not step.node.hung:
        return step.end(Outcome.CLEARED, step.cause.cleared)
    if failure := maintenance.new_fault(step):
        return remediate.fail(step, failure)
    if any(c.take_over(repair, step.node) for c in CAUSES.values() if c is not step.cause):
        step.note(repair.fault)
        if repair.maintenance:
            maintenance.leave_to_a_fault(step)
    step.cause.update(repair, step.node)
    if not repair.last_task:
        _note_what_it_had(step)
    if repair.planned and (effect := maintenance.intervene(step)):
        return effect
    return power.intervene(step) or _PHASES[repair.phase](step)


def _note_what_it_had(step: StepContext) -> None:
    """Keep what the node is compared with afterwards."""
    repair = step.repair
    had = {} if repair.phase is Phase.NOTICED else repair.capacity  # in service, layouts change
    repair.capacity = had | {
        kind: max(n, had.get(kind, 0)) for kind, n in capacity_of(step.node).items()
    }
    repair.worked = repair.urgency is Urgency.WHEN_IDLE or repair.cause not in (
        CauseName.FAULT,
        CauseName.HANG,
    )


def _at_rest(
    node: str,
    last: RepairState | None,
    view: NodeView,
    standing: NodeView,
    now: datetime,
    settings: Settings,
) -> RepairState | None:
    """Open a repair if any cause has one. `standing` is the view without its dismissed faults."""
    if last and (request := _unanswered(last, view)):
        dismissed = () if request.verb is Verb.APPROVE else last.dismissed
        return replace(last, request=request.id, dismissed=dismissed)
    if last and last.gone_in:
        return cordon.after_deletion(last, view, now, settings)
    if view.health is None or view.unmanaged:
        return last
    for cause in CAUSES.values():
        if repair := cause.open(node, last, standing, settings, now):
            # An old reboot's receipt stays open if no boot has followed, though nothing runs.
            if last and (task := running_task(last, view.health)):
                repair.overrun_task = None if task.task is Task.REBOOT_NODE else task
            return repair.freeze()
    if last and not (view.silent or view.health.unchecked):  # a dismissal ends with its fault
        marks = fault.marks_of(view.health)
        return replace(last, dismissed=tuple(mark for mark in last.dismissed if mark in marks))
    return last


def _unanswered(state: RepairState, view: NodeView) -> OperatorRequest | None:
    request = view.request
    if (
        request
        and request.verb.known
        and request.repair == state.id
        and request.id != state.request
    ):
        return request
    return None


def _answer(step: StepContext, request: OperatorRequest) -> Effect:
    repair, by = step.repair, request.by or "a person"
    repair.request = request.id
    if request.verb is Verb.RELEASE and repair.planned and repair.phase is Phase.SERVICING:
        repair.repaired_at = step.now
        step.note(f"Released by {by}.")
        return Effect.NOTHING
    if request.verb is not Verb.APPROVE:
        outcome = Outcome.CANCELLED if request.verb is Verb.CANCEL else Outcome.RELEASED
        return _break_off(step, outcome, f"{outcome.capitalize()} by {by}.")
    if repair.phase is Phase.STUCK and not repair.awaits_retest:
        repair.outcome = None
        repair.set_attempts(
            {t: n for t, n in repair.attempts.items() if t not in (*repair.tasks, POWER_CYCLE)}
        )
        repair.approved_by, repair.tasks_done = by, 0
        return step.go(Phase.WAITING, f"Another try was approved by {by}.")
    if repair.phase is not Phase.RETURNING:
        repair.approved_by, repair.retry_at, repair.comebacks = by, None, 0
        if repair.cause is CauseName.HANG and repair.phase in _UNDECIDED:
            repair.set_attempts({})
        repair.notified = ()
        if repair.cause is CauseName.WITHDRAWN and repair.overdue:
            repair.order = None
        step.note(f"Approved by {by}.")
    return Effect.NOTHING


def _break_off(step: StepContext, outcome: Outcome, reason: str) -> Effect:
    """End a repair early, but return no node while its agent could still reset or reboot it."""
    repair = step.repair
    repair.outcome = outcome
    if step.is_running():
        if repair.phase.under_repair and not step.is_late():
            return step.stay(reason)
        if step.node.cordon is Cordon.OURS:
            if repair.phase is not Phase.STUCK:  # so that it gives up its place
                waits = "It returns once the task that its agent is at has ended, or it has booted."
                return step.go(Phase.STUCK, f"{reason} {waits}")
            return step.stay(repair.reason)
    if step.node.order is not None:
        return step.stay(reason, Effect.WITHDRAW)
    receipt = remediate.receipt_of(step)
    if receipt and not receipt.ended and testing.is_under_way(step) and not step.is_late():
        return step.stay(reason)  # the agent is stopping DCGM
    return step.end(outcome, reason)
