"""What a drain loses in GPU-hours, and what waiting would.

A drain loses the work since each job's last checkpoint, its restart, and the time for which it has
no room. Waiting loses the node's idle GPUs, and risks that the faulty part fails under a job. It
lasts until a checkpoint, the end of the work or a deadline, whichever loses least.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nodeward import times
from nodeward.progress import UNSTATED, Progress
from nodeward.protocol.actions import Action

_HOUR = 3600
_LEAST_LEFT, _MOST_LEFT = 3 * _HOUR, 48 * _HOUR
"""A job that states no end is as likely as not to run as long again, within these bounds."""
_TIME_TO_NOTICE = 600
"""For how long a job hangs after a failure that nobody planned: PyTorch's time-out."""
_SOON, _FRESH = 60, 120
"""In seconds: when a late checkpoint is expected, and for how long one counts as just made."""


class Assumptions(NamedTuple):
    """What a price takes for granted, where a job does not say."""

    checkpoint: timedelta | None = None
    """The interval. By default an hour on Kubernetes, and never on Slurm. Zero is never."""
    restart_time: timedelta = timedelta(minutes=10)
    reset_time: timedelta = timedelta(minutes=5)
    reboot_time: timedelta = timedelta(minutes=20)
    replace_time: timedelta = timedelta(hours=24)
    degraded_life: timedelta = timedelta(days=7)
    """For how long a job runs on a faulty node, on average, before that fails it."""
    longest_wait: timedelta = timedelta(hours=24)
    """No job's words put a repair off for longer."""

    def outage(self, action: Action) -> float:
        """Return for how many seconds a repair keeps its node out."""
        by_agent = self.reset_time if action is Action.RESET_GPU else self.reboot_time
        return (self.replace_time if action.by_hand else by_agent).total_seconds()

    def interval(self, *, slurm: bool) -> float:
        if self.checkpoint is None:
            return math.inf if slurm else _HOUR
        return self.checkpoint.total_seconds() or math.inf

    def in_words(self, *, slurm: bool) -> str:
        say, interval = times.describe_duration, self.interval(slurm=slurm)
        saves = (
            "never checkpoints"
            if math.isinf(interval)
            else f"checkpoints every {say(timedelta(seconds=interval))}"
        )
        return (
            f"GPU-hours are estimates. Unless it says otherwise, a job {saves}, and restarts in "
            f"{say(self.restart_time)}. A reset takes {say(self.reset_time)}, a reboot "
            f"{say(self.reboot_time)} and a person's work {say(self.replace_time)}. "
            f"A faulty node fails a job every {say(self.degraded_life)}."
        )


class Stake(NamedTuple):
    """A pod, gang or job with GPUs that a drain stops."""

    name: str
    gpus: int
    batch: bool
    """Whether it works towards an end. A service has no work to lose."""
    start: float | None = None
    progress: Progress = UNSTATED
    stranded: bool = False
    """Whether it has no room until the node is back."""
    lost: bool = False
    """Whether nothing restarts it."""
    stopped: bool = False
    """Whether another drain stops it anyway."""
    running: bool = True
    """Whether it still works now, and so could checkpoint."""
    members: Sequence[str] = ()
    nodes: Sequence[str] = ()


class Exposure(NamedTuple):
    """All of a drain that its price depends on."""

    stakes: Sequence[Stake] = ()
    idle_gpus: int = 0
    idle_beside: int = 0
    """On the other nodes of its gangs that wait for a repair, which one stop would serve too."""
    now: float = 0
    slurm: bool = False


class Awaited(StrEnum):
    CHECKPOINT = "checkpoint"
    END = "end"
    DEADLINE = "deadline"


class Price(Struct, frozen=True):
    drain_gpu_hours: float = 0
    """The sum of the next three."""
    idle_gpus: int = 0
    rework_gpu_hours: float = 0
    restart_gpu_hours: float = 0
    pending_gpu_hours: float = 0
    wait_gpu_hours: float = 0
    """What the best wait loses, with any drain at its end."""
    awaits: Awaited | None = None
    awaited_job: str | None = None
    until: datetime | None = None

    @property
    def favours_draining(self) -> bool:
        return self.drain_gpu_hours <= self.wait_gpu_hours


