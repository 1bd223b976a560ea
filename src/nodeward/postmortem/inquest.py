"""From a job's attempts to the whole answer, with its timeline."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo

from msgspec import UNSET
from msgspec.structs import replace

from nodeward.postmortem.answers import Cause, Certainty, Clue, Why
from nodeward.postmortem.diagnosis import Death, Finding, cause_of_death, resubmit
from nodeward.postmortem.encounters import Encounter, Encounters
from nodeward.postmortem.nodes import Gravity, NodeFault, NodeHistories
from nodeward.postmortem.output import Points, Sign
from nodeward.postmortem.runs import HANGS_FOR, Attempt, Ending, Rank
from nodeward.protocol.repairs import Hit
from nodeward.words import all_of, counted, some_of

_MOST_FAULTS, _MOST_EARLIER = 8, 3
_HEDGES = {
    Certainty.CERTAIN: " This cause is certain.",
    Certainty.LIKELY: " This cause is likely, but not certain.",
    Certainty.POSSIBLE: " This cause is only a possibility.",
}
_ROLES = {
    Gravity.PROGRAM: ", which is usually a program's own error",
    Gravity.EFFECT: ", which is an effect and no cause",
}


class Inquest:
    """Answers for jobs, from one account of the nodes. Times are given in `zone`."""

    def __init__(self, nodes: NodeHistories, zone: tzinfo | None) -> None:
        self._nodes, self._zone = nodes, zone

    def of_job(self, attempts: Sequence[Attempt], signs: Sequence[Sign] = ()) -> Why:
        """Answer for the last attempt, and tell of the deaths before it."""
        *earlier, last = attempts
        answer = self.of_attempt(last, signs)
        died = [each for each in earlier if each.first_to_die]
        before = [self.of_attempt(each) for each in died[-_MOST_EARLIER:]]
        told = [Clue(each.ended, each.node, f"An earlier run: {each.summary}") for each in before]
        summary = answer.summary
        if before and not answer.actionable:
            summary += f" An earlier run died: {before[-1].summary}"
        return replace(answer, summary=summary, evidence=told + answer.evidence)

    def of_attempt(self, attempt: Attempt, signs: Sequence[Sign] = ()) -> Why:
        if (first := attempt.first_to_die) is None:
            return self._of_survivor(attempt, signs)
        death = Death(attempt, first, Encounters(attempt, self._nodes, first), self._nodes, signs)
        finding = cause_of_death(death)
        clues = [*self._of_faults(death.seen, finding.fault), *self._of_death(death)]
        answer, culprit = self._answer(attempt, finding, clues), _first_failed(death, finding)
        return replace(
            answer,
            summary=f"{answer.summary} It began with {culprit}." if culprit else answer.summary,
            first_failed=culprit,
            ended=self._time(first.end),
            not_covered=death.seen.not_covered,
        )

    def _of_survivor(self, attempt: Attempt, signs: Sequence[Sign]) -> Why:
        """Answer for an attempt that no rank has died in. A fault can hang it, or end one of its steps."""
        for end in attempt.failed_steps:
            said = "a step failed, though the job completed"
            ranks = [
                replace(rank, ending=Ending.FAILED, end=end, said=said) for rank in attempt.ranks
            ]
            step = self.of_attempt(Attempt(attempt.job, ranks, attempt.slurm), signs)
            if step.cause is Cause.HARDWARE and step.certainty is not Certainty.POSSIBLE:
                return replace(
                    step, summary=f"{step.summary} Slurm calls it completed, as its script went on."
                )
        seen = Encounters(attempt, self._nodes, None)
        endings = {rank.ending for rank in attempt.ranks}
        hanging = (
            m
            for m in seen.of(Gravity.BREAKS)
            if m.hit is Hit.CERTAIN and m.rank.ending is Ending.RUNNING
        )
        if met := next(hanging, None):
            fault = met.fault
            text = f"still runs, but can do no work since a fault on {fault.node}: {fault.text}"
            steps = ["Stop it.", *resubmit(attempt, fault.node)]
            finding = Finding(Cause.HARDWARE, Certainty.LIKELY, text, steps, fault.node, fault)
        elif Ending.PENDING in endings:
            finding = Finding(Cause.PENDING, Certainty.CERTAIN, "waits to start")
        elif Ending.RUNNING in endings:
            finding = Finding(Cause.RUNNING, Certainty.CERTAIN, _how_it_runs(seen))
        else:
            finding = Finding(Cause.COMPLETED, Certainty.CERTAIN, "has completed")
        failed = [
            Clue(self._time(end), None, "One of its steps failed.", "sacct")
            for end in attempt.failed_steps
        ]
        return self._answer(attempt, finding, [*self._of_faults(seen, finding.fault), *failed])

    def _answer(self, attempt: Attempt, finding: Finding, clues: list[Clue]) -> Why:
        if started := min(filter(None, (rank.start for rank in attempt.ranks)), default=None):
            clues.insert(
                0, Clue(self._time(started), None, f"It started on {some_of(attempt.nodes)}.")
            )
        clues.sort(key=lambda clue: clue.time.timestamp() if clue.time else float("inf"))
        is_plain = finding.cause in (Cause.PENDING, Cause.RUNNING, Cause.COMPLETED)
        name = f"Job {attempt.job}" if attempt.slurm else attempt.title or attempt.job
        summary = f"{name} {finding.text}.{'' if is_plain else _HEDGES.get(finding.certainty, '')}"
        pci = finding.fault.pci if finding.fault else None
        return Why(
            attempt.job,
            finding.cause,
            finding.certainty,
            finding.node,
            pci,
            clues,
            list(finding.steps),
            summary,
            title=attempt.title or UNSET,
        )

    def _of_faults(self, seen: Encounters, deciding: NodeFault | None) -> Iterator[Clue]:
        """Tell of the faults that it met near its end, and of those that only look like its cause."""
        by_fault = {
            id(met.fault): met for met in sorted(seen.met, key=lambda met: met.hit is Hit.CERTAIN)
        }
        near = [
            m
            for m in by_fault.values()
            if m.fault.gravity.is_fatal or m.within(HANGS_FOR) or m.fault is deciding
        ]
        near.sort(
            key=lambda met: (
                met.fault is not deciding,
                not met.fault.gravity.is_fatal,
                met.lag or 0,
            )
        )
        for met in near[:_MOST_FAULTS]:
            yield self._clue(
                met.fault, f"{_ROLES.get(met.fault.gravity, '')}. {_whether_held(met)}"
            )
        misses = {id(fault): fault for fault in seen.near_misses()}
        for fault in list(misses.values())[:_MOST_FAULTS]:
            yield self._clue(fault, ". It is outside the job's run, but near enough for doubt.")
        others = {
            id(m.fault): m.fault
            for m in seen.missed
            if m.lag and m.within(HANGS_FOR) and id(m.fault) not in misses
        }
        for fault in list(others.values())[:2]:
            yield self._clue(fault, "." if fault is deciding else ". It did not hit the job.")

    def _clue(self, fault: NodeFault, remark: str) -> Clue:
        time = self._time(fault.first.timestamp()) if fault.first else None
        return Clue(time, fault.node, f"{fault.text}{remark}".rstrip(), fault.source)

    def _of_death(self, death: Death) -> Iterator[Clue]:
        first, attempt = death.first, death.attempt
        if (kill := death.seen.oom_kill) and (time := kill.line.time):
            whose = "the node's memory" if kill.line.scope == "node" else "a memory limit"
            text = f"The kernel killed {kill.line.process or 'a process'} for {whose}."
            yield Clue(self._time(time.timestamp()), kill.node, text, str(kill.line.origin))
        if (repair := death.seen.drain) and repair.started_at:
            began = self._time(repair.started_at.timestamp())
            yield Clue(began, repair.node, "nodeward began to drain it.", f"repair {repair.id}")
        later = [rank for rank in attempt.ranks if rank.ending.is_death and rank.name != first.name]
        who = "It" if attempt.slurm and not later else first.name
        text = f"{who} ended{' first' if later else ''}: {first.said}."
        yield Clue(self._time(first.end), death.only_node, text)
        if later:
            yield Clue(
                self._time(_last_end(later)),
                None,
                f"{counted(len(later), 'other pod')} ended with it or after it.",
            )
        for sign in death.signs:
            effect = ", which is an effect" if sign.points is Points.ELSEWHERE else ""
            yield Clue(
                None, None, f"Its output shows {sign.meaning}{effect}: {sign.quote}", sign.source
            )
        if not first.ending.is_explained and (unseen := death.seen.not_covered):
            yield Clue(None, None, f"No log covers {some_of(unseen)} at its end.")

    def _time(self, epoch: float | None) -> datetime | None:
        return datetime.fromtimestamp(epoch, UTC).astimezone(self._zone) if epoch else None


def _how_it_runs(seen: Encounters) -> str:
    broken = {m.fault.node for m in seen.of(Gravity.BREAKS) if m.rank.ending is Ending.RUNNING}
    if not broken:
        return "is running"
    return f"is running, but a fault on {all_of(sorted(broken))} may have hit it"


def _first_failed(death: Death, finding: Finding) -> str | None:
    """Name the pod of a gang that the fault hit or that died first, or else the rank that the output names."""
    if (
        not death.attempt.slurm
        and len({rank.name for rank in death.attempt.ranks if rank.node}) > 1
    ):
        if finding.cause is Cause.TIME_LIMIT:
            return None
        return next((m.rank for m in death.seen.met if m.fault is finding.fault), death.first).name
    printed = (sign.rank for sign in death.signs if sign.points is not Points.ELSEWHERE)
    return next((f"rank {rank}" for rank in printed if rank is not None), None)


def _last_end(ranks: Sequence[Rank]) -> float | None:
    return max(filter(None, (rank.end for rank in ranks)), default=None)


def _whether_held(met: Encounter) -> str:
    if not met.fault.on_gpu or met.fault.gravity is Gravity.EFFECT:
        return ""
    if met.hit is Hit.CERTAIN:
        return "The job had that GPU."
    return "The job may have had that GPU." if met.fault.first else "The line has no date."
