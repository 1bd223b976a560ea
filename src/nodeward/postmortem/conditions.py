"""What a workload's own status says, and Kueue's, where its pods cannot: they are often deleted."""

from msgspec.structs import replace

from nodeward.kube.kueue import KueueWorkload
from nodeward.kube.meta import DatedCondition, Object, epoch
from nodeward.kube.workloads.ray import RayJob
from nodeward.kube.workloads.volcano import VolcanoJob
from nodeward.postmortem.runs import Attempt, Ending, Rank

_SKEW = 5


def with_conditions(
    attempts: list[Attempt], workload: Object | None, queued: KueueWorkload | None
) -> list[Attempt]:
    *earlier, last = attempts
    true = _true_conditions(workload)
    if done := true.get("Complete") or true.get("Completed") or true.get("Succeeded"):
        return [*earlier, *_completed(last, _time(done))]
    if failed := true.get("Failed") or true.get("FailureTarget"):
        if failed.reason == "DeadlineExceeded":
            return [*earlier, *_stopped(last, Ending.TIME_LIMIT, failed.reason, _time(failed))]
        if last.first_to_die:
            return attempts
        if earlier and earlier[-1].first_to_die:
            return earlier
        return [*earlier, *_stopped(last, Ending.GONE, failed.reason or "Failed", _time(failed))]
    if queued and (evicted := _true_conditions(queued).get("Evicted")):
        return [*earlier, *_evicted_by_kueue(last, evicted, queued)]
    if not last.ranks:
        return [*earlier, last._replace(ranks=[Rank(last.job, "", Ending.PENDING)])]
    return attempts


def _true_conditions(workload: Object | None) -> dict[str, DatedCondition]:
    """Ray's and Volcano's jobs have a phase instead."""
    if isinstance(workload, RayJob):
        phase = workload.status.job_deployment_status
    elif isinstance(workload, VolcanoJob):
        phase = workload.status.state.phase
    else:
        conditions = getattr(getattr(workload, "status", None), "conditions", ())
        dated = (each for each in conditions if isinstance(each, DatedCondition))
        return {each.type: each for each in dated if each.status == "True"}
    kind = phase if phase.startswith("Complete") else "Failed"
    return {kind: DatedCondition(kind, "True", phase)} if workload.finished else {}


def _time(condition: DatedCondition) -> float | None:
    return epoch(condition.last_transition_time)


def _lasted_until(rank: Rank, time: float | None) -> bool:
    return rank.end is None or time is None or rank.end >= time - _SKEW


def _completed(last: Attempt, time: float | None) -> list[Attempt]:
    """The workers that an operator clears away once the work is done have not died."""
    ranks = [rank for rank in last.ranks if rank.ending is Ending.COMPLETED]
    done = last._replace(ranks=ranks or [Rank(last.job, "", Ending.COMPLETED)])
    first = last.first_to_die
    return (
        [last, done]
        if first and not (time and first.end and _lasted_until(first, time))
        else [done]
    )


def _stopped(last: Attempt, ending: Ending, said: str, time: float | None) -> list[Attempt]:
    """End the ranks that were still there. If none is known, the stop is an attempt by itself."""
    ranks = [rank for rank in last.ranks if rank.ending is not Ending.PENDING]
    if not any(_lasted_until(rank, time) for rank in ranks):
        stop = last._replace(ranks=[Rank(last.job, "", ending, end=time, said=said)])
        return [last._replace(ranks=ranks), stop] if ranks else [stop]
    for place, rank in enumerate(ranks):
        if _lasted_until(rank, time):
            ranks[place] = replace(rank, ending=ending, end=rank.end or time, said=said)
    return [last._replace(ranks=ranks)]


def _evicted_by_kueue(
    last: Attempt, evicted: DatedCondition, queued: KueueWorkload
) -> list[Attempt]:
    ending = Ending.EVICTED
    if evicted.reason == "Preempted":
        ending = Ending.PREEMPTED
    elif "MaximumExecutionTime" in evicted.reason:
        ending = Ending.TIME_LIMIT
    said = f"Kueue: {evicted.message.rstrip('.') or evicted.reason}"
    *earlier, stopped = _stopped(last, ending, said, _time(evicted))
    if queued.spec.active:
        stopped = stopped._replace(ranks=[*stopped.ranks, Rank(last.job, "", Ending.PENDING)])
    return [*earlier, stopped]
