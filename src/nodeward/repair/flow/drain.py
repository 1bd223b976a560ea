"""The phases that empty a node: noticed, cordoning, waiting and draining."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from nodeward.protocol.actions import Action, Urgency
from nodeward.protocol.repairs import Cost, Estimate, Hold, Move, Outcome, Phase
from nodeward.repair.allowances import ALLOWABLE, Allowed
from nodeward.repair.flow import notice, parked, remediate
from nodeward.repair.flow.causes.base import require_reboot
from nodeward.repair.flow.context import SILENT, Effect, StepContext, patience_ends
from nodeward.repair.flow.observation import Cordon
from nodeward.repair.holds import reason_of
from nodeward.repair.outlook import CHEAPER_LATER, outlook_of
from nodeward.repair.planner import Drain, Eviction, Prediction, Work
from nodeward.repair.pricing import Awaited
from nodeward.words import some_of

_MOST_LISTED, _MOST_TOLERANT = 50, 250
_MOST_COMEBACKS = 2
_REPRICE = timedelta(minutes=30)
_ITS_TURN = "It stays in service until its turn."


def noticed(step: StepContext) -> Effect:
    repair, blockers, drain = step.repair, step.blockers, step.drain()
    if step.has_cleared():
        return step.end(Outcome.CLEARED, step.cause.cleared)
    if step.node.cordon is Cordon.THEIRS and not repair.approved_by:
        return step.stay("Someone else has cordoned the node; it is theirs until they lift that.")
    if repair.planned:
        return _await_turn(step, drain)
    if blockers.cordon:
        # What a drain would do is what a site that only observes wants to see.
        _note_prediction(step)
        if jobs := drain._replace(patient=False).awaited:
            return step.stay(f"{blockers.cordon} {_waiting_for(step, jobs)}")
        return step.stay(blockers.cordon, _plan_if(step, drain.work))
    if repair.urgency is Urgency.WHEN_IDLE and (reason := step.unrunnable_reason()):
        return step.stay(reason, overdue=True)
    if repair.urgency is Urgency.WHEN_IDLE and blockers.wait:
        # It may leave service only if its drain can start at once.
        if may_start := not (_blocked_by(step) or drain.awaited):
            _note_prediction(step)
        if not (may_start and step.seen.prediction and not repair.holds and not _waits(step)):
            reason = f"{blockers.wait} It stays in service meanwhile."
            return step.stay(reason, _plan_if(step, may_start), overdue=_is_overdue(step))
    return step.go(Phase.CORDONING, "Taking the node out of service.")


def _await_turn(step: StepContext, drain: Drain) -> Effect:
    """Keep a sound node in service until its drain can start, or it must stop taking work to get empty."""
    repair, blockers, prediction = step.repair, step.blockers, step.seen.prediction
    if reason := blockers.cordon or _blocked_by(step):
        # Thousands may wait for a place, and a change of words is a write for each.
        overdue = _is_due(step) or reason == step.unrunnable_reason()
        return step.stay(_ITS_TURN if reason == blockers.place else reason, overdue=overdue)
    if not drain.awaited:
        _note_prediction(step)
        if prediction is None:
            return step.stay(repair.reason or _ITS_TURN, Effect.PLAN, overdue=repair.overdue)
        if _waits(step) and prediction.price.awaits is Awaited.END:
            return step.go(
                Phase.CORDONING, "Taking the node out of service, so that it gets empty."
            )
        if repair.holds or _waits(step):
            reason = reason_of(repair.holds) or repair.outlook
            return step.stay(reason, overdue=_is_overdue(step))
    return step.go(Phase.CORDONING, "Taking the node out of service.")


def cordoning(step: StepContext) -> Effect:
    repair, borrowed = step.repair, step.node.cordon is Cordon.THEIRS
    if borrowed and not repair.approved_by:
        return step.end(Outcome.HANDED_OVER, "Someone else cordoned the node first.")
    if step.node.cordon is Cordon.NONE:
        if step.blockers.cordon:
            return step.go(Phase.NOTICED, step.blockers.cordon)
        return step.stay(step.seen.last_error or repair.reason, Effect.CORDON)
    repair.cordoned_at, repair.borrowed_cordon = step.now, borrowed
    if step.blockers.wait and (drain := step.drain()).patient and drain.awaited:
        return step.end(Outcome.POSTPONED, f"{step.blockers.wait} Work has arrived meanwhile.")
    return step.go(Phase.WAITING, "The node is cordoned.")


def waiting(step: StepContext) -> Effect:
    repair, drain = step.repair, step.drain()
    if step.has_cleared() or (repair.failure and not repair.cards and remediate.seems_mended(step)):
        return _return_unrepaired(step)
    if remediate.has_reset_after_all(step):
        return _return_unrepaired(step)
    if step.blockers.breaker and _is_as_it_came(step):
        return step.end(Outcome.POSTPONED, step.blockers.breaker)
    if repair.task and repair.attempts.get(repair.task):
        after = remediate.TASKS[repair.task].noun
        return step.go(Phase.STUCK, f"The node needs a repair again, so soon after a {after}.")
    if awaited := drain.awaited:
        repair.holds = ()
        if drain.patient:
            names = step.node.named([work.name for work in awaited])
            return step.stay(f"It lets {names} finish first.", overdue=False)
        return step.stay(_waiting_for(step, awaited), overdue=_is_overdue(step))
    return _start_drain(step, drain)


def _start_drain(step: StepContext, drain: Drain) -> Effect:
    """Start to evict, or say what holds that up."""
    repair = step.repair
    if repair.tolerant:
        _note_tolerant(step, drain.work)
    tolerant = [work.name for work in drain.work if work.tolerant]
    if tolerant and repair.comebacks >= _MOST_COMEBACKS:
        return _hold_for_tolerant(step, tolerant)
    timed_out = bool(repair.holds)  # else it follows an order that was not carried out
    if repair.retry_at and not step.is_past(repair.retry_at) and (drain.work or not timed_out):
        return step.stay(repair.reason, overdue=timed_out)
    _note_prediction(step)
    if reason := _blocked_by(step):
        # Thousands of nodes may wait on a cap. Predict a drain only when eviction is off, to
        # show what would happen.
        effect = _plan_if(step, drain.work and step.blockers.evict)
        return step.stay(reason, effect, overdue=_is_overdue(step))
    if step.seen.prediction is None:
        return step.stay(repair.reason, Effect.PLAN, overdue=_is_overdue(step))
    if repair.holds or _waits(step):
        reason = reason_of(repair.holds) or repair.outlook
        return step.stay(reason, overdue=_is_overdue(step))
    leaving = tuple(work.name for work in drain.work)
    reason = "No work is in the way."
    if leaving:
        reason = f"Clearing {step.node.named(leaving)} out of the way."
    began, effect = repair.timed_from, step.go(Phase.DRAINING, reason)
    repair.timed_from = began
    _note_tolerant(step, drain.work)
    repair.started_at, repair.retry_at = repair.started_at or step.now, None
    repair.leaving = leaving
    notice.give(step, step.seen.prediction)
    return effect


def draining(step: StepContext) -> Effect:
    repair, drain = step.repair, step.drain()
    if step.has_cleared() or remediate.has_reset_after_all(step):
        return step.go(Phase.WAITING, step.cause.cleared)
    if reason := _blocked_by(step):
        return step.go(Phase.WAITING, reason)
    if awaited := drain._replace(patient=False).awaited:
        return step.go(Phase.WAITING, _waiting_for(step, awaited))
    if step.blockers.breaker and repair.task:
        return step.go(Phase.WAITING, step.blockers.breaker)
    if drain.work:
        return notice.await_checkpoints(step) or _evict(step, drain.work)
    repair.drained_at, repair.notified = repair.drained_at or step.now, ()
    if repair.action is Action.SERVICE_NODE:
        return step.go(Phase.SERVICING, parked.AWAITS_SERVICE)
    if repair.only_tests:
        repair.repaired_at = step.now
        return remediate.verify(step)
    if repair.task is None:
        return step.go(Phase.REPLACING, f"Swap {some_of(repair.cards)}, or release the node.")
    if reason := step.blockers.tasks.get(repair.task):
        return step.stay(reason, overdue=False)
    return remediate.begin(step, repair.task)


def _is_as_it_came(step: StepContext) -> bool:
    """Say whether a node that could work before its repair still can, as no task has changed it."""
    repair, health = step.repair, step.health
    if not repair.worked or health is None:
        return False
    if not (repair.last_task or repair.attempts):
        return True
    untouched = not (repair.repaired_at or step.is_running() or step.unready_reason())
    return untouched and health.urgency is Urgency.WHEN_IDLE


def _return_unrepaired(step: StepContext) -> Effect:
    """Return a node whose need has gone by itself. The site's check needs the GPUs to itself."""
    if reason := step.unready_reason():
        return step.stay(reason)
    if not step.repair.failure and any(work.uses_gpus for work in step.node.work):
        step.repair.untested = why = "work is using its GPUs"
        return step.end(Outcome.CLEARED, f"{step.cause.cleared} It returns untested: {why}.")
    if step.blockers.place:
        return step.stay(step.blockers.place)
    step.repair.holds = ()
    return remediate.verify(step)


