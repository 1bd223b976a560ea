"""The output of `nodeward fit`."""

from collections import Counter, defaultdict

from nodeward.scheduler.cycle import FitOutcome
from nodeward.scheduler.fit import Fit
from nodeward.scheduler.kueue.admission import QueueOutcome
from nodeward.scheduler.placer import PodFit
from nodeward.views import data
from nodeward.views.impact import show_notes
from nodeward.views.page import Cell, Page, Span, Style
from nodeward.words import all_of, counted, some_of

_WORDS = {
    FitOutcome.REJECTED: Span("rejected", Style.BAD),
    FitOutcome.PENDING: Span("Pending", Style.BAD),
    FitOutcome.PREEMPTS: Span("preempts", Style.WAIT),
    FitOutcome.UNKNOWN: Span("unknown", Style.WAIT),
    FitOutcome.FITS: Span("fits", Style.GOOD),
}
"""The worst first."""


def show(page: Page, fit: Fit) -> None:
    groups: dict[tuple[FitOutcome, str, str | None], list[PodFit]] = defaultdict(list)
    for pod in fit.pods:
        cause = pod.message if pod.verdict in (FitOutcome.PENDING, FitOutcome.UNKNOWN) else None
        groups[pod.verdict, pod.workload, cause].append(pod)
    titles = fit.titles or {}
    if len(fit.pods) != 1:
        page.say(_answer(fit), Style.BOLD)
    ordered = sorted(groups.values(), key=lambda pods: list(_WORDS).index(pods[0].verdict))
    for pods in ordered[: page.limit(30)]:
        _show_group(page, pods, titles.get(pods[0].workload, pods[0].workload))
    page.gap()
    page.rest(len(ordered), page.limit(30))
    admitted = {each.workload: each for each in fit.queues if each.verdict is QueueOutcome.ADMITTED}
    for workload, each in list(admitted.items())[: page.limit(10)]:
        name = titles.get(workload, workload)
        page.say(f"Kueue would admit {name} from the queue {each.queue}. {each.message}")
    page.rest(len(admitted), page.limit(10))
    show_notes(page, fit.notes)


def _answer(fit: Fit) -> str:
    if not fit.pods:
        return "There is no pod to place."
    verdicts = Counter(pod.verdict for pod in fit.pods)
    if not fit.actionable:
        return f"All {len(fit.pods):,} pods fit."
    failing = [
        verdict for verdict in _WORDS if verdicts[verdict] and verdict is not FitOutcome.FITS
    ]
    others = ", ".join(f"{verdicts[verdict]:,} {_WORDS[verdict].text}" for verdict in failing)
    return f"{verdicts[FitOutcome.FITS]:,} of {len(fit.pods):,} pods fit: {others}."


def _show_group(page: Page, pods: list[PodFit], workload: str) -> None:
    first = pods[0]
    alone = len(pods) == 1 and not first.queue  # a job in a queue has no pod yet
    name = first.name if alone else f"{workload}, {counted(len(pods), 'pod')}"
    page.heading(name, _WORDS[first.verdict], Span(first.qos, Style.DIM))
    if first.message and first.verdict is FitOutcome.UNKNOWN:
        page.say(f"Cannot tell: {first.message}", indent=2)
    elif first.message:
        page.say(first.message, indent=2)
    nodes = list(dict.fromkeys(pod.node for pod in pods if pod.node))
    if first.verdict is FitOutcome.PREEMPTS:
        victims = [victim for pod in pods for victim in pod.victims]
        page.say(f"It would get {all_of(nodes)} by evicting {all_of(victims)}.", indent=2)
    elif first.verdict is FitOutcome.FITS:
        page.say(_placement(first, nodes, len(pods)), indent=2)
    rows: list[list[Cell]] = [
        [
            f"not on {counted(len(each.nodes), 'node')}:",
            each.detail,
            Span(some_of(each.nodes, 2), Style.DIM),
        ]
        for each in first.reasons[: page.limit(12)]
    ]
    page.table(rows, indent=4)
    page.rest(len(first.reasons), page.limit(12), indent=4)
    if first.fixes:
        page.say("Any one of these would do:" if first.fixes[1:] else "This would do:", indent=2)
    for fix in first.fixes:
        where = "" if fix.kinds[0] in ("move", "nodes") else f"; it then goes to {fix.node}"
        page.say(f"{fix.text}{where}", indent=4, label="- ")


def _placement(pod: PodFit, nodes: list[str], count: int) -> str:
    if pod.chosen_by:
        return (
            f"There is room, as on {some_of(nodes, 4)}, by the filters that {pod.chosen_by} shares "
            "with kube-scheduler. The choice of node is its own, and its queues were not checked."
        )
    text = f"On {some_of(nodes, 4)}"
    if count == 1 and pod.scores:
        ties = f", tied with {counted(len(pod.best) - 1, 'other')}" if len(pod.best) > 1 else ""
        text += f", the best of {counted(len(pod.feasible), 'node')}{ties}"
    elif count == 1:
        text += ", the only choice"
    if pod.more_copies is None:
        return f"{text}."
    least = "" if pod.more_copies_exact else "at least "
    return f"{text}. Room for {least}{f'{pod.more_copies:,}' if pod.more_copies else 'no'} more."


def as_csv(fit: Fit) -> str:
    return data.fields_as_csv(["name", "qos", "verdict", "node", "victims", "message"], fit.pods)
