"""Puts verdicts into words, for `scan`, `plan`, `repairs` and the fleet page alike."""

from collections.abc import Sequence
from datetime import datetime

from nodeward import times
from nodeward.health import Action, Urgency, Verdict
from nodeward.protocol.health import ComponentHealth
from nodeward.sources import BY_KIND
from nodeward.sources.model import Wear
from nodeward.views.page import Span, Style
from nodeward.words import counted

_VERBS = {
    Action.NONE: "nothing to do",
    Action.RESTART_JOB: "restart the job",
    Action.INSPECT: "inspect",
    Action.RESET_GPU: "reset GPU",
    Action.REBOOT_NODE: "reboot node",
    Action.SERVICE_NODE: "service node",
    Action.REPLACE_GPU: "replace GPU",
}


RESTART_PLUGIN = "restart device plugin"


def action_name(action: Action, gpus: Sequence[str] = ()) -> str:
    """Word an action: `reset GPU 0000:87:00`."""
    text = _VERBS.get(action, action.value)
    if gpus and action in (Action.RESET_GPU, Action.REPLACE_GPU):
        text += f" {gpus[0]}" if len(gpus) == 1 else f" ×{len(gpus)}"
    return text


def need(action: Action, urgency: Urgency | None, gpus: Sequence[str] = ()) -> Span:
    """Word an action with its urgency: `reboot node, when idle`."""
    text = action_name(action, gpus)
    if not action.needs_drain:
        return Span(text, Style.WAIT if action.needs_attention else Style.PLAIN)
    now = urgency is Urgency.NOW
    return Span(f"{text}, {'now' if now else 'when idle'}", Style.BAD if now else Style.WAIT)


def nodes_to_repair(count: int, nodes: int) -> str:
    return f"{count:,} of {counted(nodes, 'node')} {'needs' if count == 1 else 'need'} repair"


def card(verdict: Verdict) -> str:
    return ", ".join(filter(None, [verdict.uuid, verdict.serial and f"serial {verdict.serial}"]))


def wear(wear: Wear | ComponentHealth) -> str:
    """Word what a card has been through, if anything: `2 memory remaps, 1 repair`."""
    counts = {
        "memory remap": wear.remaps,
        "failed remap": wear.remap_failures,
        "repair": wear.repairs,
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def device_name(verdict: Verdict) -> str:
    if verdict.pci or verdict.part or not verdict.device.is_accelerator:
        return verdict.device.at(verdict.pci, verdict.part)
    return verdict.uuid or "an unnamed GPU"


def label(kind: str, code: int | None) -> str:
    """Name a kind of event: `Xid 79`."""
    return BY_KIND[kind].label(kind, code) if kind in BY_KIND else kind


def clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def moment(time: datetime | None, uptime: float | None = None) -> str:
    """Word a log line's time, or its uptime if it has no date."""
    return clock(time) if time else "" if uptime is None else f"uptime {uptime:.0f} s"


def headline(verdict: Verdict, now: datetime) -> str:
    """Word a verdict's main reason and its time: `… at 02:14:07 UTC, 41 min ago`."""
    if (time := verdict.last_fault) is None:
        return verdict.reasons[0]
    today = time.date() == now.astimezone(time.tzinfo).date()
    age = f"{times.describe_duration(now - time)} ago" if time <= now else "which is in the future"
    when = f"{time:%H:%M:%S}" if today else clock(time)
    repeated = any(item.count > 1 for item in verdict.evidence)
    return f"{verdict.reasons[0]}{', last' if repeated else ''} at {when} {time:%Z}, {age}"
