"""Gathers what is known of a job or of all that failed, on either cluster manager, and asks why."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from nodeward import files
from nodeward.health import Scan
from nodeward.postmortem.answers import Cause, Clue, Failures, Why
from nodeward.postmortem.inquest import Inquest
from nodeward.postmortem.nodes import NodeHistories, Witnesses
from nodeward.postmortem.output import signs_in
from nodeward.postmortem.runs import Attempt, Ending
from nodeward.words import capitalised


class Wait(NamedTuple):
    """`fit`'s answer."""

    reason: str
    steps: Sequence[str]


class JobSource(Protocol):
    """A cluster manager's account of its jobs. Its witnesses are complete once it has listed attempts."""

    witnesses: Witnesses
    warnings: list[str]

    def attempts(self, job: str) -> list[Attempt]:
        """List a job's attempts, the oldest first, or raise if there is no such job."""

    def every_attempt(self, since: datetime | None) -> list[Attempt]: ...

    def wait_of(self, job: str) -> Wait | None: ...


def why(
    job: str, source: JobSource, scan: Scan | None, outputs: Sequence[str], zone: tzinfo | None
) -> Why:
    attempts = source.attempts(job)
    signs = [
        sign
        for path in outputs
        for sign in signs_in(files.display_name(path), files.read_text(path))
    ]
    answer = _inquest(attempts, source, scan, zone).of_job(attempts, signs)
    if any(rank.ending is Ending.PENDING for rank in attempts[-1].ranks) and (
        wait := source.wait_of(attempts[-1].job)
    ):
        if answer.cause is Cause.PENDING:
            summary = f"{answer.summary} {capitalised(wait.reason)}"
            evidence = [*answer.evidence, Clue(None, None, wait.reason, "fit")]
            answer = replace(
                answer, summary=summary, evidence=evidence, next_steps=list(wait.steps)
            )
        else:
            answer = replace(
                answer, next_steps=[*answer.next_steps, f"It waits to start again: {wait.reason}"]
            )
    return replace(answer, warnings=_warnings(source, scan))


def failures(
    source: JobSource,
    scan: Scan | None,
    since: datetime | None,
    until: datetime | None,
    zone: tzinfo | None,
) -> Failures:
    """Answer for every run that died in a period. One that a person cancelled did not, unless a fault came first."""

    def is_wanted(attempt: Attempt) -> bool:
        first = attempt.first_to_die
        ends = [first.end or first.start] if first else attempt.failed_steps
        return any(
            end is None
            or ((not since or end >= since.timestamp()) and (not until or end <= until.timestamp()))
            for end in ends
        )

    attempts = list(filter(is_wanted, source.every_attempt(since)))
    inquest, answers = _inquest(attempts, source, scan, zone), []
    for attempt in attempts:
        answer, first = inquest.of_attempt(attempt), attempt.first_to_die
        if answer.actionable and not (
            first and first.ending is Ending.CANCELLED and answer.cause is Cause.UNKNOWN
        ):
            answers.append(answer)
    answers.sort(key=lambda answer: -answer.ended.timestamp() if answer.ended else 0)
    return Failures.of(answers, _warnings(source, scan))


def _inquest(
    attempts: Sequence[Attempt], source: JobSource, scan: Scan | None, zone: tzinfo | None
) -> Inquest:
    nodes = {node for attempt in attempts for node in attempt.nodes}
    return Inquest(NodeHistories(source.witnesses._replace(scan=scan), nodes), zone)


def _warnings(source: JobSource, scan: Scan | None) -> list[str]:
    return list(dict.fromkeys([*source.warnings, *(scan.warnings if scan else ())]))
