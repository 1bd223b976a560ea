"""`nodeward nodes NAME`, and the parts of it that the table of all nodes shares."""

from nodeward.kube.quantity import MEMORY, PODS, approximately, in_thousandths, spell
from nodeward.scheduler.allocation import NodeAllocation
from nodeward.scheduler.eviction import Evictee
from nodeward.views.page import Cell, Page, Span, Style

_BAR = 8


def _exactly(resource: str, units: int) -> str:
    return spell(resource, in_thousandths(resource, units))


def show_node(page: Page, node: NodeAllocation, order: list[Evictee]) -> None:
    remarks = remarks_on(node)
    page.heading(
        node.name,
        Span(f"{node.pods} of {node.allocatable.get(PODS, 0)} pods"),
        remarks if remarks.text else None,
    )
    rows: list[list[Cell]] = []
    for name, requested in node.requests.items():
        whole, limit = node.allocatable.get(name, 0), node.limits.get(name, 0)
        if whole or requested or name in node.withdrawn:
            limited = f"{_exactly(name, limit)} ({percent_of(limit, whole)}%)"
            rows.append(
                [
                    name,
                    bar(percent_of(requested, whole)),
                    _exactly(name, requested),
                    limited,
                    _exactly(name, whole),
                ]
            )
    page.table(rows, ["RESOURCE", "", ">REQUESTS", ">LIMITS", ">ALLOCATABLE"], indent=2)
    if node.withdrawn:
        page.gap()
        page.say(
            "The device plugin withdraws a GPU on almost any Xid, until the plugin restarts. If "
            "`nodeward scan` finds that the GPU needs no repair, restart the plugin's pod."
        )
    if order:
        _show_order(page, order, by_usage=bool(node.eviction_order_by_usage))


def _show_order(page: Page, order: list[Evictee], *, by_usage: bool) -> None:
    page.gap()
    basis = (
        "as the kubelet ranks them"
        if by_usage
        else "by QoS and priority (an approximation, for lack of usage)"
    )
    page.say(f"Evicted first under memory pressure, {basis}:")
    rows = [
        [
            pod.pod,
            pod.qos,
            f"{pod.priority:,}",
            approximately(MEMORY, pod.requests.get(MEMORY, 0)),
            ""
            if not by_usage
            else "unknown"
            if pod.working_set is None
            else approximately(MEMORY, pod.working_set),
            ", ".join(map(str, sorted(set(pod.oom_score_adj.values()), reverse=True))),
            "" if pod.evictable else "never evicted",
        ]
        for pod in order
    ]
    header = ["POD", "QOS", ">PRIORITY", ">REQUEST", ">IN USE" * by_usage, ">OOM_SCORE_ADJ", ""]
    page.table(rows, header, indent=2)


def percent_of(part: int, whole: int) -> int:
    return part * 100 // whole if whole else 0  # kubectl rounds down too


def bar(percent: int) -> Span:
    filled = min(_BAR, round(percent * _BAR / 100))
    return Span(
        f"{'█' * filled}{'░' * (_BAR - filled)} {percent:3}%",
        Style.WAIT if percent >= 90 else Style.PLAIN,
    )


def remarks_on(node: NodeAllocation) -> Span:
    remarks = ["not ready"] * (not node.ready) + ["cordoned"] * node.cordoned
    if node.withdrawn:
        remarks.append(f"{sum(node.withdrawn.values())} withdrawn")
    if node.stranded:
        remarks.append(f"{sum(node.stranded.values())} stranded ({', '.join(node.stranded_by)})")
    return Span(", ".join(remarks), Style.WAIT)
