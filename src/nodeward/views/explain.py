"""`nodeward explain`"""

from nodeward.sources.explanation import Explanation
from nodeward.views import faults
from nodeward.views.page import Page, Span

_ADVICE = {
    "CHECK_MECHANICALS": "check the card's seating and cables",
    "CHECK_UVM": "check whether unified memory is in use",
    "CONTACT_SUPPORT": "contact support",
    "IGNORE": "ignore it",
    "RESET_GPU": "reset the GPU",
    "RESTART_APP": "restart the application",
    "RESTART_BM": "restart the machine",
    "RESTART_VM": "restart the virtual machine",
    "UPDATE_SWFW": "update the software and firmware",
    "XID_154": "follow the recovery that Xid 154 names",
}
"""The keywords of NVIDIA's Xid catalog."""


def _advice(keyword: str | None) -> str | None:
    if keyword and keyword.startswith("WORKFLOW_"):
        return f"follow the steps for it in the Xid catalog ({keyword})"
    return f"{_ADVICE[keyword]} ({keyword})" if keyword in _ADVICE else keyword


def show(page: Page, explanation: Explanation) -> None:
    page.heading(faults.label(explanation.kind, explanation.code), Span(explanation.name))
    need = faults.need(explanation.action, explanation.urgency)
    page.say(*need, indent=2, label="Action       ")
    for title, text in [
        ("", explanation.context),
        ("Component", explanation.component),
        ("Usual cause", explanation.usual_cause),
        ("NVIDIA says", _advice(explanation.catalog)),
    ]:
        if text:
            page.say(text, indent=2, label=f"{title:13}")
    for number, step in enumerate(explanation.next_steps, 1):
        page.say(step, indent=2, label=f"{'Next' if number == 1 else '':13}{number}. ")