class Pricer:
    """Prices one drain. `planned` is for maintenance, which is no risk to a job."""

    def __init__(
        self, exposure: Exposure, assumptions: Assumptions, action: Action, *, planned: bool
    ) -> None:
        self._exposure, self._assumptions, self._planned = exposure, assumptions, planned
        self._now, self._outage = exposure.now, assumptions.outage(action)
        self._interval = assumptions.interval(slurm=exposure.slurm)
        self._stakes = [self._credible(stake) for stake in exposure.stakes if not stake.stopped]

    def _credible(self, stake: Stake) -> Stake:
        """Disregard a checkpoint in the future, such as a local time without its zone."""
        if (stake.progress.checkpoint or 0) <= self._now + _FRESH:
            return stake
        return stake._replace(progress=replace(stake.progress, checkpoint=None))

    def price(self, deadline: float) -> Price:
        idle = self._exposure.idle_gpus
        if not self._stakes:
            return Price(idle_gpus=idle)
        parts = self._losses(self._stakes, self._now)
        drain, rework, restart, pending = (round(each / _HOUR, 3) for each in (sum(parts), *parts))
        if deadline <= self._now:
            return Price(drain, idle, rework, restart, pending, drain)
        loss, at, awaits, job = min(self._waits(deadline))
        until = datetime.fromtimestamp(math.ceil(at), UTC)
        return Price(
            drain, idle, rework, restart, pending, round(loss / _HOUR, 3), awaits, job, until
        )

    def _waits(self, deadline: float) -> Iterator[tuple[float, float, Awaited, str]]:
        """Yield each moment that is worth waiting for, after what that is expected to lose."""
        last = max(self._stakes, key=self._likely_end)
        latest = min(deadline, max(map(self._stated_end, self._stakes)))
        for at, awaits, job in [*self._moments(deadline), (deadline, Awaited.DEADLINE, last)]:
            if at <= latest:
                left = self._stakes
                if awaits is Awaited.DEADLINE and not self._planned:
                    left = [stake for stake in left if stake.batch]  # room may come for a service
                drain = sum(self._chance_it_runs(s, at) * sum(self._losses([s], at)) for s in left)
                if awaits is Awaited.DEADLINE and self._guessed_left(job) < math.inf:
                    awaits = Awaited.END
                yield self._waiting_loss(at) + drain, at, awaits, job.name

    def _moments(self, deadline: float) -> Iterator[tuple[float, Awaited, Stake]]:
        for stake in self._stakes:
            left, interval = self._guessed_left(stake), stake.progress.interval
            yield self._stated_end(stake), Awaited.END, stake
            guesses = [self._now + left / 4, self._now + left, deadline] if left < math.inf else []
            if (due := self._next(stake)) and interval:
                yield due, Awaited.CHECKPOINT, stake
                # If it has not ended by then, it is better stopped at the checkpoint before.
                guesses = [at - (at - due) % interval for at in guesses if at >= due + interval]
            yield from ((at, Awaited.END, stake) for at in guesses)

    def _waiting_loss(self, until: float) -> float:
        """Return the GPU-seconds that stand idle, or fail, until a moment or the end of all the work."""
        exposure, stakes, longest = self._exposure, self._stakes, until - self._now
        runs = [self._time_it_runs(stake, until) for stake in stakes]
        guessed = (
            run for s, run in zip(stakes, runs, strict=True) if self._guessed_left(s) < math.inf
        )
        span = max(*runs, longest * (1 - math.prod(1 - run / longest for run in guessed)))
        loss = (exposure.idle_gpus + exposure.idle_beside) * span
        life = self._assumptions.degraded_life.total_seconds()
        for stake, run in zip(stakes, runs, strict=True):
            loss += (
                stake.gpus / (1 + len(stake.nodes)) * (span - run)
            )  # its GPUs here, once it has ended
            if not self._planned:
                unwarned = stake._replace(progress=Progress(stake.progress.interval))
                failure = (
                    sum(self._losses([unwarned], self._now + run / 2))
                    + _TIME_TO_NOTICE * stake.gpus
                )
                loss += (1 - math.exp(-run / life)) * failure
        return loss

    def _stated_end(self, stake: Stake) -> float:
        end = stake.progress.end
        return end if end and end > self._now else math.inf

    def _guessed_left(self, stake: Stake) -> float:
        """Return the median of the time that a job has left, if that is to be guessed."""
        if self._planned or not stake.batch or self._stated_end(stake) < math.inf:
            return math.inf
        return min(max(self._now - (stake.start or self._now), _LEAST_LEFT), _MOST_LEFT)

    def _likely_end(self, stake: Stake) -> float:
        return min(self._stated_end(stake), self._now + self._guessed_left(stake))

    def _chance_it_runs(self, stake: Stake, at: float) -> float:
        """Say how likely a job is still to run at a moment. The lengths of jobs have a heavy tail."""
        if at >= self._stated_end(stake):
            return 0
        return 1 / (1 + (at - self._now) / self._guessed_left(stake))

    def _time_it_runs(self, stake: Stake, until: float) -> float:
        """Return for how long a job is expected to run before a moment: the integral of that chance."""
        span, left = min(until, self._stated_end(stake)) - self._now, self._guessed_left(stake)
        return left * math.log1p(span / left) if left < math.inf else span

    def _losses(self, stakes: Sequence[Stake], at: float) -> tuple[float, float, float]:
        """Return the GPU-seconds of rework, restarts and waits for room, of a drain at a moment."""
        restart = self._assumptions.restart_time.total_seconds()
        return (
            sum(stake.gpus * self._unsaved(stake, at) for stake in stakes),
            sum(stake.gpus * restart for stake in stakes),
            sum(stake.gpus * self._outage for stake in stakes if stake.stranded),
        )

    def _unsaved(self, stake: Stake, at: float) -> float:
        """Return how many seconds of a job's work no checkpoint holds at a moment."""
        said, age = stake.progress, max(0, at - stake.start) if stake.start else math.inf
        if said.notice or not (stake.batch or said.interval or said.checkpoint):
            return 0
        if (due := self._next(stake)) and said.interval and at >= due:
            return round(at - due) % said.interval
        if said.checkpoint:
            return 0 if at - said.checkpoint <= _FRESH else min(at - said.checkpoint, age)
        interval = said.interval or (math.inf if stake.lost else self._interval)
        unsaved = age if age <= interval or due else interval / 2
        return _LEAST_LEFT if math.isinf(unsaved) else unsaved

    def _next(self, stake: Stake) -> float | None:
        """Return when a job will report its next checkpoint, unless it has missed one."""
        said = stake.progress
        if not said.interval:
            return None
        if said.checkpoint:
            last, patience = said.checkpoint, said.interval
        else:  # it may be one that never reports, so its first is not awaited for long
            last, patience = (
                stake.start or -math.inf,
                2 * self._assumptions.restart_time.total_seconds(),
            )
        if self._now < last + said.interval + patience:
            return max(min(last, self._now) + said.interval, self._now + _SOON)
        return None
