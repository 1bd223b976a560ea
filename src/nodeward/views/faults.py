"""How verdicts are put into words, for `scan` and `plan` alike."""

from collections.abc import Sequence
from datetime import datetime

from nodeward import times
from nodeward.health import Action, Urgency, Verdict
from nodeward.sources import BY_KIND
from nodeward.views.page import Span, Style

_VERBS = {
    Action.NONE: "nothing to do",
    Action.RESTART_JOB: "restart the job",
    Action.INSPECT: "inspect",
    Action.RESET_GPU: "reset GPU",
    Action.REBOOT_NODE: "reboot node",
    Action.REPLACE_GPU: "replace GPU",
}


def order(action: Action, urgency: Urgency | None, gpus: Sequence[str] = ()) -> Span:
    """Word a need: `reset GPU 0000:87:00, when idle`"""
    text = _VERBS.get(action, action.value)
    if gpus and action in (Action.RESET_GPU, Action.REPLACE_GPU):
        text += f" {gpus[0]}" if len(gpus) == 1 else f" ×{len(gpus)}"
    if not action.needs_drain:
        return Span(text, Style.WAIT if action.needs_attention else Style.PLAIN)
    now = urgency is Urgency.NOW
    return Span(f"{text}, {'now' if now else 'when idle'}", Style.BAD if now else Style.WAIT)


def device_name(verdict: Verdict) -> str:
    if verdict.pci or not verdict.device.is_accelerator:
        return verdict.device.at(verdict.pci)
    return verdict.uuid or "an unnamed GPU"


def label(kind: str, code: int | None) -> str:
    """Name a kind of event: `Xid 79`."""
    return BY_KIND[kind].label(kind, code) if kind in BY_KIND else kind


def clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def when(time: datetime | None, now: datetime) -> str:
    """Word a time: ` at 02:14:07, 41 min ago`"""
    if time is None:
        return ""
    today = time.date() == now.astimezone(time.tzinfo).date()
    age = f"{times.describe_duration(now - time)} ago" if time <= now else "which is in the future"
    return f" at {f'{time:%H:%M:%S}' if today else clock(time)}, {age}"


def headline(verdict: Verdict, now: datetime) -> str:
    return verdict.reasons[0] + when(verdict.last_fault, now)
