"""The output of `nodeward nodes`: a table of all nodes, or one node in detail."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nodeward.kube.quantity import CPU, MEMORY, PODS, approximately, is_gpu, spell_units
from nodeward.scheduler.allocation import Allocation, Evictee, NodeAllocation
from nodeward.views import data
from nodeward.views.page import Cell, Page, Span, Style
from nodeward.words import counted, some_of

_BAR = 8


def show(page: Page, result: Allocation) -> None:
    if len(result.nodes) == 1 and isinstance(order := result.nodes[0].eviction_order, list):
        _show_node(page, result.nodes[0], order)
        return
    totals = {side: _total(result.nodes, side) for side in ("allocatable", "requests", "limits")}
    page.say(_answer(result.nodes, totals["allocatable"], totals["requests"]), Style.BOLD)
    page.gap()
    # The worst first only where some must be left out.
    nodes = result.nodes[: page.limit(50)]
    if len(nodes) < len(result.nodes):
        nodes = sorted(result.nodes, key=_trouble, reverse=True)[: len(nodes)]
    rows = [
        [n.name, *_row(n.pods, n.allocatable, n.requests, n.limits), _gpus_on([n]), _remarks_on(n)]
        for n in nodes
    ]
    pods = sum(node.pods for node in result.nodes)
    rows.append(
        [Span("all", Style.BOLD), *_row(pods, *totals.values()), _gpus_on(result.nodes), ""]
    )
    header = ["NODE", ">PODS", "CPU REQUESTS", "", ">LIMITS", "MEMORY REQUESTS", "", ">LIMITS"]
    if page.narrow:
        header = [f">{title.split()[0]}" if "REQUESTS" in title else title for title in header]
        rows = [list(map(_without_bar, row)) for row in rows]
    has_gpus = any(map(is_gpu, totals["allocatable"])) or any(n.gpus.total for n in result.nodes)
    page.table(rows, [*header, "GPUS" if has_gpus else "", ""])
    page.rest(len(result.nodes), page.limit(50))


def _total(nodes: Sequence[NodeAllocation], side: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for node in nodes:
        total.update(getattr(node, side))
    return total


def _answer(
    nodes: Sequence[NodeAllocation], allocatable: Counter[str], requests: Counter[str]
) -> str:
    shares = [
        f"{_percent_of(requests[name], allocatable[name])}% of {word}"
        for name, word in [(CPU, "CPU"), (MEMORY, "memory")]
    ]
    if gpus := sum(node.gpus.total - node.gpus.withdrawn for node in nodes):
        requested = sum(node.gpus.requested for node in nodes)
        shares.append(f"{requested:,} of {counted(gpus, 'GPU')}")
    answer = f"{counted(len(nodes), 'node')}: {some_of(shares)} requested."
    causes = {
        "withdrawn by the device plugin as unhealthy": sum(
            n.gpus.withdrawn for n in nodes if not n.gpus.driver
        ),
        "withdrawn by a device taint": sum(n.gpus.withdrawn for n in nodes if n.gpus.driver),
        "stranded: free, but on nodes short of CPU or memory": sum(map(_stranded, nodes)),
    }
    for why, count in causes.items():
        if count:
            answer += f" {counted(count, 'GPU')} {why}."
    return answer


def _stranded(node: NodeAllocation) -> int:
    """Count the cards that are stranded. Free slices count as one, if no whole card is free."""
    return max(node.gpus.free, 1) if node.stranded else 0


def _trouble(node: NodeAllocation) -> tuple[int, bool, int]:
    fullest = max(_percent_of(node.requests[k], node.allocatable.get(k, 0)) for k in (CPU, MEMORY))
    return sum(node.withdrawn.values()) + sum(node.stranded.values()), not node.ready, fullest


def _without_bar(cell: Cell) -> Cell:
    return cell._replace(text=cell.text.lstrip("█░ ")) if isinstance(cell, Span) else cell


def _row(
    pods: int,
    allocatable: Mapping[str, int],
    requests: Mapping[str, int],
    limits: Mapping[str, int],
) -> list[Cell]:
    cells: list[Cell] = [f"{pods:,}"]
    for name in (CPU, MEMORY):
        whole, requested = allocatable.get(name, 0), requests.get(name, 0)
        figures = f"{approximately(name, requested)}/{approximately(name, whole)}"
        limited = f"{_percent_of(limits.get(name, 0), whole)}%"
        cells += [_bar(_percent_of(requested, whole)), figures, limited]
    return cells


def _gpus_on(nodes: Sequence[NodeAllocation]) -> str:
    """Word what is requested of each kind of GPU: `6/8, 3/14 mig-1g.10gb, 2/8 claimed`."""
    offered = [node for node in nodes if not node.gpus.driver]
    requests = _total(offered, "requests")
    kinds = [
        f"{requests[name]:,}/{count:,} {name.rpartition('/')[2]}".removesuffix(" gpu")
        for name, count in sorted(_total(offered, "allocatable").items())
        if is_gpu(name) and (count or requests[name])
    ]
    if claimable := [node.gpus for node in nodes if node.gpus.driver]:
        usable = sum(gpus.total - gpus.withdrawn for gpus in claimable)
        kinds.append(f"{sum(gpus.requested for gpus in claimable):,}/{usable:,} claimed")
    return ", ".join(kinds)


def as_csv(result: Allocation) -> str:
    names = list(dict.fromkeys(name for node in result.nodes for name in node.requests))
    sides = [(side, name) for name in names for side in ("allocatable", "requests", "limits")]
    rows = []
    for node in result.nodes:
        amounts = (getattr(node, side).get(name, 0) for side, name in sides)
        unusable = sum(node.withdrawn.values()), sum(node.stranded.values())
        rows.append(
            [node.name, node.pods, *amounts, *unusable, node.gpus.total, node.gpus.requested]
        )
    titles = (f"{name} {side}" for side, name in sides)
    return data.as_csv(
        ["name", "pods", *titles, "withdrawn", "stranded", "gpus", "gpus requested"], rows
    )


def _show_node(page: Page, node: NodeAllocation, order: list[Evictee]) -> None:
    remarks = _remarks_on(node)
    pods = Span(f"{node.pods} of {node.allocatable.get(PODS, 0)} pods")
    page.heading(node.name, pods, remarks if remarks.text else None)
    rows: list[list[Cell]] = []
    for name, requested in node.requests.items():
        whole, limit = node.allocatable.get(name, 0), node.limits.get(name, 0)
        if whole or requested or name in node.withdrawn:
            limited = f"{spell_units(name, limit)} ({_percent_of(limit, whole)}%)"
            figures = spell_units(name, requested), limited, spell_units(name, whole)
            rows.append([name, _bar(_percent_of(requested, whole)), *figures])
    if (gpus := node.gpus).driver:
        usable = gpus.total - gpus.withdrawn
        bar = _bar(_percent_of(gpus.requested, usable))
        rows.append([gpus.driver, bar, str(gpus.requested), "", str(usable)])
    page.table(rows, ["RESOURCE", "", ">REQUESTS", ">LIMITS", ">ALLOCATABLE"], indent=2)
    if node.withdrawn and not gpus.driver:
        page.gap()
        page.say(
            "The device plugin withdraws a GPU on almost any Xid, until the plugin restarts. If "
            "`nodeward scan` finds that the GPU needs no repair, restart the plugin's pod."
        )
    if order:
        _show_order(page, order, by_usage=bool(node.eviction_order_by_usage))


def _show_order(page: Page, order: list[Evictee], *, by_usage: bool) -> None:
    page.gap()
    basis = "by QoS and priority (an approximation, for lack of usage)"
    if by_usage:
        basis = "as the kubelet ranks them"
    page.say(f"Evicted first under memory pressure, {basis}:")
    rows = []
    for pod in order:
        request = approximately(MEMORY, pod.requests.get(MEMORY, 0))
        used = "unknown" if pod.working_set is None else approximately(MEMORY, pod.working_set)
        scores = ", ".join(map(str, sorted(set(pod.oom_score_adj.values()), reverse=True)))
        figures = f"{pod.priority:,}", request, used if by_usage else "", scores
        rows.append([pod.pod, pod.qos, *figures, "" if pod.evictable else "never evicted"])
    titles = ">PRIORITY", ">REQUEST", ">IN USE" if by_usage else "", ">OOM_SCORE_ADJ"
    page.table(rows, ["POD", "QOS", *titles, ""], indent=2)


def _percent_of(part: int, whole: int) -> int:
    return part * 100 // whole if whole else 0  # kubectl rounds down too


def _bar(percent: int) -> Span:
    filled = min(_BAR, round(percent * _BAR / 100))
    style = Style.WAIT if percent >= 90 else Style.PLAIN
    return Span(f"{'█' * filled}{'░' * (_BAR - filled)} {percent:3}%", style)


def _remarks_on(node: NodeAllocation) -> Span:
    remarks = [] if node.ready else ["not ready"]
    if node.cordoned:
        remarks.append("cordoned")
    if node.withdrawn:
        remarks.append(f"{node.gpus.withdrawn} withdrawn")
    if node.stranded:
        remarks.append(f"{_stranded(node)} stranded ({', '.join(node.stranded_by)})")
    return Span(", ".join(remarks), Style.WAIT)
