"""Verdicts, times and counts as the page puts them."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from nodeward.health import Action, Device, Need, Urgency
from nodeward.views import faults
from nodeward.views.fleet.model import Badge, Cell, Tone
from nodeward.words import counted

MOST_CELLS = 72
"""More than this on one node are slices of GPUs."""


def order(need: Need, gpus: Sequence[str] = ()) -> Badge:
    text = faults.order(*need, gpus).text
    if need.action.needs_drain:
        return Badge(text, Tone.BAD if need.urgency is Urgency.NOW else Tone.WAIT)
    return Badge(text, Tone.INFO if need.action is Action.INSPECT else Tone.PLAIN)


def cells(total: int, needs: Iterable[tuple[Device, Need]], busy: int, closed: int) -> str:
    """The worst first, since neither a log nor a scheduler says which GPU is which."""
    marks = {Tone.BAD: Cell.NOW, Tone.WAIT: Cell.WHEN_IDLE, Tone.INFO: Cell.LOOK}
    tones = [order(need).tone for device, need in needs if device is Device.GPU]
    sick = "".join(cell * tones.count(tone) for tone, cell in marks.items())
    rest = max(0, min(total, MOST_CELLS) - len(sick))
    busy = min(busy, rest)
    closed = min(closed, rest - busy)
    return sick + Cell.BUSY * busy + Cell.FREE * (rest - busy - closed) + Cell.CLOSED * closed


def clock(time: datetime | None, now: datetime) -> str:
    """In the page's one zone. It gives no age, which would be wrong by the time it is read."""
    return faults.clock(time.astimezone(now.tzinfo)) if time else ""


def at(time: datetime | None, now: datetime) -> str:
    if time is None:
        return ""
    day, _, hour = clock(time, now).partition(" ")
    return f" at {hour}" if day == f"{now:%Y-%m-%d}" else f" on {day} at {hour}"


def wear(remaps: int, remap_failures: int, repairs: int) -> str:
    named = [(remaps, "remap"), (remap_failures, "failed remap"), (repairs, "repair")]
    return ", ".join(counted(*pair) for pair in named if pair[0])


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "…")))


def headline(sick: int, nodes: int, otherwise: str) -> str:
    of = counted(nodes, "node")
    return f"{sick:,} of {of} need{'s' * (sick == 1)} repair." if sick else otherwise.format(of)
