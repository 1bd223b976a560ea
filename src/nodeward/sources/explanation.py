"""What one code, one kind of fault or one pasted line means."""

import re
from datetime import UTC, datetime

from msgspec import Struct

from nodeward import times
from nodeward.errors import NodewardError, did_you_mean
from nodeward.logs import Burst, Moment, Origin
from nodeward.logs.grammar import Grammars, Notes, Subject
from nodeward.logs.parse.clock import Calendar
from nodeward.logs.parse.header import parse_line
from nodeward.protocol.actions import Action, Urgency
from nodeward.sources import BY_KIND, GRAMMARS, KINDS
from nodeward.sources.kinds import FaultKind
from nodeward.sources.model import Component, Finding, whole_address
from nodeward.sources.nvidia import catalog, faults, next_steps
from nodeward.sources.nvidia.catalog import NvidiaKind
from nodeward.sources.nvidia.log_lines import parse_fault
from nodeward.sources.policy import Policy

_FIRST_SXID, _LONGEST_LINE = 10_000, 2000
_LINK = "A fatal one needs a reset now. A non-fatal one needs nothing, unless they keep coming."
_DEPENDS = {
    13: "Usually the application's own fault. Suspect the GPU if many different jobs meet it.",
    31: "Usually the application's own fault. Suspect the GPU if many different jobs meet it.",
    45: "It follows a killed process or another Xid, which is then the one to look at.",
    48: "With an Xid 94 beside it the error was contained, and the reset can wait until idle.",
    63: "Running work is safe; the spare takes over at the next reset.",
    64: "If it comes again after a repair, or the GPU's failure flag is set, replace the GPU.",
    94: "Only that application is affected. With an Xid 48 or 63, also reset the GPU when idle.",
    **dict.fromkeys(
        catalog.GSP_XIDS, "If it recurs, suspect the driver. No card is replaced for it."
    ),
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
    text = text.strip()
    if named := KINDS.get(re.sub(r"[ -]", "_", text.lower())):
        return _of_kind(named, None, policy)
    if (subject := _numbered(text) or _logged(text)) is None:
        hint = did_you_mean(text.lower(), KINDS)
        raise NodewardError(
            f"{text[:80]!r} is neither a code, such as 79, nor a kind of fault, such as port_down, "
            f"nor a line that tells of a fault{hint}"
        )
    if subject.kind in KINDS:
        return _of_kind(KINDS[subject.kind], subject, policy)
    return _of_code(subject, policy)


def _of_kind(kind: FaultKind, subject: Subject | None, policy: Policy) -> Explanation:
    source, component = BY_KIND[kind.name], Component("", kind.device, None)
    usual, text = kind.need, kind.text
    if subject:
        usual, text = source.meaning(kind.name, None, subject.detail)
        burst = Burst("", *subject, Moment(0), Moment(0), 1, Origin("", 0), 0, 0)
        (_, place), *_ = source.locate([burst])
        component = Component("", place.device, place.pci, part=place.part)
    need, context = policy.need_of(kind, usual), [kind.context]
    if kind.lasts and not subject:
        lasts = times.describe_duration(policy.value_of(kind.lasts))
        context.append(f"An agent reports it once it has lasted {lasts}.")
    for rate in (rate for rate in source.rates if kind is rate.then or kind in rate.events):
        period = times.describe_duration(policy.value_of(rate.period))
        count = f"{policy.value_of(rate.limit):,} {rate.events[0].name} events"
        context.insert(0, f"{count} within {period} count as {rate.then.name}.")
    chosen = (kind.name, None) in policy.needs
    return Explanation(
        kind.name,
        None,
        text,
        kind.device,
        *need,
        usual_cause=None,
        context="Your policy sets this action." if chosen else " ".join(context).strip() or None,
        catalog=None,
        next_steps=source.next_steps(component, Finding(need, text, kind=kind)),
    )


def _of_code(subject: Subject, policy: Policy) -> Explanation:
    kind, (_, code, pci, detail) = NvidiaKind(subject.kind), subject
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


def _numbered(text: str) -> Subject | None:
    if match := re.fullmatch(r"(s?xid)?[ :_=-]*(\d{1,6})", text, re.I | re.A):
        code = int(match[2])
        switch = match[1].lower() == NvidiaKind.SXID if match[1] else code >= _FIRST_SXID
        return Subject(NvidiaKind.SXID if switch else NvidiaKind.XID, code)
    # The user pasted it to ask about it, so it need not prove that the kernel wrote it.
    if start := re.search(r"(SXid|Xid) \(|GPU (at )?\w+:|RmInitAdapter failed", text):
        prefix = "nvidia-nvswitch0: " if start[1] == "SXid" else "NVRM: "
        return parse_fault(prefix + text[start.start() :].partition("\n")[0])
    return None


def _logged(text: str) -> Subject | None:
    """Parse a line from each of its words on, as any header may stand before the message."""
    line, grammar = text.partition("\n")[0][:_LONGEST_LINE], Grammars(GRAMMARS)
    messages = [parse_line(line, Calendar(UTC, datetime(2999, 1, 1, tzinfo=UTC))).message]
    messages += [line[word.start() :] for word in re.finditer(r"\S+", line)]
    subjects = (grammar.parse(message, Notes()) for message in messages)
    return next((subject for subject in subjects if subject and subject.kind in BY_KIND), None)