def _evict(step: StepContext, work: Sequence[Work]) -> Effect:
    repair, names = step.repair, [item.name for item in work]
    returned = any(item.tolerant and item.tolerant not in repair.tolerant for item in work)
    if returned or not {*names} <= {*repair.leaving}:
        began = repair.timed_from or repair.since  # the drain goes on, and so does its deadline
        effect = step.go(
            Phase.WAITING, "More work is in the way than the scheduler was asked about."
        )
        repair.timed_from = began
        return effect
    unkillable = all(item.unkillable for item in work)
    if unkillable and (step.settings.reboots_unkillable or repair.approved_by):
        require_reboot(repair)
        repair.abandons = True
        return step.go(Phase.WAITING, f"Only a reboot will end {step.node.named(names)}.")
    why = step.seen.last_error or f"Waiting for {step.node.named(names)} to leave."
    if not step.has_run_out():
        return step.stay(why, Effect.EVICT)
    # It gives up its place, so that it holds no other node up.
    reason, release = (
        f"The drain did not end in time. {why}",
        f"see why {step.node.named(names)} cannot go",
    )
    if unkillable:
        release += ", which an approval ends with a reboot"
    repair.holds = (Hold(Cost.UNKNOWN, names[:_MOST_LISTED], reason, release),)
    repair.retry_at = step.now + step.settings.deadlines.drain
    return step.go(Phase.WAITING, reason)


