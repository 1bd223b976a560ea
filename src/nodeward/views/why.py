"""`nodeward why`"""

from collections import Counter, defaultdict
from itertools import groupby

from nodeward.postmortem.answers import Cause, Failures, Why
from nodeward.views import data
from nodeward.views.page import Page, Style
from nodeward.words import counted

_COLUMNS = ["job", "cause", "certainty", "node", "pci", "ended", "summary", "next_steps"]
_CAUSES = {
    Cause.HARDWARE: "of a hardware fault",
    Cause.MEMORY_LIMIT: "at the memory limit",
    Cause.NODE_MEMORY: "on a node out of memory",
    Cause.EVICTED: "by eviction",
    Cause.PREEMPTED: "by preemption",
    Cause.TIME_LIMIT: "at the time limit",
    Cause.APPLICATION: "of the program's own error",
    Cause.UNKNOWN: "of an unknown cause",
}
_MOST_NODES, _MOST_JOBS = 5, 8


def show(page: Page, answer: Why) -> None:
    page.say(answer.summary, Style.BOLD)
    page.gap()
    for clue in answer.evidence:
        if not clue.time and clue.text.lower() in answer.summary.lower():
            continue
        when = f"{clue.time:%Y-%m-%d %H:%M:%S %Z}" if clue.time else ""
        text = f"{clue.node}: {clue.text}" if clue.node else clue.text
        page.say(
            f"{text} [{clue.source}]" if clue.source else text,
            indent=2,
            label=f"{when}  " if when else "",
        )
    page.gap()
    for number, step in enumerate(answer.next_steps):
        page.say(step, Style.GOOD, label=f"{'' if number else 'Next':6}")


def show_failures(page: Page, found: Failures) -> None:
    if not found.jobs:
        page.say("No job is known to have died in that time.", Style.BOLD)
        return
    counts = Counter(answer.cause for answer in found.jobs)
    shares = ", ".join(
        f"{count:,} {_CAUSES.get(cause, cause)}" for cause, count in counts.most_common()
    )
    page.say(f"{counted(len(found.jobs), 'run')} died: {shares}.", Style.BOLD)
    by_group = defaultdict(list)
    for answer in found.jobs:
        by_group[answer.cause, answer.node].append(answer)
    hardware_first = sorted(found.groups, key=lambda group: group.cause is not Cause.HARDWARE)
    for cause, groups in groupby(hardware_first, key=lambda group: group.cause):
        is_hardware = cause is Cause.HARDWARE
        page.gap()
        page.say(f"{cause}: {counts[cause]:,}", Style.BAD if is_hardware else Style.BOLD)
        every, limit = list(groups), None if is_hardware else page.limit(_MOST_NODES)
        rows = []
        for group in every[:limit]:
            own = by_group[cause, group.node]
            sureness = ", ".join(
                f"{n:,} {word}" for word, n in Counter(each.certainty for each in own).most_common()
            )
            jobs = list(dict.fromkeys(each.title or each.job for each in own))
            rows.append([group.node or "(not known)", sureness, page.listed(jobs, _MOST_JOBS)])
        page.table(rows, ["NODE", "CERTAINTY", "JOBS"], indent=2)
        page.rest(len(every), limit, indent=2)
    page.gap()
    if unseen := sorted(
        {node for each in found.jobs if each.cause is Cause.UNKNOWN for node in each.not_covered}
    ):
        page.say(
            f"No log covers {page.listed(unseen, 50)} when jobs failed there; give their kernel logs as PATH.",
            Style.WAIT,
        )
    page.say("`nodeward why JOB` gives the evidence for one.", Style.DIM)


def as_csv(answer: Why) -> str:
    return data.fields_as_csv(_COLUMNS, [answer])


def failures_as_csv(found: Failures) -> str:
    return data.fields_as_csv(_COLUMNS, found.jobs)
