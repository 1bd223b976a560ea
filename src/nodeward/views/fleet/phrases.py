"""Verdicts, times and counts as the page puts them."""

import shlex
from collections.abc import Iterable, Sequence
from datetime import datetime

from nodeward.health import Action, Device, Need, Urgency
from nodeward.views import faults, repair_text
from nodeward.views.fleet.model import Badge, GpuCell, Tone
from nodeward.words import counted

_MOST_CELLS = 72
"""More than this on one node are slices of GPUs."""


def badge(need: Need, gpus: Sequence[str] = ()) -> Badge:
    text = faults.need(*need, gpus).text
    if need.action.needs_drain:
        return Badge(text, Tone.BAD if need.urgency is Urgency.NOW else Tone.WAIT)
    return Badge(text, Tone.INFO if need.action is Action.INSPECT else Tone.PLAIN)


def cells(total: int, needs: Iterable[tuple[Device, Need]], busy: int, closed: int) -> str:
    """Spell a node's GPUs, the worst first: neither a log nor a scheduler says which is which."""
    marks = {Tone.BAD: GpuCell.NOW, Tone.WAIT: GpuCell.WHEN_IDLE, Tone.INFO: GpuCell.LOOK}
    tones = [badge(need).tone for device, need in needs if device is Device.GPU]
    sick = "".join(cell * tones.count(tone) for tone, cell in marks.items())
    rest = max(0, min(total, _MOST_CELLS) - len(sick))
    busy = min(busy, rest)
    closed = min(closed, rest - busy)
    return (
        sick + GpuCell.BUSY * busy + GpuCell.FREE * (rest - busy - closed) + GpuCell.CLOSED * closed
    )


def clock(time: datetime | None, now: datetime) -> str:
    """Word a time in the page's zone. An age would be wrong by the time it is read."""
    return repair_text.moment(time, now.tzinfo)


def at(time: datetime | None, now: datetime) -> str:
    if time is None:
        return ""
    day, _, hour = clock(time, now).partition(" ")
    return f" at {hour}" if day == f"{now:%Y-%m-%d}" else f" on {day} at {hour}"


def move(to: str, *, is_out: bool) -> str:
    return f"moves to {to}, once it is back" if is_out else f"moves to {to}"


def ask_why(names: Sequence[str]) -> list[str]:
    """Point to `why`, for the first of the pods or jobs that a fault has hit."""
    return [
        f"To tell its owner why {name} died: `nodeward why {shlex.quote(name)}`."
        for name in names[:1]
    ]


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "…")) else ".")


def headline(sick: int, nodes: int, otherwise: str) -> str:
    if not sick:
        return otherwise.format(counted(nodes, "node"))
    return f"{faults.nodes_to_repair(sick, nodes)}."