def _note_tolerant(step: StepContext, work: Sequence[Work]) -> None:
    """Count the times that work has come back which the cordon does not keep off."""
    repair = step.repair
    if new := [
        item.tolerant for item in work if item.tolerant and item.tolerant not in repair.tolerant
    ]:
        repair.comebacks += 1 if repair.tolerant else 0
        repair.tolerant = (*repair.tolerant, *new)[-_MOST_TOLERANT:]


def _hold_for_tolerant(step: StepContext, names: list[str]) -> Effect:
    reason = f"{some_of(names)} tolerates the cordon, and comes back each time that it is evicted."
    release = "scale its workload down, or take that toleration off it"
    step.repair.holds = (Hold(Cost.BUDGET, names[:_MOST_LISTED], reason, release),)
    return step.stay(reason, overdue=_is_overdue(step))


def _waiting_for(step: StepContext, jobs: Sequence[Work]) -> str:
    text = f"Waiting for {'jobs' if jobs[1:] else 'job'} {some_of([job.name for job in jobs])}"
    if all(job.end for job in jobs):
        end = datetime.fromtimestamp(max(job.end or 0 for job in jobs), UTC)
        text += f", until {end:%Y-%m-%d %H:%M} UTC at the latest."
    else:
        text += ", with no end in sight."
    if not step.blockers.evict and all(job.eviction is Eviction.ON_APPROVAL for job in jobs):
        text += f" An approval requeues {step.node.named([job.name for job in jobs])}."
    return text


