"""The output of `nodeward whatif`, and the lines about an impact that `plan` shares."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nodeward.scheduler import gaps
from nodeward.scheduler.impact import Impact, Moved, Stalled
from nodeward.scheduler.whatif import EACH_NODE, Cases, WhatIf
from nodeward.views import data
from nodeward.views.page import Cell, Page, Span, Style
from nodeward.words import all_of, capitalised, counted

_COLUMNS = ("pending", "lost", "preempted", "blocked", "unknown", "moved", "stalled")


def lost_data(impact: Impact) -> str | None:
    volumes = [f"{entry.pod} ({', '.join(entry.volumes)})" for entry in impact.lost_data]
    return f"Data in emptyDir is lost: {all_of(volumes)}." if volumes else None


def show_notes(page: Page, notes: Sequence[str]) -> None:
    page.gap()
    for note in dict.fromkeys(notes):
        page.say(note, Style.DIM)


def show(page: Page, result: WhatIf, *, draining: bool) -> None:
    """Name every pod that comes to harm. Only those that move are paged."""
    page.say(_answer(result), Style.BOLD)
    _show_harm(page, "Lost", ((e.pod, e.reason) for e in result.lost))
    _show_harm(page, "Stalled", ((e.name, _loss(e)) for e in result.stalled))
    _show_harm(page, "Pending", ((e.pod, e.reason) for e in result.pending))
    _show_harm(page, "Blocked", ((e.pod, f"by {e.budget}: {e.reason}") for e in result.blocked))
    _show_harm(
        page,
        "Preempted",
        ((e.pod, f"to make room on {e.node} for {e.by}") for e in result.preempted),
    )
    _show_harm(page, "Unknown", ((e.pod, e.reason) for e in result.unknown))
    _show_harm(
        page,
        "Data lost from emptyDir",
        ((e.pod, f"all that is in {all_of(e.volumes)}") for e in result.lost_data),
    )
    if result.moved:
        page.gap()
        page.say("Moved", Style.GOOD)
        page.table([[e.pod, _way(e)] for e in result.moved[: page.limit(20)]], indent=2)
        page.rest(len(result.moved), page.limit(20), indent=2)
    if draining and (steps := _before_draining(result)):
        page.gap()
        page.say(f"Before you drain: {'; '.join(steps)}.")
    show_notes(page, result.notes)


def _before_draining(result: WhatIf) -> list[str]:
    steps = []
    if result.lost or result.stalled:
        steps.append("let the work that would stop finish, or save it")
    if gaps.missing_objects(each.message for each in result.pending):
        steps.append("ask again with a dump that has what the Pending pods lack")
    elif result.pending or result.preempted:
        steps.append("make room for the pods that would move")
    if result.blocked:
        steps.append("add a replica where a budget blocks, or wait until its other pods are ready")
    return steps


def _answer(result: WhatIf) -> str:
    outcomes = [
        (len(result.lost), "pod", "be lost"),
        (len(result.stalled), "gang", "stall"),
        (len(result.pending), "pod", "stay Pending"),
        (len(result.blocked), "pod", "block the drain"),
        (len(result.preempted), "pod", "be preempted"),
    ]
    harms = [f"{counted(count, noun)} would {verb}" for count, noun, verb in outcomes if count]
    names_pods = all("/" in each.pod for each in result.unknown)
    doubt = f"what becomes of {counted(len(result.unknown), 'pod') if names_pods else 'the pods'}"
    if harms and result.unknown:
        return f"This would hurt: {all_of(harms)}. nodeward cannot tell {doubt}."
    if harms:
        return f"This would hurt: {all_of(harms)}."
    if result.unknown:
        return f"Cannot tell {doubt}."
    if not result.moved:
        return "Safe: no pod would move."
    answer = f"Safe: {counted(len(result.moved), 'pod')} would move, and fit."
    if result.lost_data:
        answer += f" {counted(len(result.lost_data), 'pod')} would lose data in emptyDir."
    return answer


def _show_harm(page: Page, title: str, harmed: Iterable[tuple[str, str]]) -> None:
    """Show names, each with its reason. A reason that several share is said once."""
    by_reason = defaultdict(list)
    for name, reason in harmed:
        by_reason[reason].append(name)
    if by_reason:
        page.gap()
        page.say(title, Style.WAIT)
    for reason, names in by_reason.items():
        page.say(all_of(names), indent=2)
        page.say(f"{capitalised(reason).removesuffix('.')}.", indent=4)


def _loss(gang: Stalled) -> str:
    text = f"it loses {all_of(gang.pods)}"
    if gang.idle_gpus:
        text += f", which leaves {counted(gang.idle_gpus, 'GPU')} idle"
    return f"{text}. {capitalised(gang.reason)}" if gang.reason else text


def _way(move: Moved) -> str:
    return f"restarts on {move.to}" if move.to == move.source else f"{move.source} → {move.to}"


def _figures(case: Impact) -> list[int]:
    idle = sum(gang.idle_gpus for gang in case.stalled)
    return [*(len(getattr(case, column)) for column in _COLUMNS), idle]


def show_cases(page: Page, result: Cases) -> None:
    unit = "node" if result.each == EACH_NODE else result.each.rpartition("/")[2]
    harmful = [case for case in result.cases if case.harmful]
    if not harmful:
        tried = f"{len(result.cases):,} were tried"
        page.say(f"The cluster survives the loss of any one {unit}; {tried}.", Style.BOLD)
    else:
        share = f"{len(harmful):,} of {counted(len(result.cases), 'case')}"
        would = "would or might" if any(case.unknown for case in harmful) else "would"
        page.say(f"The loss of one {unit} {would} hurt in {share}.", Style.BOLD)
        page.gap()
        rows: list[list[Cell]] = [
            [case.name, *(f"{n:,}" if n else Span("-", Style.DIM) for n in _figures(case))]
            for case in harmful[: page.limit(20)]
        ]
        titles = (f">{column.upper()}" for column in _COLUMNS)
        page.table(rows, [unit.upper(), *titles, ">IDLE GPUS"])
        page.rest(len(harmful), page.limit(20))
        page.gap()
        worst = harmful[0].name if result.each == EACH_NODE else f"{result.each}={harmful[0].name}"
        page.say(f"To see the worst case pod by pod: nodeward whatif --lose {worst}")
    notes = dict.fromkeys(note for case in result.cases for note in case.notes)
    show_notes(page, [*result.notes, *list(notes)[: page.limit(5)]])
    page.rest(len(notes), page.limit(5))


def cases_as_csv(result: Cases) -> str:
    rows = ([case.name, *_figures(case)] for case in result.cases)
    return data.as_csv(["name", *_COLUMNS, "idle_gpus"], rows)


def as_csv(result: WhatIf) -> str:
    rows = [
        *((e.pod, "pending", e.message) for e in result.pending),
        *((e.pod, "lost", e.reason) for e in result.lost),
        *((e.pod, "blocked", e.budget) for e in result.blocked),
        *((e.pod, "preempted", e.by) for e in result.preempted),
        *((e.pod, "unknown", e.reason) for e in result.unknown),
        *((e.pod, "moved", e.to) for e in result.moved),
    ]
    return data.as_csv(["pod", "outcome", "detail"], rows)
