"""Which jobs a repair may requeue. It waits for the others, and never cancels one."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from enum import StrEnum

from nodeward.live.controller.backend import Drain
from nodeward.protocol.health import NodeHealth
from nodeward.repair.flow import Forecast
from nodeward.repair.holds import Cost, Hold
from nodeward.slurm.client.control import Allocation
from nodeward.words import some_of


class Requeue(StrEnum):
    NONE = "none"
    HIT = "hit"
    """The jobs that hold a broken GPU."""
    ALL = "all"

    def spared(self, jobs: Sequence[Allocation], health: NodeHealth | None) -> list[Allocation]:
        """Those to wait for. One that is ending is not among them."""
        gpus = health.components if health and self is Requeue.HIT else ()
        hit = {name for gpu in gpus if gpu.broken for name in gpu.holders or ()}
        return [
            job
            for job in jobs
            if not (job.ending or (job.requeueable and (self is Requeue.ALL or job.id in hit)))
        ]


def waiting_for(jobs: Sequence[Allocation]) -> str:
    ends = [job.end for job in jobs if job.end and job.state != "SUSPENDED"]
    text = f"Waiting for job{'s' * (len(jobs) > 1)} {some_of([job.id for job in jobs])}"
    if len(ends) < len(jobs):
        return f"{text}, with no end in sight."
    return (
        f"{text}, until {datetime.fromtimestamp(max(ends), UTC):%Y-%m-%d %H:%M} UTC at the latest."
    )


class JobAdviser:
    """A node that waits for its jobs is held, so that it takes no place from one that is empty."""

    def __init__(self, jobs_of: Callable[[Drain], Sequence[Allocation]], requeue: Requeue) -> None:
        self._jobs_of, self._requeue = jobs_of, requeue

    def forecast(self, drain: Drain) -> Forecast:
        if not (jobs := self._requeue.spared(self._jobs_of(drain), drain.health)):
            return Forecast()
        release = "let the work end"
        if movable := [job.id for job in jobs if job.requeueable]:
            release += f" (an approval requeues {some_of(movable)})"
        return Forecast([Hold(Cost.LOSS, [job.id for job in jobs], waiting_for(jobs), release)])

    def commit(self, drain: Drain) -> None:
        """A requeued job waits in the queue, and needs no room."""