def _plan_if(step: StepContext, wanted: object) -> Effect:
    return Effect.PLAN if wanted and step.seen.prediction is None else Effect.NOTHING


def _accepted(step: StepContext) -> Allowed:
    return set(ALLOWABLE) if step.repair.approved_by else step.settings.rules.allow


def _is_overdue(step: StepContext) -> bool:
    """Say whether a wait needs a person. The time in which work may finish does not count."""
    repair, deadlines = step.repair, step.settings.deadlines
    if _is_due(step) or step.unrunnable_reason():
        return True
    if repair.outlook.startswith(CHEAPER_LATER) or (
        repair.urgency is Urgency.WHEN_IDLE and not repair.holds
    ):
        return (
            step.is_past(patience_ends(repair, step.settings, step.now) + deadlines.hold)
            and step.is_late()
        )
    return step.is_late()


def _is_due(step: StepContext) -> bool:
    """Say whether the cloud will take the node sooner than a drain may last."""
    due = step.repair.due_at
    return due is not None and step.is_past(due - step.settings.deadlines.drain)


def _waits(step: StepContext) -> bool:
    """Say whether the strategy waits for a cheaper moment. An approval ends that."""
    prediction = step.seen.prediction
    return bool(
        prediction and prediction.waits and step.drain().work and not step.repair.approved_by
    )


def _blocked_by(step: StepContext) -> str | None:
    """Say what keeps a drain from starting or going on, whatever it would cost."""
    blockers, needs_agent = step.blockers, bool(step.repair.tasks or step.repair.only_tests)
    switched_off = blockers.evict if step.drain().work else blockers.repair if needs_agent else None
    silent = SILENT if step.health is None and needs_agent else None
    start = None if step.repair.phase is Phase.DRAINING else blockers.start
    return switched_off or silent or step.unrunnable_reason() or start


def _note_prediction(step: StepContext) -> None:
    """Store the costs that nobody has accepted, and where the work would go."""
    repair, prediction = step.repair, step.seen.prediction
    if not step.drain().work:
        repair.holds, repair.outlook = (), ""
    elif prediction is not None:
        holds = tuple(
            Hold(hold.cost, hold.subjects[:_MOST_LISTED], hold.reason, hold.release)
            for hold in prediction.holds(_accepted(step))
        )
        moves = tuple(Move(m.pod, m.to, m.source) for m in prediction.impact.moved[:_MOST_LISTED])
        # On a busy cluster the words and places differ every time, which is no reason for a write.
        starts = not holds and not _blocked_by(step) and repair.phase is Phase.WAITING
        if starts or _gist(holds, moves) != _gist(repair.holds, repair.moves):
            repair.holds, repair.moves = holds, moves
        _note_price(step, prediction, starts=starts and not _waits(step))


def _note_price(step: StepContext, prediction: Prediction, *, starts: bool) -> None:
    repair, price, settings = step.repair, prediction.price, step.settings
    if waits := _waits(step):
        repair.waited_from = repair.waited_from or step.now
        step.is_past(min(price.until or step.now + _REPRICE, step.now + _REPRICE))
    told_at = (repair.timed_from or repair.since) + settings.deadlines.hold
    repair.outlook = outlook_of(
        prediction._replace(waits=waits),
        repair.holds,
        settings.rules,
        step.drain().deadline,
        None if repair.overdue else told_at.timestamp(),
    )
    # A price creeps with the clock, which is no reason for a write.
    old, new = repair.cost, Estimate(price.drain_gpu_hours, price.idle_gpus)
    if (
        starts
        or not old
        or old.idle_gpus != new.idle_gpus
        or not math.isclose(old.drain_gpu_hours, new.drain_gpu_hours, rel_tol=0.2, abs_tol=0.5)
    ):
        repair.cost = new


def _gist(holds: Sequence[Hold], moves: Sequence[Move]) -> object:
    return [(hold.cost, hold.subjects) for hold in holds], [move.pod for move in moves]
