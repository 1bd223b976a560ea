"""`nodeward doctor`"""

from nodeward.repair.checkup import CheckStatus, Checkup
from nodeward.views.page import Page, Style
from nodeward.words import counted, some_of

_MARKS = {
    CheckStatus.OK: ("ok", Style.PLAIN),
    CheckStatus.WARNING: ("warning", Style.WAIT),
    CheckStatus.UNKNOWN: ("cannot tell", Style.WAIT),
    CheckStatus.FAILED: ("FAILED", Style.BAD),
}


def show(page: Page, checkup: Checkup) -> None:
    page.say(_answer(checkup), Style.BOLD)
    page.gap()
    marks = max(len(_MARKS[check.status][0]) for check in checkup.checks) + 2
    topics = max(len(check.topic) for check in checkup.checks) + 2
    for check in checkup.checks:
        mark, style = _MARKS[check.status]
        page.say(check.message, style, label=mark.ljust(marks) + check.topic.ljust(topics))
        if nodes := check.nodes:
            most = page.limit(8) or len(nodes)
            more = "; --all shows them" if len(nodes) > most else ""
            page.say(some_of(nodes, most) + more, indent=marks + topics, label="On: ")
        if check.fix:
            page.say(check.fix, indent=marks + topics, label="Fix: ")


def _answer(checkup: Checkup) -> str:
    if failed := checkup.count(CheckStatus.FAILED):
        return f"Repair would not work here: {counted(failed, 'check fails', 'checks fail')}."
    if unknown := checkup.count(CheckStatus.UNKNOWN):
        return f"Cannot tell whether repair would work: {counted(unknown, 'check has', 'checks have')} no answer."
    warnings = checkup.count(CheckStatus.WARNING)
    rest = f", with {counted(warnings, 'warning')}" if warnings else ""
    return f"Nothing was found in the way of repair{rest}. No reset or reboot was tried."
