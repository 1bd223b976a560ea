"""`nodeward evidence`: the summary to paste into a vendor's ticket."""

from collections.abc import Iterator
from datetime import datetime

from nodeward.protocol.actions import Device
from nodeward.ticket.model import Answer, Capture, DeviceState, LoggedFault, Part, Ticket
from nodeward.views import faults
from nodeward.views.page import Page, Style, printable
from nodeward.words import all_of, counted

_IDENTITY = {
    "Model": "model",
    "Serial": "serial",
    "UUID": "uuid",
    "Slot": "slot",
    "Driver": "driver",
    "VBIOS": "vbios",
}
_CLEAN = "Names of processes, pods, jobs, users and other nodes are left out."
_RAW = (
    "The captures in this archive are raw: they can name processes, pods, jobs, users and other "
    "nodes. The rest leaves those out."
)


def show(page: Page, ticket: Ticket) -> None:
    page.say(_answer(ticket), Style.BOLD)
    if ticket.log_from and ticket.log_until:
        page.say(f"The log runs from about {_time(ticket.log_from)} to {_time(ticket.log_until)}.")
    for part in ticket.suspects:
        _show_part(page, part)
    if others := [part for part in ticket.parts if not part.suspect]:
        _title(page, "Other parts")
        rows = [[p.name, p.model or "", p.serial or "", p.reasons[0]] for p in others]
        page.table(rows, indent=2)
    _show_repairs(page, ticket)
    if ticket.captures:
        _title(page, "Captures")
        page.table([_capture_row(capture) for capture in ticket.captures], indent=2)
    if ticket.missing:
        _title(page, "Missing")
        for each in ticket.missing:
            page.say(f"{each.what}: {each.how}.", indent=2)
    page.gap()
    page.say(*((_RAW, Style.WAIT) if ticket.is_raw else (_CLEAN, Style.DIM)))


def _title(page: Page, text: str) -> None:
    page.gap()
    page.say(text, Style.BOLD)


def _answer(ticket: Ticket) -> str:
    if not (suspects := ticket.suspects):
        return f"{ticket.node}: what was read shows no faulty part."
    meeting = [p for p in suspects if any(c.answer is Answer.MET for c in p.criteria)]
    if meeting:
        verb = "meets" if len(meeting) == 1 else "meet"
        names = all_of([part.name for part in meeting])
        return f"{ticket.node}: {names} {verb} one of the vendor's criteria for replacement."
    verb = "has" if len(suspects) == 1 else "have"
    text = f"{ticket.node}: {all_of([part.name for part in suspects])} {verb} had faults."
    answers = {criterion.answer for part in suspects for criterion in part.criteria}
    if Answer.CANNOT_TELL in answers:
        text += " What was read does not settle the vendor's criteria for replacement."
    elif answers:
        text += " None of the vendor's criteria for replacement is met."
    return text


def _show_part(page: Page, part: Part) -> None:
    def say(label: str, texts: list[str]) -> None:
        for number, text in enumerate(texts):
            page.say(text, indent=2, label=f"{'' if number else label:10}")

    page.heading(part.name, faults.need(part.action, part.urgency))
    for reason in part.reasons:
        page.say(reason, indent=2)
    for title, name in _IDENTITY.items():
        if (value := getattr(part, name)) or part.device is Device.GPU:
            say(title, [value or "not known"])
    say("Criteria", [f"[{c.answer.replace('_', ' ')}] {c.text} ({c.basis})" for c in part.criteria])
    if part.device is Device.GPU:
        say("Wear", [faults.wear(part.wear) or "none in what was read"])
    say("State", [_state(state) for state in part.states[-(page.limit(2) or 0) :]])
    say("Tests", [f"{d.tool}: {'; '.join(d.failures) or 'passed'}" for d in part.diagnostics])
    grave = [fault for fault in part.faults if fault.action.needs_attention]
    most = page.limit(8)
    shown = (
        part.faults if most is None or len(part.faults) <= most else (grave or part.faults)[-most:]
    )
    say("Faults", [line for fault in shown for line in _fault_lines(fault)])
    page.rest(len(part.faults), len(shown), indent=12)
    if part.faults_left_out:
        say("", [f"{part.faults_left_out:,} earlier or milder ones are left out"])


def _time(time: datetime | None, uptime: float | None = None) -> str:
    """Word a time with its zone, as the vendor is in another."""
    return f"{time:%Y-%m-%d %H:%M:%S %z}" if time else faults.moment(None, uptime) or "undated"


def _state(state: DeviceState) -> str:
    words = {"True": "yes", "False": "no"}
    values = (f"{n.replace('_', ' ')} {words.get(str(v), v)}" for n, v in state.values.items())
    return f"{_time(state.time)}: {', '.join(values)}"


def _fault_title(fault: LoggedFault) -> str:
    count = f" ×{fault.count:,}" if fault.count > 1 else ""
    where = ", in the node that the card was in before" if fault.elsewhere else ""
    return f"{_time(fault.first, fault.uptime)}  {fault.label}{count}: {fault.text}{where}"


def _fault_lines(fault: LoggedFault) -> list[str]:
    return [_fault_title(fault), *(f"  {line.text}" for line in fault.lines[:1])]


def _show_repairs(page: Page, ticket: Ticket) -> None:
    _title(page, "Repairs tried")
    shown = ticket.repairs[-(page.limit(10) or 0) :]
    if not shown:
        page.say("None is known.", indent=2)
    for repair in shown:
        slots = f" of {', '.join(repair.slots)}" if repair.slots else ""
        outcome = f"; {repair.outcome.replace('_', ' ')}" if repair.outcome else ""
        text = f"{repair.what}{slots}{outcome} (from the {repair.told_by})"
        page.say(f"{_time(repair.time)}  {text}", indent=2)
        for step in repair.steps:
            page.say(f"{_time(step.time)}  {step.text}", indent=4)
        for test in repair.tests:
            page.say(test, indent=4, label="Test: ")
    page.rest(len(ticket.repairs), len(shown), indent=2)


def _capture_row(capture: Capture) -> list[str]:
    return [
        _time(capture.time),
        f"before {capture.before}",
        capture.ending.replace("_", " "),
        f"{counted(capture.files, 'file')}, {counted(capture.size, 'byte')}",
        "included" if capture.included else "not included",
    ]


def kernel_lines(ticket: Ticket) -> str:
    """List the log lines of every part's faults."""
    return "".join(f"{printable(line)}\n" for part in ticket.parts for line in _lines_of(part))


def _lines_of(part: Part) -> Iterator[str]:
    for fault in part.faults:
        yield f"# {part.name}  {_fault_title(fault)}"
        yield from (f"{_time(line.time, line.uptime)}  {line.text}" for line in fault.lines)
        if fault.lines_left_out:
            yield f"# {counted(fault.lines_left_out, 'line')} from the middle left out"
