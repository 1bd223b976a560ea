"""Since when the controller has seen the cluster, and heard each agent, by its own steady clock."""

import math
from datetime import datetime

from nodeward.clock import Clock
from nodeward.repair.flow import Contact

_LONGEST_GAP, _CLOCK_STEP = 120, 60


class Hearing:
    """`silence` is for how many seconds an agent may say nothing. Any thread may call `heard`."""

    def __init__(self, clock: Clock, silence: float, longest_gap: float = _LONGEST_GAP) -> None:
        self._clock, self._silence, self._longest_gap = clock, silence, longest_gap
        self._words: dict[str, tuple[datetime | None, float, float]] = {}
        """By node: the date on its last word, when that came, and when its last silence ended."""
        self._saw_at: float | None = None
        self._watching_since = self._offset = math.nan

    def saw(self) -> None:
        """Note a pass that can see and act. A gap, or a step of the clock, starts the watch anew."""
        now = self._clock.monotonic()
        unbroken = self._saw_at is not None and now - self._saw_at <= self._longest_gap
        if not unbroken or self._clock_has_jumped():
            self._watching_since = now
        self._saw_at, self._offset = now, self._present_offset()

    def _present_offset(self) -> float:
        return self._clock.now().timestamp() - self._clock.monotonic()

    def _clock_has_jumped(self) -> bool:
        """Say whether the date has stepped since the last pass began."""
        return abs(self._present_offset() - self._offset) > _CLOCK_STEP

    def went_blind(self) -> None:
        self._saw_at = None

    def heard(self, node: str, dated: datetime | None, *, news: bool = False) -> None:
        """Note an agent's word. Its date tells it from the last, and is believed only of the first."""
        now, last = self._clock.monotonic(), self._words.get(node)
        if last is None:
            age = 0 if news or dated is None else (self._clock.now() - dated).total_seconds()
            self._words[node] = dated, now - max(age, 0), -math.inf
        elif news or dated != last[0]:
            self._words[node] = dated, now, now if now - last[1] > self._silence else last[2]

    def is_silent(self, node: str, patience: float = 0) -> bool:
        last = self._words.get(node)
        return last is None or self._clock.monotonic() - last[1] > self._silence + patience

    def contact(self, node: str) -> Contact:
        now, (_, heard_at, since) = (
            self._clock.monotonic(),
            self._words.get(node, (None, -math.inf, -math.inf)),
        )
        is_blind = self._saw_at is None or self._clock_has_jumped()
        watched = 0 if is_blind else now - self._watching_since
        return Contact(now - heard_at, now - since, watched)
