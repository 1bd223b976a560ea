"""What one code, or one pasted line, means."""

import re

from msgspec import Struct

from nodeward.errors import NodewardError
from nodeward.protocol.actions import Action, Urgency
from nodeward.sources.base import Policy
from nodeward.sources.model import whole_address
from nodeward.sources.nvidia import catalog, faults, next_steps
from nodeward.sources.nvidia.catalog import NvidiaKind
from nodeward.sources.nvidia.log_lines import parse_fault

_FIRST_SXID = 10_000
_LINK = "A fatal one needs a reset now. A non-fatal one needs nothing, unless they keep coming."
_DEPENDS = {
    13: "Usually the application's own fault. Suspect the GPU if many different jobs meet it.",
    31: "Usually the application's own fault. Suspect the GPU if many different jobs meet it.",
    45: "It follows a killed process or another Xid, which is then the one to look at.",
    48: "With an Xid 94 beside it the error was contained, and the reset can wait until idle.",
    63: "Running work is safe; the spare takes over at the next reset.",
    64: "If it comes again after a repair, or the GPU's failure flag is set, replace the GPU.",
    94: "Only that application is affected. With an Xid 48 or 63, also reset the GPU when idle.",
    154: "The line says what the driver asks for, and the last request holds. Paste the line.",
    **dict.fromkeys(catalog.NVLINK_XIDS, _LINK),
}


class Explanation(Struct, frozen=True):
    kind: str
    code: int | None
    name: str
    component: str
    action: Action
    urgency: Urgency | None
    usual_cause: str | None
    context: str | None
    """How other events change the action."""
    catalog: str | None
    """NVIDIA's own advice."""
    next_steps: list[str]


def explain(text: str, policy: Policy) -> Explanation:
    kind, code, pci, detail = _subject(text.strip())
    entry = catalog.look_up(kind, code)
    need, name = faults.meaning(kind, code, detail, policy)
    settled = detail and code == catalog.RECOVERY_CHANGED
    context = _DEPENDS.get(code or 0) if kind is NvidiaKind.XID and not settled else None
    target = whole_address(pci) if pci else "GPU"
    return Explanation(
        kind,
        code,
        name,
        entry.component,
        *need,
        usual_cause=entry.cause or None,
        context="Your policy sets this action." if (kind, code) in policy.needs else context,
        catalog=entry.catalog or None,
        next_steps=next_steps.steps_for(need.action, target, switch=kind is NvidiaKind.SXID),
    )


def _subject(text: str) -> tuple[NvidiaKind, int | None, str | None, str]:
    if match := re.fullmatch(r"(s?xid)?[ :_=-]*(\d{1,6})", text, re.I | re.A):
        code = int(match[2])
        switch = match[1].lower() == NvidiaKind.SXID if match[1] else code >= _FIRST_SXID
        return NvidiaKind.SXID if switch else NvidiaKind.XID, code, None, ""
    # The user pasted it to ask about it, so it need not prove that the kernel wrote it.
    if start := re.search(r"(SXid|Xid) \(|GPU (at )?\w+:|RmInitAdapter failed", text):
        prefix = "nvidia-nvswitch0: " if start[1] == "SXid" else "NVRM: "
        if subject := parse_fault(prefix + text[start.start() :].partition("\n")[0]):
            return NvidiaKind(subject.kind), subject.code, subject.pci, subject.detail
    raise NodewardError(
        f"{text[:80]!r} is neither a code, such as 79, nor a line with an Xid in it"
    )
